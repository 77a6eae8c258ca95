"""Support vector machines on precomputed kernels, their cost chosen by cross-validation."""

import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from cgc_spark.errors import InputError
from cgc_spark.learning import additive, gram
from cgc_spark.learning.classifiers import (
    IntersectionClassifier,
    OneVsOneClassifier,
    check_model_size,
)
from cgc_spark.learning.metrics import average_precision
from cgc_spark.learning.targets import Targets

# map_jobs(function, shared, items) gives function(shared, item) for each item, in order.
MapJobs = Callable[[Callable[[Any, Any], Any], Any, Sequence[Any]], Iterable[Any]]

FOLDS = 3
# For kernels whose diagonal averages 1. The first wins a tie, as when nothing can be held out.
LINEAR_COSTS = (4.0, 1.0, 16.0, 0.25, 64.0)
INTERSECTION_COSTS = (2.0, 0.5, 8.0, 32.0)


class _Concept(NamedTuple):
    """One concept's SVM at each cost."""

    held_out_ap: np.ndarray
    coefficients: np.ndarray
    bias: np.ndarray


def train_one_vs_one(features: np.ndarray, targets: Targets, seed: int) -> OneVsOneClassifier:
    if targets.multi_label:
        raise InputError(
            "classifier.kind = 'ovo-svm' needs exactly one label for each image. "
            "Use 'ridge' or 'intersection-svm' for these labels."
        )
    pairs = list(combinations(range(len(targets.classes)), 2))
    kept = min(len(pairs), len(features))
    check_model_size(kept * features.shape[1] + len(pairs) * len(features), "ovo-svm")
    labels, mean = targets.positives.argmax(axis=1), gram.column_means(features)
    kernel = gram.centred_gram(features, mean)
    unit = _mean_diagonal(kernel)
    correct = np.zeros(len(LINEAR_COSTS))
    for train, test, inner, outer in _folds(kernel, labels, seed):
        for place, cost in enumerate(LINEAR_COSTS):
            svm = _fit(inner, labels[train], cost / unit)
            correct[place] += (svm.predict(outer) == labels[test]).sum()
    svm = _fit(kernel, labels, LINEAR_COSTS[correct.argmax()] / unit)

    # LIBSVM gives each support vector a coefficient against every class but its own.
    coefficients = np.zeros((len(pairs), len(features)), np.float32)
    own = [np.flatnonzero(labels[svm.support_] == label) for label in svm.classes_]
    for row, (first, second) in enumerate(pairs):
        coefficients[row, svm.support_[own[first]]] = svm.dual_coef_[second - 1, own[first]]
        coefficients[row, svm.support_[own[second]]] = svm.dual_coef_[first, own[second]]
    bias = svm.intercept_.astype(np.float32)
    if len(pairs) == 1:  # scikit-learn turns the signs round for two classes.
        coefficients, bias = -coefficients, -bias
    if len(pairs) <= len(svm.support_):
        weights = gram.combine_rows(coefficients, features, mean)
        return OneVsOneClassifier(targets.classes, False, weights, bias - weights @ mean)
    vectors = np.asarray(features[svm.support_], np.float32)
    vectors -= mean
    weights = coefficients[:, svm.support_]
    bias -= weights @ (vectors @ mean)
    return OneVsOneClassifier(targets.classes, False, weights, bias, vectors)


def train_intersection(
    features: np.ndarray, targets: Targets, seed: int, map_jobs: MapJobs
) -> IntersectionClassifier:
    """One SVM for each concept, with class-balanced costs."""
    entries = features.shape[1] * (additive.SEGMENTS + 1) * len(targets.classes)
    check_model_size(entries, "intersection-svm")
    jobs = [(positives, seed) for positives in targets.positives.T]
    concepts = list(map_jobs(_fit_concept, additive.intersection_gram(features), jobs))
    # One cost for all: a rare concept's own choice is noise, and scores stay comparable.
    best = np.sum([concept.held_out_ap for concept in concepts], axis=0).argmax()
    coefficients = np.stack([concept.coefficients[best] for concept in concepts], axis=1)
    bias = np.array([concept.bias[best] for concept in concepts], np.float32)
    ceilings, tables = additive.build_tables(features, coefficients)
    return IntersectionClassifier(targets.classes, targets.multi_label, ceilings, tables, bias)


def _fit_concept(kernel: np.ndarray, job: tuple[np.ndarray, int]) -> _Concept:
    positives, seed = job
    costs = np.array(INTERSECTION_COSTS) / _mean_diagonal(kernel)
    concept = _Concept(
        np.zeros(len(costs)), np.zeros((len(costs), len(kernel))), np.zeros(len(costs))
    )
    for train, test, inner, outer in _folds(kernel, positives, seed):
        if positives[test].any():
            for place, cost in enumerate(costs):
                scores = _fit(inner, positives[train], cost, "balanced").decision_function(outer)
                concept.held_out_ap[place] += average_precision(scores, positives[test])
    kernel = kernel.astype(np.float64)
    for place, cost in enumerate(costs):
        svm = _fit(kernel, positives, cost, "balanced")
        concept.coefficients[place, svm.support_] = svm.dual_coef_[0]
        concept.bias[place] = svm.intercept_[0]
    return concept


def _folds(
    kernel: np.ndarray, labels: np.ndarray, seed: int
) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]]:
    """Stratified (train, test, train kernel, test kernel). A class's only image always trains."""
    order = np.lexsort((np.random.default_rng(seed).random(len(labels)), labels))
    folds = np.argsort(order) % FOLDS
    folds[np.bincount(labels)[labels.astype(int)] == 1] = -1
    for fold in range(FOLDS):
        train, test = np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)
        if len(test):
            inner, outer = (kernel[np.ix_(rows, train)].astype(float) for rows in (train, test))
            yield train, test, inner, outer


def _fit(kernel: np.ndarray, labels: np.ndarray, cost: float, weights: str | None = None) -> Any:
    from sklearn.svm import SVC

    with warnings.catch_warnings():
        # With an image or two in each class, scikit-learn suspects a regression problem.
        warnings.filterwarnings("ignore", "The number of unique classes")
        return SVC(C=cost, kernel="precomputed", class_weight=weights).fit(kernel, labels)


def _mean_diagonal(kernel: np.ndarray) -> float:
    return float(kernel.diagonal().mean()) or 1.0
