"""Labels from class folders and from label files."""

import os

import pyarrow as pa

from cgc_spark import locations
from cgc_spark.sources import files
from cgc_spark.sources.label_benchmarks import read_nus_wide
from cgc_spark.sources.label_folders import folder_label, folder_split
from cgc_spark.sources.label_layouts import interpret
from cgc_spark.sources.label_matching import match_keys, match_labels
from cgc_spark.sources.label_rows import LABEL_SCHEMA, merge
from cgc_spark.sources.parquet_values import parquet_parts
from cgc_spark.sources.sheets import read_sheet
from cgc_spark.sources.source import Source

__all__ = [
    "LABEL_SCHEMA",
    "folder_label",
    "folder_split",
    "match_keys",
    "match_labels",
    "read_labels",
]


def read_labels(
    path: str | os.PathLike[str],
    source: Source | None,
    *,
    id_column: str | None = None,
    label_column: str | None = None,
) -> pa.Table:
    """One row of LABEL_SCHEMA for each labelled image; an empty list is a negative.

    The schema's metadata holds every concept's name, as a JSON list under b'concepts'.
    """
    location = locations.absolute(path)
    if files.children(location) and not parquet_parts(location):
        return merge(read_nus_wide(location, source), location)
    sheet = read_sheet(location, [name for name in (id_column, label_column) if name])
    return merge(interpret(sheet, id_column, label_column), location)
