"""The descriptors that a recipe asks for."""

import numpy as np

from cgc_spark.errors import RejectedImageError
from cgc_spark.recipe.features import DescriptorSettings
from cgc_spark.vision.dense import dense_sift
from cgc_spark.vision.descriptors import Descriptors, Layout

MAX_DESCRIPTORS = 1_000_000


def describe(grey: np.ndarray, settings: DescriptorSettings) -> Descriptors:
    """Descriptors of a 2-D uint8 image; none at all if it is flat or smaller than a patch."""
    if settings.kind == "sift":
        from cgc_spark.vision.keypoints import keypoint_sift  # OpenCV is slow to import.

        return keypoint_sift(grey, root=settings.root)
    if grey.size * len(settings.patches) > MAX_DESCRIPTORS * settings.step**2:
        raise RejectedImageError(
            f"more than {MAX_DESCRIPTORS:,} descriptors; "
            "lower images.long_side or raise descriptors.step"
        )
    found = dense_sift(
        grey,
        step=settings.step,
        patches=settings.patches,
        root=settings.root,
        sharpness=settings.sharpness,
    )
    if found.values.max(initial=0) == 0:
        return Descriptors(Layout(found.layout.xy[:0], *grey.shape), found.values[:0])
    return found
