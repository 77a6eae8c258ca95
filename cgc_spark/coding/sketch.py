"""32 small numbers for each descriptor, which lie no further apart than the descriptors do.

The first 31 are A(x - m), for the words' mean m and leading principal axes A. The last is the
length of what A leaves out. That holds for any A that stretches nothing, so A may be rounded to
whole numbers, and the products are exact.
"""

from typing import NamedTuple

import numpy as np

from cgc_spark.coding.row_product import multiply_row, pack_matrix
from cgc_spark.jit import kernel

SIZE, TOP = 32, 180
_AXIS_LENGTH = 2**14
# The words' root mean square distance from their mean, in a sketch's levels. More would round
# less, but distances between sketches would then outgrow 16 bits.
_SPREAD = 105


class Sketcher(NamedTuple):
    """`axes` is `gain` times A, packed. A sketch's level is `step` long."""

    mean: np.ndarray
    axes: np.ndarray
    gain: float
    step: float


def fit_sketcher(centres: np.ndarray) -> Sketcher:
    """The centres are at least SIZE wide."""
    mean = np.rint(centres.mean(axis=0)).astype(np.int16)
    centred = centres - mean.astype(float)
    variances, directions = np.linalg.eigh(centred.T @ centred / len(centres))
    # A turn shares the first axes' long range among all the numbers.
    turn = np.linalg.qr(np.random.default_rng(0).standard_normal((SIZE - 1, SIZE - 1)))[0]
    axes = np.rint(_AXIS_LENGTH * directions[:, 1 - SIZE :] @ turn)
    gain = float(np.linalg.norm(axes, 2)) * (1 + 1e-9)
    step = float(np.sqrt(max(variances.sum(), 1))) / _SPREAD
    return Sketcher(mean, pack_matrix(axes), gain, step)


@kernel
def reach_of(distance: int, step: float) -> float:
    """The most squared distance between sketches whose descriptors have this squared distance."""
    # Rounding moves each number of both sketches by up to a half.
    return (np.sqrt(distance) / step + np.sqrt(SIZE) + 0.01) ** 2


@kernel
def sketches_of(values: np.ndarray, sketcher: Sketcher) -> np.ndarray:
    """(n, SIZE) uint8, from 0 to TOP."""
    mean, axes, gain, step = sketcher
    sketches = np.empty((len(values), SIZE), np.uint8)
    gaps, along = np.empty(len(mean), np.int16), np.empty(SIZE, np.int32)
    scale, share, per_step = np.float32(1 / (gain * step)), 1 / gain**2, 1 / step
    for row in range(len(values)):
        whole, kept = np.int32(0), 0
        for column in range(len(gaps)):
            gap = gaps[column] = np.int16(values[row, column] - mean[column])
            whole = np.int32(whole + np.int32(gap) * np.int32(gap))
        multiply_row(gaps, axes, along)
        for column in range(len(along)):
            kept += np.int64(along[column]) * along[column]
            level = np.int32(np.float32(along[column]) * scale + np.float32(TOP // 2 + 0.5))
            sketches[row, column] = min(max(level, np.int32(0)), np.int32(TOP))
        rest = np.sqrt(max(whole - kept * share, 0)) * per_step
        sketches[row, SIZE - 1] = np.int32(min(rest, TOP) + 0.5)
    return sketches
