"""Run a function over a DataFrame's rows: to add a column, or to add up what a fit needs."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
from pyspark.ml.functions import array_to_vector
from pyspark.sql import DataFrame
from pyspark.sql import functions as sql
from pyspark.sql.pandas.types import from_arrow_type
from pyspark.sql.types import StructField, StructType

from cgc_spark.errors import InputError, RejectedImageError
from cgc_spark.ml.params import Stage
from cgc_spark.ml.persistence import field_of
from cgc_spark.stages import session
from cgc_spark.stages.reduction import tree_sum
from cgc_spark.workspace.tables import VECTOR

# Opened once in a task, it gives a function from one row's inputs to a result or an exception.
Worker = Callable[[], AbstractContextManager[Callable[..., Any]]]

# Spark does not split the batches that come back, and one row may be a megabyte.
_BATCH_ROWS = 32
_CHOICES = ("error", "skip", "keep")


@dataclass(frozen=True)
class _Policy:
    choice: str
    id_column: str | None

    @classmethod
    def of(cls, stage: Stage, dataset: DataFrame) -> "_Policy":
        choice, ids = stage.getHandleInvalid(), stage.getIdCol()
        if choice not in _CHOICES:
            raise InputError(f"handleInvalid is one of {', '.join(_CHOICES)}, not {choice!r}.")
        named = stage.isSet("idCol") or dataset.columns.count(ids) == 1
        return cls(choice, field_of(dataset, ids).name if named else None)

    def result(self, work: Callable[..., Any], inputs: list[Any], image: Any) -> Any:
        """None for an invalid image. A failure that is not the image's fault fails the task."""
        null = any(value is None for value in inputs)
        result = RejectedImageError("it is null") if null else work(*inputs)
        if not isinstance(result, Exception):
            return result
        if not isinstance(result, RejectedImageError):
            raise result
        if self.choice == "error":
            subject = "an image" if image is None else repr(image)
            raise RejectedImageError(
                f'Cannot use {subject}: {result}. Set handleInvalid to "skip" or "keep" to go on.'
            )
        return None


def add_column(
    stage: Stage,
    dataset: DataFrame,
    inputs: list[str],
    worker: Worker,
    kind: pa.DataType,
    metadata: dict[str, Any],
) -> DataFrame:
    """The stage's output column after all the others. A list of floats becomes a Vector."""
    policy, output, fields = _Policy.of(stage, dataset), stage.getOutputCol(), dataset.schema.fields
    if output in dataset.columns:
        raise InputError(f"The column {output!r} already exists. Set another outputCol.")
    places = [dataset.columns.index(field_of(dataset, name).name) for name in inputs]
    id_place = dataset.columns.index(policy.id_column) if policy.id_column else None
    # Columns go by position, since mapInArrow cannot take a name that repeats or holds a dot.
    names = [f"_{place}" for place in range(len(fields) + 1)]

    def extend(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        pieces = (b.slice(at, _BATCH_ROWS) for b in batches for at in range(0, len(b), _BATCH_ROWS))
        with worker() as work:
            for piece in pieces:
                ids = [None] * len(piece) if id_place is None else piece[id_place].to_pylist()
                results = [
                    policy.result(work, [_value(piece[place][row]) for place in places], image)
                    for row, image in enumerate(ids)
                ]
                added = pa.array(results, kind)
                whole = pa.record_batch([*piece.columns, added], names)
                yield whole.filter(added.is_valid()) if policy.choice == "skip" else whole

    types = [*(field.dataType for field in fields), from_arrow_type(kind)]
    with session.using(dataset.sparkSession):
        schema = StructType(list(map(StructField, names, types)))
        extended = dataset.toDF(*names[:-1]).mapInArrow(extend, schema)
    *kept, added = map(sql.col, names)
    if kind == VECTOR:
        added = sql.when(added.isNotNull(), array_to_vector(added))
    return extended.select(
        *(c.alias(f.name, metadata=f.metadata) for c, f in zip(kept, fields, strict=True)),
        added.alias(output, metadata=metadata),
    )


def _value(cell: pa.Scalar) -> Any:
    return cell.values.to_numpy() if cell.is_valid and pa.types.is_list(cell.type) else cell.as_py()


def sum_rows(
    stage: Stage,
    dataset: DataFrame,
    inputs: list[str],
    worker: Worker,
    summarise: Callable[[Iterator[tuple[str, Any]]], Iterator[Any]],
    chosen: Callable[[str], bool] = lambda _: True,
) -> Any:
    """The sum of what each task makes of its (key, result) pairs, for the keys that are chosen.

    An image's key is its id, or else a hash of its inputs.
    """
    policy = _Policy.of(stage, dataset)
    columns = [column_named(dataset, name) for name in inputs]
    key = column_named(dataset, policy.id_column) if policy.id_column else sql.xxhash64(*columns)

    def add_up(rows: Iterable[Any]) -> Iterator[Any]:
        with worker() as work:
            results = (
                (image, policy.result(work, values, image if policy.id_column else None))
                for image, *values in rows
                if chosen(image)
            )
            yield from summarise(pair for pair in results if pair[1] is not None)

    # A fit's sums are large, so each core makes one however many partitions there are.
    cores = dataset.sparkSession.sparkContext.defaultParallelism
    rows = dataset.select(key.cast("string"), *columns).rdd
    return tree_sum(rows.coalesce(cores).mapPartitions(add_up))


def column_named(dataset: DataFrame, name: str) -> Any:
    return dataset["`" + field_of(dataset, name).name.replace("`", "``") + "`"]
