"""What differs between a listing and the known images, for one bucket of ids."""

from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cgc_spark.errors import InputError
from cgc_spark.sources.entries import BROKEN
from cgc_spark.sources.labels import folder_label, folder_split, match_labels
from cgc_spark.sources.listing import Source
from cgc_spark.workspace.tables import SCHEMAS

FOLDERS = "folders"
_EXAMPLES = 3
LISTED = ["id", "stamp", "container", "offset", "size", "path", "problem", "labels", "split"]
_PART = pa.field("part", pa.int64())
KNOWN = pa.schema([*map(SCHEMAS["images"].field, [*LISTED, "status", "usable"]), _PART])
# `part` is null for a new image. `action` is read, note (metadata alone), miss or drop.
EDITS = pa.schema([*map(SCHEMAS["images"].field, LISTED), _PART, ("action", pa.string())])


@dataclass(frozen=True)
class Rules:
    source: Source
    # FOLDERS, the location of a label file, or None.
    labels: str | None = None
    prune: bool = False
    retry_rejected: bool = False
    only_labelled: bool = False
    ignore_split: bool = False


@dataclass
class Findings:
    counts: Counter[str] = field(default_factory=Counter)
    # Images of each class that are not set aside for testing.
    classes: Counter[str] = field(default_factory=Counter)
    unlabelled: list[str] = field(default_factory=list)
    # Archives and links that could not be looked into.
    unreadable: list[str] = field(default_factory=list)
    # (line, id) of label rows that match no image.
    unmatched: list[tuple[int, str]] = field(default_factory=list)

    def __add__(self, other: Self) -> Self:
        return type(self)(
            self.counts + other.counts,
            self.classes + other.classes,
            sorted(self.unlabelled + other.unlabelled)[:_EXAMPLES],
            sorted(self.unreadable + other.unreadable)[:_EXAMPLES],
            sorted(self.unmatched + other.unmatched)[:_EXAMPLES],
        )


def compare(
    entries: pa.Table, known: pa.Table, labels: pa.Table | None, rules: Rules
) -> tuple[pa.Table, Findings]:
    """The edits that bring `known` up to date."""
    findings = Findings()
    listed = _distinct(entries.filter(pc.invert(entries["ignored"])))
    ignored, broken = len(entries) - len(listed), pc.starts_with(listed["stamp"], BROKEN)
    findings.unreadable = listed["id"].filter(broken).sort()[:_EXAMPLES].to_pylist()
    # A listed path or a link that now leads nowhere is missing, and keeps its features.
    had_features = pc.is_in(listed["id"], known["id"].filter(known["usable"]))
    listed = listed.filter(pc.invert(pc.and_(broken, had_features)))
    findings.counts.update(listed=len(listed), ignored=ignored)
    listed = listed.append_column("split", pa.nulls(len(listed), pa.string()))
    gone = known.filter(pc.invert(pc.is_in(known["id"], listed["id"])))
    rows = pa.concat_tables([listed.select(LISTED), gone.select(LISTED)]).combine_chunks()
    present = np.arange(len(rows)) < len(listed)
    rows = _label(rows, present, labels, rules, findings)
    before = known.take(pc.index_in(rows["id"], known["id"]))

    def differs(*columns: str) -> np.ndarray:
        masks = (pc.not_equal(_text(rows[name]), _text(before[name])) for name in columns)
        return np.any([mask.to_numpy() for mask in masks], axis=0)

    status = before["status"].fill_null("").to_numpy()
    new, was_missing = before["id"].is_null().to_numpy(), status == "missing"
    relabelled = differs("labels", "split")
    retry = (status == "rejected") & rules.retry_rejected
    actions = np.select(
        [
            rows["labels"].is_null().to_numpy() & rules.only_labelled,
            ~present & rules.prune,
            ~present & ~was_missing,
            present & (new | was_missing | retry | differs("stamp")),
            relabelled | differs("container", "offset"),
        ],
        ["", "drop", "miss", "read", "note"],
        "",
    )
    findings.counts.update(
        relabelled=int((relabelled & (actions != "drop")).sum()),
        pruned=int((actions == "drop").sum()),
    )
    edits = pa.table([*rows.columns, before["part"], pa.array(actions, pa.string())], schema=EDITS)
    return edits.filter(actions != ""), findings


