"""A map from source words to target words that is cheap to apply: sparse plus low rank.

A target word overlaps a few source words, which is the sparse part. What else the image holds
says how its descriptors lie within those words, and a few directions capture that.
"""

from dataclasses import dataclass

import numpy as np

from cgc_spark.jit import kernel

NEIGHBOURS = 48


@dataclass(frozen=True)
class WordMap:
    """Target word j takes `weights[j]` of the columns `neighbours[j]`, plus (x `down`) `up`."""

    neighbours: np.ndarray
    weights: np.ndarray
    down: np.ndarray
    up: np.ndarray

    @classmethod
    def sparse(cls, neighbours: np.ndarray, weights: np.ndarray, columns: int) -> "WordMap":
        down, up = np.empty((columns, 0), np.float32), np.empty((0, len(weights)), np.float32)
        return cls(neighbours, weights.astype(np.float32), down, up)

    def matrix(self) -> np.ndarray:
        """The same map as one dense matrix."""
        matrix = self.down @ self.up
        matrix[self.neighbours, np.arange(len(self.neighbours))[:, None]] += self.weights
        return matrix

    def apply(self, rows: np.ndarray) -> np.ndarray:
        rows = np.require(rows, np.float32, ["C", "W"])
        mapped = rows @ self.down @ self.up
        _add_sparse(rows, self.neighbours, self.weights, mapped)
        return mapped


def strongest(affinity: np.ndarray) -> np.ndarray:
    """For each column of (source words, target words), its largest rows, ascending."""
    count = min(NEIGHBOURS, len(affinity))
    rows = [np.sort(np.argpartition(column, -count)[-count:]) for column in affinity.T]
    return np.array(rows, np.uint32)


@kernel
def _add_sparse(
    rows: np.ndarray, neighbours: np.ndarray, weights: np.ndarray, mapped: np.ndarray
) -> None:
    # A tile is turned on its side, so that one weight meets 64 rows in vector instructions.
    tile, sums = np.zeros((rows.shape[1], 64), np.float32), np.empty(64, np.float32)
    for start in range(0, len(rows), 64):
        count = min(64, len(rows) - start)
        for column in range(rows.shape[1]):
            for lane in range(count):
                tile[column, lane] = rows[np.uint64(start + lane), column]
        for word in range(len(neighbours)):
            sums[:] = 0
            for place in range(neighbours.shape[1]):
                column, weight = neighbours[word, place], weights[word, place]
                for lane in range(64):
                    sums[lane] += weight * tile[column, lane]
            for lane in range(count):
                mapped[np.uint64(start + lane), word] += sums[lane]
