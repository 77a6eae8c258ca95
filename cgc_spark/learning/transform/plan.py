"""Which transform joins two feature spaces, what it needs from auxiliary images, and its fit."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from cgc_spark.coding.pooling import cell_count, unit_rows
from cgc_spark.coding.space import FeatureSpace
from cgc_spark.errors import InputError
from cgc_spark.learning.gram import blocks
from cgc_spark.learning.transform import cells, centres
from cgc_spark.learning.transform.sums import Moments, Sample, TransformSums
from cgc_spark.learning.transform.transforms import (
    MatrixTransform,
    RootTransform,
    Transform,
    with_lengths,
)
from cgc_spark.learning.transform.word_map import WordMap, strongest

# `ridge` is the default with auxiliary images and `sharp` without. The other two are the paper's.
METHODS = ("ridge", "sharp", "lstsq", "reassign")
_FITTED = ("ridge", "lstsq")
# Sums travel whole from task to task: 8,192 words on each side come to 0.8 GB.
_MAX_SUMS_BYTES = 10**9


def plan_transform(
    source: FeatureSpace, target: FeatureSpace, method: str | None, has_auxiliary: bool
) -> "Plan":
    """Refuses, with the reason, a pair that the method cannot convert."""
    method = method or ("ridge" if has_auxiliary else "sharp")
    if method not in METHODS:
        raise InputError(f"No transform method {method!r}: choose from {', '.join(METHODS)}.")
    for name, space in (("source", source), ("target", target)):
        if space.encoding.residual:
            raise InputError(
                f"The {name} features are {space.encoding.assign} vectors, which hold offsets from "
                "their own words and not amounts of them, so they cannot be converted. Use a "
                "bag-of-words recipe such as 'default', or extract the features again."
            )
    ours, theirs = source.encoding, target.encoding
    cells.tiling_levels(ours, theirs)
    shared = {"lstsq": ["pyramid"], "reassign": ["pyramid", "level_weights", "power"]}
    for key in shared.get(method, []):
        if getattr(ours, key) != getattr(theirs, key):
            raise InputError(
                f"The paper's {method} method needs the same encoding.{key} on both sides. "
                "Leave --method out to use one that does not."
            )
    if method in _FITTED:
        _check_fit(source, target, method, has_auxiliary)
    else:
        _check_reassignment(source, target, method)
    return Plan(source, target, method)


def _check_fit(source: FeatureSpace, target: FeatureSpace, method: str, auxiliary: bool) -> None:
    if not auxiliary:
        raise InputError(f"The {method} method learns from unlabelled images; give --auxiliary.")
    ours, theirs = _words(source), _words(target)
    if 4 * ours**2 + 8 * ours * theirs > _MAX_SUMS_BYTES:
        raise InputError(
            f"{ours:,} source and {theirs:,} target words are too many to fit on auxiliary images "
            "(the limit is about 9,000 on each side). Use --method sharp, or a smaller codebook."
        )


def _check_reassignment(source: FeatureSpace, target: FeatureSpace, method: str) -> None:
    reason = centres.why_incomparable(source, target)
    if not reason and method == "sharp":
        if source.encoding.pooling != target.encoding.pooling:
            reason = "they count words differently (encoding.pooling)"
        elif "paper" in (source.encoding.diffusion, target.encoding.diffusion):
            reason = "the paper's graph coding puts a word's neighbours in its place"
        elif centres.lie_apart(source, target):
            reason = "the imported words lie apart from the others, as another descriptor's would"
    if reason:
        raise InputError(
            f"The two codebooks alone cannot give a transform: {reason}. "
            "Give --auxiliary images, with the ridge method."
        )


def _words(space: FeatureSpace) -> int:
    return space.dimension // cell_count(space.encoding)


@dataclass(frozen=True)
class Plan:
    source: FeatureSpace
    target: FeatureSpace
    method: str

    @property
    def needs_auxiliary(self) -> bool:
        return self.method in _FITTED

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

    def solve(self, sums: TransformSums | None) -> Transform:
        """A method that needs no auxiliary images uses `sums` only to measure its error."""
        if sums is None or not sums.moments.images:
            if self.needs_auxiliary:
                raise InputError(
                    "No auxiliary image has features in both spaces. Give --auxiliary images that "
                    "can be read and are not blank."
                )
            return self._reassignment()
        held = sums.sample.held_out(sums.moments.images)
        rest = sums.moments - self._moments(held)
        if self.method == "ridge":
            trial, final = self._ridge(rest, held, sums.moments)
        elif self.method == "lstsq":
            trial, final = self._least_squares(rest), self._least_squares(sums.moments)
        else:
            trial = final = self._reassignment()
        truth = unit_rows(held.target_rows, self.target.encoding.norm)
        spread = np.square(rest.target_total / rest.images - truth).sum()
        missed = np.square(trial.apply(held.source_rows) - truth).sum()
        error = float(missed / spread) if spread > 1e-12 else None
        return replace(final, auxiliary_images=sums.moments.images, held_out_error=error)

    def _moments(self, images: Sample) -> Moments:
        width, words = _words(self.source) + (self.method == "ridge"), _words(self.target)
        width *= self.needs_auxiliary
        gram, cross, squares = np.zeros((width, width)), np.zeros((width, words)), np.zeros(words)
        cell_sums = np.zeros((4, cell_count(self.target.encoding)))
        total = np.zeros(self.target.dimension)
        for part in blocks(len(images.keys), self.source.dimension + self.target.dimension):
            ours = unit_rows(images.source_rows[part].astype(float), self.source.encoding.norm)
            theirs = unit_rows(images.target_rows[part].astype(float), self.target.encoding.norm)
            total += theirs.sum(axis=0)
            if not self.needs_auxiliary:
                continue
            if self.method == "ridge":
                x, y, lengths = self._roots(ours, theirs)
                cell_sums += lengths
            else:
                x, y = ours.reshape(-1, width), theirs.reshape(-1, words)
            gram += x.T @ x
            cross += x.T @ y
            squares += np.square(y).sum(axis=0)
        triangle = gram[np.tri(width, dtype=bool)]
        return Moments(len(images.keys), triangle, cross, squares, cell_sums, total)

    def _roots(self, ours: np.ndarray, theirs: np.ndarray) -> tuple[np.ndarray, ...]:
        """X and Y of the ridge method, and the cell sums. Y's cells take the lengths of X's."""
        x, y = (
            cells.root_cells(rows, space.encoding, self.target.encoding)
            for rows, space in ((ours, self.source), (theirs, self.target))
        )
        x, y = (cells.ratio(v, cells.lengths(cells.lengths(v))[:, None, None]) for v in (x, y))
        s, t = cells.lengths(x), cells.lengths(y)
        x, y = with_lengths(x), y * cells.ratio(s, t)[..., None]
        cell_sums = np.sum([s, t, s * s, s * t], axis=1)
        return x.reshape(-1, x.shape[2]), y.reshape(-1, y.shape[2]), cell_sums

    def _ridge(self, rest: Moments, held: Sample, whole: Moments) -> tuple[Transform, Transform]:
        from cgc_spark.learning.transform import regression  # Workers have no use for SciPy.

        comparable = centres.why_incomparable(self.source, self.target) is None
        x, y, _ = self._roots(held.source_rows.astype(float), held.target_rows.astype(float))
        maps = regression.tuned_ridge(rest, whole, x, y, self._prior() if comparable else None)
        trial, final = (
            RootTransform(**self._header(), words=words, cell_lines=moments.cell_lines())
            for words, moments in zip(maps, (rest, whole), strict=True)
        )
        return trial, final

    def _least_squares(self, moments: Moments) -> Transform:
        from cgc_spark.learning.transform import regression

        matrix = regression.least_squares(moments).astype(np.float32)
        return MatrixTransform(**self._header(), matrix=matrix)

    def _reassignment(self) -> Transform:
        if self.method == "reassign":
            matrix = centres.paper_reassignment(self.source, self.target)
            return MatrixTransform(**self._header(), matrix=matrix)
        prior = self._prior()
        nearest = strongest(prior)
        words = WordMap.sparse(nearest, np.take_along_axis(prior.T, nearest, 1), len(prior) + 1)
        gains = cells.level_gains(self.source.encoding, self.target.encoding)
        return RootTransform(**self._header(), words=words, cell_lines=np.array([gains, 0 * gains]))

    def _prior(self) -> np.ndarray:
        return centres.root_weights(centres.sharp_reassignment(self.source, self.target))

    def _header(self) -> dict[str, Any]:
        return {
            "source": self.source.fingerprint,
            "target": self.target.fingerprint,
            "source_dimension": self.source.dimension,
            "target_dimension": self.target.dimension,
            "source_encoding": self.source.encoding,
            "target_encoding": self.target.encoding,
            "method": self.method,
        }