def _text(column: pa.ChunkedArray) -> pa.ChunkedArray:
    if pa.types.is_list(column.type):
        column = pc.binary_join(column, "\x1f")
    return column.cast(pa.string()).fill_null("\0")


def _distinct(listed: pa.Table) -> pa.Table:
    """A path that is listed twice is one image. Two images with one id cannot be told apart."""
    first = pc.index_in(listed["id"], listed["id"]).to_numpy()
    repeats = first != np.arange(len(listed))
    for row in np.flatnonzero(repeats):
        one, other = listed.take([first[row], row]).to_pylist()
        if one["container"] or other["container"]:
            places = " and ".join(sorted(e["container"] or "the folder" for e in (one, other)))
            raise InputError(
                f"Two images have the id {one['id']!r}, in {places}. "
                "Choose a column of unique ids with --id-column."
            )
    return listed.filter(~repeats)


def _label(
    rows: pa.Table, present: np.ndarray, labels: pa.Table | None, rules: Rules, findings: Findings
) -> pa.Table:
    """The rows with tonight's labels. A missing image that is given none keeps what it had."""
    if rules.labels is None:
        return rows.set_column(LISTED.index("labels"), "labels", _nulls_like(rows["labels"]))
    if labels is None:
        given = _own_labels(rows, rules.source)
        keep = ~present
    else:
        matches = _match(rows["id"].combine_chunks(), present, labels, rules.labels)
        given = labels.take(matches)
        keep = ~present & matches.is_null().to_numpy(zero_copy_only=False)
        spare = labels.filter(~np.isin(np.arange(len(labels)), matches.drop_null().to_numpy()))
        findings.counts.update(matched=len(labels) - len(spare), unmatched=len(spare))
        examples = spare.sort_by("line")[:_EXAMPLES].to_pylist()
        findings.unmatched = [(row["line"], row["id"]) for row in examples]
    for name in ("labels",) if rules.ignore_split else ("labels", "split"):
        column = pc.if_else(keep, rows[name], given[name].cast(rows[name].type))
        rows = rows.set_column(LISTED.index(name), name, column)
    bare = rows["id"].filter(present & rows["labels"].is_null().to_numpy())
    findings.counts.update(unlabelled=len(bare), labelled=int(present.sum()) - len(bare))
    findings.unlabelled = bare.sort()[:_EXAMPLES].to_pylist()
    training = rows["labels"].filter(pc.not_equal(_text(rows["split"]), "test")).drop_null()
    findings.counts.update(training=len(training))
    tally = pc.value_counts(pc.list_flatten(training)).to_pylist()
    findings.classes.update({item["values"]: item["counts"] for item in tally})
    return rows


def _match(ids: pa.Array, present: np.ndarray, labels: pa.Table, path: str) -> pa.Array:
    """Each image's label row. A missing image gets only one that spells its id, or a spare one."""
    found = np.full(len(ids), -1)
    found[~present] = pc.index_in(ids.filter(~present), labels["id"]).fill_null(-1)

    def offer(images: np.ndarray) -> None:
        spare = np.setdiff1d(np.arange(len(labels)), found)
        if images.any() and len(spare):
            matches = match_labels(ids.filter(images), labels.take(spare), path)
            found[images] = pa.array(spare).take(matches).fill_null(-1)

    offer(present)
    with suppress(InputError):  # An ambiguity among the missing is nothing that a user can fix.
        offer(~present & (found < 0))
    return pa.array(found, mask=found < 0)


def _nulls_like(column: pa.ChunkedArray) -> pa.Array:
    return pa.nulls(len(column), column.type)


def _own_labels(rows: pa.Table, source: Source) -> pa.Table:
    """Labels that the source carries, or else its class folders."""
    labels, splits = [], []
    columns = (rows[name].to_pylist() for name in ("id", "container", "labels"))
    for image, container, carried in zip(*columns, strict=True):
        folder = folder_label(source, image, container) if carried is None else None
        labels.append([folder] if folder else carried)
        splits.append(folder_split(source, image, container))
    return pa.table({"labels": pa.array(labels, rows["labels"].type), "split": splits})
