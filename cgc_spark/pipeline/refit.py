"""Learn a new model without losing the images that have left the source."""

from typing import Any

from pyspark.sql import SparkSession

from cgc_spark import progress
from cgc_spark.errors import InputError
from cgc_spark.learning.transform.plan import plan_transform
from cgc_spark.model import Model, feature_space
from cgc_spark.pipeline.build import Build, source_of
from cgc_spark.pipeline.held_out import held_out
from cgc_spark.pipeline.summary import Summary, check_rejections, outcome, recorded
from cgc_spark.pipeline.survey import read_label_file, survey
from cgc_spark.pipeline.transform import describe_transform
from cgc_spark.recipe.loading import Overrides, RecipeName, load_recipe
from cgc_spark.recipe.recipe import Recipe
from cgc_spark.sources.source import open_source
from cgc_spark.stages import session
from cgc_spark.stages.auxiliary import sum_over_images
from cgc_spark.workspace.workspace import DATA, Location, Workspace

# A transform is sound when its held-out error is below this; 1 is no better than the mean vector.
MAX_ERROR = 0.8
_AUXILIARY_IMAGES = 20_000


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
        old = opened.published()
        if old.inputs.source is None:
            raise InputError(f"{opened.root} was imported, and has no images to learn from.")
        chosen = load_recipe(recipe, settings, remembered=old.model.recipe)
        open_source(old.inputs.source)
        draft, ignored = writer.own_draft(), 0
        with session.using(spark) as spark:
            build = Build(spark, opened.storage, DATA, old)
            if draft and draft.model.recipe == chosen:
                build.snapshot = draft
            else:
                ignored = _begin(build, chosen, afresh=not recipe and not settings)
            build.checkpoint = writer.save_draft
            try:
                build.fit_encoder()
                transforms = _encode_and_carry(build)
                if build.snapshot.inputs.labels:
                    build.train()
            except InputError:
                writer.save_draft(None)
                raise
        writer.publish(build.snapshot)
        summary |= outcome(build.snapshot, build.tally, ignored)
        summary["fitted"] = build.model.words_fingerprint != old.model.words_fingerprint
        summary["transforms"] = [describe_transform(each) for each in transforms.values()]
        summary["held_out"] = held_out(opened.storage, build.snapshot)
    check_rejections(summary, chosen.run.max_rejected, "`cgc export images`")
    return summary


def _begin(build: Build, recipe: Recipe, *, afresh: bool) -> int:
    """Catch up under the old model, so that every stored feature is that of today's image."""
    findings = survey(build, read_label_file(build.snapshot.inputs))
    if not findings.counts["listed"]:
        raise InputError("The source holds no images to learn from. Is it mounted?")
    build.encode()
    build.tally["encoded"] = build.tally["error_sum"] = 0
    old = build.model
    origins = {old.features_fingerprint: old.but(classifier=None)} | build.snapshot.origins
    build.snapshot = build.snapshot.but(origins=origins, fit_error=None)
    build.set_model(recipe=recipe, codebook=None if afresh else old.codebook)
    if (recipe.encoding, recipe.classifier) != (old.recipe.encoding, old.recipe.classifier):
        build.set_model(classifier=None)
    return findings.counts["ignored"]


def _encode_and_carry(build: Build) -> dict[str, Any]:
    build.encode()
    spaces = sorted({space for part in build.snapshot.parts for space in part.unconverted})
    transforms = {space: _fit_sound_transform(build, space) for space in spaces}
    parts = tuple(part.but(stale=bool(part.unconverted)) for part in build.snapshot.parts)
    build.snapshot = build.snapshot.but(parts=parts)
    build.encode(transforms)
    return transforms


def _fit_sound_transform(build: Build, space: str) -> Any:
    records, storage = (build.snapshot.origins[space], build.model), build.storage
    source, counts = source_of(build.snapshot.inputs), build.snapshot.counts()
    assert source is not None
    try:
        old, new = (feature_space(storage, record) for record in records)
        plan = plan_transform(old, new, None, has_auxiliary=True)
        models = Model.load(storage, records[0]), Model.load(storage, records[1])
        with progress.stage("transform"):
            context, share = build.spark.sparkContext, _AUXILIARY_IMAGES / max(counts["ok"], 1)
            parts = build.snapshot.parts
            sums = sum_over_images(context, plan, models, source, storage, parts, share)
            transform = plan.solve(sums)
        error = transform.held_out_error
        if error is None or error >= MAX_ERROR:
            measured = "cannot be measured" if error is None else f"is {error:.2f}"
            raise InputError(
                f"On the {counts['ok']:,} images that remain, the transform's held-out error "
                f"{measured}, and it must be below {MAX_ERROR}."
            )
    except InputError as cause:
        raise InputError(
            f"Nothing was changed: {counts['stranded']:,} images cannot be read any more, and "
            f"their features cannot be carried over. {cause} Bring the images back, choose a "
            "recipe closer to the old one, or drop them with `cgc run --prune`."
        ) from None
    return transform
