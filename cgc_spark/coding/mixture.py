"""A diagonal Gaussian mixture whose means are the codebook's centres, and its EM.

The posterior of word k for x is proportional to w_k exp(-|(x - c_k) / s_k|² / 2) / prod(s_k). In
so many dimensions nearly all of it falls on the few nearest words, so only those are scored. EM
counts posteriors in 65,536ths: its sums are whole numbers, the same however the sample is cut.
"""

from dataclasses import dataclass

import numpy as np

from cgc_spark.coding.assignment import WordFinder
from cgc_spark.coding.sums import Sums
from cgc_spark.jit import kernel
from cgc_spark.lanes import add8, load8, multiply8, sum8, zero8

f32 = np.float32

# In squared byte levels. It keeps a word of identical rows from becoming infinitely sharp.
MIN_VARIANCE = 16.0
# Posteriors below this share of the largest are dropped, which saves most of the pooling.
MIN_POSTERIOR = 1e-4
_EM_NEIGHBOURS = 8
_UNIT = 2**16


@dataclass(frozen=True)
class Mixture:
    """`weights` is (words,) and `variances` is (words, width), both float32."""

    weights: np.ndarray
    variances: np.ndarray

    def posteriors(self, values: np.ndarray, centres: np.ndarray, words: np.ndarray) -> np.ndarray:
        """(n, k) float32 shares of each row among its candidate `words`, also (n, k)."""
        priors = np.log(self.weights) - np.log(self.variances).sum(axis=1) / 2
        shares = np.empty(words.shape, f32)
        _posteriors(values, centres, 1 / np.sqrt(self.variances), priors, words, shares)
        return shares


@dataclass(frozen=True)
class MixtureSums(Sums):
    """Each word's posterior mass, and the weighted sums of its rows and of their squares."""

    mass: np.ndarray
    totals: np.ndarray
    squares: np.ndarray


def mixture_sums(block: np.ndarray, centres: np.ndarray, mixture: Mixture | None) -> MixtureSums:
    """The E step. Before there is a mixture, a row belongs wholly to its nearest word."""
    block = np.ascontiguousarray(block)
    neighbours = min(_EM_NEIGHBOURS, len(centres)) if mixture else 1
    words, _ = WordFinder(centres).nearest_k(block, neighbours)
    shares = mixture.posteriors(block, centres, words) if mixture else np.ones(words.shape)
    mass = np.zeros(len(centres), np.int64)
    totals, squares = np.zeros((2, *centres.shape), np.int64)
    _add_rows(block, words, np.rint(shares * _UNIT).astype(np.int64), mass, totals, squares)
    return MixtureSums(mass, totals, squares)


def mixture_update(sums: MixtureSums, centres: np.ndarray) -> tuple[np.ndarray, Mixture]:
    """The M step: the next centres and mixture. A word with no rows stays where it is."""
    mass = np.maximum(sums.mass, 1)[:, None]
    means = sums.totals / mass
    variances = np.maximum(sums.squares / mass - means**2, MIN_VARIANCE)
    weights = np.maximum(sums.mass, _UNIT)
    centres = np.where(sums.mass[:, None] > 0, np.rint(means), centres).astype(np.uint8)
    return centres, Mixture((weights / weights.sum()).astype(f32), variances.astype(f32))


@kernel
def _posteriors(
    values: np.ndarray,
    centres: np.ndarray,
    scales: np.ndarray,
    priors: np.ndarray,
    words: np.ndarray,
    shares: np.ndarray,
) -> None:
    width, candidates = values.shape[1], words.shape[1]
    offsets = np.zeros((candidates, width + 7), f32)
    for row in range(len(values)):
        for place in range(candidates):
            word = np.uint64(words[row, place])
            for i in range(width):
                offsets[place, i] = (f32(values[row, i]) - f32(centres[word, i])) * scales[word, i]
        best = f32(-np.inf)
        for place in range(candidates):
            offset, squares = offsets[place], zero8()
            for i in range(0, width, 8):
                squares = add8(squares, multiply8(load8(offset, i), load8(offset, i)))
            shares[row, place] = priors[words[row, place]] - f32(0.5) * sum8(squares)
            best = max(best, shares[row, place])
        total = f32(0)
        for place in range(candidates):
            gap = shares[row, place] - best
            shares[row, place] = np.exp(gap) if gap > np.log(MIN_POSTERIOR) else f32(0)
            total += shares[row, place]
        for place in range(candidates):
            shares[row, place] /= total


@kernel
def _add_rows(
    block: np.ndarray,
    words: np.ndarray,
    shares: np.ndarray,
    mass: np.ndarray,
    totals: np.ndarray,
    squares: np.ndarray,
) -> None:
    for row in range(len(block)):
        for place in range(words.shape[1]):
            word, share = np.uint64(words[row, place]), shares[row, place]
            if share:
                mass[word] += share
                for i in range(block.shape[1]):
                    value = np.int64(block[row, i])
                    totals[word, i] += share * value
                    squares[word, i] += share * value * value
