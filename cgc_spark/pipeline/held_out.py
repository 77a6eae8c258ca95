"""Measure stored predictions against the labels of the test images."""

from typing import Any

import numpy as np

from cgc_spark import fitted
from cgc_spark.learning.metrics import measure
from cgc_spark.workspace.ledger import may_test, may_train, read_images
from cgc_spark.workspace.manifest import Snapshot
from cgc_spark.workspace.storage import Storage
from cgc_spark.workspace.tables import Row, RowFinder


def held_out_rows(storage: Storage, snapshot: Snapshot) -> list[Row]:
    """Each test image's row with its `predicted` one. Copies of training images are left out."""
    tested: list[Row] = []
    trained: set[str] = set()
    for part in snapshot.parts:
        if not part.counts.get("train") and not part.counts.get("test"):
            continue
        rows = read_images(storage, part)
        predictions = RowFinder(storage, part.files["predictions"])
        trained.update(row["digest"] for row in rows if may_train(row) and row["digest"])
        tested += [row | {"predicted": predictions[row["id"]]} for row in rows if may_test(row)]
    return [row for row in tested if row["digest"] not in trained]


def held_out(storage: Storage, snapshot: Snapshot) -> dict[str, Any] | None:
    """None when there is no classifier, or no test image of a class that it learnt."""
    if snapshot.model.classifier is None or not snapshot.counts()["test"]:
        return None
    rows = held_out_rows(storage, snapshot)
    classifier = fitted.fetch(storage, snapshot.model.classifier)
    if {name for row in rows for name in row["labels"]}.isdisjoint(classifier.classes):
        return None
    scores = np.array([[score for _, score in row["predicted"]["scores"]] for row in rows])
    truth = [row["labels"] for row in rows]
    measures = measure(scores, classifier.classes, truth, classifier.multi_label)
    skipped = sorted({*measures["skipped"], *snapshot.model.classifier.facts["skipped"]})
    return measures | {
        "skipped": skipped,
        "train": snapshot.model.classifier.facts["images"],
        "test": len(rows),
    }
