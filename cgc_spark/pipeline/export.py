"""A workspace's tables, as a file, a pyarrow dataset or a Spark DataFrame."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from cgc_spark import fitted
from cgc_spark.errors import InputError
from cgc_spark.workspace.manifest import DataFile, Snapshot
from cgc_spark.workspace.output import output_format, write_output
from cgc_spark.workspace.storage import Storage
from cgc_spark.workspace.tables import SCHEMAS, read_groups, vector_column
from cgc_spark.workspace.workspace import Location, Workspace

if TYPE_CHECKING:
    from pyarrow.dataset import Dataset
    from pyspark.sql import DataFrame, SparkSession

# Each table that has a row for an image: the stored table behind it, and its columns.
_VIEWS = {
    "images": ("images", ["id", "status", "reason"]),
    "labels": ("images", ["id", "labels", "split"]),
    "features": ("features", ["id", "features", "converted"]),
    "predictions": ("predictions", ["id", "label", "labels", "scores"]),
    "descriptors": ("descriptors", ["id", "xy", "descriptors"]),
}
TABLES = (*_VIEWS, "codebook", "graph")
_WHY_ABSENT = {
    "predictions": "Give `cgc run` some --labels.",
    "descriptors": "Dense ones are kept only with --set keep_dense_descriptors=true.",
    "graph": "One is built only when encoding.diffusion is not none.",
    "codebook": "Its features were imported without one.",
}


def export(table: str, workspace: Location, output: Location) -> dict[str, Any]:
    """Write one table to a .parquet or .csv file. It needs no Java."""
    output_format(output)
    opened = Workspace(workspace)
    with opened.pinned():
        snapshot = opened.published()
        if table in _VIEWS:
            schema, files = _view(table, snapshot)
            groups = (g for f in files for g in read_groups(opened.storage, f, schema.names))
            rows = write_output(output, schema, groups)
        else:
            whole = _model_table(table, opened.storage, snapshot)
            rows = write_output(output, whole.schema, [whole])
    return {"table": table, "rows": rows, "output": str(output)}


def open_table(table: str, workspace: Location) -> "Dataset":
    """The published table as a pyarrow dataset, readable until `vacuum` drops that version."""
    from pyarrow.dataset import dataset

    opened = Workspace(workspace)
    snapshot, storage = opened.published(), opened.storage
    if table not in _VIEWS:
        return dataset(_model_table(table, storage, snapshot))
    schema, files = _view(table, snapshot)
    paths = [storage.resolve(file.path)[1] for file in files]
    return dataset(paths, schema, format="parquet", filesystem=storage.resolve("")[0])


def spark_table(table: str, workspace: Location, spark: "SparkSession") -> "DataFrame":
    """The published table as a DataFrame. It is read through pyarrow, so S3 needs no connector."""
    from pyspark.sql.pandas.types import from_arrow_schema

    from cgc_spark.stages import session

    opened = Workspace(workspace)
    snapshot, storage = opened.published(), opened.storage
    if table not in _VIEWS:
        return spark.createDataFrame(_model_table(table, storage, snapshot))
    schema, files = _view(table, snapshot)

    def read(requests: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for number in (number for request in requests for number in request["id"].to_pylist()):
            for group in read_groups(storage, files[number], schema.names):
                yield from group.cast(schema).to_batches()

    with session.using(spark):
        numbers = spark.range(len(files), numPartitions=max(len(files), 1))
        return numbers.mapInArrow(read, from_arrow_schema(schema))


def _view(table: str, snapshot: Snapshot) -> tuple[pa.Schema, list[DataFile]]:
    stored, columns = _VIEWS[table]
    if stored not in ("images", *snapshot.model.tables):
        raise _absent(table)
    return pa.schema(map(SCHEMAS[stored].field, columns)), snapshot.files(stored)


def _model_table(table: str, storage: Storage, snapshot: Snapshot) -> pa.Table:
    if table not in TABLES:
        raise InputError(f"There is no table {table!r}. Choose from {', '.join(TABLES)}.")
    piece = fitted.fetch(storage, getattr(snapshot.model, table))
    if piece is None:
        raise _absent(table)
    if table == "graph":
        return pa.table({"src": piece.src, "dst": piece.dst, "weight": piece.weight})
    words = np.arange(len(piece.centres), dtype=np.int32)
    return pa.table({"word": words, "centre": vector_column(piece.centres)})


def _absent(table: str) -> InputError:
    return InputError(f"This workspace has no {table}. {_WHY_ABSENT[table]}")
