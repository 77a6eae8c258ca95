import json
from collections import Counter
from itertools import permutations

import numpy as np
import pytest
from sklearn import metrics as reference

from cgc_spark.errors import InputError
from cgc_spark.learning.metrics import average_precision, measure, random_average_precision
from cgc_spark.learning.splits import draw_split


def test_average_precision_with_ties():
    rng = np.random.default_rng(0)
    scores, positives = rng.integers(10, size=80), rng.random(80) < 0.3
    expected = reference.average_precision_score(positives, scores)
    assert average_precision(scores, positives) == pytest.approx(expected)


def test_the_random_baseline_is_the_mean_over_all_rankings():
    each = [average_precision(np.array(p), np.arange(5) < 2) for p in permutations(range(5))]
    assert random_average_precision(2, 5) == pytest.approx(np.mean(each))


def test_single_label_measures_count_an_unlearnt_class_as_wrong():
    scores = np.array([[2, 1, 0], [2, 1, 0], [0, 1, 0], [0, 1, 0], [1, 0, 0]])
    result = measure(scores, "abc", [["a"], ["a"], ["a"], ["b"], ["z"]], False)
    assert json.loads(json.dumps(result)) == result
    assert result["accuracy"] == pytest.approx(3 / 5)
    assert result["mean_class_accuracy"] == pytest.approx((2 / 3 + 1 + 0) / 3)
    assert result["skipped"] == ["c", "z"]
    assert result["confusion"]["counts"] == [[2, 1, 0, 0], [0, 1, 0, 0], [0] * 4, [1, 0, 0, 0]]


def test_multi_label_measures():
    rng = np.random.default_rng(0)
    scores, truth = rng.normal(size=(50, 3)), rng.random((50, 3)) < 0.3
    result = measure(scores, "abc", [np.array(list("abc"))[row].tolist() for row in truth], True)
    assert result["mean_ap"] == pytest.approx(reference.average_precision_score(truth, scores))
    assert result["accuracy"] == pytest.approx(1 - reference.hamming_loss(truth, scores > 0))
    balanced = list(map(reference.balanced_accuracy_score, truth.T, scores.T > 0))
    assert result["mean_class_accuracy"] == pytest.approx(np.mean(balanced))


LABELS = [["a"]] * 20 + [["b"]] * 7
DIGESTS = [str(row) for row in range(27)]


def test_a_short_class_gives_what_remains():
    train, test = draw_split(LABELS, DIGESTS, seed=0, index=0, train_per_class=5, test_per_class=4)
    assert Counter(LABELS[row][0] for row in train) == {"a": 5, "b": 5}
    assert Counter(LABELS[row][0] for row in test) == {"a": 4, "b": 2}


@pytest.mark.parametrize("sizes", [{"train_per_class": 3}, {"train_size": 9}])
def test_copies_stay_on_one_side_in_any_input_order(sizes):
    digests = [str(row % 12) for row in range(27)]
    drawn = set()
    for index in range(10):
        sides = []
        for names, contents in ((LABELS, digests), (LABELS[::-1], digests[::-1])):
            split = draw_split(names, contents, seed=1, index=index, **sizes)
            sides.append([[contents[row] for row in side] for side in split])
        assert sides[0] == sides[1]
        assert not set(sides[0][0]) & set(sides[0][1])
        drawn.add(tuple(sides[0][0]))
    assert len(drawn) == 10


@pytest.mark.parametrize(
    ("sizes", "message"),
    [
        ({"train_per_class": 7}, "'b' has 7 distinct.*--train-per-class"),
        ({"train_size": 27}, "27 distinct.*--train-size"),
        ({}, "either"),
        ({"train_size": 3, "train_per_class": 3}, "either"),
        ({"train_size": 0}, "at least one"),
    ],
)
def test_impossible_splits_name_the_remedy(sizes, message):
    with pytest.raises(InputError, match=message):
        draw_split(LABELS, DIGESTS, seed=0, index=0, **sizes)
