"""Which descriptors of one image are neighbours.

Proximity graphs join distinct locations, and an edge joins every descriptor at one end to every one
at the other. Locations p and q are joined in the

- k-nearest-neighbour graph if either is among the other's k nearest (ties go to the lower x, y);
- Gabriel graph if no other location lies in or on the circle with diameter pq;
- relative neighbourhood graph if no other location is nearer to both than they are to each other.

All three are found by sweeping along x, which has no degenerate cases. The grid graph joins each
dense descriptor to those beside, above and below it at the same patch width.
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
        pairs = _unobstructed_pairs(points, settings.kind == "gabriel")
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
def _unobstructed_pairs(points: np.ndarray, gabriel: bool) -> np.ndarray:
    """Sweep rightwards from each point, which is taken as the origin.

    A point r hides every q with q · r >= |r|², in both graphs. So one above and one below hide
    everything past the x where their two lines cross, and the sweep ends there.
    """
    count = len(points)
    # Both graphs are planar, so they have under three edges a point.
    pairs, found = np.empty((3 * count, 2), np.int64), 0
    seen = np.empty((count, 3))
    for p in range(count):
        held, end = 0, np.inf
        for q in range(p + 1, count):
            x, y = points[q, 0] - points[p, 0], points[q, 1] - points[p, 1]
            if x > end:
                break
            r = held - 1
            while r >= 0 and x * seen[r, 0] + y * seen[r, 1] < seen[r, 2]:
                r -= 1
            if r >= 0:
                continue
            length = x * x + y * y
            for r in range(held):
                if y * seen[r, 1] <= 0:
                    own, other = abs(y), abs(seen[r, 1])
                    lean = other * x + own * seen[r, 0]
                    if lean > 0:
                        end = min(end, (other * length + own * seen[r, 2]) / lean)
            seen[held, 0], seen[held, 1], seen[held, 2] = x, y, length
            held += 1
            if _unobstructed(points, p, q, gabriel):
                pairs[found, 0], pairs[found, 1] = p, q
                found += 1
    return pairs[:found]


@kernel
def _unobstructed(points: np.ndarray, p: int, q: int, gabriel: bool) -> bool:
    length = _gap(points, p, q)
    for step in (1, -1):
        r = q + step
        while 0 <= r < len(points) and (points[q, 0] - points[r, 0]) ** 2 <= length:
            to_p, to_q = _gap(points, p, r), _gap(points, q, r)
            if r != p and (to_p + to_q <= length if gabriel else max(to_p, to_q) < length):
                return False
            r += step
    return True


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
