"""A source of images as a DataFrame."""

from collections.abc import Iterable, Iterator
from operator import itemgetter

import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame, SparkSession

from cgc_spark.errors import RejectedImageError
from cgc_spark.sources.listing import ENTRY_SCHEMA
from cgc_spark.sources.reading import read_entries
from cgc_spark.sources.source import open_source
from cgc_spark.stages import session
from cgc_spark.stages.listing import list_source
from cgc_spark.stages.shuffle import bucket_of, split, unpack
from cgc_spark.workspace.workspace import Location


def read_source(
    source: Location, spark: SparkSession, *, id_column: str | None = None
) -> DataFrame:
    """`id` and `content` of every image that `cgc run` sees. A damaged entry has null content.

    Spark's `binaryFile` drops empty files and names that start with `_`, and reads no archive.
    """
    opened, tasks = open_source(source, id_column), spark.sparkContext.defaultParallelism

    def share_out(table: pa.Table) -> Iterator[tuple[int, bytes]]:
        images = table.filter(pc.invert(table["ignored"]))
        return split(images, bucket_of(images["id"], tasks))

    def read(pieces: Iterable[tuple[int, bytes]]) -> Iterator[tuple[str, bytes | None]]:
        # In a fixed order, so that random splits of the DataFrame repeat.
        order = [(name, "ascending") for name in ("container", "offset", "id")]
        listed = unpack(map(itemgetter(1), pieces), ENTRY_SCHEMA).sort_by(order)
        for batch in listed.to_batches(10_000):
            entries = batch.to_pylist()
            for entry, data in zip(entries, read_entries(opened, entries), strict=True):
                if isinstance(data, Exception) and not isinstance(data, RejectedImageError):
                    raise data  # It may pass, and Spark tries the task again.
                yield entry["id"], data if isinstance(data, bytes) else None

    with session.using(spark):
        shares = list_source(spark.sparkContext, opened).flatMap(share_out).partitionBy(tasks, int)
        return spark.createDataFrame(shares.mapPartitions(read), "id string, content binary")
