"""Labels as a matrix, and back again from scores."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from cgc_spark.errors import InputError

LabelLists = Sequence[Sequence[str]]


@dataclass(frozen=True)
class Targets:
    """`positives` is (images, classes) bool. `skipped` had no positive, or no negative."""

    classes: tuple[str, ...]
    positives: np.ndarray
    multi_label: bool
    skipped: tuple[str, ...]

    @classmethod
    def from_labels(
        cls, labels: LabelLists, concepts: Iterable[str] = (), *, multi_label: bool = False
    ) -> "Targets":
        """An empty list is a negative of every concept, so leave unlabelled images out.

        The task is multi-label when asked, or when any image has other than one label.
        """
        counts = Counter(name for names in labels for name in set(names))
        classes, skipped = learnable_classes(dict.fromkeys(concepts, 0) | counts, len(labels))
        multi_label = multi_label or any(len(set(names)) != 1 for names in labels)
        return cls(classes, label_matrix(labels, classes), multi_label, skipped)


def learnable_classes(
    counts: Mapping[str, int], images: int
) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """From each name's positives, the sorted names that can be learnt and those that cannot."""
    classes = tuple(sorted(name for name, count in counts.items() if 0 < count < images))
    if not classes:
        names = ", ".join(repr(name) for name, count in sorted(counts.items()) if count)
        found = f"All labelled images have a single class, {names}" if names else "No labels found"
        raise InputError(f"{found}. A classifier needs labelled images of at least two classes.")
    return classes, tuple(sorted(set(counts) - set(classes)))


def label_matrix(labels: LabelLists, classes: Sequence[str]) -> np.ndarray:
    """(images, classes) bool. Names outside `classes` are left out."""
    columns = {name: column for column, name in enumerate(classes)}
    positives = np.zeros((len(labels), len(classes)), bool)
    for row, names in enumerate(labels):
        positives[row, [columns[name] for name in names if name in columns]] = True
    return positives


def decide(
    scores: np.ndarray, classes: Sequence[str], multi_label: bool
) -> tuple[list[str], list[list[str]]]:
    """Each row's best label, and its positive labels, best first."""
    best = [classes[column] for column in scores.argmax(axis=1)]
    if not multi_label:
        return best, [[name] for name in best]
    ranked = np.argsort(-scores, axis=1, kind="stable")
    counts = (scores > 0).sum(axis=1)
    return best, [[classes[c] for c in row[:n]] for row, n in zip(ranked, counts, strict=True)]
