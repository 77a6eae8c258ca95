"""Shuffles of whole Arrow tables, so that no row becomes a Python or JVM object."""

import zlib
from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa


def bucket_of(keys: pa.Array | pa.ChunkedArray, buckets: int) -> np.ndarray:
    texts = keys.cast(pa.binary()).to_pylist()
    return np.fromiter(map(zlib.crc32, texts), np.int64, len(texts)) % buckets


def split(table: pa.Table, keys: np.ndarray) -> Iterator[tuple[int, bytes]]:
    """The rows of each key, packed."""
    order = np.argsort(keys, kind="stable")
    distinct, starts, counts = np.unique(keys[order], return_index=True, return_counts=True)
    for key, start, count in zip(distinct.tolist(), starts, counts, strict=True):
        yield key, pack(table.take(order[start : start + count]))


def pack(table: pa.Table) -> bytes:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)
    return sink.getvalue().to_pybytes()


def unpack(pieces: Iterable[bytes], schema: pa.Schema) -> pa.Table:
    tables = [pa.ipc.open_stream(piece).read_all().cast(schema) for piece in pieces]
    return pa.concat_tables(tables or [schema.empty_table()]).combine_chunks()


def coalesce(tables: Iterable[pa.Table], rows: int = 50_000) -> Iterator[pa.Table]:
    """Join small tables, which would otherwise be split into slivers."""
    held: list[pa.Table] = []
    count = 0
    for table in tables:
        held.append(table)
        count += len(table)
        if count >= rows:
            yield pa.concat_tables(held).combine_chunks()
            held, count = [], 0
    if count:
        yield pa.concat_tables(held).combine_chunks()
