"""A bounded sample of distinct descriptors: those with the lowest hashes.

It depends on which descriptors exist, and not on their order, their repeats or how they are split.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from cgc_spark.coding.projection import with_positions
from cgc_spark.jit import kernel
from cgc_spark.vision.descriptors import WIDTH, Descriptors

u64 = np.uint64


@dataclass(frozen=True)
class Sample:
    """At most `limit` rows of `with_positions`, in ascending order of their descriptors' hashes."""

    limit: int
    hashes: np.ndarray
    rows: np.ndarray

    @classmethod
    def lowest(cls, limit: int, hashes: list[np.ndarray], rows: list[np.ndarray]) -> Self:
        all_hashes, all_rows = np.concatenate(hashes), np.concatenate(rows)
        order = np.lexsort((all_rows[:, -1], all_rows[:, -2], all_hashes))
        distinct, first = np.unique(all_hashes[order], return_index=True)
        return cls(limit, distinct[:limit], all_rows[order[first[:limit]]])

    def __add__(self, other: Self) -> Self:
        return self.lowest(self.limit, [self.hashes, other.hashes], [self.rows, other.rows])


class Sampler:
    def __init__(self, limit: int, seed: int) -> None:
        self._limit, self._seed, self._ceiling = limit, u64(seed), u64(2**64 - 1)
        self._hashes, self._rows = [np.empty(0, u64)], [np.empty((0, WIDTH + 2), np.uint8)]
        self._held = 0

    def add(self, descriptors: Descriptors) -> None:
        hashes = _hash_rows(np.ascontiguousarray(descriptors.values).view("<u8"), self._seed)
        low = hashes <= self._ceiling
        self._hashes.append(hashes[low])
        self._rows.append(with_positions(descriptors)[low])
        self._held += len(self._hashes[-1])
        if self._held > 2 * self._limit:
            self.sample()

    def sample(self) -> Sample:
        sample = Sample.lowest(self._limit, self._hashes, self._rows)
        self._hashes, self._rows, self._held = [sample.hashes], [sample.rows], len(sample.rows)
        if self._held == self._limit:
            self._ceiling = sample.hashes[-1]
        return sample


@kernel
def _hash_rows(rows: np.ndarray, seed: np.uint64) -> np.ndarray:
    hashes = np.empty(len(rows), u64)
    for row in range(len(rows)):
        state = (seed + u64(1)) * u64(0x9E3779B97F4A7C15)
        for eight_bytes in rows[row]:
            state = (state ^ eight_bytes) * u64(0xBF58476D1CE4E5B9)
            state ^= state >> u64(29)
        hashes[row] = state
    return hashes
