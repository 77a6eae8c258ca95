import numpy as np
import pandas as pd
import pytest
from PIL import Image
from scipy.spatial.distance import cdist

import cgc_spark
from cgc_spark.errors import InputError, TooManyRejectedError
from tests.collection import TINY, features_of, picture, rows_of, write_collection


def centres_of(workspace):
    return np.array(cgc_spark.open_table("codebook", workspace).to_table()["centre"].to_pylist())


def assert_equals_one_image_path(images, workspace):
    model, features = cgc_spark.load_model(workspace), features_of(workspace)
    assert features
    for image, vector in features.items():
        np.testing.assert_array_equal(np.float32(vector), model.encode(images / image))


def test_results_equal_the_one_image_path(fitted_run):
    images, workspace, summary = fitted_run
    counts = {"encoded": 24, "reused": 0, "empty": 0, "rejected": 0, "ignored": 0, "missing": 0}
    assert summary["images"] == {"seen": 24, **counts}
    assert_equals_one_image_path(images, workspace)
    model = cgc_spark.load_model(workspace)
    for image, row in rows_of("predictions", workspace).items():
        pixels = np.asarray(Image.open(images / image))
        for form in ((images / image).read_bytes(), pixels):
            assert model.predict(form).scores == pytest.approx(dict(row["scores"]), abs=1e-5)
        assert [row["label"]] == row["labels"] == [image.split("/")[0]]


def test_pandas_reads_every_export(fitted_run, tmp_path):
    columns = {
        "images": ["id", "status", "reason"],
        "labels": ["id", "labels", "split"],
        "features": ["id", "features", "converted"],
        "predictions": ["id", "label", "labels", "scores"],
        "codebook": ["word", "centre"],
        "graph": ["src", "dst", "weight"],
    }
    for table, names in columns.items():
        for read, name in ((pd.read_parquet, "out.parquet"), (pd.read_csv, "out.csv")):
            rows = cgc_spark.export(table, fitted_run[1], tmp_path / name)["rows"]
            frame = read(tmp_path / name)
            assert (list(frame), len(frame)) == (names, rows)
    with pytest.raises(InputError, match="keep_dense_descriptors"):
        cgc_spark.export("descriptors", fitted_run[1], tmp_path / "out.parquet")


def test_a_table_opens_as_a_dataframe(fitted_run, spark):
    frame = cgc_spark.spark_table("features", fitted_run[1], spark)
    assert {row.id: row.features for row in frame.collect()} == features_of(fitted_run[1])


def test_partitioning_changes_no_result(fitted_run, spark, tmp_path):
    images, workspace, _ = fitted_run
    settings = TINY | {"run.part_images": 5}
    cgc_spark.run(images, tmp_path / "w", labels="folders", settings=settings, spark=spark)
    assert features_of(tmp_path / "w") == features_of(workspace)
    assert cgc_spark.status(tmp_path / "w")["model"] == cgc_spark.status(workspace)["model"]
    ours, theirs = (cgc_spark.load_model(w).classifier for w in (workspace, tmp_path / "w"))
    np.testing.assert_array_equal(ours.weights, theirs.weights)


def test_mllib_is_repeatable_and_as_good_as_scikit_learn(photos, spark, tmp_path):
    from sklearn.cluster import KMeans

    for name, size in (("one", 100), ("other", 7)):
        settings = {"codebook.size": 16, "codebook.sample_per_word": 500, "run.part_images": size}
        cgc_spark.run(photos, tmp_path / name, settings=settings, spark=spark)
    centres = centres_of(tmp_path / "one")
    np.testing.assert_array_equal(centres, centres_of(tmp_path / "other"))
    model = cgc_spark.load_model(tmp_path / "one")
    values = np.vstack([model.describe(path).values for path in photos.glob("*/*")])
    peers = (KMeans(16, init="random", n_init=1, max_iter=8, random_state=s) for s in range(9))
    reference = np.median([peer.fit(values).inertia_ for peer in peers])
    assert cdist(values, centres, "sqeuclidean").min(axis=1).sum() < 1.15 * reference
    with pytest.raises(InputError, match="--labels"):
        cgc_spark.export("predictions", tmp_path / "one", tmp_path / "out.csv")


