"""What a manifest says. These classes are the stored format: see docs/workspace-format.md."""

import hashlib
import json
from collections import Counter
from typing import Any, Self

from pydantic import BaseModel, ConfigDict

from cgc_spark.recipe.recipe import Recipe
from cgc_spark.recipe.section import Section

FORMAT = 1
STATUSES = ("ok", "empty", "rejected", "missing")
# Raise one when the same settings and input would give other results.
ALGORITHMS = {"descriptors": 1, "words": 1, "features": 1}


def fingerprint(*ingredients: Section | str | int | None) -> str:
    """Defaults are left out, so that a setting added by a later release changes no fingerprint."""
    plain = [
        item.model_dump(mode="json", exclude_defaults=True) if isinstance(item, Section) else item
        for item in ingredients
    ]
    return hashlib.sha256(json.dumps(plain, sort_keys=True).encode()).hexdigest()[:20]


class Record(BaseModel):
    model_config = ConfigDict(frozen=True)

    def but(self, **changes: Any) -> Self:
        return self.model_copy(update=changes)


class DataFile(Record):
    path: str
    fingerprint: str
    rows: int
    bytes: int


class Part(Record):
    """Some images, and one file for each table that has been made of them."""

    name: str
    files: dict[str, DataFile]
    # Rows of each status, and sums that spare the driver a pass over the files.
    counts: dict[str, int]
    # The feature spaces of the `originals` file.
    origins: tuple[str, ...] = ()
    # Those of them whose rows still await a transform. Never in a published part.
    unconverted: tuple[str, ...] = ()
    # Rows were added, changed or dropped, and the other tables have yet to follow.
    stale: bool = False


class Artefact(Record):
    """One fitted object."""

    path: str
    fingerprint: str
    made_from: str
    facts: dict[str, Any] = {}


class ImportedSpace(Record):
    fingerprint: str
    dimension: int


class ModelRecord(Record):
    recipe: Recipe
    codebook: Artefact | None = None
    graph: Artefact | None = None
    classifier: Artefact | None = None
    imported: ImportedSpace | None = None

    @property
    def descriptors_fingerprint(self) -> str:
        return fingerprint(ALGORITHMS["descriptors"], self.recipe.images, self.recipe.descriptors)

    @property
    def words_fingerprint(self) -> str:
        codebook = self.codebook.fingerprint if self.codebook else None
        return fingerprint(ALGORITHMS["words"], self.descriptors_fingerprint, codebook)

    @property
    def features_fingerprint(self) -> str:
        if self.imported:
            return self.imported.fingerprint
        graph = self.graph.fingerprint if self.graph else None
        return fingerprint(
            ALGORITHMS["features"], self.words_fingerprint, graph, self.recipe.encoding
        )

    @property
    def predictions_fingerprint(self) -> str:
        classifier = self.classifier.fingerprint if self.classifier else None
        return fingerprint(self.features_fingerprint, classifier)

    @property
    def tables(self) -> list[str]:
        """The tables that every part has once this model is whole."""
        kept = {
            "descriptors": self.recipe.stores_descriptors and not self.imported,
            "words": self.graph is not None,
            "features": True,
            "predictions": self.classifier is not None,
        }
        return [table for table, keep in kept.items() if keep]

    def fingerprints(self) -> dict[str, str]:
        return {
            "images": self.descriptors_fingerprint,
            "descriptors": self.descriptors_fingerprint,
            "words": self.words_fingerprint,
            "features": self.features_fingerprint,
            "predictions": self.predictions_fingerprint,
        }

    def artefacts(self) -> list[Artefact]:
        return [artefact for artefact in (self.codebook, self.graph, self.classifier) if artefact]


class Inputs(Record):
    """Where the images and labels come from. Imported features have no source."""

    source: str | None = None
    labels: str | None = None
    id_column: str | None = None
    label_column: str | None = None


class Snapshot(Record):
    """One consistent state of every table."""

    inputs: Inputs
    model: ModelRecord
    parts: tuple[Part, ...] = ()
    # Concepts that the label file names, with or without a positive.
    concepts: tuple[str, ...] = ()
    # The earlier models that made the original features of missing images.
    origins: dict[str, ModelRecord] = {}
    # Mean quantisation error of the images that were there at the fit.
    fit_error: float | None = None

    def counts(self) -> Counter[str]:
        total: Counter[str] = Counter()
        for part in self.parts:
            total.update(part.counts)
        return total

    @property
    def training_fingerprint(self) -> str:
        """What a classifier trained now would be made from."""
        recipe, labelled = self.model.recipe, self.counts()["train_hash"]
        return fingerprint(
            self.model.features_fingerprint, recipe.classifier, recipe.seed, labelled
        )

    def files(self, table: str) -> list[DataFile]:
        return [part.files[table] for part in self.parts if table in part.files]

    def paths(self) -> set[str]:
        models = [self.model, *self.origins.values()]
        return {artefact.path for model in models for artefact in model.artefacts()} | {
            file.path for part in self.parts for file in part.files.values()
        }


class Manifest(Record):
    format: int = FORMAT
    version: int = 0
    command: str = ""
    time: str = ""
    # What readers see.
    published: Snapshot | None = None
    # Unfinished work on a new model, which the same command takes up again.
    draft: Snapshot | None = None
    draft_command: str = ""

    def paths(self) -> set[str]:
        return {path for state in (self.published, self.draft) if state for path in state.paths()}
