"""Fitted classifiers: arrays that turn feature rows into one score for each class."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from cgc_spark.errors import InputError
from cgc_spark.learning.additive import additive_map, look_up

# A model is broadcast whole to every worker.
MAX_MODEL_BYTES = 2**31


@dataclass(frozen=True)
class Classifier(ABC):
    """In a multi-label task a score above zero is a positive decision."""

    classes: tuple[str, ...]
    multi_label: bool

    @abstractmethod
    def scores(self, features: np.ndarray) -> np.ndarray:
        """(n, dimension) to (n, classes) float32."""


@dataclass(frozen=True)
class LinearClassifier(Classifier):
    """`weights` is (classes, dimension) float32 and `bias` (classes,)."""

    weights: np.ndarray
    bias: np.ndarray

    def scores(self, features: np.ndarray) -> np.ndarray:
        return _affine(features, self.weights, self.bias)


@dataclass(frozen=True)
class AdditiveMapClassifier(LinearClassifier):
    """Linear in `additive_map(features)`, whose width `weights` has."""

    def scores(self, features: np.ndarray) -> np.ndarray:
        return super().scores(additive_map(features))


@dataclass(frozen=True)
class OneVsOneClassifier(Classifier):
    """A row of `weights` for each pair of classes, in `itertools.combinations` order.

    A positive margin is a vote for the first of the pair. A score is the votes won plus less than
    a third of a vote for the summed margins, which breaks ties. With `support_vectors`, kept when
    they are fewer than the pairs, `weights` applies to the products with them.
    """

    weights: np.ndarray
    bias: np.ndarray
    support_vectors: np.ndarray | None = None

    def scores(self, features: np.ndarray) -> np.ndarray:
        if self.support_vectors is not None:
            features = np.asarray(features, np.float32) @ self.support_vectors.T
        margins = _affine(features, self.weights, self.bias)
        votes, total = np.zeros((2, len(margins), len(self.classes)), np.float32)
        start = 0
        for first in range(len(self.classes) - 1):
            later = slice(first + 1, None)
            block = margins[:, start : start + len(self.classes) - first - 1]
            start += block.shape[1]
            votes[:, first] += (block > 0).sum(axis=1)
            votes[:, later] += block <= 0
            total[:, first] += block.sum(axis=1)
            total[:, later] -= block
        return votes + total / (3 * (np.abs(total) + 1))


@dataclass(frozen=True)
class IntersectionClassifier(Classifier):
    """Intersection-kernel SVMs as `tables` (dimension, knots, classes) up to `ceilings`."""

    ceilings: np.ndarray
    tables: np.ndarray
    bias: np.ndarray

    def scores(self, features: np.ndarray) -> np.ndarray:
        return look_up(features, self.ceilings, self.tables) + self.bias


def check_model_size(floats: int, kind: str) -> None:
    if 4 * floats > MAX_MODEL_BYTES:
        raise InputError(
            f"classifier.kind = {kind!r} would make a model of {4 * floats / 1e9:.1f} GB from "
            "these features and classes. Use classifier.kind = 'ridge', or a smaller codebook."
        )


def _affine(features: np.ndarray, weights: np.ndarray, bias: np.ndarray) -> np.ndarray:
    return (np.asarray(features, np.float32) @ weights.T + bias).astype(np.float32, copy=False)
