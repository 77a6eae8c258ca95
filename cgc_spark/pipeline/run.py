"""Fit a model once; afterwards only catch up with the source."""

from pyspark.sql import SparkSession

from cgc_spark import progress
from cgc_spark.errors import InputError
from cgc_spark.pipeline.build import Build
from cgc_spark.pipeline.held_out import held_out
from cgc_spark.pipeline.summary import Summary, check_rejections, outcome, recorded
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
from cgc_spark.workspace.manifest import Inputs, ModelRecord, Snapshot
from cgc_spark.workspace.workspace import DATA, Location, Workspace, Writer, is_workspace


def run(
    source: Location,
    workspace: Location,
    *,
    labels: Location | None = None,
    recipe: RecipeName = None,
    settings: Overrides = None,
    id_column: str | None = None,
    label_column: str | None = None,
    retrain: bool = False,
    prune: bool = False,
    moved: bool = False,
    retry_rejected: bool = False,
    spark: SparkSession | None = None,
) -> Summary:
    """Bring the workspace's features and predictions up to date with the source.

    `labels` is "folders" or a file. The workspace remembers it, and the recipe. Raises
    TooManyRejectedError, after publishing, when over `run.max_rejected` of the images read fail.
    """
    if not is_workspace(workspace):  # A slip in the arguments leaves no workspace behind.
        gather_inputs(source)
        load_recipe(recipe, settings)
    opened = Workspace(workspace, create=True)
    with opened.writing("run") as writer, recorded(writer) as summary:
        published = writer.manifest.published
        before = published or writer.own_draft()
        chosen = load_recipe(recipe, settings, remembered=before.model.recipe if before else None)
        remembered = published.inputs if published else None
        inputs = gather_inputs(source, labels, id_column, label_column, remembered=remembered)
        start = _starting_point(writer, inputs, chosen, moved)
        if retrain and not inputs.labels:
            raise InputError("--retrain needs labels. Give --labels folders, or a label file.")
        trains = bool(inputs.labels) and (retrain or start.model.classifier is None)
        label_rows = read_label_file(inputs)
        with session.using(spark) as spark:
            build = Build(spark, opened.storage, DATA, start)
            findings = survey(build, label_rows, prune=prune, retry_rejected=retry_rejected)
            if trains:
                require_classes(findings)
            _encode(build, writer)
            if trains:
                _train(build, writer)
        summary |= outcome(build.snapshot, build.tally, findings.counts["ignored"])
        summary |= {"fitted": published is None, "pruned": findings.counts["pruned"]}
        summary["labels"] = label_summary(findings) if inputs.labels else None
        summary["held_out"] = held_out(opened.storage, build.snapshot) if trains else None
        if not trains and (changed := findings.counts["relabelled"]):
            progress.log.warning("New or changed labels: %d. --retrain learns from them.", changed)
    check_rejections(summary, chosen.run.max_rejected, "`cgc export images`")
    return summary


def _starting_point(writer: Writer, inputs: Inputs, recipe: Recipe, moved: bool) -> Snapshot:
    root, start = writer.workspace.root, writer.manifest.published
    if start is None:
        # Nothing is promised until the first results are out, so a failed start may be corrected.
        start = writer.own_draft()
        if (
            start is None
            or start.inputs.source != inputs.source
            or start.model.recipe.differences(recipe)
        ):
            start = Snapshot(inputs=inputs, model=ModelRecord(recipe=recipe))
    elif start.inputs.source is None:
        raise InputError(f"{root} holds imported features. Give `run` a workspace of its own.")
    elif start.inputs.source != inputs.source and not moved:
        raise InputError(
            f"{root} belongs to the source {start.inputs.source}, not {inputs.source}. Add --moved "
            "if the images have moved, or use `cgc predict` to label other images."
        )
    elif differences := start.model.recipe.differences(recipe):
        keys = "; ".join(f"{key} is {old}, not {new}" for key, (old, new) in differences.items())
        raise InputError(
            f"The workspace has another recipe: {keys}. Leave out -c and --set to keep it, "
            "or change it with `cgc refit`."
        )
    return start.but(inputs=inputs, model=start.model.but(recipe=recipe))


def _encode(build: Build, writer: Writer) -> None:
    published = writer.manifest.published
    if published is None:
        build.checkpoint = writer.save_draft
        build.fit_encoder()
    else:
        old = {part.name: part for part in published.parts}

        def publish_finished(snapshot: Snapshot) -> None:
            parts = (old.get(part.name) if part.stale else part for part in snapshot.parts)
            writer.publish(snapshot.but(parts=tuple(part for part in parts if part)))

        build.checkpoint = publish_finished
    build.encode()
    writer.publish(build.snapshot)


def _train(build: Build, writer: Writer) -> None:
    """Readers keep the old predictions until every new one is there."""
    build.snapshot = writer.own_draft() or build.snapshot
    build.checkpoint = writer.save_draft
    build.train()
    writer.publish(build.snapshot)
