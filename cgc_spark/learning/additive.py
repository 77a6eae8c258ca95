"""The intersection kernel, K(x, y) = Σ_d min(x_d, y_d), and two ways round its cost.

Tables (Maji, Berg and Malik 2008). An SVM's score is a sum over dimensions of
h_d(s) = Σ_i a_i min(s, x_id), which is zero at 0 and constant past the largest x_id, the ceiling.
h_d is stored at the knots ceiling (j / SEGMENTS)², close together where histograms have most of
their values, and interpolated linearly between them.

An explicit map (Vedaldi and Zisserman 2012). min(x, y) = √(xy) exp(-|λ| / 2) with λ = log(x / y).
A short cosine series Σ_j c_j cos(ω_j λ) for the exponential splits into products of
√(c_j x) cos(ω_j log x) and √(c_j x) sin(ω_j log x), so a linear model can stand in for the kernel.
"""

import numpy as np

from cgc_spark.errors import InputError
from cgc_spark.jit import kernel

SEGMENTS = 64
_HARMONICS = 3
_PERIOD = 10.0
MAP_WIDTH = 2 * _HARMONICS + 1
_BLOCK_COLUMNS = 256


def intersection_gram(features: np.ndarray) -> np.ndarray:
    """K between all rows, (n, n) float32."""
    gram = np.zeros((len(features), len(features)), np.float32)
    for start in range(0, features.shape[1], _BLOCK_COLUMNS):
        block = features[:, start : start + _BLOCK_COLUMNS]
        _require_histograms(block)
        _add_lower_triangle(np.array(block.T, np.float32, order="C"), gram)
    for row in range(len(gram)):
        gram[:row, row] = gram[row, :row]
    return gram


def build_tables(features: np.ndarray, coefficients: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Ceilings and tables for the a_i in `coefficients`, (rows of `features`, classes)."""
    ceilings = np.array(features.max(axis=0), np.float32)
    tables = np.zeros((len(ceilings), SEGMENTS + 1, coefficients.shape[1]), np.float32)
    coefficients = coefficients.astype(np.float32)
    for start in range(0, len(ceilings), _BLOCK_COLUMNS):
        columns = slice(start, start + _BLOCK_COLUMNS)
        block = np.array(features[:, columns])
        for knot in range(1, SEGMENTS + 1):
            level = ceilings[columns] * (knot / SEGMENTS) ** 2
            tables[columns, knot] = np.minimum(block, level).T @ coefficients
    return ceilings, tables


def look_up(features: np.ndarray, ceilings: np.ndarray, tables: np.ndarray) -> np.ndarray:
    """Σ_d h_d(x_d) for each row and class. A negative value counts as zero."""
    if features.shape[1] != len(ceilings):
        raise ValueError(f"expected rows of width {len(ceilings)}, not {features.shape[1]}")
    scores = np.zeros((len(features), tables.shape[2]), np.float32)
    _interpolate(np.ascontiguousarray(features, np.float32), ceilings, tables, scores)
    return scores


def additive_map(features: np.ndarray) -> np.ndarray:
    """(n, d) to (n, MAP_WIDTH x d) float32 rows whose dot products approximate K."""
    features = np.asarray(features, np.float32)
    _require_histograms(features)
    roots = np.sqrt(features)
    logs = np.log(np.maximum(features, np.finfo(np.float32).tiny))
    blocks = []
    for harmonic in range(_HARMONICS + 1):
        frequency = 2 * np.pi * harmonic / _PERIOD
        weight = (1 - (-1) ** harmonic * np.exp(-_PERIOD / 4)) / (_PERIOD * (0.25 + frequency**2))
        amplitude = roots * np.float32(np.sqrt(weight * (2 if harmonic else 1)))
        blocks.append(amplitude * np.cos(frequency * logs))
        if harmonic:
            blocks.append(amplitude * np.sin(frequency * logs))
    return np.hstack(blocks)


def _require_histograms(features: np.ndarray) -> None:
    if features.min(initial=0) < 0:
        raise InputError(
            "The intersection kernel needs histograms, and these features have negative values. "
            "Use classifier.kind = 'ridge'."
        )


@kernel
def _add_lower_triangle(columns: np.ndarray, gram: np.ndarray) -> None:
    # Strips of the other rows stay in the cache while every later row passes over them.
    for start in range(0, len(gram), 512):
        for row in range(start, len(gram)):
            stop = min(start + 512, row + 1)
            sums = gram[row, start:stop]
            for column in range(len(columns)):
                value = columns[column, row]
                if value > 0:
                    others = columns[column, start:stop]
                    for other in range(len(sums)):
                        sums[other] += min(value, others[other])


@kernel
def _interpolate(
    features: np.ndarray, ceilings: np.ndarray, tables: np.ndarray, scores: np.ndarray
) -> None:
    segments = tables.shape[1] - 1
    top = np.float32(segments * segments)
    scales = top / np.maximum(ceilings, np.float32(1e-30))
    knots, shares = np.empty(len(ceilings), np.uint32), np.empty(len(ceilings), np.float32)
    for row in range(len(features)):
        # Placing every value first keeps this loop free of branches, so that it vectorises.
        for column in range(len(ceilings)):
            value = features[row, column]
            place = min(value * scales[column], top) if value > 0 else np.float32(0)
            knot = min(np.floor(np.sqrt(place)), np.float32(segments - 1))
            knots[column] = np.int32(knot)
            shares[column] = (place - knot * knot) / (knot + knot + np.float32(1))
        for column in range(len(ceilings)):
            below, share = np.uint64(knots[column]), shares[column]
            for label in range(tables.shape[2]):
                low, high = (
                    tables[column, below, label],
                    tables[column, below + np.uint64(1), label],
                )
                scores[row, label] += low + share * (high - low)
