import numpy as np
import pytest

from cgc_spark import fitted
from cgc_spark.coding.codebook import Codebook
from cgc_spark.coding.codebook_graph import CodebookGraph, count_edges
from cgc_spark.coding.encoder import Encoder
from cgc_spark.errors import InputError
from cgc_spark.learning.transform.plan import plan_transform
from cgc_spark.model import Model
from cgc_spark.recipe.loading import load_recipe
from tests.collection import CLASSES, picture

PLAIN = {"encoding.diffusion": "none"}


@pytest.fixture(scope="module")
def found():
    model = Model(load_recipe("default"))
    return [model.describe(np.asarray(picture(kind, n))) for n in range(40) for kind in CLASSES]


def encoded(found, seed, settings=()):
    recipe = load_recipe("default", {"encoding.communities": 6, **dict(settings)})
    values = np.vstack([one.values for one in found])
    book = Codebook(np.random.default_rng(seed).permutation(values)[:40])
    graph = CodebookGraph.from_counts(count_edges(map(book.words, found), 40, recipe.graph))
    encoder = Encoder(book, graph, recipe.encoding)
    space = Model(recipe, book, encoder).space(str(seed))
    return space, np.stack([encoder.encode(one)[0] for one in found])


@pytest.mark.parametrize(
    ("ours", "theirs", "method"),
    [
        ({}, {}, "ridge"),
        ({}, {}, "sharp"),
        ({}, {}, "lstsq"),
        ({"encoding.communities": 4}, {}, "ridge"),
        ({"encoding.reaches": [9]}, {}, "ridge"),
        (PLAIN, {}, "ridge"),
        ({}, PLAIN, "ridge"),
    ],
)
def test_both_blocks_are_converted_and_the_error_is_honest(found, tmp_path, ours, theirs, method):
    (source, x), (target, y) = encoded(found, 0, ours), encoded(found, 1, theirs)
    plan, keys = plan_transform(source, target, method, True), np.arange(90, dtype=np.uint64)
    halves = [plan.accumulate(x[s], y[s], keys[s]) for s in (np.s_[:45], np.s_[45:90])]
    fitted.save(plan.solve(halves[0] + halves[1]), tmp_path / "t")
    transform = fitted.load(tmp_path / "t")
    missed, spread = (np.square(guess - y[90:]) for guess in (transform.apply(x[90:]), y.mean(0)))
    for block in np.split(np.arange(y.shape[1]), [21 * 40]):
        assert missed[:, block].sum() <= 0.5 * spread[:, block].sum()
    assert transform.held_out_error == pytest.approx(missed.sum() / spread.sum(), abs=0.07)


def test_pairs_are_not_invented_without_images(found):
    with pytest.raises(InputError, match="pairs of communities"):
        plan_transform(encoded(found, 0, PLAIN)[0], encoded(found, 1)[0], None, False)
