"""Train on the driver while the labelled images are few, and with MLlib beyond."""

import tempfile
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from pyspark import SparkContext
from pyspark.sql import SparkSession

from cgc_spark.errors import InputError
from cgc_spark.learning.classifiers import Classifier
from cgc_spark.learning.targets import Targets
from cgc_spark.learning.training import train
from cgc_spark.recipe.recipe import Recipe
from cgc_spark.stages.labelled import TrainingSet
from cgc_spark.stages.mllib_classifier import train_with_mllib
from cgc_spark.workspace.manifest import Part


def fit_classifier(
    spark: SparkSession, training: TrainingSet, recipe: Recipe, dimension: int
) -> Classifier:
    if not (count := len(training)):
        raise InputError("No labelled training image has features. Check the labels and images.")
    if count > recipe.classifier.driver_rows:
        return train_with_mllib(spark, training, recipe, dimension)
    rows = [row for part in training.parts for row in training.rows(part)]
    # In an order that content decides, so that the model does not depend on the partitioning.
    rows.sort(key=lambda row: (row["digest"] or row["id"], row["labels"]))
    places = {row["id"]: place for place, row in enumerate(rows)}
    targets = Targets.from_labels([row["labels"] for row in rows])
    # A file, so that wide features are limited by the driver's disk and not by its memory.
    with tempfile.TemporaryFile() as file:
        for ids, vectors in _gather(spark.sparkContext, training):
            for image, vector in zip(ids, vectors, strict=True):
                file.seek(places[image] * vector.nbytes)
                file.write(vector.data)
        file.flush()
        features = np.memmap(file, np.float32, "r", shape=(count, dimension))

        def map_jobs(function: Callable[..., Any], shared: Any, items: Sequence[Any]) -> list[Any]:
            sent = spark.sparkContext.broadcast(shared)
            tasks = spark.sparkContext.parallelize(items, len(items))
            results = tasks.map(lambda item: function(sent.value, item)).collect()
            sent.destroy()
            return results

        return train(features, targets, recipe.classifier, seed=recipe.seed, map_jobs=map_jobs)


def _gather(context: SparkContext, training: TrainingSet) -> Iterator[tuple[list[str], np.ndarray]]:
    """The driver reads parts that are mostly labelled. Executors pick through the others."""

    def of_part(part: Part) -> Iterator[tuple[list[str], np.ndarray]]:
        for rows, vectors in training.batches(part):
            yield [row["id"] for row in rows], vectors

    sparse = []
    for part in training.parts:
        if 8 * part.counts["train"] >= part.files["features"].rows:
            yield from of_part(part)
        else:
            sparse.append(part)
    for start in range(0, len(sparse), context.defaultParallelism):
        wave = sparse[start : start + context.defaultParallelism]
        yield from context.parallelize(wave, len(wave)).flatMap(of_part).collect()
