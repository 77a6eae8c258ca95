"""A map from source words to target words that is cheap to apply: sparse plus low rank.

A target word overlaps a few source words, which is the sparse part. What else the image holds
says how its descriptors lie within those words, and a few directions capture that.
"""

from dataclasses import dataclass

import numpy as np

from cgc_spark.jit import kernel
from cgc_spark.lanes import add8, load8, scale8, store8

# A target word has the fewest when the source's words are no finer than its own.
_MIN_NEIGHBOURS, _MAX_NEIGHBOURS = 32, 128
_TILE_ROWS = 32
# Columns turned at a time, so that both sides of the copy stay in the first-level cache.
_STRIP = 64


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
    ours, theirs = affinity.shape
    count = min(_MIN_NEIGHBOURS * max(ours, theirs) // theirs, _MAX_NEIGHBOURS, ours)
    rows = [np.sort(np.argpartition(column, -count)[-count:]) for column in affinity.T]
    return np.array(rows, np.uint32)


@kernel
def _add_sparse(
    rows: np.ndarray, neighbours: np.ndarray, weights: np.ndarray, mapped: np.ndarray
) -> None:
    # A tile is turned on its side, so that one weight meets many rows in vector instructions.
    tile = np.zeros((rows.shape[1], _TILE_ROWS), np.float32)
    sums = np.empty((len(neighbours), _TILE_ROWS), np.float32)
    for start in range(0, len(rows), _TILE_ROWS):
        count = min(_TILE_ROWS, len(rows) - start)
        for first in range(0, len(tile), _STRIP):
            for lane in range(count):
                strip = rows[start + lane, first : first + _STRIP]
                for column in range(len(strip)):
                    tile[np.uint64(first + column), lane] = strip[column]
        sums[:] = 0
        _add_weighted(tile, neighbours, weights, sums)
        for first in range(0, len(sums), _STRIP):
            for lane in range(count):
                strip = mapped[start + lane, first : first + _STRIP]
                for column in range(len(strip)):
                    strip[column] += sums[np.uint64(first + column), lane]


@kernel
def _add_weighted(
    tile: np.ndarray, neighbours: np.ndarray, weights: np.ndarray, sums: np.ndarray
) -> None:
    for word in range(len(neighbours)):
        to = _TILE_ROWS * word
        first, second = load8(sums, to), load8(sums, to + 8)
        third, fourth = load8(sums, to + 16), load8(sums, to + 24)
        for place in range(neighbours.shape[1]):
            at, weight = _TILE_ROWS * np.intp(neighbours[word, place]), weights[word, place]
            first = add8(first, scale8(load8(tile, at), weight))
            second = add8(second, scale8(load8(tile, at + 8), weight))
            third = add8(third, scale8(load8(tile, at + 16), weight))
            fourth = add8(fourth, scale8(load8(tile, at + 24), weight))
        store8(sums, to, first)
        store8(sums, to + 8, second)
        store8(sums, to + 16, third)
        store8(sums, to + 24, fourth)
