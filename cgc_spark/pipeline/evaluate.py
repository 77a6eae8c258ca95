"""Held-out accuracy, with everything fitted afresh on each split's training images."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from pyspark.sql import SparkSession

from cgc_spark import locations, progress
from cgc_spark.errors import InputError
from cgc_spark.learning.splits import draw_split
from cgc_spark.pipeline.build import Build
from cgc_spark.pipeline.held_out import held_out
from cgc_spark.pipeline.summary import Summary, image_counts
from cgc_spark.pipeline.survey import (
    gather_inputs,
    label_summary,
    read_label_file,
    require_classes,
    survey,
)
from cgc_spark.recipe.loading import Overrides, RecipeName, load_recipe
from cgc_spark.recipe.recipe import Recipe
from cgc_spark.stages import session
from cgc_spark.stages.changes import FOLDERS
from cgc_spark.workspace.ledger import read_images, write_images
from cgc_spark.workspace.manifest import Inputs, ModelRecord, Snapshot
from cgc_spark.workspace.workspace import Location, Workspace, is_workspace, now

_MEASURES = ("accuracy", "mean_class_accuracy", "mean_ap", "random_ap")


def evaluate(
    source: Location,
    workspace: Location,
    *,
    labels: Location | None = None,
    recipe: RecipeName = None,
    settings: Overrides = None,
    splits: int = 3,
    train_per_class: int | None = None,
    test_per_class: int | None = None,
    train_size: int | None = None,
    id_column: str | None = None,
    label_column: str | None = None,
    spark: SparkSession | None = None,
) -> Summary:
    """Measures as fractions, averaged over the splits. The published model does not change.

    Labels default to those that the workspace has for this source, or else to class folders.
    With no sizes given there is one split: the one that the labels name.
    """
    published = Workspace(workspace).manifest().published if is_workspace(workspace) else None
    chosen = load_recipe(recipe, settings, remembered=published.model.recipe if published else None)
    same_source = published and published.inputs.source == locations.absolute(source)
    remembered = published.inputs if published and same_source else None
    inputs = gather_inputs(source, labels, id_column, label_column, remembered=remembered)
    inputs = inputs.but(labels=inputs.labels or FOLDERS)
    sizes = {
        "train_per_class": train_per_class,
        "test_per_class": test_per_class,
        "train_size": train_size,
    }
    started = now()
    with progress.stopwatch() as seconds:
        summary = compare(inputs, workspace, {"": chosen}, splits=splits, spark=spark, **sizes)[""]
    summary |= {"started": started, "seconds": seconds, "recipe": chosen.flat()}
    Workspace(workspace).add_record("evaluations", summary)
    return summary


def compare(
    inputs: Inputs,
    workspace: Location,
    recipes: Mapping[str, Recipe],
    *,
    splits: int,
    spark: SparkSession | None = None,
    **sizes: int | None,
) -> dict[str, Summary]:
    """Recipes on the same splits. Each reuses the stages that it shares with the one before."""
    first = next(iter(recipes.values()))
    given = {name: size for name, size in sizes.items() if size is not None}
    if splits < 1 or min(given.values(), default=1) < 1:
        raise InputError("--splits and the sizes of a split must be 1 or more.")
    if given and ("train_size" in given) != given.keys().isdisjoint(["train_per_class"]):
        raise InputError("Give either --train-per-class or --train-size.")
    label_rows = read_label_file(inputs)
    opened = Workspace(workspace, create=True)
    results: dict[str, list[Summary]] = {name: [] for name in recipes}
    with opened.pinned() as folder, session.using(spark) as spark:
        start = Snapshot(inputs=inputs, model=ModelRecord(recipe=first))
        whole = Build(spark, opened.storage, folder, start)
        findings = survey(whole, label_rows, only_labelled=True, ignore_split=bool(given))
        require_classes(findings)
        if not given and findings.counts["training"] == findings.counts["labelled"]:
            raise InputError("Give --train-per-class or --train-size: the labels name no split.")
        whole.complete(["descriptors"] if first.stores_descriptors else [], "descriptors")
        for index in range(splits if given else 1):
            build = Build(spark, opened.storage, f"{folder}/{index}", whole.snapshot)
            if given:
                _draw(build, seed=first.seed, index=index, **given)
            for name, recipe in recipes.items():
                results[name].append(_score(build, recipe))
                accuracy = results[name][-1]["accuracy"]
                progress.log.info(
                    "%s: accuracy %.4f", f"{name} split {index + 1}".strip(), accuracy
                )
            opened.remove_job_folder(build.folder)
    images = image_counts(whole.snapshot, whole.tally, findings.counts["ignored"])
    images |= {"encoded": images["encoded"] + images["reused"], "reused": 0}
    shared = {"images": images, "labels": label_summary(findings)}
    return {name: _average(measured) | shared for name, measured in results.items()}


def _draw(build: Build, **options: Any) -> None:
    """Keep only the images of this split, each marked with its side."""
    by_part = [read_images(build.storage, part) for part in build.snapshot.parts]
    rows = [row for rows in by_part for row in rows if row["usable"]]
    sides = draw_split([r["labels"] for r in rows], [r["digest"] for r in rows], **options)
    side_of = {
        rows[index]["id"]: side
        for side, indices in zip(("train", "test"), sides, strict=True)
        for index in indices
    }
    parts = []
    for part, rows in zip(build.snapshot.parts, by_part, strict=True):
        if kept := [row | {"split": side_of[row["id"]]} for row in rows if row["id"] in side_of]:
            parts.append(write_images(build.storage, build.folder, kept, old=part))
    build.snapshot = build.snapshot.but(parts=tuple(parts))


def _score(build: Build, recipe: Recipe) -> Summary:
    build.set_model(recipe=recipe, classifier=None)
    build.fit_encoder()
    build.encode()
    build.train()
    measures = held_out(build.storage, build.snapshot)
    if measures is None:
        raise InputError(
            "No test image is usable, of a learnt class, and unlike the training images. "
            "Check the split."
        )
    return measures | {"graph": build.model.graph.facts if build.model.graph else None}


def _average(splits: list[Summary]) -> Summary:
    values = {name: [split[name] for split in splits] for name in _MEASURES}
    concepts = sorted({name for split in splits for name in split["ap"]})
    return {
        **{name: float(np.mean(each)) for name, each in values.items()},
        "spread": {name: float(np.std(each)) for name, each in values.items()},
        "ap": {
            name: float(np.mean([split["ap"][name] for split in splits if name in split["ap"]]))
            for name in concepts
        },
        "skipped": sorted({name for split in splits for name in split["skipped"]}),
        "splits": splits,
    }
