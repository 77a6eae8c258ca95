"""Tables written out for users, as Parquet or as CSV that is safe to open in a spreadsheet."""

import json
import os
from collections.abc import Iterable

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from cgc_spark.errors import InputError
from cgc_spark.workspace.storage import output_file
from cgc_spark.workspace.tables import parquet_writer
from cgc_spark.workspace.workspace import Location


def output_format(output: Location) -> str:
    extension = os.path.splitext(output)[1].lower()
    if extension not in (".parquet", ".csv"):
        raise InputError(f"Cannot tell the format of {output}. End its name in .parquet or .csv.")
    if os.path.isdir(output):
        raise InputError(f"{output} is a folder. Give the name of a file.")
    return extension


def write_output(output: Location, schema: pa.Schema, tables: Iterable[pa.Table]) -> int:
    """One file, streamed. Returns the number of rows."""
    as_csv, rows = output_format(output) == ".csv", 0
    if as_csv and pa.binary() in schema.types:
        raise InputError("This table holds bytes, which CSV cannot. Export it as .parquet.")
    with output_file(output) as stream:
        flat = _cells(schema.empty_table()).schema if as_csv else schema
        with (csv.CSVWriter if as_csv else parquet_writer)(stream, flat) as writer:
            for table in tables:
                table = table.select(schema.names).cast(schema)
                writer.write_table(_cells(table) if as_csv else table)
                rows += len(table)
    return rows


def _cells(table: pa.Table) -> pa.Table:
    return pa.table([_cell_column(column) for column in table.columns], table.column_names)


def _cell_column(column: pa.ChunkedArray) -> pa.ChunkedArray | pa.Array:
    """Lists and maps become JSON. Text that a spreadsheet would run gets an apostrophe first."""
    if pa.types.is_string(column.type):
        return pc.replace_substring_regex(column, r"^(\s*[=+\-@]|[\t\r])", r"'\1")
    if pa.types.is_list(column.type) and pa.types.is_floating(column.type.value_type):
        numbers = pc.binary_join(column.cast(pa.list_(pa.string())), ",")
        return pc.binary_join_element_wise("[", numbers, "]", "")
    if pa.types.is_nested(column.type):
        plain = dict if pa.types.is_map(column.type) else list
        cells = (
            None if cell is None else json.dumps(plain(cell), ensure_ascii=False)
            for cell in column.to_pylist()
        )
        return pa.array(cells, pa.string())
    return column
