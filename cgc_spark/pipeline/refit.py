"""Learn a new model without losing the images that have left the source."""

from pyspark.sql import SparkSession

from cgc_spark.errors import InputError
from cgc_spark.pipeline.build import Build
from cgc_spark.pipeline.carry_over import encode_and_carry_over
from cgc_spark.pipeline.held_out import held_out
from cgc_spark.pipeline.summary import Summary, check_rejections, outcome, recorded
from cgc_spark.pipeline.survey import read_label_file, survey
from cgc_spark.pipeline.transform import describe_transform
from cgc_spark.recipe.loading import Overrides, RecipeName, load_recipe
from cgc_spark.recipe.recipe import Recipe
from cgc_spark.sources.source import open_source
from cgc_spark.stages import session
from cgc_spark.workspace.workspace import DATA, Location, Workspace


def refit(
    workspace: Location,
    *,
    recipe: RecipeName = None,
    settings: Overrides = None,
    spark: SparkSession | None = None,
) -> Summary:
    """Change the recipe, reusing the stages that stay; with no change given, learn all afresh.

    Readers see the old version until the new one is whole.
    """
    opened = Workspace(workspace)
    with opened.writing("refit") as writer, recorded(writer) as summary:
        old, draft = opened.published(), writer.own_draft()
        if old.inputs.source is None:
            raise InputError(f"{opened.root} was imported, and has no images to learn from.")
        chosen = load_recipe(recipe, settings, remembered=old.model.recipe)
        open_source(old.inputs.source)
        draft = draft if draft and draft.model.recipe == chosen else None
        with session.using(spark) as spark:
            build = Build(spark, opened.storage, DATA, draft or old)
            if not draft:
                # Under the old model, so that every stored feature is that of today's image.
                ignored = _catch_up(build)
                _change_recipe(build, chosen, afresh=not recipe and not settings)
            build.checkpoint = writer.save_draft
            try:
                build.fit_encoder()
                summary["fitted"] = build.model.words_fingerprint != old.model.words_fingerprint
                if summary["fitted"]:
                    build.snapshot = build.snapshot.but(fit_error=None)
                transforms = encode_and_carry_over(build, old.model)
            except InputError:
                writer.save_draft(None)
                raise
            if draft:  # Images and labels may have changed since it was begun.
                ignored = _catch_up(build)
            if build.snapshot.inputs.labels:
                build.train()
        writer.publish(build.snapshot)
        build.tally["read"] = build.tally["encoded"] + build.tally["rejected"]
        summary |= outcome(build.snapshot, build.tally, ignored)
        summary["transforms"] = list(map(describe_transform, transforms))
        summary["held_out"] = held_out(opened.storage, build.snapshot)
    check_rejections(summary, chosen.run.max_rejected, "`cgc export images`")
    return summary


def _catch_up(build: Build) -> int:
    """Returns the number of ignored files."""
    findings = survey(build, read_label_file(build.snapshot.inputs))
    if not findings.counts["listed"]:
        raise InputError("The source holds no images to learn from. Is it mounted?")
    build.encode()
    return findings.counts["ignored"]


def _change_recipe(build: Build, recipe: Recipe, *, afresh: bool) -> None:
    old = build.model
    build.tally["encoded"] = build.tally["error_sum"] = 0
    origins = {old.features_fingerprint: old.but(classifier=None)} | build.snapshot.origins
    build.snapshot = build.snapshot.but(origins=origins)
    build.set_model(recipe=recipe, codebook=None if afresh else old.codebook)
    if (recipe.encoding, recipe.classifier) != (old.recipe.encoding, old.recipe.classifier):
        build.set_model(classifier=None)
