"""Groups of words that keep the same company in the codebook graph.

Word j is the unit vector √P[j, :], weighted by its degree, and communities are the clusters of
spherical k-means. They start from the heaviest word, then each time from the word with the most
weight unexplained. Sums run in one fixed order, so a graph has the same communities everywhere.
"""

import numpy as np

from cgc_spark.coding.codebook_graph import CodebookGraph
from cgc_spark.jit import kernel

_MAX_PASSES = 20


def find_communities(graph: CodebookGraph, count: int) -> np.ndarray:
    """Each word's community, uint8. A word with no edge is in the first."""
    degrees = np.bincount(graph.src, graph.weight, graph.size).astype(np.float64)
    roots = np.sqrt(graph.weight / degrees[graph.src])
    src, dst = graph.src.astype(np.uint32), graph.dst.astype(np.uint32)
    centres, explained = np.zeros((graph.size, count)), np.zeros(graph.size)
    for community in range(count):
        seed = src == np.argmax(degrees * (1 - explained) ** 2)
        centres[dst[seed], community] = roots[seed]
        cosines = _cosines(src, dst, roots, centres[:, community : community + 1].copy())
        explained = np.maximum(explained, cosines[:, 0])
    members = _cosines(src, dst, roots, centres).argmax(axis=1)
    for _ in range(_MAX_PASSES):
        centres = _mean_directions(src, dst, roots, degrees, members, count)
        members, before = _cosines(src, dst, roots, centres).argmax(axis=1), members
        if np.array_equal(members, before):
            break
    return members.astype(np.uint8)


@kernel
def _cosines(
    src: np.ndarray, dst: np.ndarray, roots: np.ndarray, centres: np.ndarray
) -> np.ndarray:
    cosines = np.zeros_like(centres)
    for edge in range(len(src)):
        word, other, root = src[edge], dst[edge], roots[edge]
        for community in range(centres.shape[1]):
            cosines[word, community] += root * centres[other, community]
    return cosines


@kernel
def _mean_directions(
    src: np.ndarray,
    dst: np.ndarray,
    roots: np.ndarray,
    degrees: np.ndarray,
    members: np.ndarray,
    count: int,
) -> np.ndarray:
    centres = np.zeros((len(degrees), count))
    for edge in range(len(src)):
        centres[dst[edge], members[src[edge]]] += degrees[src[edge]] * roots[edge]
    for community in range(count):
        squares = 0.0
        for word in range(len(degrees)):
            squares += centres[word, community] ** 2
        for word in range(len(degrees) if squares else 0):
            centres[word, community] /= np.sqrt(squares)
    return centres
