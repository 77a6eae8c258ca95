"""Draw a converted histogram a little towards the classifier's training images that it resembles.

A linear map cannot know how an image's descriptors lie within the source's words. Similar images
under the target's own words can. Likeness is measured with the training rows whitened, so that rare
words count for more than the few directions in which all images differ.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from cgc_spark.coding.pooling import unit_rows
from cgc_spark.learning.transform.cells import ratio

_PENALTY, _SHARE = 1.0, 0.15
# A row's weight falls by this many e-folds for each standard deviation of likeness.
_SHARPNESS = 2


@dataclass(frozen=True)
class Recall:
    """`rows` are roots of unit length. A query's likeness to them is `keys` @ (query - `mean`)."""

    rows: np.ndarray
    mean: np.ndarray
    keys: np.ndarray

    @classmethod
    def of(cls, rows: np.ndarray) -> Self:
        rows = np.ascontiguousarray(rows, np.float32)
        mean = rows.mean(axis=0)
        centred = rows - mean
        gram = centred @ centred.T + _PENALTY * np.eye(len(rows), dtype=np.float32)
        keys = np.linalg.solve(gram, centred)
        whitened_lengths = np.sqrt(np.abs(np.vecdot(keys, centred)))
        return cls(rows, mean, ratio(keys, whitened_lengths[:, None]))

    def blend(self, roots: np.ndarray) -> np.ndarray:
        queries = unit_rows(roots, "l2")
        likeness = (queries - self.mean) @ self.keys.T
        likeness -= likeness.max(axis=1, keepdims=True)
        deviations = ratio(likeness, likeness.std(axis=1, keepdims=True))
        # The floor keeps weights clear of subnormal numbers, which are slow to multiply.
        weights = unit_rows(np.exp(np.maximum(_SHARPNESS * deviations, -40)), "l1")
        return (1 - _SHARE) * queries + _SHARE * (weights @ self.rows)
