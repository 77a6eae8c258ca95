"""Draw the codebook's sample from a bounded set of images, chosen by a hash of their ids."""

from collections.abc import Iterator

import numpy as np
from pyspark import SparkContext

from cgc_spark.coding.sampling import Sample, Sampler
from cgc_spark.errors import InputError
from cgc_spark.stages.part_encoder import Job, PartEncoder
from cgc_spark.stages.reduction import sum_over
from cgc_spark.workspace.ledger import may_fit, read_images, stable_hash
from cgc_spark.workspace.manifest import Part

_MIN_IMAGES, _DESCRIPTORS_PER_IMAGE = 2000, 100


def draw_sample(context: SparkContext, job: Job, parts: tuple[Part, ...]) -> np.ndarray:
    """Distinct descriptors with their positions, in the order of their hashes."""
    recipe = job.model.recipe
    words, limit = recipe.codebook.size, recipe.codebook.size * recipe.codebook.sample_per_word
    eligible = sum(part.counts.get("fit", 0) for part in parts)
    share = max(_MIN_IMAGES, limit / _DESCRIPTORS_PER_IMAGE) / max(eligible, 1)
    shared = context.broadcast(job)

    def sample_parts(some: Iterator[Part]) -> Iterator[Sample]:
        job, sampler = shared.value, Sampler(limit, recipe.seed)
        with job.image_worker() as worker:
            for part in some:
                rows = [row for row in read_images(job.storage, part) if may_fit(row)]
                rows = [row for row in rows if stable_hash(recipe.seed, row["id"]) < share * 2**64]
                for _, image in PartEncoder(job, part, ["descriptors"], worker).encode(rows):
                    if image.descriptors:
                        sampler.add(image.descriptors)
        yield sampler.sample()

    while len(rows := sum_over(context, parts, sample_parts).rows) < words and share < 1:
        share *= 8
    shared.destroy()
    if len(rows) < words:
        remedy = "Lower codebook.size, or add images."
        if not len(rows):
            remedy = "Every one is unreadable, flat or smaller than a patch; check the source."
        raise InputError(
            f"Too few descriptors for the codebook: {eligible:,} images give {len(rows):,} "
            f"distinct ones, and codebook.size is {words:,}. {remedy}"
        )
    return rows
