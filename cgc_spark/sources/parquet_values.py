"""Opening Parquet tables, and their typed cells as the text of ids and labels."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from cgc_spark.sources import files, names
from cgc_spark.sources.label_cells import tidy_labels


def parquet_parts(location: str) -> list[str]:
    """The file itself if it is Parquet, or the part files of a folder that Spark wrote."""
    parts = [
        f"{location}/{name}"
        for name in files.children(location)
        if names.container_kind(name) == "parquet" and not name.startswith((".", "_"))
    ]
    return parts or ([location] if names.container_kind(location) == "parquet" else [])


@contextmanager
def open_parquet(location: str) -> Iterator[pq.ParquetFile]:
    try:
        with files.open_binary(location) as stream:
            yield pq.ParquetFile(stream, buffer_size=1 << 16, pre_buffer=False)
    except (OSError, pa.ArrowException) as error:
        raise files.unreadable(location, error) from error


def is_list(kind: pa.DataType) -> bool:
    return isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType)


def as_text(value: object) -> str:
    """pandas turns whole numbers into floats when one is absent, so 3.0 is spelled 3."""
    if value is None or value != value:
        return ""
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def class_names(schema: pa.Schema) -> dict[str, list[str]]:
    """The names behind each column that Hugging Face stores as class numbers."""
    described = json.loads((schema.metadata or {}).get(b"huggingface", b"{}"))
    found = {}
    for column, feature in described.get("info", {}).get("features", {}).items():
        inner = feature[0] if isinstance(feature, list) else feature.get("feature", feature)
        if isinstance(inner, dict) and inner.get("_type") == "ClassLabel" and "names" in inner:
            found[column] = inner["names"]
    return found


def as_labels(value: Any, classes: list[str] | None) -> list[str] | None:
    """The sorted labels in one cell, or None when it is unlabelled."""
    items = value if isinstance(value, list) else [value]
    if classes is not None:  # -1 marks a withheld label
        items = [classes[item] for item in items if item is not None and 0 <= item < len(classes)]
    labels = tidy_labels(map(as_text, items))
    return labels if labels or isinstance(value, list) else None
