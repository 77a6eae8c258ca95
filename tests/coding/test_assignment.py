import os
import pickle
import subprocess
import sys

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter
from scipy.spatial.distance import cdist, pdist

from cgc_spark.coding.assignment import PATHS, WordFinder
from cgc_spark.coding.sketch import fit_sketcher, reach_of, sketches_of
from cgc_spark.vision.dense import dense_sift


def assert_equals_brute_force(values, centres, path, k):
    distances = cdist(values, centres, "sqeuclidean")
    expected = distances.argsort(axis=1, kind="stable")[:, :k]
    found, found_distances = WordFinder(centres, path).nearest_k(values, k)
    np.testing.assert_array_equal(found, expected)
    np.testing.assert_array_equal(found_distances, np.take_along_axis(distances, expected, 1))


@pytest.mark.parametrize("path", PATHS)
@pytest.mark.parametrize(
    ("rows", "words", "width"), [(1, 2, 128), (301, 70, 128), (13, 1025, 82), (7, 16384, 128)]
)
@pytest.mark.parametrize("levels", [range(256), (0, 255), (0, 180), range(70), (99, 100)])
def test_nearest_words_equal_brute_force(path, rows, words, width, levels):
    random = np.random.default_rng(words)
    values, centres = (random.choice(levels, (n, width)).astype(np.uint8) for n in (rows, words))
    values[0], centres[0], centres[-1] = 255, 0, 255
    assert_equals_brute_force(values, centres, path, min(5, words))


@pytest.mark.parametrize("path", PATHS)
@pytest.mark.parametrize("k", [1, 5])
def test_words_that_are_nearly_as_near_as_each_other_are_told_apart(path, k):
    random = np.random.default_rng(k)
    for spread in (1, 3, 20):
        middle = random.integers(0, 256, 128)
        values, centres = (
            (middle + random.integers(-spread, spread + 1, (n, 128))).clip(0, 255).astype(np.uint8)
            for n in (500, 200)
        )
        assert_equals_brute_force(values, centres, path, k)


def smooth_descriptors():
    """Few directions hold most of their spread, as in photos, and some patches are flat."""
    grey = gaussian_filter(np.random.default_rng(0).normal(128, 300, (160, 160)), 4)
    grey[40:100, 50:110] = 128
    return dense_sift(grey.clip(0, 255).astype(np.uint8), step=4, patches=[16], root=True).values


@pytest.mark.parametrize("path", PATHS)
@pytest.mark.parametrize(("words", "k"), [(300, 1), (300, 5), (300, 70), (3, 3)])
def test_words_of_an_image_equal_brute_force(path, words, k):
    values = smooth_descriptors()
    centres = np.random.default_rng(0).permutation(values)[:words]
    assert 2 < (~values.any(axis=1)).sum() < len(values) / 2
    assert_equals_brute_force(values, centres, path, k)


def test_sketches_are_never_further_apart_than_their_reach_and_seldom_much_nearer():
    own = smooth_descriptors()[::4].copy()
    rows = np.vstack([own, np.random.default_rng(0).choice([0, 255], (40, 128)).astype(np.uint8)])
    sketcher = fit_sketcher(own)
    reaches = np.array([reach_of(d, sketcher.step) for d in pdist(rows, "sqeuclidean")])
    shares = pdist(sketches_of(rows, sketcher), "sqeuclidean") / reaches
    assert shares.max() <= 1
    assert np.median(shares) > 0.75


@pytest.mark.parametrize("path", PATHS)
def test_centres_may_be_stored_column_by_column(path):
    centres = np.asfortranarray(np.random.default_rng(0).integers(0, 256, (70, 128), np.uint8))
    np.testing.assert_array_equal(WordFinder(centres, path).nearest(centres)[0], np.arange(70))


@pytest.mark.parametrize("path", PATHS)
def test_ties_go_to_the_lower_word_and_no_rows_give_no_words(path):
    finder = WordFinder(np.array([[9] * 4, [2] * 4, [0] * 4, [2] * 4], np.uint8), path)
    for each in (finder, pickle.loads(pickle.dumps(finder))):
        assert [a.tolist() for a in each.nearest(np.ones((1, 4), np.uint8))] == [[1], [4]]
    assert finder.nearest(np.empty((0, 4), np.uint8))[0].shape == (0,)


def test_a_processor_with_no_vector_extensions_gives_the_same_words(tmp_path):
    program = """
import hashlib, numpy as np
from cgc_spark.coding.assignment import WordFinder
from cgc_spark.coding.projection import Projection
from cgc_spark.vision.dense import dense_sift
grey = np.random.default_rng(0).integers(0, 256, (90, 90), np.uint8)
values = dense_sift(grey, step=3, patches=[16, 24], root=True).values
words, _ = WordFinder(values[::9]).nearest(values)
axes, gains = values[:128, :40].view(np.int8) // 2 - 20, np.full(40, 0.01, np.float32)
projected = Projection(axes, gains, 12800 * gains).apply(values)
print(hashlib.sha256(values.tobytes() + words.tobytes() + projected.tobytes()).hexdigest())
"""
    plain = {"NUMBA_CPU_NAME": "generic", "NUMBA_CACHE_DIR": str(tmp_path)}
    own, generic = (
        subprocess.check_output([sys.executable, "-c", program], env=os.environ | extra)
        for extra in ({}, plain)
    )
    assert own == generic
