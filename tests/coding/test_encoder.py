import itertools
import pickle

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from skimage.feature import fisher_vector
from sklearn.mixture import GaussianMixture

from cgc_spark.coding.codebook import Codebook
from cgc_spark.coding.codebook_graph import CodebookGraph
from cgc_spark.coding.community_pairs import count_pairs
from cgc_spark.coding.encoder import Encoder
from cgc_spark.coding.llc import RIDGE
from cgc_spark.coding.mixture import Mixture
from cgc_spark.recipe.features import EncodingSettings
from cgc_spark.vision.dense import dense_sift
from cgc_spark.vision.descriptors import Descriptors, Layout

RANDOM = np.random.default_rng(0)
SIZE, COUNT = 24, 40
CENTRES = RANDOM.integers(100, 130, (SIZE, 128), np.uint8)
VALUES = RANDOM.integers(90, 140, (COUNT, 128), np.uint8)
XY = RANDOM.uniform(0, [79, 39], (COUNT, 2)).astype(np.float32)
IMAGE = Descriptors(Layout(XY, 40, 80), VALUES)
DISTANCES = cdist(VALUES, CENTRES, "sqeuclidean")
NEAREST = DISTANCES.argmin(axis=1)
HARD = np.eye(SIZE)[:, NEAREST]
MIXTURE = Mixture(
    RANDOM.dirichlet(np.full(SIZE, 9)).astype(np.float32),
    RANDOM.uniform(300, 400, CENTRES.shape).astype(np.float32),
)
W = RANDOM.integers(1000, size=(SIZE, SIZE)) * (RANDOM.random((SIZE, SIZE)) < 0.2)
W += W.T
W[NEAREST[0]] = W[:, NEAREST[0]] = 0
GRAPH = CodebookGraph(SIZE, *W.nonzero(), W[W > 0])
PYRAMID = ((1, 1), (2, 2), (4, 4))


def encoder(**settings):
    return Encoder(Codebook(CENTRES, None, MIXTURE), GRAPH, EncodingSettings(**settings))


def check(expected, tolerance=1e-6, **settings):
    vector, error = encoder(**settings).encode(IMAGE)
    np.testing.assert_allclose(vector, unit(np.ravel(expected)), atol=tolerance)
    assert error == pytest.approx(DISTANCES.min(axis=1).mean())


def unit(values):
    return values / np.linalg.norm(values, axis=0)


def walk(weights):
    weights = weights + np.diag(weights.sum(axis=1) == 0)
    return weights / weights.sum(axis=1, keepdims=True)


def lazy_walk(share, edges):
    others = W - np.diag(W.diagonal())
    return (1 - share) * np.eye(SIZE) + share * walk(
        others * (others >= np.sort(others)[:, -edges, None])
    )


