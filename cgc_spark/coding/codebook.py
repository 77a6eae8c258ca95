"""The visual words, and the way from an image's descriptors to them."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from cgc_spark.coding.assignment import WordFinder
from cgc_spark.coding.mixture import Mixture
from cgc_spark.coding.projection import Projection, with_positions
from cgc_spark.vision.descriptors import Descriptors, Layout


@dataclass(frozen=True)
class Words:
    """One image: each descriptor's nearest word (uint16), and the mean squared distance to it."""

    layout: Layout
    ids: np.ndarray
    error: float


@dataclass(frozen=True)
class Codebook:
    """`centres` is (words, width) uint8, in the projection's output space when there is one."""

    centres: np.ndarray
    projection: Projection | None = None
    mixture: Mixture | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return Codebook, (self.centres, self.projection, self.mixture)

    @property
    def size(self) -> int:
        return len(self.centres)

    @cached_property
    def finder(self) -> WordFinder:
        return WordFinder(self.centres)

    def project(self, descriptors: Descriptors) -> np.ndarray:
        """The descriptors as rows that compare with the centres."""
        if self.projection is None:
            return descriptors.values
        return self.projection.apply(with_positions(descriptors))

    def words(self, descriptors: Descriptors) -> Words:
        ids, distances = self.finder.nearest(self.project(descriptors))
        return Words(descriptors.layout, ids.astype(np.uint16), mean_error(distances))


def mean_error(distances: np.ndarray) -> float:
    return float(distances.sum(dtype=np.int64) / max(len(distances), 1))
