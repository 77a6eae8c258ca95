"""Text files as lines, and as rows of cells."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

from cgc_spark.errors import InputError
from cgc_spark.sources import files, names

Record = tuple[int, list[str]]  # a line number and its cells

_NOT_TEXT = re.compile("[\0\udc80-\udcff]")
_LEADING_NAME = re.compile(rf"\s*(.*?{names.IMAGE_ENDING})\s+(\S.*)", re.DOTALL)
_SAMPLE_LINES = 100


def lines(location: str) -> Iterator[str]:
    try:
        stream = files.open_binary(location)
    except OSError as error:
        raise files.unreadable(location, error) from error
    with io.TextIOWrapper(stream, "utf-8-sig", "surrogateescape") as text:
        for number, line in enumerate(text, 1):
            if "\0" in line or (not line.isascii() and _NOT_TEXT.search(line)):
                raise InputError(
                    f"{location}, line {number}: not UTF-8 text. "
                    "Save it as UTF-8 ('CSV UTF-8' in a spreadsheet)."
                )
            yield line


def sample(location: str) -> list[str]:
    """The first lines that are not blank."""
    return list(islice(filter(str.strip, lines(location)), _SAMPLE_LINES))


def find_delimiter(first_lines: list[str]) -> str | None:
    """The character that splits the most lines, most evenly. None stands for runs of spaces."""
    scores = {}
    for delimiter in "\t;,|":
        rows = [row for line in first_lines for row in _split([line], delimiter) if len(row) > 1]
        # In 'a.jpg cat,dog' the comma belongs to the second cell.
        rows = [row for row in rows if not _LEADING_NAME.match(row[0])]
        if rows and 2 * len(rows) >= len(first_lines):
            even = max(Counter(map(len, rows)).values())
            named = sum(names.looks_like_image(row[0].strip()) for row in rows)
            scores[delimiter] = (len(rows), named, even)
    return max(scores, key=scores.__getitem__, default=None)


def records(location: str, delimiter: str | None) -> Iterator[Record]:
    """The rows that are not blank. Cells keep any spaces after them."""
    if delimiter is None:
        for number, line in enumerate(lines(location), 1):
            if cells := split_on_spaces(line):
                yield number, cells
        return
    # Strict, or one stray quote would swallow the rows below it.
    reader = _split(_tidy_quotes(lines(location), delimiter), delimiter, strict=True)
    number = 1
    try:
        for cells in reader:
            if any(map(str.strip, cells)):
                yield number, cells
            number = reader.line_num + 1
    except csv.Error as error:
        raise InputError(
            f"{location}, line {number}: a quote is not closed at the end of its cell. Close it."
        ) from error


def split_on_spaces(line: str) -> list[str]:
    """A leading file name stays whole, even with spaces in it."""
    if '"' in line:
        return next(_split([line.strip()], " "))
    if "." in line and (match := _LEADING_NAME.match(line)):
        return [match[1], *match[2].split()]
    return line.split()


def _split(text: Iterable[str], delimiter: str, *, strict: bool = False) -> Any:
    csv.field_size_limit(1 << 30)  # one cell may hold a whole feature vector
    return csv.reader(text, delimiter=delimiter, skipinitialspace=True, strict=strict)


def _tidy_quotes(text: Iterable[str], delimiter: str) -> Iterator[str]:
    padding = re.compile(f'" +(?=[{delimiter}]|$)')
    return (padding.sub('"', line) if '" ' in line else line for line in text)
