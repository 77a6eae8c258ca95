"""From image bytes straight to features, with no descriptors in the DataFrame."""

from typing import Any, ClassVar, Self

from pyspark.ml import Estimator
from pyspark.sql import DataFrame

from cgc_spark import fitted
from cgc_spark.errors import InputError
from cgc_spark.ml.encoding import IMAGES, EncodingModel, Pieces, encode, with_codebook, with_graph
from cgc_spark.ml.params import CodebookParams, DescriptorParams, EncodingParams
from cgc_spark.workspace.workspace import Location, Workspace


class ImageFeaturizerModel(EncodingModel):
    """Adds each image's feature Vector."""

    _defaults: ClassVar = {"inputCol": "content", "outputCol": "features"}

    @classmethod
    def from_workspace(cls, workspace: Location, **params: Any) -> Self:
        """A copy of the published model, which later runs leave as it is."""
        opened = Workspace(workspace)
        with opened.pinned():
            record = opened.published().model
            if record.imported:
                raise InputError(f"{opened.root} was imported, so it cannot encode images.")
            pieces = (fitted.fetch(opened.storage, a) for a in (record.codebook, record.graph))
            return cls.of(Pieces(record.recipe, *pieces), **params)

    def _transform(self, dataset: DataFrame) -> DataFrame:
        return encode(self, dataset, {IMAGES: self.getInputCol()}, self.pieces, "features")


class ImageFeaturizer(DescriptorParams, CodebookParams, EncodingParams, Estimator):
    """Fits the codebook, and the graph if the recipe diffuses, as `cgc run` does."""

    _defaults: ClassVar = ImageFeaturizerModel._defaults

    def _fit(self, dataset: DataFrame) -> ImageFeaturizerModel:
        inputs = {IMAGES: self.getInputCol()}
        pieces = with_codebook(self, dataset, inputs, self._recipe())
        return ImageFeaturizerModel.of(with_graph(self, dataset, inputs, pieces), self)
