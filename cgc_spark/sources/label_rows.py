"""The rows of a label file, merged into one row an image."""

import json
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from cgc_spark.errors import InputError
from cgc_spark.sources.label_matching import with_plain_slashes

LABEL_SCHEMA = pa.schema(
    [
        ("id", pa.string()),
        ("labels", pa.list_(pa.string())),
        ("split", pa.string()),
        ("line", pa.int64()),
    ]
)

Labels = list[str] | None  # None leaves the image unlabelled


class LabelRows(NamedTuple):
    ids: Sequence[str]
    labels: Sequence[Labels]
    splits: Sequence[str | None]
    lines: Sequence[int]
    concepts: Iterable[str] = ()  # named by the file, with or without a positive
    # With one row per label, the least share of images that must have several for the file to
    # count as multi-label. None when each row gives all the labels of its image.
    least_repeats: float | None = None


def from_flags(flags: np.ndarray, concepts: list[str]) -> list[Labels]:
    """The sorted concepts of each row of a boolean (images, concepts) array."""
    packed = np.ascontiguousarray(np.packbits(flags, axis=1))
    keys = packed.view(f"V{packed.shape[1]}").ravel()
    _, firsts, codes = np.unique(keys, return_index=True, return_inverse=True)
    sets = [sorted(concepts[index] for index in np.flatnonzero(flags[row])) for row in firsts]
    return [sets[code] for code in codes.tolist()]


def merge(rows: LabelRows, path: str) -> pa.Table:
    ids, lines = rows.ids, rows.lines
    labels, splits = list(rows.labels), list(rows.splits)
    firsts: dict[str, int] = {}
    repeats: dict[int, int] = {}

    def conflict(row: int, first: int, what: str, remedy: str = "") -> InputError:
        return InputError(
            f"{path}, line {lines[row]}: {ids[row]!r} conflicts with line {lines[first]}, "
            f"which gives it {what}. Keep one of the rows{remedy}."
        )

    for row, (name, given) in enumerate(zip(ids, rows.labels, strict=True)):
        if given is None or not (name or given):
            continue
        if not name:
            raise InputError(f"{path}, line {lines[row]}: labels with no image id. Fill it in.")
        first = firsts.setdefault(with_plain_slashes(name), row)
        if first == row:
            continue
        if splits[row] and splits[first] and splits[row] != splits[first]:
            raise conflict(row, first, "another split")
        splits[first] = splits[first] or splits[row]
        if given != labels[first]:
            if rows.least_repeats is None:
                raise conflict(row, first, "other labels")
            labels[first] = sorted({*given, *(labels[first] or ())})
            repeats.setdefault(first, row)
    if repeats and len(repeats) < (rows.least_repeats or 0) * len(firsts):
        first, row = next(iter(repeats.items()))
        remedy = ", or name the column 'labels' if an image may have several"
        raise conflict(row, first, "another label", remedy)
    if not firsts:
        raise InputError(f"{path} holds no labels. Give one row an image, with its id and labels.")
    kept = list(firsts.values())
    table = pa.table(
        [[column[row] for row in kept] for column in (ids, labels, splits, lines)],
        LABEL_SCHEMA.names,
    ).cast(LABEL_SCHEMA)
    concepts = {*rows.concepts, *table["labels"].combine_chunks().flatten().unique().to_pylist()}
    return table.replace_schema_metadata({b"concepts": json.dumps(sorted(concepts))})
