"""Lloyd's k-means on bytes, split into sums over blocks and an update.

A pass gives each word the rounded mean of the rows nearest to it. The sums are whole numbers, so
the result does not depend on how the sample is cut into blocks.
"""

from dataclasses import dataclass

import numpy as np

from cgc_spark.coding.assignment import WordFinder
from cgc_spark.coding.sums import Sums
from cgc_spark.jit import kernel


@dataclass(frozen=True)
class LloydSums(Sums):
    """For each word: how many rows it has, their total, and their squared distances to it."""

    counts: np.ndarray
    totals: np.ndarray
    errors: np.ndarray

    @property
    def distortion(self) -> float:
        """Mean squared distance from a row to its word."""
        return float(self.errors.sum() / self.counts.sum())

    @property
    def imbalance(self) -> float:
        """k times the chance that two rows share a word: 1 when words are used equally."""
        return float(len(self.counts) * np.square(self.counts / self.counts.sum()).sum())


def lloyd_sums(block: np.ndarray, centres: np.ndarray) -> LloydSums:
    words, distances = WordFinder(centres).nearest(block)
    counts, errors = np.zeros((2, len(centres)), np.int64)
    totals = np.zeros(centres.shape, np.int64)
    _add_rows(np.ascontiguousarray(block), words, distances, counts, totals, errors)
    return LloydSums(counts, totals, errors)


def lloyd_update(sums: LloydSums, centres: np.ndarray) -> np.ndarray:
    """The next centres. Each unused word splits one of the clusters with the most error."""
    used = sums.counts > 0
    updated = centres.copy()
    updated[used] = np.rint(sums.totals[used] / sums.counts[used, None])
    loosest = np.argsort(-sums.errors, kind="stable")[: np.count_nonzero(sums.errors)]
    for unused, donor in zip(np.flatnonzero(~used), loosest, strict=False):
        nudge = np.random.default_rng(unused).choice((-1, 1), centres.shape[1])
        updated[unused] = np.clip(updated[donor] + nudge, 0, 255)
    return updated


@kernel
def _add_rows(
    block: np.ndarray,
    words: np.ndarray,
    distances: np.ndarray,
    counts: np.ndarray,
    totals: np.ndarray,
    errors: np.ndarray,
) -> None:
    for row in range(len(block)):
        word = words[row]
        counts[word] += 1
        errors[word] += distances[row]
        total, values = totals[word], block[row]
        for column in range(len(values)):
            total[column] += values[column]
