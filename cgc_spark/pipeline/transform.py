"""Fit a transform between two workspaces' features, and apply it."""

import shlex
from contextlib import ExitStack
from typing import Any

import numpy as np
from pyspark.sql import SparkSession

from cgc_spark import fitted, progress
from cgc_spark.coding.space import FeatureSpace
from cgc_spark.errors import InputError
from cgc_spark.learning.transform.plan import Plan, plan_transform
from cgc_spark.learning.transform.transforms import Transform
from cgc_spark.model import Model, feature_space
from cgc_spark.pipeline.importing import identified_rows, write_parts
from cgc_spark.pipeline.summary import Summary
from cgc_spark.pipeline.survey import gather_inputs, surveyed
from cgc_spark.sources.source import open_source
from cgc_spark.stages import session
from cgc_spark.stages.auxiliary import sum_over_features, sum_over_images
from cgc_spark.stages.conversion import convert
from cgc_spark.stages.gathering import gather
from cgc_spark.stages.labelled import TrainingSet
from cgc_spark.workspace.manifest import DataFile, ModelRecord, Snapshot
from cgc_spark.workspace.output import output_format, write_output
from cgc_spark.workspace.storage import Storage
from cgc_spark.workspace.tables import SCHEMAS, read_groups
from cgc_spark.workspace.workspace import Location, Workspace, is_workspace

_LEARNT_ROWS, _LEARNT_FLOATS = 1500, 2**24


class _Side:
    """One end of a transform, and the auxiliary features given for it, if any."""

    def __init__(
        self, name: str, location: Location, given: Location | None, pins: ExitStack
    ) -> None:
        self.name, self.given, self._pins = name, given, pins
        self.workspace = Workspace(location)
        self.folder = pins.enter_context(self.workspace.pinned())
        self.storage = self.workspace.storage
        self.snapshot = self.workspace.published()
        self.record: ModelRecord = self.snapshot.model.but(classifier=None)
        self.space: FeatureSpace = feature_space(self.storage, self.record)

    def check(self, auxiliary: Location | None) -> None:
        if self.given is None and (self.record.imported or not auxiliary):
            cause = (
                "was imported, so it cannot encode images" if auxiliary else "has no auxiliary set"
            )
            raise InputError(
                f"{self.workspace.root} {cause}. Give the auxiliary images' features under its "
                f"codebook with --auxiliary-{self.name}."
            )

    def features(
        self, spark: SparkSession, images: Location | None
    ) -> tuple[Storage, list[DataFile]]:
        if self.given is None:
            inputs = gather_inputs(images or "")
            build, _ = surveyed(spark, self.storage, self.folder, inputs, self.record)
            build.complete(["features"], "features")
            return self.storage, build.snapshot.files("features")
        if not is_workspace(self.given):
            rows = identified_rows(self.given, self.space.dimension)
            return self.storage, [
                p.files["features"] for p in write_parts(self.storage, self.folder, rows)
            ]
        other = Workspace(self.given)
        self._pins.enter_context(other.pinned())
        snapshot = other.published()
        if snapshot.model.features_fingerprint != self.space.fingerprint:
            raise InputError(
                f"The features in {other.root} are not of the codebook and encoding of "
                f"{self.workspace.root}. Import both with one --codebook, or give the file itself."
            )
        return other.storage, snapshot.files("features")


