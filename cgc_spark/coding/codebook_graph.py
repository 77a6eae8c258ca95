"""The codebook graph W: how often two words are neighbours in an image.

An edge between descriptors of words i and j adds 1 to W[i, j] and 1 to W[j, i], so 2 on the
diagonal (equation 2 of Yoshida and Yamada).
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np

from cgc_spark.coding.codebook import Words
from cgc_spark.coding.descriptor_graphs import descriptor_edges
from cgc_spark.jit import kernel
from cgc_spark.recipe.features import GraphSettings

# Up to this many words, a table of all pairs (32 MB) beats sorting the edges.
_TABLE_WORDS = 2048
_SORTED_EDGES = 2**22
# Path lengths are measured from every word up to this many, and from a sample beyond.
_ALL_SOURCES, _SAMPLED_SOURCES = 2048, 256


@dataclass(frozen=True)
class EdgeCounts:
    """Edges between words i <= j, under ascending uint32 keys i x size + j."""

    size: int
    keys: np.ndarray
    counts: np.ndarray

    def __add__(self, other: Self) -> Self:
        return type(self)(self.size, *_merge(self.keys, self.counts, other.keys, other.counts))


def count_edges(images: Iterable[Words], size: int, settings: GraphSettings) -> EdgeCounts:
    """Memory follows the number of distinct pairs of words, and not the number of images."""
    batches = (_keys(i.ids, descriptor_edges(i.layout, settings), size) for i in images)
    if size <= _TABLE_WORDS:
        table = np.zeros(size * size, np.int64)
        for keys in batches:
            _tally(keys, table)
        return EdgeCounts(size, np.flatnonzero(table).astype(np.uint32), table[table > 0])
    waiting, held = [np.empty(0, np.uint32)], 0
    total = _sorted_counts(waiting, size)
    for keys in batches:
        if held > _SORTED_EDGES:
            total += _sorted_counts(waiting, size)
            waiting, held = [], 0
        waiting.append(keys)
        held += len(keys)
    return total + _sorted_counts(waiting, size)


def _sorted_counts(batches: list[np.ndarray], size: int) -> EdgeCounts:
    return EdgeCounts(size, *np.unique(np.concatenate(batches), return_counts=True))


@dataclass(frozen=True)
class CodebookGraph:
    """W's non-zero entries in both directions, ordered by `src` and then `dst`."""

    size: int
    src: np.ndarray
    dst: np.ndarray
    weight: np.ndarray

    @classmethod
    def from_counts(cls, counts: EdgeCounts) -> Self:
        low, high = (words.astype(np.uint16) for words in np.divmod(counts.keys, counts.size))
        apart = low != high
        src, dst = np.concatenate([high[apart], low]), np.concatenate([low[apart], high])
        weight = np.concatenate([counts.counts[apart], np.where(apart, 1, 2) * counts.counts])
        order = src.argsort(kind="stable")
        return cls(
            counts.size, src[order].astype(np.int32), dst[order].astype(np.int32), weight[order]
        )

    @property
    def mean_degree(self) -> float:
        """The mean number of other words that a word is joined to."""
        return float(np.count_nonzero(self.src != self.dst) / self.size)

    @property
    def average_path_length(self) -> float:
        """The mean number of edges between two words that are connected; 0 if none are."""
        count = self.size if self.size <= _ALL_SOURCES else _SAMPLED_SOURCES
        sources = np.arange(count) * self.size // count
        steps, pairs = _path_totals(self.src, self.dst, self.size, sources)
        return steps / max(pairs, 1)


@kernel
def _keys(ids: np.ndarray, edges: np.ndarray, size: int) -> np.ndarray:
    keys = np.empty(len(edges), np.uint32)
    for edge in range(len(edges)):
        first, second = ids[np.uint32(edges[edge, 0])], ids[np.uint32(edges[edge, 1])]
        keys[edge] = min(first, second) * size + max(first, second)
    return keys


@kernel
def _tally(keys: np.ndarray, table: np.ndarray) -> None:
    for key in keys:
        table[key] += 1


@kernel
def _merge(
    left: np.ndarray, left_counts: np.ndarray, right: np.ndarray, right_counts: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    keys = np.empty(len(left) + len(right), np.uint32)
    counts = np.zeros(len(keys), np.int64)
    i = j = found = 0
    while i < len(left) or j < len(right):
        from_left = j == len(right) or (i < len(left) and left[i] <= right[j])
        from_right = i == len(left) or (j < len(right) and right[j] <= left[i])
        keys[found] = left[i] if from_left else right[j]
        counts[found] = (left_counts[i] if from_left else 0) + (
            right_counts[j] if from_right else 0
        )
        i, j, found = i + from_left, j + from_right, found + 1
    return keys[:found], counts[:found]


@kernel
def _path_totals(
    src: np.ndarray, dst: np.ndarray, size: int, sources: np.ndarray
) -> tuple[int, int]:
    """Breadth-first search from 64 sources at a time, one to each bit of a mask."""
    steps = pairs = 0
    for start in range(0, len(sources), 64):
        reached = np.zeros(size, np.uint64)
        for bit, source in enumerate(sources[start : start + 64]):
            reached[source] = np.uint64(1) << np.uint64(bit)
        for distance in range(1, size):
            before, known = reached.copy(), pairs
            for edge in range(len(src)):
                reached[np.uint32(dst[edge])] |= before[np.uint32(src[edge])]
            for word in range(size):
                fresh = reached[word] ^ before[word]
                while fresh:
                    fresh &= fresh - np.uint64(1)
                    steps, pairs = steps + distance, pairs + 1
            if pairs == known:
                break
    return steps, pairs
