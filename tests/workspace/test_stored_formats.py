"""What a release stored must open, whole, in every later one."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import cgc_spark
from cgc_spark import fitted
from tests.collection import CLASSES, features_of, picture, rows_of, write_collection
from tests.fixtures.make import GONE


@pytest.fixture(params=["format-1"])
def stored(request, tmp_path):
    home = shutil.copytree(Path(__file__).parents[1] / "fixtures" / request.param, tmp_path / "old")
    return home, json.loads((home / "expected.json").read_text())


@pytest.mark.parametrize("name", ["default", "accurate", "paper-cross"])
def test_tables_open_and_the_model_gives_what_it_gave(stored, name):
    home, expected = stored
    assert features_of(home / name) == expected[name]
    model, predictions = cgc_spark.load_model(home / name), rows_of("predictions", home / name)
    for kind in CLASSES:
        pixels, image = np.asarray(picture(kind, 1)), f"{kind}/1.png"
        np.testing.assert_allclose(model.encode(pixels), expected[name][image], atol=1e-5)
        scores = dict(predictions[image]["scores"])
        assert model.predict(pixels).scores == pytest.approx(scores, abs=1e-4)


@pytest.mark.parametrize("method", ["ridge", "lstsq"])
def test_transforms_give_what_they_gave(stored, method):
    home, expected = stored
    transform = fitted.load(home / f"{method}.parquet")
    assert transform.source == cgc_spark.status(home / "default")["model"]
    converted = transform.apply(np.float32([expected["default"][GONE]]))
    np.testing.assert_allclose(converted[0], expected[method], atol=1e-4)


def test_a_run_reuses_everything_and_a_refit_finds_the_originals(stored, spark, tmp_path):
    workspace, photos = stored[0] / "default", write_collection(tmp_path / "photos", range(6))
    (photos / GONE).unlink()
    counts = cgc_spark.run(photos, workspace, moved=True, spark=spark)["images"]
    assert (counts["encoded"], counts["reused"], counts["missing"]) == (0, 17, 1)
    cgc_spark.refit(workspace, settings={"seed": 2}, spark=spark)
    assert rows_of("features", workspace)[GONE]["converted"]
