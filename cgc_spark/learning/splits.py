"""Random train and test splits that depend on the images' content and not on their order."""

import hashlib
from collections import Counter
from collections.abc import Sequence
from itertools import groupby

import numpy as np

from cgc_spark.errors import InputError
from cgc_spark.learning.targets import LabelLists


def draw_split(
    labels: LabelLists,
    digests: Sequence[bytes | str],
    *,
    seed: int,
    index: int,
    train_per_class: int | None = None,
    test_per_class: int | None = None,
    train_size: int | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """Train and test indices, each in an order that the digests decide.

    Images with one digest never fall on both sides: copies of a training image that do not fit the
    training share are left out. A class short of `test_per_class` gives what remains.
    """
    share = train_per_class if train_size is None else train_size
    if share is None or (train_size is not None and (train_per_class or test_per_class)):
        raise InputError(
            "Give either --train-per-class, with --test-per-class if wanted, or --train-size."
        )
    if share < 1 or (test_per_class is not None and test_per_class < 1):
        raise InputError("Each side of a split needs at least one image; give sizes of 1 or more.")
    strata = dict.fromkeys(range(len(labels)), "") if train_size else _class_of_each(labels)
    draws = {row: _draw(digests[row], seed, index) for row in strata}
    order = sorted(strata, key=lambda row: (draws[row], sorted(labels[row])))

    train: list[int] = []
    test: list[int] = []
    trained: Counter[str] = Counter()
    tested: Counter[str] = Counter()
    for _, group in groupby(order, key=draws.__getitem__):
        copies = list(group)
        if any(trained[strata[row]] < share for row in copies):
            side, counts, limit = train, trained, share
        else:
            side, counts, limit = test, tested, test_per_class or len(labels)
        for row in copies:
            if counts[strata[row]] < limit:
                side.append(row)
                counts[strata[row]] += 1

    for name in sorted(set(strata.values()) - set(tested)) if strata else [""]:
        distinct = len({draws[row] for row in strata if strata[row] == name})
        subject = f"Class {name!r}" if name else "The labelled set"
        option = "--train-size" if train_size else "--train-per-class"
        raise InputError(
            f"{subject} has {distinct:,} distinct images, too few to train on {share:,} and test "
            f"on another. Lower {option}, or add images."
        )
    return np.array(train), np.array(test)


def _class_of_each(labels: LabelLists) -> dict[int, str]:
    if any(len(set(names)) > 1 for names in labels):
        raise InputError(
            "Some images have several labels, so --train-per-class does not apply. "
            "Use --train-size."
        )
    return {row: names[0] for row, names in enumerate(labels) if names}


def _draw(digest: bytes | str, seed: int, index: int) -> bytes:
    content = digest.encode() if isinstance(digest, str) else digest
    return hashlib.blake2b(f"{seed}:{index}:".encode() + content, digest_size=16).digest()