def test_the_graph_is_equation_2_of_the_stored_keypoints(photos, spark, tmp_path):
    workspace = tmp_path / "w"
    cgc_spark.run(photos, workspace, recipe="paper-cgc", settings=TINY, spark=spark)
    centres, expected = centres_of(workspace), np.zeros((16, 16), int)
    for row in rows_of("descriptors", workspace).values():
        xy = np.frombuffer(row["xy"], np.float32).reshape(-1, 2)
        values = np.frombuffer(row["descriptors"], np.uint8).reshape(-1, 128)
        words, apart = cdist(values, centres).argmin(axis=1), cdist(xy, xy)
        apart[apart == 0] = np.inf
        nearest = np.isfinite(apart) & (apart == apart.min(axis=1, keepdims=True))
        ends = np.nonzero(nearest | nearest.T)
        np.add.at(expected, (words[ends[0]], words[ends[1]]), 1)
    graph, found = cgc_spark.open_table("graph", workspace).to_table(), np.zeros((16, 16), int)
    found[graph["src"], graph["dst"]] = graph["weight"]
    assert expected.sum() > 100
    np.testing.assert_array_equal(found, expected)
    assert_equals_one_image_path(photos, workspace)


@pytest.mark.parametrize(
    ("recipe", "settings"),
    [("accurate", {}), ("paper-llc", {"descriptors.kind": "dense", "encoding.diffusion": "lazy"})],
)
def test_codes_that_need_descriptors(photos, spark, tmp_path, recipe, settings):
    options = {"recipe": recipe, "settings": TINY | settings, "spark": spark}
    cgc_spark.run(photos, tmp_path / "w", labels="folders", **options)
    assert_equals_one_image_path(photos, tmp_path / "w")
    assert (
        cgc_spark.load_model(tmp_path / "w").predict(np.asarray(picture("down", 99)))[0] == "down"
    )


def test_bad_images_get_a_reason_and_no_label(photos, spark, tmp_path):
    for number in range(3):
        (photos / "down" / f"bad{number}.jpg").write_text("<html>")
    Image.new("L", (64, 64), 9).save(photos / "down" / "flat.png")
    (photos / ".DS_Store").write_bytes(b"\0")
    with pytest.raises(TooManyRejectedError, match="3 of the 28") as failure:
        cgc_spark.run(photos, tmp_path / "w", labels="folders", settings=TINY, spark=spark)
    counts = {"encoded": 24, "reused": 0, "empty": 1, "rejected": 3, "ignored": 1, "missing": 0}
    assert failure.value.summary["images"] == {"seen": 29, **counts}
    unusable = {k: row for k, row in rows_of("images", tmp_path / "w").items() if row["reason"]}
    assert [row["status"] for _, row in sorted(unusable.items())] == ["rejected"] * 3 + ["empty"]
    assert not unusable.keys() & rows_of("predictions", tmp_path / "w").keys()
    assert cgc_spark.run(photos, tmp_path / "w", spark=spark)["read"] == {
        "images": 0,
        "rejected": 0,
    }


def test_a_failed_start_names_its_cause_and_can_be_corrected(spark, tmp_path):
    photos, workspace = write_collection(tmp_path / "photos", range(1)), tmp_path / "w"
    with pytest.raises(InputError, match="does not exist"):
        cgc_spark.run(tmp_path / "nowhere", workspace, spark=spark)
    assert not workspace.exists()
    with pytest.raises(InputError, match="not a workspace"):
        cgc_spark.run(photos, photos, spark=spark)
    labels = tmp_path / "labels.csv"
    for rows, message in (
        ("down/0.png,a", "single class"),
        ("x.png,a\ny.png,b", "line 2: 'x.png'"),
    ):
        labels.write_text(f"id,label\n{rows}\n")
        with pytest.raises(InputError, match=message):
            cgc_spark.run(photos, workspace, labels=labels, spark=spark)
    with pytest.raises(InputError, match=r"Too few descriptors.*Lower codebook.size"):
        cgc_spark.run(photos, workspace, settings={"codebook.size": 16384}, spark=spark)
    assert cgc_spark.run(photos, workspace, settings=TINY, spark=spark)["images"]["encoded"] == 3
