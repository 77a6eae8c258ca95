"""A CSV, TSV, space-separated or Parquet file as columns of text, under its header if any."""

import json
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import chain, islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cgc_spark.errors import InputError
from cgc_spark.sources import columns, names, text
from cgc_spark.sources.label_cells import as_flag
from cgc_spark.sources.parquet_values import (
    as_labels,
    as_text,
    class_names,
    is_list,
    open_parquet,
    parquet_parts,
)

_HEAD_ROWS = 30
_CELLS_PER_CHUNK = 200_000


@dataclass(frozen=True)
class Column:
    """Row i holds values[codes[i]], so that each distinct text is interpreted once."""

    name: str
    values: list[str]
    codes: np.ndarray

    def cells(self) -> list[str]:
        return [self.values[code] for code in self.codes.tolist()]


@dataclass(frozen=True)
class Sheet:
    path: str
    has_header: bool
    columns: list[Column]
    lines: np.ndarray  # for Parquet, row numbers from 1

    def fault(self, row: int, message: str) -> InputError:
        return InputError(f"{self.path}, line {self.lines[row]}: {message}")


def read_sheet(path: str, asked: Collection[str] = ()) -> Sheet:
    """`asked` holds column names that the user gave, which help to find the header."""
    if parts := parquet_parts(path):
        return _parquet_sheet(path, parts)
    delimiter = text.find_delimiter(text.sample(path))
    rows = text.records(path, delimiter)
    head = [(line, [cell.strip() for cell in cells]) for line, cells in islice(rows, _HEAD_ROWS)]
    known = columns.ID_NAMES | columns.LABEL_NAMES | set(map(columns.plain, asked))
    start, header = _find_header([cells for _, cells in head], known)
    body: Iterator[text.Record] = chain(head[start:], rows)
    if header and header[0].startswith("#"):  # as numpy.savetxt writes it
        header = header[1:] if header[0] == "#" and delimiter is None else header
    return _text_sheet(path, header, body)


def _find_header(rows: list[list[str]], known: Collection[str]) -> tuple[int, list[str] | None]:
    """The index of the first row of data, and the header above it. Titles are passed over."""
    filled = [sum(map(bool, row)) for row in rows]
    for index, row in enumerate(rows):
        if any(map(names.looks_like_image, row)):
            break
        below = rows[index + 1 :]
        is_title = below and (
            filled[index] < min(2, filled[index + 1])
            or (len(row) > max(map(len, below)) and _names_columns(below[0], known))
            or (filled[index] < filled[index + 1] and _names_columns(below[0], known))
        )
        if not is_title and _names_columns(row, known):
            return index + 1, row
    # No familiar name: the header is the last row before the data that is unlike the data.
    usual = _look(rows[len(rows) // 2 :][0]) if len(rows) > 2 else _look(rows[-1]) if rows else 0
    start = next((index for index, row in enumerate(rows) if _look(row) >= usual), 0)
    if start and len(rows[start - 1]) > 1 and any(rows[start - 1][1:]):
        return start, rows[start - 1]
    return start, None


def _names_columns(row: list[str], known: Collection[str]) -> bool:
    is_data = any(map(names.looks_like_image, row)) or row[0].isdigit()
    return not is_data and bool(columns.named(row, known))


def _look(row: list[str]) -> int:
    """How much a row looks like data."""
    if any(map(names.looks_like_image, row)):
        return 2
    has_flags = row[0] != "" and any(as_flag(cell) is not None for cell in row[1:])
    return int(has_flags or (any(row[1:]) and re.search(r"\d", row[0]) is not None))


def _text_sheet(path: str, header: list[str] | None, body: Iterator[text.Record]) -> Sheet:
    lines: list[int] = []
    widths: list[int] = []
    chunks, waiting = [], []
    for line, cells in body:
        if header and cells[0].strip("\ufeff ") == header[0] and _repeats(cells, header):
            continue
        if header and len(cells) > len(header) and any(map(str.strip, cells[len(header) :])):
            raise InputError(
                f"{path}, line {line}: {len(cells)} cells under a header of {len(header)}. "
                "Put quotes around a cell that holds the separator."
            )
        lines.append(line)
        widths.append(len(cells))
        waiting += cells
        if len(waiting) >= _CELLS_PER_CHUNK:
            chunks.append(pa.array(waiting, pa.large_string()))
            waiting = []
    flat = pa.concat_arrays([*chunks, pa.array([*waiting, ""], pa.large_string())])
    del chunks
    width = np.array(widths, np.int64)
    starts = np.cumsum(width) - width
    found = [
        _column(name, flat.take(np.where(index < width, starts + index, len(flat) - 1)))
        for index, name in enumerate(header or [""] * max(widths, default=0))
    ]
    kept = [column for column in found if column.name or any(column.values)]
    return Sheet(path, header is not None, kept, np.array(lines, np.int64))


def _repeats(cells: list[str], header: list[str]) -> bool:
    """Files that were joined end to end carry their header more than once."""
    return [cell.strip() for cell in cells[1:]] == header[1:]


def _column(name: str, cells: pa.Array) -> Column:
    coded = pc.utf8_trim_whitespace(cells).dictionary_encode()
    codes = coded.indices.to_numpy().astype(np.min_scalar_type(len(coded.dictionary)))
    return Column(name, coded.dictionary.to_pylist(), codes)


def _parquet_sheet(path: str, parts: list[str]) -> Sheet:
    cells: dict[str, list[pa.Array]] = {}
    count = 0
    for part in parts:
        with open_parquet(part) as file:
            schema = file.schema_arrow
            wanted = [field.name for field in schema if _is_readable(field.type)]
            if cells and set(wanted) != set(cells):
                raise InputError(f"{part} has other columns than {parts[0]}. Give one file.")
            classes = class_names(schema)
            for batch in file.iter_batches(columns=wanted):
                count += len(batch)
                for name, values in zip(wanted, batch.columns, strict=True):
                    cells.setdefault(name, []).append(_as_cells(values, classes.get(name)))
    found = [
        _column("" if name.startswith("__index_level_") else name, pa.concat_arrays(chunks))
        for name, chunks in cells.items()
    ]
    return Sheet(path, True, found, np.arange(1, count + 1))


def _is_readable(kind: pa.DataType) -> bool:
    is_binary = kind in (pa.binary(), pa.large_binary())
    return is_list(kind) or not (pa.types.is_nested(kind) or is_binary)


def _as_cells(values: pa.Array, classes: list[str] | None) -> pa.Array:
    if is_list(values.type) or classes:
        labels = (as_labels(value, classes) for value in values.to_pylist())
        cells = ["" if found is None else json.dumps(found) for found in labels]
        return pa.array(cells, pa.large_string())
    if pa.types.is_floating(values.type):
        return pa.array(map(as_text, values.to_pylist()), pa.large_string())
    return values.cast(pa.large_string()).fill_null("")
