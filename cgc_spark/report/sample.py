"""The few rows that a report reads, however many there are."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np

from cgc_spark.workspace.ledger import may_test, may_train, read_images, stable_hash
from cgc_spark.workspace.manifest import Part, Snapshot
from cgc_spark.workspace.storage import Storage
from cgc_spark.workspace.tables import Row, open_parquet

MAX_PARTS, MAX_ROWS, MAX_SCORES = 64, 50_000, 4_000_000
_REASONS, _EXAMPLES = 20, 3
_UNUSED = ("rejected", "empty", "missing")


def sample_parts(snapshot: Snapshot, *counted: str) -> list[Part]:
    """Some of the parts that count such rows. Names are random, so the first are a fair draw."""
    chosen: list[Part] = []
    rows = 0
    for part in sorted(snapshot.parts, key=lambda part: part.name):
        if any(part.counts.get(kind) for kind in counted):
            chosen.append(part)
            rows += part.files["images"].rows
            if len(chosen) == MAX_PARTS or rows >= MAX_ROWS:
                break
    return chosen


def some_images(storage: Storage, snapshot: Snapshot, count: int) -> list[Row]:
    rows = (row for part in sample_parts(snapshot, "ok") for row in read_images(storage, part))
    usable = (row for row in rows if row["status"] == "ok")
    return sorted(usable, key=lambda row: stable_hash(row["id"]))[:count]


def unused_images(storage: Storage, snapshot: Snapshot) -> dict[str, Any]:
    """The commonest reasons why images have no fresh features, with examples."""
    counts: Counter[tuple[str, str]] = Counter()
    examples: dict[tuple[str, str], list[str]] = {}
    for part in sample_parts(snapshot, *_UNUSED):
        for row in read_images(storage, part):
            if row["status"] in _UNUSED:
                key = row["status"], row["reason"]
                counts[key] += 1
                if counts[key] <= _EXAMPLES:
                    examples.setdefault(key, []).append(row["id"])
    reasons = [
        {"status": key[0], "reason": key[1], "count": count, "examples": examples[key]}
        for key, count in counts.most_common(_REASONS)
    ]
    totals = snapshot.counts()
    return {
        "reasons": reasons,
        "shown": sum(counts[key] for key, _ in counts.most_common(_REASONS)),
        "total": sum(totals[status] for status in _UNUSED),
    }


@dataclass(frozen=True)
class Scored:
    """Labelled images and their (images, classes) scores. `whole` if sampling left none out."""

    rows: list[Row]
    scores: np.ndarray
    held_out: bool
    whole: bool


def scored_images(storage: Storage, snapshot: Snapshot, classes: int) -> Scored | None:
    """Test images that copy no training image that was read, or else training images."""
    parts = sample_parts(snapshot, "train")
    parts += [part for part in sample_parts(snapshot, "test") if part not in parts]
    images = {part.name: read_images(storage, part) for part in parts}
    rows = [row for some in images.values() for row in some]
    training, testing = list(filter(may_train, rows)), list(filter(may_test, rows))
    counts, trained = snapshot.counts(), {row["digest"] for row in training}
    whole = (len(training), len(testing)) == (counts["train"], counts["test"])
    unseen = [row for row in testing if row["digest"] not in trained]
    wanted = {row["id"]: row for row in unseen or training}
    parts = [part for part in parts if any(row["id"] in wanted for row in images[part.name])]
    # Small parts go first, and leave what they do not need of their share to the others.
    parts.sort(key=lambda part: part.files["predictions"].rows)
    found, scores, room = [], [], MAX_SCORES // classes
    for place, part in enumerate(parts):
        share = min(max(room // (len(parts) - place), 1), part.files["predictions"].rows)
        file = open_parquet(storage, part.files["predictions"])
        batch = next(file.iter_batches(share, columns=["id", "scores"], use_threads=False))
        room -= len(batch)
        values = batch["scores"].items.to_numpy().reshape(len(batch), classes)
        for image, row in zip(batch["id"].to_pylist(), values, strict=True):
            if image in wanted:
                found.append(wanted[image])
                scores.append(row)
    if not found:
        return None
    return Scored(found, np.array(scores), bool(unseen), whole and len(found) == len(wanted))
