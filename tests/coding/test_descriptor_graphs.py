import numpy as np
import pytest
from scipy.spatial.distance import cdist

from cgc_spark.coding.descriptor_graphs import descriptor_edges
from cgc_spark.errors import InputError
from cgc_spark.recipe.features import GraphSettings
from cgc_spark.vision.descriptors import Layout

RANDOM = np.random.default_rng(0)
SCATTERED = RANDOM.uniform(0, 300, (90, 2))
LINE = RANDOM.permutation(60)[:25]
POINTS = {
    "none": [],
    "one": [(1, 2)],
    "one place": [(1, 2)] * 3,
    "two": [(1, 2), (5, 5)],
    "three in a line": [(0, 0), (2, 2), (1, 1)],
    "right angle": [(0, 0), (3, 0), (0, 4)],
    "square": [(0, 0), (0, 1), (1, 0), (1, 1)],
    "scattered": SCATTERED,
    "coincident": np.vstack([SCATTERED[:40], SCATTERED[:15], SCATTERED[:5]]),
    "nearly coincident": np.vstack([SCATTERED[:40], SCATTERED[:15] + 1e-4]),
    "upright line": [(7, y) for y in LINE],
    "slanted line": [(2 * t, 3 * t) for t in LINE],
    "nearly a line": [(t / 3, t / 7) for t in LINE],
    "circle": [(x, y) for x in range(-25, 26) for y in range(-25, 26) if x * x + y * y == 625],
    "lattice": RANDOM.permutation([(x, y) for x in range(7) for y in range(6)]),
    "lattice with holes": RANDOM.integers(0, 12, (80, 2)),
}


def brute_force(xy, kind, k):
    places, place_of = np.unique(xy.astype(float), axis=0, return_inverse=True)
    gaps, count = cdist(places, places, "sqeuclidean"), len(places)
    nearest = np.argsort(gaps, axis=1, kind="stable")[:, 1 : k + 1]

    def joined(p, q):
        others = [r for r in range(count) if r not in (p, q)]
        if kind == "knn":
            return q in nearest[p] or p in nearest[q]
        if kind == "gabriel":
            return (gaps[p, others] + gaps[q, others] > gaps[p, q]).all()
        return (np.maximum(gaps[p, others], gaps[q, others]) >= gaps[p, q]).all()

    return [
        [a, b]
        for a, p in enumerate(place_of.ravel())
        for b, q in enumerate(place_of.ravel())
        if a < b and p != q and joined(p, q)
    ]


@pytest.mark.parametrize("name", POINTS)
@pytest.mark.parametrize(("kind", "k"), [("knn", 1), ("knn", 5), ("rng", 1), ("gabriel", 1)])
def test_proximity_graphs_match_their_definitions(name, kind, k):
    xy = np.array(POINTS[name], np.float32).reshape(-1, 2)
    edges = descriptor_edges(Layout(xy, 300, 300), GraphSettings(kind=kind, neighbours=k))
    assert sorted(np.sort(edges).tolist()) == brute_force(xy, kind, k)


def test_grids_join_neighbours_of_one_patch_width():
    layout = Layout(np.zeros((8, 2), np.float32), 9, 9, ((2, 3), (2, 1)))
    expected = [[0, 1], [0, 3], [1, 2], [1, 4], [2, 5], [3, 4], [4, 5], [6, 7]]
    assert sorted(descriptor_edges(layout, GraphSettings()).tolist()) == expected


def test_keypoints_have_no_grid():
    with pytest.raises(InputError, match="no grid"):
        descriptor_edges(Layout(SCATTERED, 300, 300), GraphSettings(kind="grid"))
