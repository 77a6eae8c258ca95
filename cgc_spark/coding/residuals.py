"""VLAD (Jégou et al. 2010) and Fisher vectors (Perronnin et al. 2010).

Both are read off each word's moments in a cell: the sums of q, q u and q u², where u = x - c is a
descriptor's offset from the word and q its share in that word. VLAD is sum(q u). With the word's
weight w and deviation s, the Fisher vector is sum(q u / s) / √w and sum(q (u² / s² - 1)) / √(2w).
"""

import numpy as np

from cgc_spark.coding.mixture import Mixture
from cgc_spark.jit import kernel

f32 = np.float32


def fisher_vectors(mass: np.ndarray, moments: np.ndarray, mixture: Mixture) -> np.ndarray:
    """(cells, words, 2, width), from the results of `pool_moments`."""
    weights = mixture.weights[:, None]
    vectors = np.empty_like(moments)
    vectors[:, :, 0] = moments[:, :, 0] / np.sqrt(mixture.variances * weights)
    vectors[:, :, 1] = (moments[:, :, 1] / mixture.variances - mass[..., None]) / np.sqrt(
        2 * weights
    )
    return vectors


@kernel
def pool_moments(
    cells: np.ndarray,
    cell_count: int,
    values: np.ndarray,
    centres: np.ndarray,
    words: np.ndarray,
    shares: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """The mass (cells, words), and the first and second moments (cells, words, 2, width)."""
    size, width = centres.shape
    mass = np.zeros((cell_count, size), f32)
    moments = np.zeros((cell_count, size, 2 * width), f32)
    terms = np.empty(2 * width, f32)
    firsts, seconds = terms[:width], terms[width:]
    for row in range(len(values)):
        for place in range(words.shape[1]):
            word, share = np.uint64(words[row, place]), shares[row, place]
            if share:
                for i in range(width):
                    offset = f32(values[row, i]) - f32(centres[word, i])
                    firsts[i], seconds[i] = share * offset, share * offset * offset
                for level in range(len(cells)):
                    cell = cells[level, row]
                    mass[cell, word] += share
                    for i in range(2 * width):
                        moments[cell, word, i] += terms[i]
    return mass, moments.reshape(cell_count, size, 2, width)
