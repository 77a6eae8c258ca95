"""Matrices in .npy and Parquet files."""

from collections.abc import Iterator
from typing import BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.lib import format as npy

from cgc_spark.errors import InputError
from cgc_spark.sources import columns, files
from cgc_spark.sources.matrix_batches import (
    Batch,
    check_word_order,
    id_and_dimensions,
    ragged,
    rows_per_batch,
)
from cgc_spark.sources.parquet_values import as_text, is_list, open_parquet

_SPARK_VECTOR = ["type", "size", "indices", "values"]


def read_npy(path: str) -> Iterator[Batch]:
    try:
        with files.open_binary(path) as stream:
            yield from _npy_batches(stream, path)
    except (OSError, ValueError) as error:
        raise files.unreadable(path, error) from error


def _npy_batches(stream: BinaryIO, path: str) -> Iterator[Batch]:
    is_first_version = npy.read_magic(stream) == (1, 0)
    read_header = npy.read_array_header_1_0 if is_first_version else npy.read_array_header_2_0
    shape, by_column, dtype = read_header(stream)
    if len(shape) != 2 or dtype.kind not in "buif":
        raise InputError(f"{path} holds {dtype} in the shape {shape}. Save a 2-D array of numbers.")
    (count, width), start = shape, stream.tell()

    def read(first: int, size: int) -> np.ndarray:
        stream.seek(start + first * dtype.itemsize)
        data = stream.read(size * dtype.itemsize)
        if len(data) < size * dtype.itemsize:
            raise ValueError(f"it ends before its {count:,} rows do")
        return np.frombuffer(data, dtype)

    step = rows_per_batch(width)
    for top in range(0, count, step):
        rows = min(step, count - top)
        if by_column:
            values = np.stack([read(at * count + top, rows) for at in range(width)], axis=1)
        else:
            values = read(top * width, rows * width).reshape(rows, width).copy()
        yield Batch(None, values, range(top + 1, top + rows + 1))


def read_parquet(parts: list[str], id_column: str | None) -> Iterator[Batch]:
    count = 0
    for path in parts:
        with open_parquet(path) as file:
            schema = file.schema_arrow
            id_at, dimensions = id_and_dimensions(schema.names, id_column, path)
            wanted = _vector_columns([schema.field(at) for at in dimensions], path)
            id_name = [] if id_at is None else [schema.names[id_at]]
            first = next(file.iter_batches(1, columns=wanted), None)
            if first is None:
                continue
            width, line = _values(first, wanted, path, 1, None).shape[1], 1
            for rows in file.iter_batches(rows_per_batch(width), columns=wanted + id_name):
                ids = list(map(as_text, rows[id_name[0]].to_pylist())) if id_name else None
                values = _values(rows, wanted, path, line, width)
                batch = Batch(ids, values, range(line, line + len(rows)))
                if id_name == ["word"]:
                    check_word_order(batch, count, path)
                yield batch
                line, count = line + len(rows), count + len(rows)


def _is_number(kind: pa.DataType) -> bool:
    tests = (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal, pa.types.is_boolean)
    return any(test(kind) for test in tests)


def _is_vector(kind: pa.DataType) -> bool:
    if pa.types.is_struct(kind):
        return [field.name for field in kind] == _SPARK_VECTOR
    return is_list(kind) and _is_number(kind.value_type)


def _vector_columns(fields: list[pa.Field], path: str) -> list[str]:
    vectors = [field.name for field in fields if _is_vector(field.type)]
    vectors = columns.named(vectors, {"features", "centre"}) or vectors
    if len(vectors) > 1:
        raise InputError(f"{path} has the vectors {', '.join(vectors)}. Name one 'features'.")
    other = [field.name for field in fields if not _is_number(field.type)]
    if not vectors and (other or not fields):
        raise InputError(
            f"{path} has no list of numbers, and its columns {', '.join(other[:5])} are not "
            "numbers. Name the ids with --id-column and drop other text."
        )
    return vectors or [field.name for field in fields]


def _values(
    rows: pa.RecordBatch, wanted: list[str], path: str, line: int, width: int | None
) -> np.ndarray:
    vectors = rows[wanted[0]]
    if not _is_vector(vectors.type):
        return np.stack([_numbers(rows[name]) for name in wanted], axis=1)
    if pa.types.is_struct(vectors.type):
        vectors = pa.array(map(_dense, vectors.to_pylist()), pa.list_(pa.float64()))
    lengths = pc.list_value_length(vectors).fill_null(0).to_numpy()
    expected = int(lengths[0]) if width is None else width
    for row in np.flatnonzero(lengths != expected)[:1]:
        raise ragged(path, line + row, lengths[row], expected)
    return _numbers(vectors.flatten()).reshape(len(rows), expected)


def _numbers(values: pa.Array) -> np.ndarray:
    """A null becomes NaN, which is refused later with its line."""
    return values.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)


def _dense(vector: dict | None) -> np.ndarray | None:
    """A Spark ML vector, which is sparse when it has indices."""
    if vector is None or vector["indices"] is None:
        return None if vector is None else vector["values"]
    dense = np.zeros(vector["size"])
    dense[vector["indices"]] = vector["values"]
    return dense
