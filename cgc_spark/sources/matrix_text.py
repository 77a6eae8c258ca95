"""Matrices as text: separated by spaces, or CSV with or without a header and ids."""

import re
from collections.abc import Iterator
from itertools import chain, dropwhile, islice
from typing import NamedTuple

import numpy as np

from cgc_spark.errors import InputError
from cgc_spark.sources import columns, text
from cgc_spark.sources.matrix_batches import (
    Batch,
    check_word_order,
    id_and_dimensions,
    ragged,
    rows_per_batch,
)

_HEAD_ROWS = 20
_NUMBER = re.compile(
    r"[-+]?(?:(?:\d[\d.,]*|[.,]\d+)(?:e[-+]?\d+)?|nan|inf|infinity)", re.IGNORECASE
)
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}(?:,\d{3})+")
_MISSING = {"na", "n/a", "#n/a", "null", "none", "?", "-"}
_FORMULA_GUARD = re.compile(r"^'(?='*[=+\-@\t\r])")


class _Layout(NamedTuple):
    first_line: int
    cells: int
    id_at: int | None
    dimensions: list[int]
    is_list: bool  # one cell holds the whole vector, in brackets
    has_words: bool


class _Row(NamedTuple):
    line: int
    id: str
    numbers: str  # separated by spaces


def read_text(path: str, first_lines: list[str], id_column: str | None) -> Iterator[Batch]:
    delimiter = text.find_delimiter([re.sub(r"\[.*\]", "[]", line) for line in first_lines])
    records = islice(text.records(path, delimiter), _HEAD_ROWS)
    head = [(line, _trimmed(cells)) for line, cells in records]
    layout = _find_layout(path, head, delimiter, id_column)
    if layout is None:
        return
    if delimiter is None and len(layout.dimensions) == layout.cells and not layout.is_list:
        rows = _plain_rows(path, layout)
    else:
        rows = _rows(path, delimiter, layout)
    first = next(rows)
    width = len(first.numbers.split() if layout.is_list else layout.dimensions)
    rows, count = chain([first], rows), 0
    parser = _Parser(path, width)
    while chunk := list(islice(rows, rows_per_batch(width))):
        ids = None if layout.id_at is None else [row.id for row in chunk]
        batch = Batch(ids, parser.parse(chunk), [row.line for row in chunk])
        if layout.has_words:
            check_word_order(batch, count, path)
        yield batch
        count += len(chunk)


def _trimmed(cells: list[str]) -> list[str]:
    cells = [cell.strip() for cell in cells]
    while not cells[-1]:
        cells.pop()
    return cells


def _is_value(cell: str) -> bool:
    return _NUMBER.fullmatch(cell) is not None or _is_list(cell) or cell.lower() in _MISSING


def _is_name(cell: str) -> bool:
    return not _is_value(cell) or re.fullmatch(r"0\d+", cell) is not None


def _is_list(cell: str) -> bool:
    return re.match(r"\[\s*[-+.\dNIni\]]", cell) is not None and cell.endswith("]")


def _is_data(cells: list[str]) -> bool:
    """Generous, so that a damaged first row is reported and not taken for a title."""
    values = sum(map(_is_value, cells))
    is_comment = re.match(r"#(\s|$)", cells[0]) is not None
    has_vector = any(map(_is_list, cells))
    return has_vector or (not is_comment and values > 0 and 2 * values >= sum(map(bool, cells[1:])))


def _counts_columns(cells: list[str], below: list[text.Record]) -> bool:
    """Whether a row is the 0, 1, 2... that pandas writes above unnamed columns."""
    numbers = [cell for cell in cells if _is_value(cell)]
    if numbers not in ([str(start + at) for at in range(len(numbers))] for start in (0, 1)):
        return False
    if len(numbers) < len(cells):
        return not cells[0] or bool(columns.named(cells, columns.ID_NAMES))
    has_fractions = bool(below) and all(re.search("[.,]", cell) for cell in below[0][1])
    return len(numbers) >= 8 or has_fractions


