"""Give a new model the features of images that can no longer be read, or refuse."""

from collections.abc import Iterator
from contextlib import contextmanager

from cgc_spark import progress
from cgc_spark.errors import InputError
from cgc_spark.learning.transform.plan import Plan, plan_transform
from cgc_spark.learning.transform.transforms import Transform
from cgc_spark.model import Model
from cgc_spark.pipeline.build import Build, source_of
from cgc_spark.stages.auxiliary import sum_over_images
from cgc_spark.workspace.manifest import ModelRecord

# A transform is sound when its held-out error is below this; 1 is no better than the mean vector.
MAX_ERROR = 0.8
_AUXILIARY_IMAGES = 20_000


def encode_and_carry_over(build: Build, old: ModelRecord) -> list[Transform]:
    """Encode every image under the build's model. Returns the transforms that this took."""
    if build.snapshot.counts()["stranded"] and not _is_exact(old, build.model):
        with _refusing(build):  # Before the long pass, where the recipes alone rule it out.
            _plan(build, old)
    build.encode()
    spaces = sorted({space for part in build.snapshot.parts for space in part.unconverted})
    if not spaces:
        return []
    with _refusing(build):
        transforms = {space: _fit(build, build.snapshot.origins[space]) for space in spaces}
    parts = tuple(part.but(stale=bool(part.unconverted)) for part in build.snapshot.parts)
    build.snapshot = build.snapshot.but(parts=parts)
    build.encode(transforms)
    return list(transforms.values())


def _is_exact(old: ModelRecord, new: ModelRecord) -> bool:
    """Whether what is stored of an image may give its new features with no transform."""
    usable = ["descriptors", "features"] + ["words"] * (new.recipe.encoding.assign == "nearest")
    return any(t in old.tables and old.fingerprints()[t] == new.fingerprints()[t] for t in usable)


def _plan(build: Build, origin: ModelRecord) -> tuple[Plan, tuple[Model, Model]]:
    old, new = Model.load(build.storage, origin), Model.load(build.storage, build.model)
    spaces = old.space(origin.features_fingerprint), new.space(build.model.features_fingerprint)
    return plan_transform(*spaces, None, has_auxiliary=True), (old, new)


def _fit(build: Build, origin: ModelRecord) -> Transform:
    plan, models = _plan(build, origin)
    storage, parts = build.storage, build.snapshot.parts
    source, remaining = source_of(build.snapshot.inputs), build.snapshot.counts()["ok"]
    assert source is not None
    with progress.stage("transform"):
        context, share = build.spark.sparkContext, _AUXILIARY_IMAGES / max(remaining, 1)
        transform = plan.solve(
            sum_over_images(context, plan, models, source, storage, parts, share)
        )
    error = transform.held_out_error
    if error is None or error >= MAX_ERROR:
        measured = "cannot be measured" if error is None else f"is {error:.2f}"
        raise InputError(
            f"On the {remaining:,} images that remain, the transform's held-out error "
            f"{measured}, and it must be below {MAX_ERROR}."
        )
    return transform


@contextmanager
def _refusing(build: Build) -> Iterator[None]:
    try:
        yield
    except InputError as cause:
        raise InputError(
            f"Nothing was changed: {build.snapshot.counts()['stranded']:,} images cannot be read "
            f"any more, and their features cannot be carried over. {cause} Bring the images back, "
            "choose a recipe closer to the old one, or drop them with `cgc run --prune`."
        ) from None
