"""Graphs and codes as one would write them with SciPy, libpysal and NumPy."""

import warnings

import numpy as np
from scipy.spatial import Delaunay, KDTree
from sklearn.mixture import GaussianMixture


def knn(xy):
    points = np.unique(xy, axis=0)
    others = KDTree(points).query(points, 4)[1][:, 1:]
    pairs = np.sort(np.column_stack([np.arange(len(points)).repeat(3), others.ravel()]), axis=1)
    return np.unique(pairs[:, 0] * len(points) + pairs[:, 1])


def _delaunay_edges(xy):
    points = np.unique(xy, axis=0).astype(float)
    starts, ends = Delaunay(points).vertex_neighbor_vertices
    edges = np.column_stack([np.arange(len(points)).repeat(np.diff(starts)), ends])
    edges = edges[edges[:, 0] < edges[:, 1]]
    return points, edges, points[edges[:, 0]], points[edges[:, 1]]


def gabriel(xy):
    points, edges, one, other = _delaunay_edges(xy)
    nearest = KDTree(points).query((one + other) / 2)[0]
    return edges[nearest >= np.linalg.norm(one - other, axis=1) / 2 - 1e-9]


def rng(xy):
    from scipy.spatial.distance import cdist

    points, edges, _, _ = _delaunay_edges(xy)
    apart = cdist(points, points, "sqeuclidean")
    witness = np.maximum(apart[edges[:, 0]], apart[edges[:, 1]]).min(axis=1)
    return edges[witness >= apart[edges[:, 0], edges[:, 1]]]


def _libpysal(method):
    def build(xy):
        from libpysal.graph import Graph

        with warnings.catch_warnings(action="ignore"):
            return Graph.build_triangulation(np.unique(xy, axis=0).astype(float), method=method)

    return build


GRAPHS = {
    "knn": {"SciPy": knn},
    "rng": {"SciPy": rng, "libpysal": _libpysal("relative_neighborhood")},
    "gabriel": {"SciPy": gabriel, "libpysal": _libpysal("gabriel")},
}


def llc(descriptors, centres):
    values = descriptors.values.astype(np.float32)
    ranks = (centres**2).sum(axis=1) - 2 * values @ centres.T
    near = np.argpartition(ranks, 5, axis=1)[:, :5]
    offsets = centres[near] - values[:, None]
    gram = offsets @ offsets.transpose(0, 2, 1)
    gram += np.eye(5) * (1e-4 * np.trace(gram, axis1=1, axis2=2) + 1e-9)[:, None, None]
    codes = np.linalg.solve(gram, np.ones((len(values), 5, 1)))[..., 0]
    pooled = np.zeros(len(centres))
    np.maximum.at(pooled, near, codes / np.linalg.norm(codes, axis=1, keepdims=True))
    return pooled / np.linalg.norm(pooled)


def cgc_codes(graph):
    """Row j is column j of P, L2-normalised."""
    weights = np.eye(graph.size) * 1e-9
    weights[graph.src, graph.dst] = graph.weight
    codes = (weights / weights.sum(axis=1, keepdims=True)).T
    return np.ascontiguousarray(codes / np.linalg.norm(codes, axis=1, keepdims=True), np.float32)


def cgc(words, codes):
    pooled = codes[np.unique(words.ids)].max(axis=0)
    return pooled / np.linalg.norm(pooled)


def gaussian_mixture(centres, mixture):
    model = GaussianMixture(len(centres), covariance_type="diag")
    model.weights_, model.means_ = mixture.weights, centres.astype(np.float32)
    model.covariances_, model.precisions_cholesky_ = mixture.variances, mixture.variances**-0.5
    return model
