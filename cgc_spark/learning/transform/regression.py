"""Maps between words from the sums G = XᵀX and C = XᵀY.

The paper's least squares is G⁺C. The ridge method works on square roots, where counting noise is
the same for rare and common words, and takes four steps:

1. Each target word is regressed on its nearest source words, shrunk towards a prior P:
   (G + λI)⁻¹(C + λP) on those rows alone.
2. The same over all words, shrunk towards step 1.
3. The rows that the target's classifier learnt from, if it has any, are sent to the source's words
   by the reverse regression and brought back. The map is corrected for what they lose on the way,
   which turns it towards the images that matter, whatever the auxiliary ones are like.
4. Steps 2 and 3 are cut to the directions that move the predictions most, as many as stay cheap to
   apply. Regression narrows each word's spread and a classifier expects the true one, so that is
   restored.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np
from scipy import linalg

from cgc_spark.learning.transform.cells import lengths, ratio
from cgc_spark.learning.transform.sums import Moments
from cgc_spark.learning.transform.word_map import WordMap, strongest

# Each image adds 1 to the trace of G, so a penalty weighs as much as that many images in every
# direction, and matters less as the auxiliary set grows. The first wins when nothing is held out.
LOCAL_PENALTIES = (0.15, 0.02, 0.003, 1.0)
GLOBAL_PENALTIES = (1.0, 0.25, 0.05, 4.0)
_REVERSE_PENALTY, _ROUND_TRIP_PENALTY = 0.3, 0.5
# Multiply-adds for each image and target word that the low-rank part may cost.
_LOW_RANK_BUDGET = 2**11
_MAX_STRETCH = 1.5


def least_squares(moments: Moments) -> np.ndarray:
    """The solution of least norm, as `numpy.linalg.lstsq` gives."""
    values, vectors = linalg.eigh(moments.gram(), overwrite_a=True, driver="evd")
    kept = values > values[-1] * len(values) * np.finfo(float).eps
    vectors = vectors[:, kept]
    return vectors @ (vectors.T @ moments.cross / values[kept, None])


def tuned_ridge(
    rest: Moments,
    whole: Moments,
    x: np.ndarray,
    y: np.ndarray,
    prior: np.ndarray | None,
    learnt: np.ndarray | None,
) -> tuple[WordMap, WordMap]:
    """The maps for `rest` and `whole`, tuned on the rows `x` and `y` that `rest` lacks.

    The prior is one of the choices: with many images, correlation finds better neighbours. `learnt`
    holds the rows of step 3, each with its length.
    """

    def error(predicted: np.ndarray) -> float:
        predicted = np.maximum(predicted, 0)
        return np.square(predicted * ratio(lengths(y), lengths(predicted))[:, None] - y).sum()

    trial = _RootRegression(rest)
    priors = [None] if prior is None else [prior, None]
    prior, local, near = min(
        (
            (candidate, words, penalty)
            for candidate in priors
            for words, penalty in zip(
                trial.local(candidate, LOCAL_PENALTIES), LOCAL_PENALTIES, strict=True
            )
        ),
        key=lambda choice: error(choice[1].apply(x)),
    )
    base = local.apply(x)
    correction, far = min(
        ((trial.correction(local, penalty), penalty) for penalty in GLOBAL_PENALTIES),
        key=lambda choice: error(base + x @ choice[0]),
    )
    tried = trial.finish(local, correction)
    final = _RootRegression(whole)
    (local,) = final.local(prior, [near])
    correction = final.correction(local, far)
    if learnt is not None:
        correction += final.round_trip(local.matrix() + correction, learnt)
    return tried, final.finish(local, correction)


def _ridge(gram: np.ndarray, right: np.ndarray, penalty: float) -> np.ndarray:
    """(gram + λI)⁻¹ right, float32. Both arguments are spent."""
    gram[np.diag_indices_from(gram)] += penalty
    factor = linalg.cho_factor(gram.T, overwrite_a=True)
    return linalg.cho_solve(factor, right, overwrite_b=True).astype(np.float32)


class _RootRegression:
    """The last column of X is the intercept."""

    def __init__(self, moments: Moments) -> None:
        self._moments, self._gram, self._cross = moments, moments.gram(), moments.cross
        # The mean and the variance of the source's columns and the target's, by cell mass.
        self._mass = self._gram[-1, -1]
        self._means = self._gram[-1] / self._mass, self._cross[-1] / self._mass
        self._variance = np.maximum(moments.squares / self._mass - self._means[1] ** 2, 0)

    def local(self, prior: np.ndarray | None, penalties: Iterable[float]) -> Iterator[WordMap]:
        """Step 1 at each penalty. `prior` is (source words, target words)."""
        nearest = strongest(self._correlation() if prior is None else prior)
        rows = np.pad(nearest, ((0, 0), (0, 1)), constant_values=len(self._gram) - 1)
        towards = np.zeros(rows.shape)
        if prior is not None:
            towards[:, :-1] = np.take_along_axis(prior.T, nearest, axis=1)
        systems = self._gram[rows[:, :, None], rows[:, None, :]]
        cross = np.take_along_axis(self._cross.T, rows, axis=1)
        for penalty in penalties:
            right = (cross + penalty * towards)[..., None]
            weights = np.linalg.solve(systems + penalty * np.eye(rows.shape[1]), right)[..., 0]
            yield WordMap.sparse(rows, weights, len(self._gram))

    def correction(self, local: WordMap, penalty: float) -> np.ndarray:
        """Step 2's change to `local`, at full rank."""
        return _ridge(self._gram.copy(), self._cross - local.apply(self._gram), penalty)

    def round_trip(self, matrix: np.ndarray, learnt: np.ndarray) -> np.ndarray:
        """Step 3's change to `matrix`. Rows and sums are taken about the auxiliary mean."""
        source_mean, target_mean = self._means
        spread = self._moments.target_gram() - self._mass * np.outer(target_mean, target_mean)
        shared = self._cross.T - self._mass * np.outer(target_mean, source_mean)
        shared[:, :-1] += _REVERSE_PENALTY * matrix[:-1].T
        reverse = _ridge(spread, shared, _REVERSE_PENALTY)
        rows = learnt[:, :-1] - learnt[:, -1:] * target_mean.astype(np.float32)
        back = rows @ reverse @ matrix
        repair = _ridge(back.T @ back, back.T @ (rows - back), _ROUND_TRIP_PENALTY)
        centred = matrix.copy()
        centred[-1] -= source_mean @ matrix
        return centred @ repair

    def finish(self, local: WordMap, correction: np.ndarray) -> WordMap:
        """Step 4."""
        cells = self._moments.cell_sums.shape[1]
        budget = _LOW_RANK_BUDGET * correction.shape[1]
        rank = min(max(budget // (cells * sum(correction.shape)), 1), *correction.shape)
        moved = self._gram.astype(np.float32) @ correction
        basis = np.random.default_rng(0).standard_normal((correction.shape[1], rank), np.float32)
        for _ in range(4):
            basis = linalg.qr(correction.T @ (moved @ basis), mode="economic")[0]
        words = replace(local, down=correction @ basis, up=np.ascontiguousarray(basis.T))

        matrix = words.matrix()
        mean = self._means[0] @ matrix
        variance = np.vecdot(matrix.T, words.apply(self._gram).T) / self._mass - mean**2
        stretch = np.sqrt(np.clip(ratio(self._variance, variance), 1, _MAX_STRETCH**2))
        weights = words.weights * stretch[:, None]
        weights[:, -1] += mean * (1 - stretch)
        up = words.up * stretch
        return replace(words, weights=weights.astype(np.float32), up=up.astype(np.float32))

    def _correlation(self) -> np.ndarray:
        """Source words' correlations with a target word, up to that word's own spread."""
        source_mean, target_mean = self._means
        variance = np.maximum(self._gram.diagonal() / self._mass - source_mean**2, 0)
        covariance = self._cross / self._mass - np.outer(source_mean, target_mean)
        return ratio(covariance, np.sqrt(variance)[:, None])[:-1]
