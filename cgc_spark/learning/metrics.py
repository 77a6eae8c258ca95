"""How well scores agree with the true labels."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from cgc_spark.errors import InputError
from cgc_spark.learning.targets import LabelLists, label_matrix


def average_precision(scores: np.ndarray, positives: np.ndarray) -> float:
    """The mean precision at each positive, not interpolated. Equal scores share the last rank."""
    wanted = np.sort(scores[positives])
    hits = len(wanted) - np.searchsorted(wanted, wanted)
    ranks = len(scores) - np.searchsorted(np.sort(scores), wanted)
    return float((hits / ranks).mean())


def random_average_precision(positives: int, images: int) -> float:
    """The exact mean of AP over all rankings."""
    others = (positives - 1) / max(images - 1, 1)
    return float(others + (1 - others) * (1 / np.arange(1, images + 1)).mean())


def measure(
    scores: np.ndarray, classes: Sequence[str], labels: LabelLists, multi_label: bool
) -> dict[str, Any]:
    """Every measure, as fractions, ready for JSON.

    `skipped` names what has no AP: classes with no positive here, and labels never learnt.
    Single-label: an image of a class never learnt is an error, and `confusion` has true classes as
    rows. Multi-label: `accuracy` counts every image-concept decision, `mean_class_accuracy`
    averages each concept's accuracy on its positives and on its negatives, and `confusion` is None.
    """
    names = [*classes, *sorted({name for row in labels for name in row} - set(classes))]
    truth = label_matrix(labels, names)
    known = truth[:, : len(classes)]
    present = np.flatnonzero(known.any(axis=0)).tolist()
    if not present:
        raise InputError(
            "No test image has a class that the classifier learnt. "
            "Check the labels, or use more images on each side of the split."
        )
    ap = {classes[c]: average_precision(scores[:, c], known[:, c]) for c in present}
    chance = [random_average_precision(known[:, c].sum(), len(known)) for c in present]
    confusion = None
    if multi_label:
        right = (scores > 0) == known
        accuracy = right.mean()
        per_class = [
            np.mean([right[side, c].mean() for side in (known[:, c], ~known[:, c]) if side.any()])
            for c in present
        ]
    else:
        counts = np.zeros((len(names), len(names)), int)
        images, true = np.nonzero(truth)
        np.add.at(counts, (true, scores.argmax(axis=1)[images]), 1)
        totals = counts.sum(axis=1)
        accuracy = counts.trace() / totals.sum()
        per_class = counts.diagonal()[totals > 0] / totals[totals > 0]
        confusion = {"classes": names, "counts": counts.tolist()}
    return {
        "accuracy": float(accuracy),
        "mean_class_accuracy": float(np.mean(per_class)),
        "mean_ap": float(np.mean(list(ap.values()))),
        "random_ap": float(np.mean(chance)),
        "ap": ap,
        "skipped": sorted(set(names) - set(ap)),
        "confusion": confusion,
    }