def cells(side):
    column, row = ((XY + 0.5) * side // [80, 40]).T
    return [row * side + column == cell for cell in range(side * side)]


def test_bag_of_features():
    check(HARD.sum(axis=1))
    np.testing.assert_allclose(encoder(norm="l1").encode(IMAGE)[0], HARD.mean(axis=1), atol=1e-7)


def test_spatial_pyramid():
    levels = [(1, 1 / 4), (2, 1 / 4), (4, 1 / 2)]
    expected = [weight * HARD @ cell for side, weight in levels for cell in cells(side)]
    check(expected, pyramid=PYRAMID, level_weights="halving")


@pytest.mark.parametrize("code", ["column", "row"])
def test_graph_coding_is_equation_3(code):
    codes = unit((walk(W) if code == "column" else walk(W).T) @ HARD)
    check(codes.max(axis=1), diffusion="paper", paper_code=code, pooling="max")


def test_lazy_walk():
    codes = lazy_walk(0.3, 3).T @ HARD
    expected = [(codes @ cell) ** 0.4 for side in (1, 2, 4) for cell in cells(side)]
    check(expected, diffusion="lazy", walk_share=0.3, walk_edges=3, pyramid=PYRAMID, power=0.4)


def test_llc_solves_its_constrained_least_squares():
    codes = np.zeros((SIZE, COUNT))
    for i, words in enumerate(DISTANCES.argsort(axis=1, kind="stable")[:, :5]):
        basis, ones = CENTRES[words].astype(float), np.ones((5, 1))
        normal = basis @ basis.T + RIDGE * DISTANCES[i, words].sum() * np.eye(5)
        lagrange = np.block([[normal, ones], [ones.T, 0]])
        codes[words, i] = np.linalg.solve(lagrange, np.append(basis @ VALUES[i], 1))[:5]
    check(unit(codes).max(axis=1), assign="llc", pooling="max")
    check(unit(codes).sum(axis=1), assign="llc")


def test_vlad():
    offsets = HARD @ (VALUES.astype(float) - CENTRES[NEAREST])
    check(offsets, assign="vlad")
    walked = lazy_walk(0.3, 3).T @ offsets
    check(walked, assign="vlad", diffusion="lazy", walk_share=0.3, walk_edges=3)


def test_bands_are_pooled_apart_and_words_scaled_alike():
    image = Descriptors(Layout(XY, 40, 80, ((3, 5), (3, 5), (2, 5))), VALUES)
    offsets = VALUES.astype(float) - CENTRES[NEAREST]
    bands = np.vstack([HARD[:, part] @ offsets[part] for part in (slice(30), slice(30, None))])
    expected = bands / np.maximum(np.linalg.norm(bands, axis=1, keepdims=True), 1)
    banded = encoder(assign="vlad", band_starts=(2,), word_norm=True)
    np.testing.assert_allclose(banded.encode(image)[0], unit(expected.ravel()), atol=1e-6)
    assert banded.dimension == expected.size


def test_a_repeated_width_describes_the_mirror():
    grey = np.random.default_rng(4).integers(256, size=(30, 41), dtype=np.uint8)
    twice, own, mirror = (
        dense_sift(view.copy(), step=4, patches=patches, root=True).values
        for view, patches in ((grey, (8, 8)), (grey, (8,)), (grey[:, ::-1], (8,)))
    )
    assert np.array_equal(twice, np.vstack([own, mirror]))


def test_fisher_vector_matches_scikit_image():
    model = GaussianMixture(SIZE, covariance_type="diag")
    model.means_, model.weights_ = CENTRES.astype(float), MIXTURE.weights.astype(float)
    model.covariances_ = MIXTURE.variances.astype(float)
    model.precisions_cholesky_ = model.covariances_**-0.5
    # scikit-image leads with the weights' gradients, and gives the deviations' the other sign.
    means, deviations = fisher_vector(VALUES.astype(float), model)[SIZE:].reshape(2, SIZE, 128)
    check(np.hstack([means, -deviations]), 2e-5, assign="fisher", neighbours=SIZE)


@pytest.mark.parametrize("dense", [True, False])
def test_community_pairs_match_brute_force(dense):
    random, layout = np.random.default_rng(3), IMAGE.layout
    patch = np.zeros(COUNT)
    if dense:
        grey = np.zeros((33, 50), np.uint8)
        layout = dense_sift(grey, step=4, patches=(8, 16, 32), root=False).layout
        patch = np.repeat(range(3), np.prod(layout.grids, axis=1))
    members = random.integers(3, size=len(patch), dtype=np.uint8)
    expected, reaches = np.zeros((3, 2, 3, 3)), (4, 12, 40)
    for (index, reach), axis in itertools.product(enumerate(reaches), range(2)):
        misses = cdist(layout.xy + reach * np.eye(2)[axis], layout.xy)
        p, q = np.nonzero((misses <= (0 if dense else reach / 2)) & (patch == patch[:, None]))
        np.add.at(expected[index, axis], (members[p], members[q]), 1)
    settings = EncodingSettings(communities=3, reaches=reaches)
    assert np.array_equal(count_pairs(layout, members, settings), expected)


def test_pairs_follow_the_pyramid_with_equal_weight():
    settings = {"diffusion": "lazy", "power": 0.5}
    paired = encoder(communities=4, **settings)
    pairs = count_pairs(IMAGE.layout, paired.communities[NEAREST], paired.settings)
    halves = encoder(**settings).encode(IMAGE)[0], unit(np.sqrt(pairs.ravel()))
    check(np.concatenate(halves), communities=4, **settings)
    assert encoder(communities=4, diffusion="none").dimension == SIZE


@pytest.mark.parametrize("assign", ["nearest", "llc", "vlad", "fisher"])
@pytest.mark.parametrize("diffusion", ["none", "paper", "lazy"])
def test_every_encoder_survives_a_broadcast_and_an_empty_image(assign, diffusion):
    original = encoder(assign=assign, diffusion=diffusion, communities=4, pyramid=PYRAMID)
    vector, _ = original.encode(IMAGE)
    copy = pickle.loads(pickle.dumps(original))
    assert (vector.shape, vector.dtype) == ((copy.dimension,), np.float32)
    again, _ = copy.encode(IMAGE if copy.needs_descriptors else None, copy.words(IMAGE))
    assert np.array_equal(again, vector)
    assert not copy.encode(Descriptors(Layout(XY[:0], 40, 80), VALUES[:0]))[0].any()
