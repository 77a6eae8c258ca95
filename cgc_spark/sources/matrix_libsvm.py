"""LIBSVM files: a label, which is not imported, and then index:value pairs."""

import re
from collections.abc import Iterator
from itertools import islice

import numpy as np

from cgc_spark.errors import InputError
from cgc_spark.sources import text
from cgc_spark.sources.matrix_batches import Batch, rows_per_batch

_MAX_WIDTH = 1 << 24
_LINE = re.compile(
    r"\s*(?:[^\s:]++(?:\s++|$))?(?:qid:\d++\s*+)?((?:\d{1,15}+:[^\s:]++(?:\s++|$))*+)"
)


def is_libsvm(first_lines: list[str]) -> bool:
    matches = [_LINE.fullmatch(line.partition("#")[0]) for line in first_lines]
    pairs = [match[1] for match in matches if match]
    return 2 * len(pairs) >= len(matches) and any(pairs)


def read_libsvm(path: str, width: int | None) -> Iterator[Batch]:
    # Indices count from 1, unless a 0 shows that the writer (scikit-learn) counted from 0.
    base, highest = 1, 0
    for _, pairs in _pairs(path):
        indices = [int(index) for index in pairs[::2]] if width is None else []
        highest = max(highest, *indices, 0)
        if "0" in pairs[::2]:
            base = 0
    width = width or min(highest + 1 - base, _MAX_WIDTH)
    rows = _pairs(path)
    while chunk := list(islice(rows, rows_per_batch(width))):
        values = np.zeros((len(chunk), width))
        for row, (line, pairs) in zip(values, chunk, strict=True):
            try:
                numbers = np.array(pairs, np.float64)
            except ValueError as error:
                raise InputError(f"{path}, line {line}: {error}. Give a number.") from error
            at = numbers[::2].astype(np.int64) - base
            if len(at) and not 0 <= at.min() <= at.max() < width:
                raise InputError(
                    f"{path}, line {line}: index {at.max() + base} is beyond the width of {width}. "
                    "Give features and a codebook that belong together."
                )
            if len(set(pairs[::2])) < len(at):
                raise InputError(f"{path}, line {line}: an index is given twice. Keep one.")
            row[at] = numbers[1::2]
        yield Batch(None, values, [line for line, _ in chunk])


def _pairs(path: str) -> Iterator[tuple[int, list[str]]]:
    """Each row as index, value, index, value..."""
    for number, line in enumerate(text.lines(path), 1):
        if (content := line.partition("#")[0]).strip():
            match = _LINE.fullmatch(content)
            if match is None:
                raise InputError(f"{path}, line {number}: not 'label index:value ...'. Correct it.")
            yield number, match[1].replace(":", " ").split()
