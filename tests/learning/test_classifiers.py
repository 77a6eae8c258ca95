import numpy as np
import pytest
from sklearn.linear_model import RidgeCV
from sklearn.svm import SVC

from cgc_spark.errors import InputError
from cgc_spark.learning import additive, gram, ridge, svm
from cgc_spark.learning.classifiers import AdditiveMapClassifier
from cgc_spark.learning.targets import Targets, decide
from cgc_spark.learning.training import map_here, train
from cgc_spark.recipe.classifier import ClassifierSettings

KINDS = ["ridge", "ovo-svm", "intersection-svm"]


def histograms(classes, each, width, seed=0):
    topics = np.random.default_rng(0).dirichlet(np.full(width, 2.0), classes)
    labels = np.tile(np.arange(classes), each)
    counts = np.random.default_rng(seed).multinomial(100, topics[labels])
    return (counts / 100).astype(np.float32), [[f"c{label:02}"] for label in labels]


def fit(kind, features, labels, **options):
    settings = ClassifierSettings(kind=kind)
    return train(features, Targets.from_labels(labels), settings, seed=0, **options)


def exact_kernel(rows, others):
    return np.minimum(rows[:, None], others).sum(axis=2, dtype=float)


@pytest.mark.parametrize("width", [30, 200])
def test_ridge_equals_leave_one_out_ridge_from_a_memory_map(width, tmp_path, monkeypatch):
    monkeypatch.setattr(gram, "_BLOCK_FLOATS", 1000)
    features, labels = histograms(4, 20, width)
    np.save(tmp_path / "features.npy", features)
    model = fit("ridge", np.load(tmp_path / "features.npy", mmap_mode="r"), labels)
    penalties = np.array(ridge.PENALTIES) * features.var(axis=0).sum()
    signs = 2.0 * Targets.from_labels(labels).positives - 1
    reference = RidgeCV(alphas=penalties).fit(features.astype(float), signs)
    fresh, _ = histograms(4, 5, width, seed=1)
    np.testing.assert_allclose(model.scores(fresh), reference.predict(fresh), atol=1e-3)


@pytest.mark.parametrize("kind", ["ridge", "intersection-svm"])
def test_a_rare_concept_gets_positive_decisions(kind):
    features, labels = histograms(30, 8, 100)
    model = fit(kind, features, [names if names[0] < "c02" else [] for names in labels])
    fresh, truth = histograms(30, 10, 100, seed=1)
    _, positive = decide(model.scores(fresh), model.classes, model.multi_label)
    right = [found == (t if t[0] < "c02" else []) for found, t in zip(positive, truth, strict=True)]
    assert np.mean(right) > 0.97
    assert sum(map(len, positive)) > 10


@pytest.mark.parametrize(("classes", "each"), [(2, 20), (4, 15), (12, 3)])
def test_one_vs_one_equals_a_linear_svm(classes, each, monkeypatch):
    monkeypatch.setattr(svm, "LINEAR_COSTS", (2.0,))
    features, labels = histograms(classes, each, 40)
    model = fit("ovo-svm", features, labels)
    assert (model.support_vectors is not None) == (classes == 12)
    reference = SVC(kernel="linear", C=2 / features.var(axis=0).sum(), break_ties=True)
    reference.fit(features, np.ravel(labels))
    fresh, _ = histograms(classes, 5, 40, seed=1)
    assert decide(model.scores(fresh), model.classes, False)[0] == list(reference.predict(fresh))
    if classes > 2:
        close = np.isclose(model.scores(fresh), reference.decision_function(fresh), atol=0.01)
        assert close.mean() > 0.99


def test_table_look_up_equals_the_exact_balanced_svm(monkeypatch):
    monkeypatch.setattr(svm, "INTERSECTION_COSTS", (2.0,))
    features, labels = histograms(3, 200, 300)
    jobs = []

    def map_jobs(function, shared, items):
        jobs.extend(items)
        return map_here(function, shared, items)

    model = fit("intersection-svm", features, labels, map_jobs=map_jobs)
    assert len(jobs) == 3
    fresh = histograms(3, 10, 300, seed=1)[0] * np.float32(1.07)
    fresh[0, :3] = 0.9
    reference = SVC(kernel="precomputed", C=2, class_weight="balanced")
    reference.fit(exact_kernel(features, features), np.ravel(labels) == "c01")
    expected = reference.decision_function(exact_kernel(fresh, features))
    np.testing.assert_allclose(model.scores(fresh)[:, 1], expected, atol=0.02)


def test_the_additive_map_approximates_the_kernel():
    features = np.random.default_rng(0).dirichlet(np.ones(200), 20).astype(np.float32)
    features[:, :5] = 0
    model = AdditiveMapClassifier(("a",), True, additive.additive_map(features[:1]), np.zeros(1))
    scores = model.scores(features[1:])
    np.testing.assert_allclose(scores, exact_kernel(features[1:], features[:1]), rtol=0.05)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("classes", "each"), [(2, 1), (5, 1), (3, 2)])
def test_one_or_two_images_in_a_class_are_enough(kind, classes, each):
    features, labels = histograms(classes, each, 60)
    model = fit(kind, features, labels)
    assert model.scores(features).dtype == np.float32
    assert decide(model.scores(features), model.classes, False)[1] == labels


@pytest.mark.parametrize("kind", KINDS)
def test_identical_features_give_finite_scores(kind):
    features = np.ones((4, 6), np.float32)
    assert np.isfinite(fit(kind, features, [["a"], ["b"]] * 2).scores(features)).all()


def test_concepts_that_cannot_be_learnt_are_skipped_by_name():
    targets = Targets.from_labels([["sky", "sea"], ["sky"]], ["sea", "tree"])
    assert (targets.classes, targets.skipped) == (("sea",), ("sky", "tree"))
    assert targets.multi_label
    assert targets.positives.tolist() == [[True], [False]]


def test_decisions_are_best_first():
    scores = np.array([[0.2, -1, 0.5], [-3, -1, -2]])
    assert decide(scores, "abc", True) == (["c", "b"], [["c", "a"], []])


def test_unusable_training_sets_are_refused():
    features = np.eye(2, dtype=np.float32)
    with pytest.raises(InputError, match="single class, 'a'"):
        Targets.from_labels([["a"], ["a"]])
    with pytest.raises(InputError, match="exactly one label"):
        fit("ovo-svm", features, [["a", "b"], ["c"]])
    with pytest.raises(InputError, match="negative values"):
        fit("intersection-svm", -features, [["a"], ["b"]])
