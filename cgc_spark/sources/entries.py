"""One row of a listing: enough to tell whether an image changed, and to read it."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import pyarrow as pa

from cgc_spark.errors import RejectedImageError
from cgc_spark.sources.names import printable

MAX_IMAGE_BYTES = 256 << 20
ROWS_PER_TABLE = 50_000
# Starts the stamp of an archive or link that could not be looked into.
BROKEN = "broken: "

ENTRY_SCHEMA = pa.schema(
    [
        ("id", pa.string()),
        ("stamp", pa.string()),  # changes whenever the bytes may have
        ("container", pa.string()),  # the archive or Parquet file; '' for a plain file
        ("offset", pa.int64()),  # the byte in an archive, or the row in a Parquet file
        ("size", pa.int64()),  # for a Parquet row, the mean of its file
        ("labels", pa.list_(pa.string())),
        ("ignored", pa.bool_()),
        ("path", pa.binary()),  # the name to open, where the id or container does not spell it
        ("problem", pa.string()),  # why it cannot be read, if the listing already knows
    ]
)


class Entry(NamedTuple):
    id: str
    stamp: str
    container: str = ""
    offset: int = 0
    size: int = 0
    labels: list[str] | None = None
    ignored: bool = False
    path: bytes | None = None
    problem: str | None = None


def broken_entry(name: str, problem: str) -> Entry:
    problem = printable(problem)
    return Entry(printable(name), BROKEN + problem, problem=problem)


def exact_path(name: str) -> bytes | None:
    return None if printable(name) == name else os.fsencode(name)


def to_table(entries: list[Entry]) -> pa.Table:
    return pa.table(list(map(list, zip(*entries, strict=True))), schema=ENTRY_SCHEMA)


def distinct(ids: Iterable[str]) -> Iterator[str]:
    """Number repeats as name#1, name#2... The last keeps the name, as when unpacking an archive."""
    ids = list(ids)
    left, numbers = Counter(ids), Counter[str]()
    for name in ids:
        left[name] -= 1
        unique = name
        while left[name] and unique in left:
            numbers[name] += 1
            unique = f"{name}#{numbers[name]}"
        yield unique


def check_size(size: int) -> None:
    if size > MAX_IMAGE_BYTES:
        raise RejectedImageError(
            f"the file has {size:,} bytes, over the limit of {MAX_IMAGE_BYTES >> 20} MiB"
        )
