import numpy as np
import pytest
from scipy.linalg import sqrtm
from scipy.spatial.distance import cdist
from scipy.special import softmax
from scipy.stats import zscore

from cgc_spark import fitted
from cgc_spark.coding.pooling import cell_count, normalise
from cgc_spark.coding.space import FeatureSpace
from cgc_spark.errors import InputError
from cgc_spark.learning.transform.plan import METHODS, plan_transform
from cgc_spark.learning.transform.recall import Recall
from cgc_spark.learning.transform.word_map import WordMap
from cgc_spark.recipe.features import DescriptorSettings, EncodingSettings

PYRAMID = ((1, 1), (2, 2), (4, 4))


def codebook(size, seed):
    return np.random.default_rng(seed).random((size, 3))


def space(centres, *, known=True, **encoding):
    settings = EncodingSettings(**{"norm": "l1"} | encoding)
    dimension = len(centres) * cell_count(settings)
    return FeatureSpace(str(centres.sum()), dimension, settings, centres if known else None, None)


def features(centres, settings, images, seed=0):
    """Each image has 400 descriptors around four themes of its own."""
    rng, rows = np.random.default_rng(seed), []
    for _ in range(images):
        values = rng.random((4, 3)).repeat(100, axis=0) + rng.normal(0, 0.15, (400, 3))
        words, down, across = cdist(values, centres).argmin(axis=1), *rng.random((2, 400))
        levels = [
            np.histogramdd(
                (down, across, words), (*shape, len(centres)), [(0, 1), (0, 1), (0, len(centres))]
            )[0]
            for shape in settings.pyramid
        ]
        pooled = np.concatenate([level.reshape(-1, len(centres)) for level in levels])
        rows.append(normalise(pooled > 0 if settings.pooling == "max" else pooled, settings))
    return np.array(rows)


def pair(source, target, images, seed=0):
    return [features(side.centres, side.encoding, images, seed) for side in (source, target)]


def keys(count):
    return np.random.default_rng(7).integers(2**64, size=count, dtype=np.uint64)


def fit(source, target, method, x, y):
    plan = plan_transform(source, target, method, True)
    return plan.solve(plan.accumulate(x, y, keys(len(x))))


def relative_error(converted, truth):
    return np.square(converted - truth).sum() / np.square(truth - truth.mean(axis=0)).sum()


SOURCE, TARGET = space(codebook(60, 1)), space(codebook(30, 2))


def test_reassign_is_equation_four():
    transform = plan_transform(SOURCE, TARGET, "reassign", False).solve(None)
    distances = cdist(SOURCE.centres, TARGET.centres)
    similarity = np.exp(-distances / distances.mean())
    x, _ = pair(SOURCE, TARGET, 3)
    expected = x @ (similarity / similarity.sum(axis=1, keepdims=True))
    np.testing.assert_allclose(transform.apply(x), expected, rtol=1e-5)
    assert transform.held_out_error is None


@pytest.mark.parametrize("images", [20, 300])
def test_least_squares_equals_numpy_with_unused_and_repeated_words(images):
    x, y = pair(SOURCE, TARGET, images)
    x[:, 0], x[:, 1] = 0, x[:, 2]
    x /= x.sum(axis=1, keepdims=True)
    transform = fit(SOURCE, TARGET, "lstsq", x, y)
    expected = np.linalg.lstsq(x.astype(float), y.astype(float))[0]
    np.testing.assert_allclose(transform.matrix, expected, atol=1e-4)
    clipped = np.maximum(x @ expected, 0)
    np.testing.assert_allclose(transform.apply(x), clipped / clipped.sum(1)[:, None], atol=1e-5)


@pytest.mark.parametrize("method", METHODS)
def test_partitions_scale_and_empty_images_change_nothing(method):
    x, y = pair(SOURCE, TARGET, 300)
    whole = fit(SOURCE, TARGET, method, x, y)
    plan, hashes = plan_transform(SOURCE, TARGET, method, True), keys(300)
    sums = plan.accumulate(0 * x[:2], y[:2], hashes[:2])
    for part in (slice(70, None), slice(0), slice(70)):
        sums += plan.accumulate(x[part] * 400, y[part], hashes[part])
    parted = plan.solve(sums)
    assert (parted.auxiliary_images, len(sums.sample.keys)) == (300, 256)
    assert parted.held_out_error == pytest.approx(whole.held_out_error, rel=1e-3)
    np.testing.assert_allclose(parted.apply(x * 400), whole.apply(x), atol=1e-4)
    assert not parted.apply(0 * x[:1]).any()


