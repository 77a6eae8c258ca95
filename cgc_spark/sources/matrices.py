"""Feature matrices and codebooks made elsewhere, streamed in batches."""

import os
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from cgc_spark import locations
from cgc_spark.errors import InputError
from cgc_spark.sources import columns, names, text
from cgc_spark.sources.label_layouts import find_ids
from cgc_spark.sources.matrix_batches import Batch
from cgc_spark.sources.matrix_binary import read_npy, read_parquet
from cgc_spark.sources.matrix_libsvm import is_libsvm, read_libsvm
from cgc_spark.sources.matrix_text import read_text
from cgc_spark.sources.parquet_values import parquet_parts
from cgc_spark.sources.sheets import read_sheet


class Rows(NamedTuple):
    ids: list[str] | None
    values: np.ndarray  # (rows, width) float32
    first_line: int  # from 1; the row number in a binary file


def read_matrix(
    path: str | os.PathLike[str], *, width: int | None = None, id_column: str | None = None
) -> Iterator[Rows]:
    """Batches of a few megabytes, all of one width, with finite values only."""
    location = locations.absolute(path)
    expected = width
    count = 0
    for batch in _batches(location, width, id_column):
        expected = expected or batch.values.shape[1]
        if id_column is not None and batch.ids is None:
            raise InputError(f"{location} has no column {id_column!r}. Give the ids with --ids.")
        if batch.values.shape[1] != expected or not expected:
            raise InputError(
                f"{location}, line {batch.lines[0]}: {batch.values.shape[1]} values where "
                f"{expected or 'some'} are expected. Give features and a codebook that belong "
                "together, with ids only in a column named 'id' or in --ids."
            )
        with np.errstate(over="ignore"):
            values = np.ascontiguousarray(batch.values, np.float32)
        if not np.isfinite(values).all():
            row, column = np.argwhere(~np.isfinite(values))[0]
            raise InputError(
                f"{location}, line {batch.lines[row]}: value {column + 1} is "
                f"{batch.values[row, column]}. Give finite numbers that fit in 32 bits."
            )
        if batch.ids is not None and "" in batch.ids:
            line = batch.lines[batch.ids.index("")]
            raise InputError(f"{location}, line {line}: the id is empty. Fill it in.")
        count += len(values)
        yield Rows(batch.ids, values, batch.lines[0])
    if not count:
        raise InputError(f"{location} holds no rows of numbers. Give one row an image.")


def read_ids(path: str | os.PathLike[str]) -> Iterator[str]:
    """One id a line, or the id column of a CSV, TSV or Parquet file."""
    location = locations.absolute(path)
    is_table = bool(parquet_parts(location))
    is_csv = names.extension(location) in ("csv", "tsv")
    if is_table or (is_csv and text.find_delimiter(text.sample(location))):
        sheet = read_sheet(location)
        ids = find_ids(sheet, None).cells() if sheet.columns else []
        if "" in ids:
            raise sheet.fault(ids.index(""), "the id is empty. Fill it in.")
        yield from ids
        return
    cells = (row[0] for _, row in text.records(location, "\t")) if is_csv else text.lines(location)
    for index, name in enumerate(filter(None, map(str.strip, cells))):
        if index or columns.plain(name) not in columns.ID_NAMES:
            yield name


def _batches(location: str, width: int | None, id_column: str | None) -> Iterator[Batch]:
    if names.extension(location) == "npy":
        yield from read_npy(location)
    elif parts := parquet_parts(location):
        yield from read_parquet(parts, id_column)
    elif names.extension(location) in ("npz", "mat", "pkl", "h5", "hdf5", "gz", "zip"):
        raise InputError(f"Cannot import {location}. Give text, CSV, LIBSVM, .npy or Parquet.")
    elif is_libsvm(first_lines := text.sample(location)):
        yield from read_libsvm(location, width)
    elif first_lines:
        yield from read_text(location, first_lines, id_column)