def _find_layout(
    path: str, head: list[text.Record], delimiter: str | None, id_column: str | None
) -> _Layout | None:
    start = next((at for at, (_, cells) in enumerate(head) if _is_data(cells)), None)
    if start is None:
        return None
    if (delimiter or not _is_value(head[start][1][0])) and _counts_columns(
        head[start][1], head[start + 1 :]
    ):
        start += 1
    if start == len(head):
        return None
    line, first = head[start]
    header = head[start - 1][1] if start else []
    header = header[1:] if header[:1] == ["#"] and delimiter is None else header
    usual = sorted(len(cells) for _, cells in head[start:])[(len(head) - start) // 2]
    if len(header) == usual - 1 > 1 and not _is_value(first[0]):
        header = ["", *header]  # R leaves its row names without a title
    if len(header) >= usual and (delimiter or len(header) == usual):
        id_at, dimensions = id_and_dimensions(header, id_column, path)
        count = len(header)
    elif len(header) > 1 and (delimiter or columns.named(header[:1], columns.ID_NAMES)):
        raise ragged(path, line, usual, len(header))
    elif id_column is not None:
        raise InputError(f"{path} has no header, which --id-column needs. Add one.")
    else:
        header, id_at, dimensions, count = [], None, list(range(usual)), usual
    first = first + [""] * (count - len(first))
    if id_at is None and dimensions:
        leading = [cells[dimensions[0]] for _, cells in head[start:] if len(cells) > dimensions[0]]
        if 2 * sum(map(_is_name, leading)) > len(leading):
            id_at = dimensions.pop(0)
    lists = [at for at in dimensions if _is_list(first[at])]
    if len(lists) > 1:
        raise InputError(f"{path}, line {line}: several lists of numbers. Keep one.")
    has_words = bool(header) and id_at is not None and header[id_at] == "word"
    return _Layout(line, count, id_at, lists or dimensions, bool(lists), has_words)


def _plain_rows(path: str, layout: _Layout) -> Iterator[_Row]:
    """Lines of nothing but numbers go to NumPy unsplit."""
    for number, line in islice(enumerate(text.lines(path), 1), layout.first_line - 1, None):
        if not line.isspace() and not line.startswith("# "):
            yield _Row(number, "", line)


def _rows(path: str, delimiter: str | None, layout: _Layout) -> Iterator[_Row]:
    records = text.records(path, delimiter)
    for line, cells in dropwhile(lambda record: record[0] < layout.first_line, records):
        if len(cells) < layout.cells or any(map(str.strip, cells[layout.cells :])):
            extra = layout.cells - len(layout.dimensions)
            raise ragged(path, line, max(0, len(cells) - extra), len(layout.dimensions))
        values = [cells[at] for at in layout.dimensions]
        numbers = " ".join(values)
        if layout.is_list:
            if not _is_list(numbers.strip()):
                raise InputError(f"{path}, line {line}: no list of numbers in brackets. Give one.")
            numbers = numbers.strip()[1:-1].replace(",", " ").replace("\n", " ")
        elif not (all(values) and numbers.isprintable()) or numbers.count(" ") >= len(values):
            numbers = " ".join(_one_number(path, line, value) for value in values)
        name = "" if layout.id_at is None else cells[layout.id_at].strip()
        if name.lower() in ("total", "totals", "grand total"):
            raise InputError(f"{path}, line {line}: a row of totals. Delete it.")
        yield _Row(line, _FORMULA_GUARD.sub("", name), numbers)


def _one_number(path: str, line: int, cell: str) -> str:
    if len(cell.split()) != 1:
        raise _not_a_number(path, line, cell)
    return cell.strip()


def _not_a_number(path: str, line: int, cell: str) -> InputError:
    return InputError(f"{path}, line {line}: {cell[:40]!r} is not a number. Write it as 1234.5.")


class _Parser:
    def __init__(self, path: str, width: int) -> None:
        self._path, self._width = path, width
        self._has_decimal_commas = False

    def parse(self, rows: list[_Row]) -> np.ndarray:
        texts = [row.numbers for row in rows]
        if any("," in numbers for numbers in texts):
            self._check_commas(rows)
            texts = [numbers.replace(",", ".") for numbers in texts]
        if self._width and all(texts):
            try:
                values = np.loadtxt(texts, comments=None, ndmin=2)
                if values.shape == (len(rows), self._width):
                    return values
            except ValueError:
                pass  # NumPy does not know the line numbers
        return np.array([self._parse_row(row) for row in rows])

    def _parse_row(self, row: _Row) -> list[float]:
        values = []
        for cell in row.numbers.split():
            try:
                values.append(float(cell.replace(",", ".").replace("\u2212", "-")))
            except ValueError:
                raise _not_a_number(self._path, row.line, cell) from None
        if len(values) != self._width:
            raise ragged(self._path, row.line, len(values), self._width)
        return values

    def _check_commas(self, rows: list[_Row]) -> None:
        """A comma is a decimal mark only if some value proves it, and no value has a point."""
        if not self._has_decimal_commas:
            cells = ((row, cell) for row in rows for cell in row.numbers.split() if "," in cell)
            row, cell = next(cells)
            if all(_GROUPED.fullmatch(other) for _, other in chain([(row, cell)], cells)):
                raise InputError(
                    f"{self._path}, line {row.line}: the comma in {cell!r} may mark decimals or "
                    "thousands. Write it as 1234.5."
                )
            self._has_decimal_commas = True
        for row in rows:
            if "." in row.numbers:
                raise InputError(
                    f"{self._path}, line {row.line}: numbers with points in a file of numbers "
                    "with commas. Write them all as 1234.5."
                )