@pytest.mark.parametrize("auxiliary", [False, True])
@pytest.mark.parametrize(
    "wanted",
    [{"pyramid": PYRAMID}, {"pyramid": ((1, 1), (4, 2)), "power": 0.5, "level_weights": "halving"}],
)
def test_a_reordered_codebook_is_undone_across_encodings(wanted, auxiliary):
    source = space(SOURCE.centres, pyramid=PYRAMID, power=0.7, norm="l2", level_weights="halving")
    target = space(SOURCE.centres[::-1], **wanted)
    x, y = pair(source, target, 40)
    plan = plan_transform(source, target, None, auxiliary)
    transform = plan.solve(plan.accumulate(x[:30], y[:30], keys(30)) if auxiliary else None, y[:30])
    np.testing.assert_allclose(transform.apply(x[30:]), y[30:], atol=1e-4)


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ({}, {}),
        ({"pyramid": PYRAMID, "power": 0.5, "norm": "l2"},) * 2,
        ({"pyramid": PYRAMID}, {"pyramid": ((1, 1), (2, 2)), "power": 0.5}),
    ],
)
@pytest.mark.parametrize("known", [True, False])
def test_ridge_reports_the_error_that_fresh_images_have(ours, theirs, known):
    source, target = space(SOURCE.centres, **ours), space(TARGET.centres, **theirs)
    x, y = pair(source, target, 400)
    transform = fit(space(SOURCE.centres, known=known, **ours), target, None, x[:300], y[:300])
    error = relative_error(transform.apply(x[300:]), y[300:])
    assert error < 0.35
    assert transform.held_out_error == pytest.approx(error, rel=0.25)


def test_the_methods_rank_as_expected_on_few_images():
    x, y = pair(SOURCE, TARGET, 150)
    errors = {
        method: relative_error(fit(SOURCE, TARGET, method, x[:50], y[:50]).apply(x[50:]), y[50:])
        for method in METHODS
    }
    assert errors["ridge"] < errors["lstsq"] < errors["reassign"]
    assert errors["ridge"] < errors["sharp"] < errors["reassign"] / 2


def test_mismatched_rows_report_an_error_near_one():
    x, y = pair(SOURCE, TARGET, 300)
    assert fit(SOURCE, TARGET, None, x, y[::-1]).held_out_error > 0.9


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("images", [1, 2])
def test_one_or_two_auxiliary_images_give_histograms(method, images):
    x, y = pair(SOURCE, TARGET, images)
    transform = fit(SOURCE, TARGET, method, x, y)
    np.testing.assert_allclose(transform.apply(x).sum(axis=1), 1, rtol=1e-5)
    assert (transform.held_out_error is None) == (images == 1)


def test_imported_centres_may_have_another_scale():
    x, _ = pair(SOURCE, TARGET, 3)
    scaled = space(SOURCE.centres[::-1] * 512)
    converted = plan_transform(SOURCE, scaled, None, False).solve(None).apply(x)
    np.testing.assert_allclose(converted, x[:, ::-1], atol=1e-6)


def test_a_word_map_equals_its_matrix():
    rng = np.random.default_rng(0)
    neighbours = np.array([rng.permutation(70)[:7] for _ in range(37)], np.uint32)
    weights, down, up, rows = (
        rng.standard_normal(shape, np.float32) for shape in ((37, 7), (70, 3), (3, 37), (131, 70))
    )
    expected = np.einsum("ijk,jk->ij", rows[:, neighbours], weights) + rows @ down @ up
    words = WordMap(neighbours, weights, down, up)
    np.testing.assert_allclose(words.apply(rows), expected, atol=1e-4)
    np.testing.assert_allclose(rows @ words.matrix(), expected, atol=1e-4)


