"""How well the classifier does: measures, a confusion matrix, and its worst mistakes."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from cgc_spark import fitted
from cgc_spark.errors import InputError
from cgc_spark.learning.metrics import measure
from cgc_spark.learning.targets import decide, label_matrix
from cgc_spark.report.pictures import Originals
from cgc_spark.report.sample import Scored, scored_images
from cgc_spark.workspace.manifest import Snapshot
from cgc_spark.workspace.storage import Storage

_MATRIX_CLASSES, _BARS, _MISTAKES, _MISTAKES_OF_A_KIND = 24, 40, 16, 4


def quality(
    storage: Storage, snapshot: Snapshot, runs: list[dict[str, Any]], originals: Originals
) -> dict[str, Any] | None:
    if snapshot.model.classifier is None:
        return None
    classifier = fitted.fetch(storage, snapshot.model.classifier)
    classes, multi_label = classifier.classes, classifier.multi_label
    scored = scored_images(storage, snapshot, len(classes))
    measures = _measure(scored, classes, multi_label) if scored else None
    if not scored or not measures:
        return None
    basis: dict[str, Any]
    basis = {"held_out": scored.held_out, "images": len(scored.rows), "whole": scored.whole}
    if not scored.whole and (run := _measuring_run(snapshot, runs)):
        measures = run["held_out"]
        basis = {"held_out": True, "images": run["held_out"]["test"], "whole": True, "run": run}
    mistakes = _mistakes(scored, classes, multi_label, originals)
    return charts(measures) | basis | {"mistakes": mistakes, "scored": scored}


def _measure(scored: Scored, classes: Sequence[str], multi_label: bool) -> dict[str, Any] | None:
    labels, scores = [row["labels"] for row in scored.rows], scored.scores
    if not multi_label:
        # A class that is neither true nor predicted changes no measure, and costs a matrix row.
        used = np.union1d(label_matrix(labels, classes).nonzero()[1], scores.argmax(axis=1))
        scores, classes = scores[:, used], [classes[column] for column in used.tolist()]
    try:
        return measure(scores, classes, labels, multi_label)
    except InputError:  # None of these images has a class that was learnt.
        return None


def _measuring_run(snapshot: Snapshot, runs: list[dict[str, Any]]) -> dict[str, Any] | None:
    """The run that trained this classifier measured it on every test image."""
    run = next((run for run in reversed(runs) if run.get("held_out")), None)
    model = snapshot.model
    assert model.classifier
    ours = model.features_fingerprint, model.classifier.facts["images"]
    return run if run and (run["model"], run["held_out"]["train"]) == ours else None


def charts(measures: dict[str, Any]) -> dict[str, Any]:
    """The measures, with the classes that fit on a page."""
    ranked = sorted(measures["ap"].items(), key=lambda item: (-item[1], item[0]))
    bars = ranked if len(ranked) <= _BARS else ranked[: _BARS // 2] + ranked[-_BARS // 2 :]
    confusion = measures["confusion"]
    return measures | {"bars": bars, "matrix": _matrix(**confusion) if confusion else None}


def _matrix(classes: list[str], counts: list[list[int]]) -> dict[str, Any]:
    """The classes in most errors. A last column, when some are left out, holds all the others."""
    table = np.array(counts)
    errors = table.sum(axis=0) + table.sum(axis=1) - 2 * table.diagonal()
    shown = np.sort(np.argsort(-errors, kind="stable")[:_MATRIX_CLASSES])
    cells, totals = table[np.ix_(shown, shown)], table[shown].sum(axis=1)
    names = [classes[index] for index in shown]
    if len(shown) < len(classes):
        cells = np.column_stack([cells, totals - cells.sum(axis=1)])
    rows = list(zip(names, cells.tolist(), totals.tolist(), strict=True))
    return {"names": names, "rows": rows, "classes": len(classes)}


def _mistakes(
    scored: Scored, classes: Sequence[str], multi_label: bool, originals: Originals
) -> list[dict[str, Any]]:
    """Worst first: by how far the best score is above the true class's, or a score is past zero."""
    scores = scored.scores
    truth = label_matrix([row["labels"] for row in scored.rows], classes)
    if multi_label:
        margins = np.where(truth, -scores, scores).max(axis=1)
    else:
        lowest = scores.min(axis=1, keepdims=True)
        margins = scores.max(axis=1) - np.where(truth, scores, lowest).max(axis=1)
    kinds: Counter[tuple[tuple[str, ...], ...]] = Counter()
    worst: list[dict[str, Any]] = []
    for index in np.argsort(-margins, kind="stable"):
        if margins[index] <= 0 or len(worst) == _MISTAKES:
            break
        row, predicted = scored.rows[index], decide(scores[[index]], classes, multi_label)[1][0]
        kind = tuple(row["labels"]), tuple(predicted)
        kinds[kind] += 1
        if kinds[kind] <= _MISTAKES_OF_A_KIND:
            worst.append({"row": row, "predicted": predicted})
    pictures = originals.thumbnails([mistake["row"] for mistake in worst])
    return [mistake | {"picture": pictures.get(mistake["row"]["id"])} for mistake in worst]
