"""Which descriptors of one image are neighbours.

Proximity graphs join distinct locations, and an edge joins every descriptor at one end to every one
at the other. Locations p and q are joined in the

- k-nearest-neighbour graph if either is among the other's k nearest (ties go to the lower x, y);
- Gabriel graph if no other location lies in or on the circle with diameter pq;
- relative neighbourhood graph if no other location is nearer to both than they are to each other.

The last two lie inside every Delaunay triangulation, so only its edges are tested. The grid graph
joins each dense descriptor to those beside, above and below it at the same patch width.
"""

from functools import lru_cache

import numpy as np

from cgc_spark.errors import InputError
from cgc_spark.jit import kernel
from cgc_spark.recipe.features import GraphSettings
from cgc_spark.vision.descriptors import Layout


def descriptor_edges(layout: Layout, settings: GraphSettings) -> np.ndarray:
    """(edges, 2) int32 pairs of descriptors, each undirected edge once."""
    if len(layout.xy) < 2:
        return np.empty((0, 2), np.int32)
    if settings.kind in ("auto", "grid") and layout.grids:
        return _grid_edges(layout.grids)
    if settings.kind == "grid":
        raise InputError('Keypoints lie on no grid; set graph.kind to "auto" or "knn".')
    order, starts, points = _locations(layout.xy)
    if settings.kind in ("auto", "knn"):
        pairs = _nearest_pairs(points, min(settings.neighbours, len(points) - 1))
    else:
        pairs = _delaunay_pairs(points)
        pairs = pairs[_unobstructed(points, pairs, settings.kind == "gabriel")]
    return _join_descriptors(pairs, order, starts)


@lru_cache(maxsize=8)
def _grid_edges(grids: tuple[tuple[int, int], ...]) -> np.ndarray:
    firsts, seconds, start = [], [], 0
    for rows, columns in grids:
        index = np.arange(start, start + rows * columns, dtype=np.int32).reshape(rows, columns)
        firsts += [index[:, :-1].ravel(), index[:-1].ravel()]
        seconds += [index[:, 1:].ravel(), index[1:].ravel()]
        start += index.size
    return np.column_stack([np.concatenate(firsts), np.concatenate(seconds)])


def _locations(xy: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Descriptors in order of x then y, where each location's run starts, and the locations."""
    places = np.ascontiguousarray(xy, np.float64).view(np.complex128)[:, 0]
    order = places.argsort(kind="stable")
    places = places[order]
    starts = np.flatnonzero(np.concatenate([[True], places[1:] != places[:-1], [True]]))
    return order, starts, places[starts[:-1]].view(np.float64).reshape(-1, 2)


def _delaunay_pairs(points: np.ndarray) -> np.ndarray:
    from scipy.spatial import Delaunay

    if len(points) < 4:
        return np.column_stack(np.triu_indices(len(points), 1))
    # Joggling lets Qhull take collinear points. The edges are then tested on the true ones.
    starts, ends = Delaunay(points - points[0], qhull_options="QJ Qbb").vertex_neighbor_vertices
    pairs = np.column_stack([np.repeat(np.arange(len(points)), np.diff(starts)), ends])
    return pairs[pairs[:, 0] < pairs[:, 1]]


@kernel
def _gap(points: np.ndarray, p: int, q: int) -> float:
    return (points[p, 0] - points[q, 0]) ** 2 + (points[p, 1] - points[q, 1]) ** 2


@kernel
def _nearest_pairs(points: np.ndarray, k: int) -> np.ndarray:
    """Scan outwards in x from each point, until x alone is too far."""
    count = len(points)
    nearest, gaps = np.zeros((count, k), np.int64), np.empty(k)
    for p in range(count if k else 0):
        gaps[:] = np.inf
        for step in (-1, 1):
            q = p + step
            while 0 <= q < count and (points[p, 0] - points[q, 0]) ** 2 <= gaps[k - 1]:
                gap, place = _gap(points, p, q), k
                while place and (gap, q) < (gaps[place - 1], nearest[p, place - 1]):
                    place -= 1
                    if place < k - 1:
                        gaps[place + 1], nearest[p, place + 1] = gaps[place], nearest[p, place]
                    gaps[place], nearest[p, place] = gap, q
                q += step
    pairs, found = np.empty((count * k, 2), np.int64), 0
    for p in range(count):
        for q in nearest[p]:
            if p < q or p not in nearest[q]:
                pairs[found, 0], pairs[found, 1] = p, q
                found += 1
    return pairs[:found]


@kernel
def _unobstructed(points: np.ndarray, pairs: np.ndarray, gabriel: bool) -> np.ndarray:
    clear = np.ones(len(pairs), np.bool_)
    for edge in range(len(pairs)):
        p, q = pairs[edge, 0], pairs[edge, 1]
        length = _gap(points, p, q)
        for step in (1, -1):
            r = p + step
            while 0 <= r < len(points) and (points[p, 0] - points[r, 0]) ** 2 <= length:
                to_p, to_q = _gap(points, p, r), _gap(points, q, r)
                if r != q and (to_p + to_q <= length if gabriel else max(to_p, to_q) < length):
                    clear[edge] = False
                    break
                r += step
    return clear


@kernel
def _join_descriptors(pairs: np.ndarray, order: np.ndarray, starts: np.ndarray) -> np.ndarray:
    count = 0
    for edge in range(len(pairs)):
        p, q = pairs[edge, 0], pairs[edge, 1]
        count += (starts[p + 1] - starts[p]) * (starts[q + 1] - starts[q])
    edges, found = np.empty((count, 2), np.int32), 0
    for edge in range(len(pairs)):
        p, q = pairs[edge, 0], pairs[edge, 1]
        for first in range(starts[p], starts[p + 1]):
            for second in range(starts[q], starts[q + 1]):
                edges[found, 0], edges[found, 1] = order[first], order[second]
                found += 1
    return edges
