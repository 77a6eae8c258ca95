"""Products of a feature matrix that may be too large to copy, a block at a time."""

from collections.abc import Iterator

import numpy as np

_BLOCK_FLOATS = 2**23


def blocks(length: int, width: int) -> Iterator[slice]:
    """Slices of `length` lines of `width` floats, about 32 MB each."""
    step = max(_BLOCK_FLOATS // max(width, 1), 1)
    return (slice(start, start + step) for start in range(0, length, step))


def column_means(features: np.ndarray) -> np.ndarray:
    return np.asarray(features.mean(axis=0, dtype=np.float64), np.float32)


def centred_gram(features: np.ndarray, mean: np.ndarray) -> np.ndarray:
    """XXᵀ for X = features - mean, float32."""
    rows, width = features.shape
    return _sum_of_squares((features[:, part] - mean[part] for part in blocks(width, rows)), rows)


def centred_scatter(features: np.ndarray, mean: np.ndarray) -> np.ndarray:
    """XᵀX for X = features - mean, float32."""
    rows, width = features.shape
    return _sum_of_squares(((features[part] - mean).T for part in blocks(rows, width)), width)


def combine_rows(coefficients: np.ndarray, features: np.ndarray, mean: np.ndarray) -> np.ndarray:
    """coefficients @ (features - mean), float32."""
    rows, width = features.shape
    coefficients = coefficients.astype(np.float32, copy=False)
    combined = np.empty((len(coefficients), width), np.float32)
    for part in blocks(width, rows):
        combined[:, part] = coefficients @ (features[:, part] - mean[part])
    return combined


def _sum_of_squares(parts: Iterator[np.ndarray], size: int) -> np.ndarray:
    from scipy.linalg.blas import ssyrk

    total = np.zeros((size, size), np.float32, order="F")
    for part in parts:
        total = ssyrk(1.0, part.T, beta=1.0, c=total, trans=1, overwrite_c=True)
    for line in range(size):
        total[line, :line] = total[:line, line]
    return total.T
