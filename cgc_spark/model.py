"""A fitted model: one image in, its features and labels out. Spark maps the same object."""

import os
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from cgc_spark import fitted, locations
from cgc_spark.coding.codebook import Codebook
from cgc_spark.coding.encoder import Encoder, uses_graph
from cgc_spark.coding.space import FeatureSpace
from cgc_spark.errors import InputError, RejectedImageError
from cgc_spark.learning.classifiers import Classifier
from cgc_spark.learning.targets import decide
from cgc_spark.recipe.recipe import Recipe
from cgc_spark.vision.decode import decode, from_array
from cgc_spark.vision.descriptors import Descriptors
from cgc_spark.vision.extract import describe
from cgc_spark.workspace.manifest import ModelRecord
from cgc_spark.workspace.storage import Storage
from cgc_spark.workspace.workspace import Location, Workspace

Image = Location | bytes | np.ndarray

NO_DESCRIPTORS = "no descriptors: the image is flat, or smaller than a patch"


class Prediction(NamedTuple):
    label: str
    labels: list[str]
    scores: dict[str, float]


@dataclass(frozen=True)
class Model:
    """While it is being fitted, the later pieces are None."""

    recipe: Recipe
    codebook: Codebook | None = None
    encoder: Encoder | None = None
    classifier: Classifier | None = None

    @classmethod
    def load(cls, storage: Storage, record: ModelRecord) -> "Model":
        encoding, encoder = record.recipe.encoding, None
        codebook = fitted.fetch(storage, record.codebook)
        if codebook and not record.imported and (record.graph or not uses_graph(encoding)):
            encoder = Encoder(codebook, fitted.fetch(storage, record.graph), encoding)
        return cls(record.recipe, codebook, encoder, fitted.fetch(storage, record.classifier))

    @cached_property
    def classes(self) -> tuple[str, ...]:
        return self.classifier.classes if self.classifier else ()

    def describe(self, image: Image) -> Descriptors:
        """The descriptors of a path, a file's bytes, or a grey, RGB or RGBA array."""
        long_side = self.recipe.images.long_side
        if isinstance(image, np.ndarray):
            return describe(from_array(image, long_side=long_side), self.recipe.descriptors)
        if isinstance(image, str | os.PathLike):
            system, path = locations.resolve(locations.absolute(image))
            with system.open_input_file(path) as file:
                return self.describe(file.read())
        return describe(decode(image, long_side=long_side), self.recipe.descriptors)

    def encode(self, image: Image) -> np.ndarray:
        """The float32 feature vector. An unreadable or flat image raises RejectedImageError."""
        if self.encoder is None:
            raise InputError("These features were imported, so there is no way to make more.")
        descriptors = self.describe(image)
        if not len(descriptors):
            raise RejectedImageError(NO_DESCRIPTORS)
        return self.encoder.encode(descriptors)[0]

    def space(self, fingerprint: str) -> FeatureSpace:
        encoder, recipe = self.encoder, self.recipe
        assert encoder is not None
        # Projected centres compare with no other codebook's.
        centres = None if recipe.codebook.pca else encoder.codebook.centres
        return FeatureSpace(
            fingerprint,
            encoder.dimension,
            recipe.encoding,
            centres,
            recipe.descriptors,
            encoder.communities,
        )

    def predict(self, image: Image) -> Prediction:
        return self.classify(self.encode(image)[None])[0]

    def classify(self, features: np.ndarray) -> list[Prediction]:
        """Predictions for (n, dimension) features that this model made."""
        if self.classifier is None:
            raise InputError("This model has no classifier. Give `cgc run` some --labels.")
        scores = self.classifier.scores(features)
        best, positive = decide(scores, self.classes, self.classifier.multi_label)
        return [
            Prediction(label, labels, dict(zip(self.classes, row, strict=True)))
            for label, labels, row in zip(best, positive, scores.tolist(), strict=True)
        ]


def load_model(workspace: Location) -> Model:
    """The published model of a workspace. It needs neither Spark nor Java."""
    opened = Workspace(workspace)
    return Model.load(opened.storage, opened.published().model)


def feature_space(storage: Storage, record: ModelRecord) -> FeatureSpace:
    model = Model.load(storage, record.but(classifier=None))
    if record.imported is None:
        return model.space(record.features_fingerprint)
    centres, dimension = (
        model.codebook.centres if model.codebook else None,
        record.imported.dimension,
    )
    return FeatureSpace(
        record.imported.fingerprint, dimension, record.recipe.encoding, centres, None
    )
