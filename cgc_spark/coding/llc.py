"""Locality-constrained linear codes (Wang et al. 2010), in their fast form.

Over a descriptor's k nearest words B, minimise |x - cB|² subject to sum(c) = 1. With Z = B - x and
C = ZZᵀ, c is proportional to (C + RIDGE trace(C) I)⁻¹ 1. It is then scaled to unit length.
"""

import numpy as np

from cgc_spark.jit import kernel

i32 = np.int32

RIDGE = 1e-4


@kernel
def llc_codes(values: np.ndarray, centres: np.ndarray, words: np.ndarray) -> np.ndarray:
    """(n, k) float32 weights of each row's nearest `words`, also (n, k)."""
    k, width = words.shape[1], values.shape[1]
    codes = np.empty(words.shape, np.float32)
    offsets, gram, code = np.empty((k, width), np.int16), np.empty((k, k)), np.empty(k)
    for row in range(len(values)):
        trace = 0.0
        for a in range(k):
            word = np.uint64(words[row, a])
            for i in range(width):
                offsets[a, i] = np.int16(centres[word, i]) - np.int16(values[row, i])
            for b in range(a + 1):
                product = i32(0)
                for i in range(width):
                    product = i32(product + i32(offsets[a, i]) * i32(offsets[b, i]))
                gram[b, a] = product
            trace += gram[a, a]
        for a in range(k):
            gram[a, a] += RIDGE * max(trace, 1.0)
            code[a] = 1
        # Gaussian elimination on the upper triangle; a positive definite matrix needs no pivots.
        for a in range(k):
            for b in range(a + 1, k):
                factor = gram[a, b] / gram[a, a]
                code[b] -= factor * code[a]
                for c in range(b, k):
                    gram[b, c] -= factor * gram[a, c]
        squares = 0.0
        for a in range(k - 1, -1, -1):
            for b in range(a + 1, k):
                code[a] -= gram[a, b] * code[b]
            code[a] /= gram[a, a]
            squares += code[a] ** 2
        for a in range(k):
            codes[row, a] = code[a] / np.sqrt(squares)
    return codes
