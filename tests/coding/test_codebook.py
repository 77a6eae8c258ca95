import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.decomposition import PCA
from sklearn.mixture import GaussianMixture

from cgc_spark.coding.kmeans import lloyd_sums, lloyd_update
from cgc_spark.coding.mixture import Mixture, mixture_sums, mixture_update
from cgc_spark.coding.projection import POSITION_RANGE, fit_projection, pca_sums, with_positions
from cgc_spark.vision.descriptors import Descriptors, Layout

ROWS = np.random.default_rng(0).integers(60, 200, (900, 11), np.uint8)


def test_a_lloyd_pass_moves_words_to_their_means():
    centres = ROWS[:7]
    sums = lloyd_sums(ROWS[:100], centres) + lloyd_sums(ROWS[100:], centres)
    distances = cdist(ROWS, centres, "sqeuclidean")
    words = distances.argmin(axis=1)
    means = [ROWS[words == word].mean(axis=0) for word in range(7)]
    assert np.array_equal(lloyd_update(sums, centres), np.rint(means))
    assert sums.distortion == pytest.approx(distances.min(axis=1).mean())
    assert sums.imbalance == pytest.approx(7 * (words == words[:, None]).mean())


def test_unused_words_come_back_into_use():
    centres = ROWS[[0, 0, 0, 1, 2]]
    centres = lloyd_update(lloyd_sums(ROWS, centres), centres)
    assert lloyd_sums(ROWS, centres).counts.min() > 30


def test_positions_are_shares_of_the_image():
    layout = Layout(np.float32([[-0.5, 49.5], [39.5, 9.5]]), 50, 200)
    rows = with_positions(Descriptors(layout, np.ones((2, 128), np.uint8)))
    assert rows[:, 127:].tolist() == [[1, 0, 255], [1, 51, 51]]


def test_projection_is_pca_with_positions():
    random = np.random.default_rng(1)
    axes = np.linalg.qr(random.normal(size=(128, 4)))[0].T
    values = 128 + random.uniform(-1, 1, (700, 4)) * [160, 110, 70, 40] @ axes
    rows = np.hstack([values, random.integers(256, size=(700, 2))]).round().astype(np.uint8)
    projected = fit_projection(pca_sums(rows[:99]) + pca_sums(rows[99:]), 4).apply(rows) - 128.0
    expected = PCA(4).fit_transform(rows[:, :128])
    spreads = expected.std(axis=0)
    expected *= 32 / np.sqrt(spreads * spreads[0]) * np.sign((expected * projected[:, :4]).sum(0))
    np.testing.assert_allclose(projected[:, :4], expected, atol=1)
    positions = (rows[:, 128:] / 255 - 0.5) * POSITION_RANGE
    np.testing.assert_allclose(projected[:, 4:], positions, atol=0.51)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_an_em_pass_matches_scikit_learn():
    centres, weights = ROWS[:4], np.float32([0.125, 0.125, 0.25, 0.5])
    variances = np.random.default_rng(2).uniform(900, 2500, centres.shape).astype(np.float32)
    start = Mixture(weights, variances)
    sums = mixture_sums(ROWS[:50], centres, start) + mixture_sums(ROWS[50:], centres, start)
    assert np.array_equal(sums.squares, mixture_sums(ROWS, centres, start).squares)
    means, mixture = mixture_update(sums, centres)
    initial = {"weights_init": weights, "means_init": centres, "precisions_init": 1 / variances}
    expected = GaussianMixture(4, covariance_type="diag", max_iter=1, random_state=0, **initial)
    expected.fit(ROWS.astype(float))
    np.testing.assert_allclose(means, expected.means_, atol=0.51)
    np.testing.assert_allclose(mixture.weights, expected.weights_, rtol=1e-3)
    np.testing.assert_allclose(mixture.variances, expected.covariances_, rtol=1e-3)
