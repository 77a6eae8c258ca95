"""The fit of one map between words, which all pyramid cells share."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from cgc_spark.coding.pooling import cell_count, unit_rows
from cgc_spark.coding.space import FeatureSpace
from cgc_spark.errors import InputError
from cgc_spark.learning.gram import blocks
from cgc_spark.learning.transform import cells, centres
from cgc_spark.learning.transform.recall import Recall
from cgc_spark.learning.transform.sums import Moments, Sample, TransformSums, lower_triangle
from cgc_spark.learning.transform.transforms import (
    MatrixTransform,
    RootTransform,
    Transform,
    with_lengths,
)
from cgc_spark.learning.transform.word_map import WordMap, strongest

FITTED = ("ridge", "lstsq")
# Adapting to a classifier takes a matrix of target words x target words.
_MAX_ADAPTED_WORDS = 4096


def word_count(space: FeatureSpace) -> int:
    return space.dimension // cell_count(space.encoding)


@dataclass(frozen=True)
class CellPlan:
    source: FeatureSpace
    target: FeatureSpace
    method: str

    @property
    def needs_auxiliary(self) -> bool:
        return self.method in FITTED

    @property
    def adapts(self) -> bool:
        """Whether `solve` has a use for the rows that the target's classifier learnt from."""
        return self.method == "ridge" and word_count(self.target) <= _MAX_ADAPTED_WORDS

    @property
    def comparable(self) -> bool:
        """Whether `shares` can be known without images."""
        return centres.why_incomparable(self.source, self.target) is None

    def shares(self) -> np.ndarray:
        """(source words, target words): how each source word divides among the target's."""
        divide = (
            centres.paper_reassignment if self.method == "reassign" else centres.sharp_reassignment
        )
        return divide(self.source, self.target)

    def accumulate(
        self, source_rows: np.ndarray, target_rows: np.ndarray, keys: np.ndarray
    ) -> TransformSums:
        """Sums for the same images in both spaces; `keys` is a uint64 hash of each image.

        Rows may have any scale, and an image that is empty on either side is left out. Each call
        makes matrices of words x words, so pass hundreds of images at a time.
        """
        usable = source_rows.any(axis=1) & target_rows.any(axis=1)
        images = Sample(
            np.asarray(keys, np.uint64)[usable], source_rows[usable], target_rows[usable]
        )
        return TransformSums(self._moments(images), images.lowest())

    def solve(self, sums: TransformSums | None, learnt: np.ndarray | None = None) -> Transform:
        """A method that needs no auxiliary images uses `sums` only to measure its error.

        `learnt` holds target rows that a classifier was trained on, which ridge adapts to.
        """
        return self.measured(sums, learnt)[0]

    def measured(
        self, sums: TransformSums | None, learnt: np.ndarray | None
    ) -> tuple[Transform, float]:
        """The transform, and the mean vector's squared error, to which its own is relative."""
        if sums is None or not sums.moments.images:
            if self.needs_auxiliary:
                raise InputError(
                    "No auxiliary image has features in both spaces. Give --auxiliary images that "
                    "can be read and are not blank."
                )
            return self._reassignment(), 0
        held = sums.sample.held_out(sums.moments.images)
        rest = sums.moments - self._moments(held)
        if self.method == "ridge":
            trial, final = self._ridge(rest, held, sums.moments, learnt if self.adapts else None)
        elif self.method == "lstsq":
            trial, final = self._least_squares(rest), self._least_squares(sums.moments)
        else:
            trial = final = self._reassignment()
        truth = unit_rows(held.target_rows, self.target.encoding.norm)
        spread = np.square(rest.target_total / rest.images - truth).sum()
        missed = np.square(trial.apply(held.source_rows) - truth).sum()
        error = float(missed / spread) if spread > 1e-12 else None
        return replace(final, auxiliary_images=sums.moments.images, held_out_error=error), float(
            spread
        ) / max(len(truth), 1)

    def _moments(self, images: Sample) -> Moments:
        ridge, words = self.method == "ridge", word_count(self.target)
        width = (word_count(self.source) + ridge) * self.needs_auxiliary
        gram, cross, squares = np.zeros((width, width)), np.zeros((width, words)), np.zeros(words)
        adapted = words if self.adapts else 0
        target_gram = np.zeros((adapted, adapted))
        cell_sums = np.zeros((4, cell_count(self.target.encoding)))
        total = np.zeros(self.target.dimension)
        # Single precision is twice as quick, and ridge's penalties dwarf its rounding.
        kind = np.float32 if ridge else np.float64
        for part in blocks(len(images.keys), self.source.dimension + self.target.dimension):
            ours = unit_rows(np.asarray(images.source_rows[part], kind), self.source.encoding.norm)
            theirs = np.asarray(images.target_rows[part], kind)
            theirs = unit_rows(theirs, self.target.encoding.norm)
            total += theirs.sum(axis=0, dtype=float)
            if not self.needs_auxiliary:
                continue
            if ridge:
                x, y, lengths = self._roots(ours, theirs)
                cell_sums += lengths
            else:
                x, y = ours.reshape(-1, width), theirs.reshape(-1, words)
            gram += x.T @ x
            cross += x.T @ y
            squares += np.square(y).sum(axis=0)
            if adapted:
                target_gram += y.T @ y
        triangle, target_triangle = lower_triangle(gram), lower_triangle(target_gram)
        return Moments(
            len(images.keys), triangle, cross, squares, target_triangle, cell_sums, total
        )

    def _unit_roots(self, rows: np.ndarray, space: FeatureSpace) -> np.ndarray:
        """(n, the target's cells, words), each image of length 1."""
        roots = cells.root_cells(rows, space.encoding, self.target.encoding)
        return cells.ratio(roots, cells.lengths(cells.lengths(roots))[:, None, None])

    def _roots(self, ours: np.ndarray, theirs: np.ndarray) -> tuple[np.ndarray, ...]:
        """X and Y of the ridge method, and the cell sums. Y's cells take the lengths of X's."""
        x, y = self._unit_roots(ours, self.source), self._unit_roots(theirs, self.target)
        s, t = cells.lengths(x), cells.lengths(y)
        x, y = with_lengths(x), y * cells.ratio(s, t)[..., None]
        cell_sums = np.sum([s, t, s * s, s * t], axis=1, dtype=float)
        return x.reshape(-1, x.shape[2]), y.reshape(-1, y.shape[2]), cell_sums

    def _ridge(
        self, rest: Moments, held: Sample, whole: Moments, learnt: np.ndarray | None
    ) -> tuple[Transform, Transform]:
        from cgc_spark.learning.transform import regression  # Workers have no use for SciPy.

        x, y, _ = self._roots(held.source_rows.astype(float), held.target_rows.astype(float))
        recall = None
        if learnt is not None:
            roots = self._unit_roots(learnt, self.target)
            learnt = np.concatenate(with_lengths(roots))
            # Comparing whole pyramids would cost more than the map itself.
            recall = Recall.of(roots[:, 0]) if roots.shape[1] == 1 else None
        prior = self._prior() if self.comparable else None
        maps = regression.tuned_ridge(rest, whole, x, y, prior, learnt)
        trial, final = (
            RootTransform(
                **header(self.source, self.target, self.method),
                words=words,
                cell_lines=moments.cell_lines(),
            )
            for words, moments in zip(maps, (rest, whole), strict=True)
        )
        return trial, replace(final, recall=recall)

    def _least_squares(self, moments: Moments) -> Transform:
        from cgc_spark.learning.transform import regression

        matrix = regression.least_squares(moments).astype(np.float32)
        return MatrixTransform(**header(self.source, self.target, self.method), matrix=matrix)

    def _reassignment(self) -> Transform:
        if self.method == "reassign":
            return MatrixTransform(
                **header(self.source, self.target, self.method), matrix=self.shares()
            )
        prior = self._prior()
        nearest = strongest(prior)
        words = WordMap.sparse(nearest, np.take_along_axis(prior.T, nearest, 1), len(prior) + 1)
        gains = cells.level_gains(self.source.encoding, self.target.encoding)
        return RootTransform(
            **header(self.source, self.target, self.method),
            words=words,
            cell_lines=np.array([gains, 0 * gains]),
        )

    def _prior(self) -> np.ndarray:
        return centres.root_weights(self.shares())


def header(source: FeatureSpace, target: FeatureSpace, method: str) -> dict[str, Any]:
    """The fields that every Transform has."""
    return {
        "source": source.fingerprint,
        "target": target.fingerprint,
        "source_dimension": source.dimension,
        "target_dimension": target.dimension,
        "source_encoding": source.encoding,
        "target_encoding": target.encoding,
        "method": method,
    }
