"""An image's local descriptors and where they sit."""

from dataclasses import dataclass

import numpy as np

WIDTH = 128


@dataclass(frozen=True)
class Layout:
    """Where the descriptors of one image sit.

    `xy` is (n, 2) float32, in pixels of the `height` x `width` image that was described. Dense
    descriptors come one grid after another, each in row-major order, and `grids` holds the
    (rows, columns) of each. Keypoints have no grids.
    """

    xy: np.ndarray
    height: int
    width: int
    grids: tuple[tuple[int, int], ...] = ()


@dataclass(frozen=True)
class Descriptors:
    """`values` is (n, 128) uint8: a unit vector times 512, as in Lowe's SIFT."""

    layout: Layout
    values: np.ndarray

    def __len__(self) -> int:
        return len(self.values)
