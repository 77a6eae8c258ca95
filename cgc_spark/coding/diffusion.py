"""The code that the codebook graph gives each word.

P = D⁻¹W is the random walk on W, with a self-loop for a word that has no edge. The paper gives word
j the column j of P, scaled to unit length. The lazy walk gives it row j of (1 - a) I + a P, where P
is first cut to each word's strongest edges to other words.

Codes are spread after pooling, once for each word in a cell: no matrix of codes is ever built.
"""

from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np

from cgc_spark.coding.codebook_graph import CodebookGraph
from cgc_spark.jit import kernel
from cgc_spark.recipe.features import EncodingSettings


@dataclass(frozen=True)
class WordCodes:
    """A sparse matrix: word j's code has `values` at `targets`, from starts[j] to starts[j + 1]."""

    starts: np.ndarray
    targets: np.ndarray
    values: np.ndarray

    @classmethod
    def from_graph(cls, graph: CodebookGraph, settings: EncodingSettings) -> Self:
        if settings.diffusion == "paper":
            words, targets, values = _paper_codes(graph, settings)
        else:
            words, targets, values = _lazy_codes(graph, settings)
        order = words.argsort(kind="stable")
        starts = np.searchsorted(words[order], np.arange(graph.size + 1))
        return cls(starts, targets[order].astype(np.uint16), values[order].astype(np.float32))

    def spread(self, pooled: np.ndarray, *, maximum: bool) -> np.ndarray:
        """Replace each word of (cells, words) by its code, and sum or take the largest."""
        return _spread(pooled, self.starts, self.targets, self.values, maximum)


Entries = tuple[np.ndarray, np.ndarray, np.ndarray]


def _walk(src: np.ndarray, dst: np.ndarray, weight: np.ndarray, size: int) -> Entries:
    degrees = np.bincount(src, weight, size)
    alone = np.flatnonzero(degrees == 0).astype(src.dtype)
    chances = np.append(weight / degrees[src], np.ones(len(alone)))
    return np.append(src, alone), np.append(dst, alone), chances


def _paper_codes(graph: CodebookGraph, settings: EncodingSettings) -> Entries:
    src, dst, chances = _walk(graph.src, graph.dst, graph.weight, graph.size)
    words, targets = (dst, src) if settings.paper_code == "column" else (src, dst)
    return words, targets, chances / np.sqrt(np.bincount(words, chances**2))[words]


def _lazy_codes(graph: CodebookGraph, settings: EncodingSettings) -> Entries:
    apart = graph.src != graph.dst
    src, dst, weight = graph.src[apart], graph.dst[apart], graph.weight[apart]
    starts = np.searchsorted(src, np.arange(graph.size + 1))
    kept = np.concatenate(
        [
            start + np.argsort(-weight[start:stop], kind="stable")[: settings.walk_edges]
            for start, stop in pairwise(starts)
        ]
    )
    src, dst, chances = _walk(src[kept], dst[kept], weight[kept], graph.size)
    own, share = np.arange(graph.size), settings.walk_share
    values = np.append(np.full(graph.size, 1 - share), share * chances)
    return np.append(own, src), np.append(own, dst), values


@kernel
def _spread(
    pooled: np.ndarray, starts: np.ndarray, targets: np.ndarray, values: np.ndarray, maximum: bool
) -> np.ndarray:
    spread = np.zeros_like(pooled)
    for cell in range(len(pooled)):
        out = spread[cell]
        for word in range(pooled.shape[1]):
            amount = pooled[cell, word]
            if amount:
                for entry in range(np.uint64(starts[word]), np.uint64(starts[word + 1])):
                    target, value = targets[entry], amount * values[entry]
                    out[target] = max(out[target], value) if maximum else out[target] + value
    return spread
