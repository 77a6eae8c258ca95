"""PCA of descriptors, with their coordinates appended, from bytes to bytes.

Component j of x is 128 + g_j (v_j · x - v_j · mean), rounded and clipped to a byte. The axis v_j is
held in whole numbers up to 127, so the product is exact on any processor. The gain g_j
whitens half-way, dividing by the square root of the component's standard deviation.
"""

from dataclasses import dataclass

import numpy as np

from cgc_spark.coding.row_product import STRIP, multiply_row, pack_matrix
from cgc_spark.coding.sums import Sums
from cgc_spark.jit import kernel
from cgc_spark.vision.descriptors import WIDTH, Descriptors

f32 = np.float32

# The first component's standard deviation in byte levels: four of them fit on either side of 128.
SPREAD = 32
# The byte levels that a coordinate covers across the image, which is its weight in a distance.
POSITION_RANGE = 220


def with_positions(descriptors: Descriptors) -> np.ndarray:
    """(n, 130) uint8: each descriptor, then its x and y in 255ths of the image."""
    layout = descriptors.layout
    scale = np.array([255 / layout.width, 255 / layout.height], f32)
    positions = np.rint((layout.xy + f32(0.5)) * scale)
    return np.hstack([descriptors.values, positions.clip(0, 255).astype(np.uint8)])


@dataclass(frozen=True)
class Projection:
    """An affine map: `axes` is (130, width) int8, `gains` and `offsets` are (width,) float32."""

    axes: np.ndarray
    gains: np.ndarray
    offsets: np.ndarray

    def apply(self, rows: np.ndarray) -> np.ndarray:
        """(n, width) uint8 from the rows of `with_positions`."""
        if rows.shape[1] != len(self.axes):
            raise ValueError(f"expected rows of width {len(self.axes)}")
        return _project(
            np.ascontiguousarray(rows), pack_matrix(self.axes), self.gains, self.offsets
        )


@dataclass(frozen=True)
class PcaSums(Sums):
    count: int
    total: np.ndarray
    products: np.ndarray


def pca_sums(block: np.ndarray) -> PcaSums:
    """From rows of `with_positions`. float64 holds these whole numbers exactly."""
    values = block[:, :WIDTH].astype(np.float64)
    total, products = values.sum(axis=0), values.T @ values
    return PcaSums(len(block), total.astype(np.int64), products.astype(np.int64))


def fit_projection(sums: PcaSums, components: int) -> Projection:
    mean = sums.total / sums.count
    covariance = sums.products / sums.count - np.outer(mean, mean)
    vectors = np.linalg.eigh(covariance)[1][:, ::-1][:, :components]
    # Dividing by the largest entry also settles each vector's sign.
    vectors = np.rint(127 * vectors / vectors[np.abs(vectors).argmax(axis=0), range(components)])
    lengths = np.linalg.norm(vectors, axis=0)
    variances = np.einsum("ij,ik,kj->j", vectors, covariance, vectors) / lengths**2
    # A direction that varies by less than a byte level is rounding noise: do not magnify it.
    deviations = np.sqrt(np.maximum(variances, 1))
    gains = SPREAD / lengths / np.sqrt(deviations * deviations[0])
    axes = np.zeros((WIDTH + 2, components + 2), np.int8)
    axes[:WIDTH, :components], axes[WIDTH:, components:] = vectors, np.eye(2)
    gains = np.append(gains, [POSITION_RANGE / 255] * 2)
    offsets = 128 - gains * (np.append(mean, [127.5, 127.5]) @ axes)
    return Projection(axes, gains.astype(f32), offsets.astype(f32))


@kernel
def _project(
    rows: np.ndarray, packed: np.ndarray, gains: np.ndarray, offsets: np.ndarray
) -> np.ndarray:
    out = np.empty((len(rows), len(gains)), np.uint8)
    own, products = np.empty(rows.shape[1], np.int16), np.empty(len(packed) * STRIP, np.int32)
    for row in range(len(rows)):
        for column in range(len(own)):
            own[column] = rows[row, column]
        multiply_row(own, packed, products)
        for column in range(len(gains)):
            level = f32(products[column]) * gains[column] + offsets[column] + f32(0.5)
            out[row, column] = np.int32(min(max(level, f32(0)), f32(255)))
    return out
