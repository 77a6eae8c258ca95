"""Compare a snapshot with its source and labels, before any long work."""

import json
from typing import Any

import pyarrow as pa
from pyspark.sql import SparkSession

from cgc_spark import locations, progress
from cgc_spark.errors import InputError
from cgc_spark.learning.targets import learnable_classes
from cgc_spark.pipeline.build import Build, source_of
from cgc_spark.sources.labels import read_labels
from cgc_spark.sources.source import open_source
from cgc_spark.stages.changes import FOLDERS, Findings, Rules
from cgc_spark.stages.plan import plan
from cgc_spark.workspace.manifest import Inputs, ModelRecord, Snapshot
from cgc_spark.workspace.storage import Storage
from cgc_spark.workspace.workspace import Location


def gather_inputs(
    source: Location,
    labels: Location | None = None,
    id_column: str | None = None,
    label_column: str | None = None,
    *,
    remembered: Inputs | None = None,
) -> Inputs:
    """What was given, and otherwise what the workspace remembers."""
    before = remembered or Inputs()
    if labels is None:
        labels = before.labels or (FOLDERS if label_column else None)
    if labels is not None and labels != FOLDERS:
        labels = locations.absolute(labels)
    if before.labels not in (None, labels):  # The columns were those of other labels.
        before = before.but(label_column=None)
    return Inputs(
        source=open_source(source).location,
        labels=None if labels is None else str(labels),
        id_column=id_column or before.id_column,
        label_column=label_column or before.label_column,
    )


def read_label_file(inputs: Inputs) -> pa.Table | None:
    if inputs.labels is None or inputs.labels == FOLDERS:
        return None
    columns = {"id_column": inputs.id_column, "label_column": inputs.label_column}
    return read_labels(inputs.labels, source_of(inputs), **columns)


def concepts_of(label_rows: pa.Table | None) -> tuple[str, ...]:
    metadata = None if label_rows is None else label_rows.schema.metadata
    return tuple(json.loads((metadata or {}).get(b"concepts", "[]")))


def survey(build: Build, label_rows: pa.Table | None, **options: bool) -> Findings:
    """Leave the build's parts marked with what must be read. `options` are those of Rules."""
    snapshot, context = build.snapshot, build.spark.sparkContext
    source = source_of(snapshot.inputs)
    assert source is not None
    rules, size = (
        Rules(source, snapshot.inputs.labels, **options),
        build.model.recipe.run.part_images,
    )
    with progress.stage("listing"):
        parts, findings = plan(
            context,
            build.storage,
            build.folder,
            snapshot.parts,
            rules,
            label_rows,
            part_images=size,
        )
    build.snapshot = snapshot.but(parts=parts, concepts=concepts_of(label_rows))
    if not findings.counts["listed"]:
        if rules.prune:
            raise InputError(
                f"{source.location} holds no images, so --prune would drop them all. Is it mounted?"
            )
        if not snapshot.parts:
            raise InputError(f"{source.location} holds no images. Check the path.")
        progress.log.warning("%s holds no images. Is it mounted?", source.location)
    elif findings.unmatched and not findings.counts["matched"]:
        line, name = findings.unmatched[0]
        raise InputError(
            f"{rules.labels}, line {line}: {name!r} matches no image, and nor does any other row. "
            f"An id is a path under {source.location}, such as {findings.unlabelled[0]!r}."
        )
    if findings.counts["pruned"] and findings.unreadable:
        raise InputError(
            f"{findings.unreadable[0]!r} cannot be opened, so --prune might drop images that are "
            "still there. Repair it, or take it out of the source."
        )
    _report_gaps(findings)
    return findings


def surveyed(
    spark: SparkSession, storage: Storage, folder: str, inputs: Inputs, model: ModelRecord
) -> tuple[Build, Findings]:
    """A passing snapshot of unlabelled images, none of them read yet."""
    build = Build(spark, storage, folder, Snapshot(inputs=inputs, model=model))
    return build, survey(build, None)


def require_classes(findings: Findings) -> None:
    if findings.counts["labelled"] and not findings.counts["training"]:
        raise InputError("Every labelled image is in the test or val split. Add training images.")
    learnable_classes(findings.classes, findings.counts["training"])


def label_summary(findings: Findings) -> dict[str, Any]:
    return {
        "labelled": findings.counts["labelled"],
        "changed": findings.counts["relabelled"],
        "images_without_label": findings.counts["unlabelled"],
        "labels_without_image": findings.counts["unmatched"],
        "examples": {
            "images_without_label": findings.unlabelled,
            "labels_without_image": [name for _, name in findings.unmatched],
        },
    }


def _report_gaps(findings: Findings) -> None:
    if count := findings.counts["unlabelled"]:
        examples = ", ".join(map(repr, findings.unlabelled))
        progress.log.warning("Images with no label: %s, such as %s", f"{count:,}", examples)
    if count := findings.counts["unmatched"]:
        examples = ", ".join(f"{name!r} (line {line})" for line, name in findings.unmatched)
        progress.log.warning("Labels with no image: %s, such as %s", f"{count:,}", examples)
