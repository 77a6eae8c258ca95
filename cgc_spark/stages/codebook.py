"""Fit a codebook to a sample: PCA if asked, k-means, and then a mixture if asked."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa
from pyspark import SparkContext
from pyspark.sql import SparkSession

from cgc_spark.coding.codebook import Codebook
from cgc_spark.coding.kmeans import lloyd_sums, lloyd_update
from cgc_spark.coding.mixture import mixture_sums, mixture_update
from cgc_spark.coding.projection import fit_projection, pca_sums
from cgc_spark.recipe.features import CodebookSettings
from cgc_spark.stages.reduction import sum_over
from cgc_spark.vision.descriptors import WIDTH

# MLlib's start depends on the partitioning, so the sample alone decides the blocks.
_BLOCK_ROWS = 16_384


class _Blocks:
    """The sample, broadcast once and worked on block by block."""

    def __init__(self, context: SparkContext, rows: np.ndarray) -> None:
        self._context = context
        self.count = 2 * -(-len(rows) // (2 * _BLOCK_ROWS))
        self.shared = context.broadcast(np.array_split(np.ascontiguousarray(rows), self.count))

    def sum(self, function: Callable[..., Any], *arguments: Any) -> Any:
        shared = self.shared
        return sum_over(
            self._context,
            range(self.count),
            lambda numbers: (function(shared.value[number], *arguments) for number in numbers),
        )


def fit_codebook(
    spark: SparkSession, sample: np.ndarray, settings: CodebookSettings, seed: int
) -> tuple[Codebook, dict[str, float]]:
    """`sample` holds distinct rows of `with_positions` in random order. Also gives its quality."""
    projection, mixture, rows = None, None, sample[:, :WIDTH]
    if settings.pca:
        blocks = _Blocks(spark.sparkContext, sample)
        projection = fit_projection(blocks.sum(pca_sums), settings.pca)
        blocks.shared.destroy()
        rows = projection.apply(sample)
    blocks = _Blocks(spark.sparkContext, rows)
    if settings.engine == "mllib":
        centres = _mllib_centres(spark, blocks, settings, seed)
    else:
        centres = rows[: settings.size].copy()
        for _ in range(settings.passes):
            centres = lloyd_update(blocks.sum(lloyd_sums, centres), centres)
    for _ in range(settings.mixture_passes):
        centres, mixture = mixture_update(blocks.sum(mixture_sums, centres, mixture), centres)
    sums = blocks.sum(lloyd_sums, centres)
    blocks.shared.destroy()
    quality = {"sample": len(rows), "distortion": sums.distortion, "imbalance": sums.imbalance}
    return Codebook(centres, projection, mixture), quality


def _mllib_centres(
    spark: SparkSession, blocks: _Blocks, settings: CodebookSettings, seed: int
) -> np.ndarray:
    from pyspark.ml.clustering import KMeans
    from pyspark.ml.functions import array_to_vector

    shared = blocks.shared

    def block_rows(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for batch in batches:
            for number in batch["id"].to_pylist():
                block = shared.value[number]
                ends = np.arange(len(block) + 1, dtype=np.int32) * block.shape[1]
                column = pa.ListArray.from_arrays(ends, block.ravel().astype(np.float32))
                yield pa.record_batch({"features": column})

    numbers = spark.range(blocks.count, numPartitions=blocks.count)
    frame = numbers.mapInArrow(block_rows, "features array<float>")
    frame = frame.select(array_to_vector(frame["features"]).alias("features"))
    # The block solver is three times as fast as the row solver that "auto" picks, and k-means||
    # ends on one driver thread at a cost that grows with k².
    means = KMeans(
        k=settings.size, maxIter=settings.passes, seed=seed, solver="block", initMode="random"
    )
    return np.rint(means.fit(frame).clusterCenters()).astype(np.uint8)
