"""Extraction, codebook and graph coding as three stages. Each inherits the recipe of the last."""

from typing import ClassVar

from pyspark.ml import Estimator, Transformer
from pyspark.sql import DataFrame

from cgc_spark.ml.encoding import IMAGES, EncodingModel, Pieces, encode, with_codebook, with_graph
from cgc_spark.ml.params import CodebookParams, DescriptorParams, EncodingParams, Stage, param
from cgc_spark.ml.persistence import maker_of

_DESCRIPTOR_KEYS = ("images.", "descriptors.")
_WORD_KEYS = (*_DESCRIPTOR_KEYS, "codebook.", "seed")


class DescriptorExtractor(DescriptorParams, Transformer):
    """Adds a struct with the columns of a workspace's `descriptors` table."""

    _defaults: ClassVar = {"inputCol": "content", "outputCol": "descriptors"}

    def _transform(self, dataset: DataFrame) -> DataFrame:
        inputs = {IMAGES: self.getInputCol()}
        return encode(self, dataset, inputs, Pieces(self._recipe()), "descriptors")


class VisualCodebookModel(EncodingModel):
    """Adds a struct with each descriptor's place and nearest word."""

    _defaults: ClassVar = {"inputCol": "descriptors", "outputCol": "words"}

    def _transform(self, dataset: DataFrame) -> DataFrame:
        return encode(self, dataset, {"descriptors": self.getInputCol()}, self.pieces, "words")


class VisualCodebook(CodebookParams, Estimator):
    """Clusters a bounded sample of the descriptors into words."""

    _defaults: ClassVar = VisualCodebookModel._defaults

    def _fit(self, dataset: DataFrame) -> VisualCodebookModel:
        column = self.getInputCol()
        upstream = Pieces(*maker_of(dataset, column, "descriptors"))
        recipe = self._recipe(upstream.recipe, _DESCRIPTOR_KEYS)
        pieces = with_codebook(self, dataset, {"descriptors": column}, recipe)
        return VisualCodebookModel.of(pieces, self)


class _Coding(Stage):
    descriptorsCol = param("descriptorsCol", "read by LLC, VLAD and Fisher codes")
    _defaults: ClassVar = {
        "inputCol": "words",
        "descriptorsCol": "descriptors",
        "outputCol": "features",
    }


class GraphCoderModel(_Coding, EncodingModel):
    """Adds each image's feature Vector."""

    def _transform(self, dataset: DataFrame) -> DataFrame:
        inputs = {"words": self.getInputCol()}
        if self.pieces.recipe.encoding.assign != "nearest":
            inputs["descriptors"] = self.getDescriptorsCol()
        return encode(self, dataset, inputs, self.pieces, "features")


class GraphCoder(_Coding, EncodingParams, Estimator):
    """Counts the codebook graph, if the recipe diffuses. Every other encoding fits nothing."""

    def _fit(self, dataset: DataFrame) -> GraphCoderModel:
        column = self.getInputCol()
        upstream = Pieces(*maker_of(dataset, column, "words"))
        pieces = upstream._replace(recipe=self._recipe(upstream.recipe, _WORD_KEYS))
        return GraphCoderModel.of(with_graph(self, dataset, {"words": column}, pieces), self)
