import numpy as np
import pytest
from scipy.sparse import coo_array
from scipy.sparse.csgraph import shortest_path

from cgc_spark.coding import codebook_graph
from cgc_spark.coding.codebook import Words
from cgc_spark.coding.codebook_graph import CodebookGraph, count_edges
from cgc_spark.coding.communities import find_communities
from cgc_spark.coding.descriptor_graphs import descriptor_edges
from cgc_spark.recipe.features import GraphSettings
from cgc_spark.vision.descriptors import Layout

SETTINGS = GraphSettings()


def images(vocabulary, count=6):
    random = np.random.default_rng(1)
    return [
        Words(
            Layout(random.uniform(0, 99, (80, 2)).astype(np.float32), 100, 100),
            random.choice(vocabulary, 80).astype(np.uint16),
            0.0,
        )
        for _ in range(count)
    ]


@pytest.mark.parametrize("size", [30, 16384])
def test_w_is_equation_2_however_the_images_are_split(size, monkeypatch):
    monkeypatch.setattr(codebook_graph, "_SORTED_EDGES", 70)
    found, expected = images(np.linspace(0, size - 1, 20).astype(int)), {}
    for image in found:
        for i, j in image.ids[descriptor_edges(image.layout, SETTINGS)].tolist():
            for pair in ((i, j), (j, i)):
                expected[pair] = expected.get(pair, 0) + 1
    a, b, c = (count_edges(iter(part), size, SETTINGS) for part in (found[:4], [], found[4:]))
    graph = CodebookGraph.from_counts(a + b + c)
    entries = list(zip(graph.src, graph.dst, graph.weight, strict=True))
    assert entries == sorted((i, j, weight) for (i, j), weight in expected.items())


def test_degree_and_path_length_match_scipy():
    graph = CodebookGraph.from_counts(count_edges(images(200), 210, SETTINGS))
    weights = coo_array((graph.weight, (graph.src, graph.dst)), (210, 210))
    lengths = shortest_path(weights.tocsr(), unweighted=True)
    assert graph.mean_degree == (lengths == 1).sum() / 210
    connected = np.isfinite(lengths) & (lengths > 0)
    assert graph.average_path_length == pytest.approx(lengths[connected].mean())


def test_a_graph_may_have_no_edges():
    graph = CodebookGraph.from_counts(count_edges([], 5, SETTINGS))
    assert (graph.mean_degree, graph.average_path_length) == (0, 0)
    assert find_communities(graph, 8).tolist() == [0] * 5


def test_planted_communities_are_found():
    random = np.random.default_rng(2)
    planted = random.integers(4, size=60)
    weights = random.poisson(np.where(planted == planted[:, None], 20, 1))
    weights += weights.T
    src, dst = weights.nonzero()
    found = find_communities(CodebookGraph(60, src, dst, weights[src, dst]), 4)
    assert np.array_equal(found == found[:, None], planted == planted[:, None])
