"""From codes to one vector: pool within the cells of a pyramid, then normalise."""

import numpy as np

from cgc_spark.jit import kernel
from cgc_spark.recipe.features import EncodingSettings
from cgc_spark.vision.descriptors import Layout

f32 = np.float32


def cell_count(settings: EncodingSettings) -> int:
    return sum(rows * columns for rows, columns in settings.pyramid)


def pyramid_cells(layout: Layout, settings: EncodingSettings) -> np.ndarray:
    """(levels, n): each descriptor's cell, numbered level by level and row-major within one."""
    return _cells(layout.xy, layout.height, layout.width, np.array(settings.pyramid))


def scale_bands(layout: Layout, settings: EncodingSettings) -> np.ndarray:
    """(n,): each descriptor's band of patch widths. Keypoints are all in the first."""
    sizes = [rows * columns for rows, columns in layout.grids] or [len(layout.xy)]
    bands = [sum(start <= grid for start in settings.band_starts) for grid in range(len(sizes))]
    return np.repeat(np.array(bands, np.uint32), sizes)


def normalise(pooled: np.ndarray, settings: EncodingSettings) -> np.ndarray:
    """(..., cells, block) to float32 (..., dimension): level weights, signed power, norm."""
    values = np.asarray(pooled, f32)
    if settings.level_weights == "halving":
        weights = 2.0 ** np.maximum(np.arange(len(settings.pyramid)), 1)
        sizes = [rows * columns for rows, columns in settings.pyramid]
        values = values * np.repeat(weights, sizes).astype(f32)[:, None]
    *batch, cells, block = values.shape
    return _flatten_peaks(values.reshape(*batch, cells * block), settings)


def append_pairs(vectors: np.ndarray, pairs: np.ndarray, settings: EncodingSettings) -> np.ndarray:
    """Normalised vectors, then (..., pair_columns) counts, as two halves of equal norm."""
    halves = [vectors, _flatten_peaks(pairs.astype(f32), settings)]
    return unit_rows(np.concatenate(halves, axis=-1), settings.norm)


def _flatten_peaks(values: np.ndarray, settings: EncodingSettings) -> np.ndarray:
    if settings.power != 1:
        # NumPy raises zeros to a power many times slower than other numbers.
        values = np.sign(values) * (np.abs(values) + (values == 0)) ** settings.power
    return unit_rows(values, settings.norm)


def unit_rows(values: np.ndarray, norm: str) -> np.ndarray:
    """Scale the last axis to unit norm. Zeros stay zeros."""
    if norm == "l1":
        lengths = np.abs(values).sum(axis=-1, keepdims=True)
    else:
        lengths = np.sqrt(np.square(values).sum(axis=-1, keepdims=True))
    return values / np.where(lengths > 0, lengths, 1)


@kernel
def _cells(xy: np.ndarray, height: int, width: int, pyramid: np.ndarray) -> np.ndarray:
    cells, first = np.empty((len(pyramid), len(xy)), np.uint32), 0
    for level in range(len(pyramid)):
        rows, columns = pyramid[level, 0], pyramid[level, 1]
        for i in range(len(xy)):
            # A pixel's coordinates are those of its centre.
            column = min(max((xy[i, 0] + 0.5) * columns / width, 0), columns - 1)
            row = min(max((xy[i, 1] + 0.5) * rows / height, 0), rows - 1)
            cells[level, i] = first + np.int32(row) * columns + np.int32(column)
        first += rows * columns
    return cells


@kernel
def pool_words(
    cells: np.ndarray, words: np.ndarray, weights: np.ndarray, maximum: bool, pooled: np.ndarray
) -> None:
    """Pool codes, given as (n, k) `words` and `weights`, into zeroed (cells, words)."""
    for level in range(len(cells)):
        for row in range(len(words)):
            for place in range(words.shape[1]):
                at, weight = (cells[level, row], np.uint32(words[row, place])), weights[row, place]
                pooled[at] = max(pooled[at], weight) if maximum else pooled[at] + weight
