"""Draw the codebook's sample from a bounded set of images, chosen by a hash of their ids."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np
from pyspark import SparkContext

from cgc_spark.coding.sampling import Sample, Sampler
from cgc_spark.errors import InputError
from cgc_spark.recipe.recipe import Recipe
from cgc_spark.stages.encoded import Encoded
from cgc_spark.stages.part_encoder import Job, PartEncoder
from cgc_spark.stages.reduction import sum_over
from cgc_spark.workspace.ledger import may_fit, read_images, stable_hash
from cgc_spark.workspace.manifest import Part

_MIN_IMAGES, _DESCRIPTORS_PER_IMAGE = 2000, 100


Choice = Callable[[str], bool]


def draw_sample(context: SparkContext, job: Job, parts: tuple[Part, ...]) -> np.ndarray:
    """Distinct descriptors with their positions, in the order of their hashes."""
    shared, recipe = context.broadcast(job), job.model.recipe

    def images(some: Iterator[Part], chosen: Choice) -> Iterator[Encoded]:
        job = shared.value
        with job.image_worker() as worker:
            for part in some:
                rows = [r for r in read_images(job.storage, part) if may_fit(r) and chosen(r["id"])]
                for _, image in PartEncoder(job, part, ["descriptors"], worker).encode(rows):
                    yield image

    def sample(chosen: Choice) -> Sample:
        return sum_over(
            context, parts, lambda some: iter([sample_of(images(some, chosen), recipe)])
        )

    rows = sample_enough(sample, sum(part.counts.get("fit", 0) for part in parts), recipe)
    shared.destroy()
    return rows


def sample_of(images: Iterable[Encoded], recipe: Recipe) -> Sample:
    sampler = Sampler(recipe.codebook.size * recipe.codebook.sample_per_word, recipe.seed)
    for image in images:
        if image.descriptors:
            sampler.add(image.descriptors)
    return sampler.sample()


def sample_enough(sample: Callable[[Choice], Sample], eligible: int, recipe: Recipe) -> np.ndarray:
    """Sample a bounded share of the eligible images, and more if they give too few descriptors."""
    words, seed = recipe.codebook.size, recipe.seed
    wanted = max(_MIN_IMAGES, words * recipe.codebook.sample_per_word / _DESCRIPTORS_PER_IMAGE)
    share = wanted / max(eligible, 1)

    def chosen(image: str) -> bool:
        return stable_hash(seed, image) < share * 2**64

    while len(rows := sample(chosen).rows) < words and share < 1:
        share *= 8
    if len(rows) < words:
        remedy = "Lower codebook.size, or add images."
        if not len(rows):
            remedy = "Every one is unreadable, flat or smaller than a patch; check the source."
        raise InputError(
            f"Too few descriptors for the codebook: {eligible:,} images give {len(rows):,} "
            f"distinct ones, and codebook.size is {words:,}. {remedy}"
        )
    return rows
