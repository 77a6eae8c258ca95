"""The classifier that a recipe asks for, trained on one machine."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from cgc_spark.learning.classifiers import Classifier
from cgc_spark.learning.ridge import train_ridge
from cgc_spark.learning.svm import MapJobs, train_intersection, train_one_vs_one
from cgc_spark.learning.targets import Targets
from cgc_spark.recipe.classifier import ClassifierSettings


def map_here(function: Callable[[Any, Any], Any], shared: Any, items: Sequence[Any]) -> list[Any]:
    return [function(shared, item) for item in items]


def train(
    features: np.ndarray,
    targets: Targets,
    settings: ClassifierSettings,
    *,
    seed: int,
    map_jobs: MapJobs = map_here,
) -> Classifier:
    """`features` is (n, dimension) float32. It is read in blocks, so it may be a memory map."""
    if settings.kind == "ridge":
        return train_ridge(features, targets)
    if settings.kind == "ovo-svm":
        return train_one_vs_one(features, targets, seed)
    return train_intersection(features, targets, seed, map_jobs)
