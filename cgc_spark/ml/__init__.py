"""Spark ML stages from image bytes to feature vectors. See docs/python.md."""

from cgc_spark.ml.crossing import CrossCodebook, CrossCodebookModel
from cgc_spark.ml.featurizer import ImageFeaturizer, ImageFeaturizerModel
from cgc_spark.ml.reading import read_source
from cgc_spark.ml.steps import (
    DescriptorExtractor,
    GraphCoder,
    GraphCoderModel,
    VisualCodebook,
    VisualCodebookModel,
)

__all__ = [
    "CrossCodebook",
    "CrossCodebookModel",
    "DescriptorExtractor",
    "GraphCoder",
    "GraphCoderModel",
    "ImageFeaturizer",
    "ImageFeaturizerModel",
    "VisualCodebook",
    "VisualCodebookModel",
    "read_source",
]
