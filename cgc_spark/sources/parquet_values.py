"""Typed Parquet cells as the text of ids and labels."""

import json
from typing import Any

import pyarrow as pa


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


def as_labels(value: Any, names: list[str] | None) -> list[str] | None:
    """The sorted labels in one cell, or None when it is unlabelled."""
    items = value if isinstance(value, list) else [value]
    if names is not None:  # -1 marks a withheld label
        items = [names[item] for item in items if item is not None and 0 <= item < len(names)]
    labels = sorted({as_text(item).strip() for item in items} - {""})
    return labels if labels or isinstance(value, list) else None