def described(kind):
    return FeatureSpace(kind, 4, EncodingSettings(), np.eye(4, 128), DescriptorSettings(kind=kind))


@pytest.mark.parametrize(
    ("source", "target", "method", "auxiliary", "message"),
    [
        (SOURCE, TARGET, "best", True, "choose from"),
        (SOURCE, TARGET, "lstsq", False, "--auxiliary"),
        (space(SOURCE.centres, assign="vlad"), TARGET, None, True, "vlad vectors"),
        (SOURCE, space(TARGET.centres, pyramid=PYRAMID), None, True, "2 x 2 pyramid level"),
        (space(SOURCE.centres, pyramid=PYRAMID), TARGET, "lstsq", True, "encoding.pyramid"),
        (space(SOURCE.centres, known=False), TARGET, None, False, "no codebook"),
        (space(SOURCE.centres, pooling="max"), TARGET, None, False, "count words differently"),
        (described("sift"), described("dense"), None, False, "describe images differently"),
        (space(SOURCE.centres, diffusion="paper"), TARGET, None, False, "graph coding"),
        (space(-np.ones((4, 4)) @ np.eye(4, 128)), described("dense"), None, False, "lie apart"),
        (space(codebook(16384, 0)), TARGET, None, True, "too many"),
    ],
)
def test_pairs_that_cannot_be_converted_are_refused(source, target, method, auxiliary, message):
    with pytest.raises(InputError, match=message):
        plan_transform(source, target, method, auxiliary)


def test_the_classifiers_own_rows_turn_ridge_towards_their_kind():
    def mixtures(themes, count, seed):
        rng = np.random.default_rng(seed)
        values = rng.choice(themes, (count, 4)).repeat(100, axis=1)
        values += rng.normal(0, 0.1, values.shape)
        words = [[cdist(v, side.centres).argmin(axis=1) for v in values] for side in sides]
        return [np.eye(80, dtype=np.float32)[np.array(w)].mean(axis=1) for w in words]

    sides, rng = [space(codebook(80, seed)) for seed in (3, 4)], np.random.default_rng(0)
    plan = plan_transform(*sides, None, True)
    sums = plan.accumulate(*mixtures(rng.random((500, 3)), 100, 1), keys(100))
    x, y = mixtures(rng.random((8, 3)), 600, 2)
    plain, adapted = (
        relative_error(plan.solve(sums, learnt).apply(x[300:]), y[300:])
        for learnt in (None, y[:300])
    )
    assert adapted < 0.7 * plain


def test_recall_blends_by_whitened_likeness():
    rows, queries = np.split(np.sqrt(pair(SOURCE, TARGET, 50)[1]), [40])
    centred = rows - rows.mean(axis=0)
    whiten = sqrtm(np.linalg.inv(centred.T @ centred + np.eye(30)))
    likeness = 1 - cdist((queries - rows.mean(axis=0)) @ whiten, centred @ whiten, "cosine")
    expected = 0.85 * queries + 0.15 * softmax(2 * zscore(likeness, axis=1), axis=1) @ rows
    np.testing.assert_allclose(Recall.of(rows).blend(3 * queries), expected, atol=1e-5)


@pytest.mark.parametrize("learnt", [[0], [0, 0, 0], range(50)])
def test_an_adapted_transform_keeps_zeros_and_treats_each_row_alone(learnt, tmp_path):
    x, y = pair(SOURCE, TARGET, 100)
    plan = plan_transform(SOURCE, TARGET, None, True)
    fitted.save(plan.solve(plan.accumulate(x, y, keys(100)), y[learnt]), tmp_path / "t.parquet")
    transform = fitted.load(tmp_path / "t.parquet")
    x[-1] = 0
    together = transform.apply(x)
    np.testing.assert_allclose(together.sum(axis=1), [1] * 99 + [0], atol=1e-5)
    np.testing.assert_allclose(transform.apply(x[70:71])[0], together[70], atol=1e-5)
    assert len(transform.recall.rows) == len(learnt)
    assert relative_error(together[:99], y[:99]) < 0.2