def fit_transform(
    source: Location,
    target: Location,
    output: Location,
    *,
    auxiliary: Location | None = None,
    method: str | None = None,
    auxiliary_from: Location | None = None,
    auxiliary_to: Location | None = None,
    spark: SparkSession | None = None,
) -> Summary:
    """Learn to turn the features of workspace `source` into those that `target` classifies.

    `auxiliary` is a source of unlabelled images. For either side, the images' ready-made features
    may be given instead, as a workspace or a file; they are paired by id.
    """
    with progress.stopwatch() as seconds, ExitStack() as pins:
        sides = _Side("from", source, auxiliary_from, pins), _Side("to", target, auxiliary_to, pins)
        has_auxiliary = bool(auxiliary or auxiliary_from or auxiliary_to)
        plan = plan_transform(sides[0].space, sides[1].space, method, has_auxiliary)
        sums = learnt = None
        if has_auxiliary:
            for side in sides:
                side.check(auxiliary)
            if auxiliary:
                open_source(auxiliary)
            with session.using(spark) as spark:
                sums = _auxiliary_sums(spark, plan, sides, auxiliary)
                if plan.adapts:
                    learnt = learnt_rows(spark, sides[1].storage, sides[1].snapshot, plan.target)
        with progress.stage("solve"):
            transform = plan.solve(sums, learnt)
        fitted.save(transform, output)
    if (transform.held_out_error or 0) >= 1:
        progress.log.warning("A held-out error of 1 or more is no better than the mean vector.")
    return describe_transform(transform) | {"output": str(output), "seconds": seconds}


def _auxiliary_sums(
    spark: SparkSession, plan: Plan, sides: tuple[_Side, _Side], images: Location | None
) -> Any:
    context, (one, other) = spark.sparkContext, sides
    if one.given or other.given:
        features = [side.features(spark, images) for side in sides]
        with progress.stage("sums"):
            sums = sum_over_features(context, plan, features)
        if sums is None:
            raise InputError(
                "The two auxiliary sets have no id in common. Give both an `id` column that "
                "holds the images' ids, or give two files with none, in one order."
            )
        return sums
    inputs = gather_inputs(images or "")
    build, _ = surveyed(spark, other.storage, other.folder, inputs, other.record)
    models = Model.load(one.storage, one.record), Model.load(other.storage, other.record)
    with progress.stage("sums"):
        source, parts = open_source(images or ""), build.snapshot.parts
        return sum_over_images(context, plan, models, source, other.storage, parts)


def learnt_rows(
    spark: SparkSession, storage: Storage, snapshot: Snapshot, space: FeatureSpace
) -> np.ndarray | None:
    """The features of some of a workspace's training images, if it has any."""
    training = TrainingSet.of(spark.sparkContext, storage, snapshot.parts)
    count = min(_LEARNT_ROWS, _LEARNT_FLOATS // space.dimension)
    features, labels = gather(spark.sparkContext, training.sample(count), space.dimension)
    return features if labels else None


def describe_transform(transform: Transform) -> Summary:
    names = ("method", "auxiliary_images", "held_out_error")
    return {name: getattr(transform, name) for name in names}


def apply_transform(
    workspace: Location, transform: Location, output: Location, *, spark: SparkSession | None = None
) -> Summary:
    """Write the workspace's features, converted, to a .parquet or .csv file."""
    output_format(output)
    opened = Workspace(workspace)
    with progress.stopwatch() as seconds, opened.pinned() as folder:
        snapshot, storage = opened.published(), opened.storage
        loaded = load_transform(transform)
        if loaded.source != snapshot.model.features_fingerprint:
            raise InputError(
                f"{transform} converts the features of another codebook, not those in "
                f"{opened.root}. Fit one with `{fit_command(workspace, 'WORKSPACE')}`."
            )
        with session.using(spark) as spark:
            features = snapshot.files("features")
            files = convert(spark.sparkContext, storage, features, (storage, folder), loaded, None)
        groups = (group for file in files for group in read_groups(storage, file))
        rows = write_output(output, SCHEMAS["features"], groups)
    return {"rows": rows, "output": str(output), "seconds": seconds}


def load_transform(location: Location) -> Transform:
    loaded = fitted.load(location)
    if not isinstance(loaded, Transform):
        raise InputError(f"{location} is not a transform. `cgc transform fit` makes one.")
    return loaded


def fit_command(source: Location, target: Location) -> str:
    ends = ["--from", str(source), "--to", str(target)]
    return shlex.join(["cgc", "transform", "fit", *ends, "-o", "transform.parquet"])
