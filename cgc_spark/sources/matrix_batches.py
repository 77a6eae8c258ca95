"""What the readers of each matrix format share."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from cgc_spark.errors import InputError
from cgc_spark.sources import columns

_VALUES_PER_BATCH = 1 << 20
_MAX_ROWS_PER_BATCH = 20_000
_NOT_DIMENSIONS = {"label", "labels", "class", "target", "split", "converted", "word", "index"}


class Batch(NamedTuple):
    ids: list[str] | None
    values: np.ndarray
    lines: Sequence[int]


def rows_per_batch(width: int) -> int:
    return min(_MAX_ROWS_PER_BATCH, 1 + _VALUES_PER_BATCH // max(width, 1))


def id_and_dimensions(
    header: list[str], asked: str | None, path: str
) -> tuple[int | None, list[int]]:
    """The positions of the id column and of the columns that may hold the vector."""
    named = columns.named(header, columns.ID_NAMES) or columns.named(header, {"word"})
    name = columns.choose(header, asked, named, "--id-column", path)
    index = [at for at, title in enumerate(header) if _is_index(title)]
    id_at = header.index(name) if name is not None else index[0] if index else None
    skipped = columns.ID_NAMES | _NOT_DIMENSIONS
    return id_at, [
        at
        for at, title in enumerate(header)
        if at != id_at and not _is_index(title) and columns.plain(title) not in skipped
    ]


def check_word_order(batch: Batch, rows_before: int, path: str) -> None:
    """A codebook's row is its word, so one that was sorted another way would mislead."""
    assert batch.ids is not None
    for row, word in enumerate(batch.ids):
        if word != str(rows_before + row):
            raise InputError(
                f"{path}, line {batch.lines[row]}: word {word} where {rows_before + row} is "
                "expected. Sort the codebook by word, counting from 0."
            )


def ragged(path: str, line: int, found: int, expected: int) -> InputError:
    return InputError(
        f"{path}, line {line}: {found} values where the other rows have {expected}. "
        "Give every row the same number."
    )


def _is_index(title: str) -> bool:
    """The names that pandas gives to its row labels."""
    return title in ("", "Unnamed: 0") or title.startswith("__index_level_")
