import numpy as np
import pandas as pd
import pytest

import cgc_spark
from cgc_spark import fitted
from cgc_spark.errors import InputError
from tests.collection import TINY, features_of, rows_of, write_collection


def matrix(features):
    return np.array([features[image] for image in sorted(features)])


@pytest.fixture(scope="module")
def pair(spark, tmp_path_factory):
    """Images, and two workspaces of them with one dimension and different codebooks."""
    root = tmp_path_factory.mktemp("pair")
    photos = write_collection(root / "photos", range(20))
    for name, seed, labels in (("old", 1, None), ("new", 2, "folders")):
        options = {"recipe": "paper-cross", "settings": TINY | {"seed": seed}, "spark": spark}
        cgc_spark.run(photos, root / name, labels=labels, **options)
    return photos, root / "old", root / "new"


def test_distributed_least_squares_equals_numpy(pair, spark, tmp_path, monkeypatch):
    monkeypatch.setattr("cgc_spark.stages.auxiliary._BATCH_VALUES", 400)  # Many buckets a task.
    photos, old, new = pair
    have, want = matrix(features_of(old)), matrix(features_of(new))
    expected = np.maximum(have @ np.linalg.lstsq(have, want)[0], 0)
    expected /= expected.sum(axis=1, keepdims=True)
    cgc_spark.export("features", old, tmp_path / "old.csv")
    for auxiliary in (
        {"auxiliary": photos},
        {"auxiliary": photos, "auxiliary_from": tmp_path / "old.csv"},
        {"auxiliary_from": old, "auxiliary_to": new},
    ):
        transform, output = tmp_path / "t.parquet", tmp_path / "out.parquet"
        summary = cgc_spark.fit_transform(
            old, new, transform, method="lstsq", spark=spark, **auxiliary
        )
        assert summary["auxiliary_images"] == 60
        np.testing.assert_allclose(fitted.load(transform).apply(have), expected, atol=1e-4)
    cgc_spark.apply_transform(old, transform, output, spark=spark)
    frame = pd.read_parquet(output).sort_values("id")
    np.testing.assert_allclose(np.stack(frame.features), expected, atol=1e-4)
    assert frame.converted.all()


def test_features_need_the_right_transform_even_at_equal_dimensions(pair, spark, tmp_path):
    photos, old, new = pair
    right, wrong, output = (tmp_path / f"{name}.parquet" for name in ("right", "wrong", "out"))
    summary = cgc_spark.fit_transform(old, new, right, auxiliary=photos, spark=spark)
    assert summary["held_out_error"] < 0.5
    assert len(fitted.load(right).recall.rows) == 60
    cgc_spark.fit_transform(new, old, wrong)
    for source, transform in ((old, None), (old, wrong), (new, wrong)):
        with pytest.raises(InputError, match=f"cgc transform fit --from {source} --to {new}"):
            cgc_spark.predict(source, new, output, transform=transform, spark=spark)
    with pytest.raises(InputError, match="another codebook"):
        cgc_spark.apply_transform(old, wrong, output, spark=spark)
    assert not output.exists()
    for source, transform in ((old, right), (new, None)):
        cgc_spark.predict(source, new, output, transform=transform, spark=spark)
        frame = pd.read_parquet(output)
        assert len(frame) == 60
        assert (frame.label == frame.id.str.split("/").str[0]).all()


def test_imported_counts_reach_a_classifier_with_no_images(pair, spark, tmp_path):
    _, old, new = pair
    features = features_of(old)
    counts = np.rint(1000 * matrix(features))
    np.savetxt(tmp_path / "counts.dat", counts, "%d")
    (tmp_path / "ids.txt").write_text("\n".join(sorted(features)))
    cgc_spark.export("codebook", old, tmp_path / "words.csv")
    files = {"codebook": tmp_path / "words.csv", "ids": tmp_path / "ids.txt"}
    cgc_spark.import_features(tmp_path / "counts.dat", tmp_path / "w", **files)
    np.testing.assert_array_equal(matrix(features_of(tmp_path / "w")), counts)
    cgc_spark.fit_transform(tmp_path / "w", new, transform := tmp_path / "t.parquet")
    cgc_spark.predict(tmp_path / "w", new, tmp_path / "p.csv", transform=transform, spark=spark)
    frame = pd.read_csv(tmp_path / "p.csv")
    assert (frame.label == frame.id.str.split("/").str[0]).mean() > 0.9
    with pytest.raises(InputError, match="--auxiliary-from"):
        cgc_spark.fit_transform(tmp_path / "w", new, transform, auxiliary=pair[0], spark=spark)


@pytest.mark.parametrize(
    ("last_row", "ids", "message"),
    [
        ("1 nan 3", 40, "f.txt, line 40"),
        ("1 2", 40, "f.txt, line 40"),
        ("1 2 3", 39, "has more rows"),
        ("1 2 3", 41, "has more ids"),
    ],
)
def test_nothing_is_half_imported(tmp_path, monkeypatch, last_row, ids, message):
    monkeypatch.setattr("cgc_spark.pipeline.importing._PART_ROWS", 10)
    (tmp_path / "f.txt").write_text("4 5 6\n" * 39 + last_row)
    (tmp_path / "ids.txt").write_text("\n".join(f"{number}.jpg" for number in range(ids)))
    with pytest.raises(InputError, match=message):
        cgc_spark.import_features(tmp_path / "f.txt", tmp_path / "w", ids=tmp_path / "ids.txt")
    assert not list(tmp_path.rglob("*.parquet"))
    (tmp_path / "f.txt").write_text("4 5 6\n" * 40)
    cgc_spark.import_features(tmp_path / "f.txt", tmp_path / "w")
    assert rows_of("features", tmp_path / "w")["39"]["features"] == [4, 5, 6]
    with pytest.raises(InputError, match="new workspace"):
        cgc_spark.import_features(tmp_path / "f.txt", tmp_path / "w")
