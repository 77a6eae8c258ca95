import numpy as np
import pytest

from cgc_spark.coding.sampling import Sampler
from cgc_spark.vision.descriptors import Descriptors, Layout


def images(seed):
    random = np.random.default_rng(seed)
    pool = random.integers(0, 256, (300, 128), np.uint8)
    return [
        Descriptors(Layout(random.uniform(0, 50, (40, 2)).astype("f4"), 50, 50), pool[picks])
        for picks in random.integers(0, 300, (20, 40))
    ]


def sample_of(some, limit, seed=0):
    sampler = Sampler(limit, seed)
    for image in some:
        sampler.add(image)
    return sampler.sample()


@pytest.mark.parametrize("limit", [10, 100, 1000])
def test_the_sample_is_distinct_bounded_and_blind_to_order_and_partitioning(limit):
    some = images(limit)
    distinct = {row.tobytes() for image in some for row in image.values}
    whole = sample_of(some, limit)
    chosen = {row[:128].tobytes() for row in whole.rows}
    assert len(chosen) == len(whole.rows) == min(limit, len(distinct))
    assert chosen <= distinct
    joined = sample_of(some[:6:-1], limit) + sample_of([], limit) + sample_of(some[:9], limit)
    np.testing.assert_array_equal(joined.rows, whole.rows)


def test_each_descriptor_is_equally_likely_over_seeds():
    image = images(0)[0]
    distinct = [row.tobytes() for row in np.unique(image.values, axis=0)]
    picks = [row[:128].tobytes() for s in range(400) for row in sample_of([image], 10, s).rows]
    shares = np.array([picks.count(row) for row in distinct]) / 400
    np.testing.assert_allclose(shares, 10 / len(distinct), atol=0.09)
