"""Work on the bytes of images inside a task, safe from any one of them."""

import hashlib
import io
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from functools import cache
from typing import Any

import numpy as np
from PIL import Image

from cgc_spark.errors import RejectedImageError
from cgc_spark.recipe.recipe import Recipe
from cgc_spark.stages.isolation import Isolated


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:32]


@contextmanager
def guarded(function: Callable[..., Any], *recipes: Recipe) -> Iterator[Callable[..., Any]]:
    """`function(image_bytes, ...)` as one that returns its failure instead of raising or dying.

    A RejectedImageError is the image's fault. Any other exception may pass.
    """
    if any(recipe.descriptors.kind == "sift" for recipe in recipes):
        import cv2

        cv2.setNumThreads(0)  # Spark supplies the parallelism, and threads do not survive a fork.
    warm = False

    def call(data: bytes | Exception, *arguments: Any) -> Any:
        nonlocal warm
        if isinstance(data, Exception):
            return data
        if not warm:
            # Kernels loaded here outlive the child, and a fault of ours fails the task, not images.
            with suppress(RejectedImageError):
                function(_practice_image(), *arguments)
            warm = True
        try:
            return isolated(data, *arguments)
        except Exception as error:
            return error

    with closing(Isolated(function, seconds=recipes[0].run.image_seconds)) as isolated:
        yield call


@cache
def _practice_image() -> bytes:
    blobs = np.random.default_rng(0).integers(0, 256, (16, 16), np.uint8)
    stream = io.BytesIO()
    Image.fromarray(blobs).resize((96, 96)).save(stream, "JPEG")
    return stream.getvalue()
