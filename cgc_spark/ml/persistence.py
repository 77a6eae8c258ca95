"""Fitted objects as bytes: in a saved stage, and in the metadata of the columns that they make."""

import base64
import posixpath
from typing import Any, Self

import pyarrow as pa
from pyspark.ml import Model
from pyspark.ml.util import DefaultParamsReader, DefaultParamsWriter
from pyspark.sql import DataFrame
from pyspark.sql.types import StructField

from cgc_spark.errors import InputError
from cgc_spark.fitted import find_class
from cgc_spark.ml.params import Stage
from cgc_spark.stages import session
from cgc_spark.workspace.artefacts import read_fitted, write_fitted

_PIECE_BYTES = 2**20


def to_bytes(fitted: Any) -> bytes:
    stream = pa.BufferOutputStream()
    write_fitted(fitted, stream)
    return stream.getvalue().to_pybytes()


def from_bytes(data: bytes, name: str) -> Any:
    return read_fitted(pa.BufferReader(data), name, find_class)


def field_of(dataset: DataFrame, column: str) -> StructField:
    if dataset.columns.count(column) != 1:
        raise InputError(f"One column must be named {column!r}, and there are {dataset.columns}.")
    return dataset.schema[column]


def stamp(table: str, fingerprint: str, maker: Any) -> dict[str, Any]:
    """Column metadata. It is the only way for a stage of a Pipeline to tell the next anything."""
    encoded = base64.b64encode(to_bytes(maker)).decode()
    return {"cgc": {"table": table, "fingerprint": fingerprint, "maker": encoded}}


def maker_of(dataset: DataFrame, column: str, table: str) -> Any:
    found = field_of(dataset, column).metadata.get("cgc", {})
    if found.get("table") != table:
        raise InputError(f"The column {column!r} must hold {table} made by a cgc_spark.ml stage.")
    return from_bytes(base64.b64decode(found["maker"]), f"The metadata of {column!r}")


def check_stamp(dataset: DataFrame, column: str, fingerprint: str) -> None:
    found = field_of(dataset, column).metadata.get("cgc")
    if found and found["fingerprint"] != fingerprint:
        raise InputError(
            f"The column {column!r} holds {found['table']} of other settings or another codebook "
            "than this model was fitted on. Use the stages that were fitted together."
        )


class FittedStage(Stage, Model):
    """A stage with one object, `fitted`, which Spark's own writer saves beside the Params."""

    fitted: Any

    @classmethod
    def of(cls, fitted: Any, estimator: Stage | None = None, **params: Any) -> Self:
        stage = cls(**params)
        stage.fitted = fitted
        return estimator._copyValues(stage) if estimator else stage

    def write(self) -> DefaultParamsWriter:
        return _Writer(self)

    @classmethod
    def read(cls) -> DefaultParamsReader:
        return _Reader(cls)


class _Writer(DefaultParamsWriter):
    instance: FittedStage

    def saveImpl(self, path: str) -> None:
        data = to_bytes(self.instance.fitted)
        pieces = [(at, data[at : at + _PIECE_BYTES]) for at in range(0, len(data), _PIECE_BYTES)]
        with session.using(self.sparkSession) as spark:
            super().saveImpl(path)
            frame = spark.createDataFrame(pieces, "offset long, bytes binary")
            frame.write.parquet(posixpath.join(path, "data"))


class _Reader(DefaultParamsReader):
    def load(self, path: str) -> Any:
        stage = super().load(path)
        pieces = sorted(self.sparkSession.read.parquet(posixpath.join(path, "data")).collect())
        stage.fitted = from_bytes(b"".join(piece["bytes"] for piece in pieces), path)
        return stage
