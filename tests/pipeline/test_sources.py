import shutil
import tarfile

import numpy as np
import pandas as pd
import pytest

import cgc_spark
from cgc_spark.errors import InputError
from tests.collection import TINY, features_of, rows_of
from tests.odd_images import REFERENCE, odd_images

STATUS = {"same": "ok", "close": "ok", "empty": "empty", "rejected": "rejected"}
LENIENT = TINY | {"run.max_rejected": 1}


def test_odd_files_get_their_outcome_from_a_folder_a_tar_and_a_zip(spark, tmp_path):
    source, cases = tmp_path / "source", odd_images()
    for case in cases:
        (path := source / "loose" / case.name).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(case.data)
    for kind in ("tar", "zip"):
        shutil.make_archive(source / "packed", kind, source / "loose")
    workspace, homes = tmp_path / "w", ("loose", "packed.tar", "packed.zip")
    (tmp_path / "l.csv").write_text(f"id,label\nloose/{REFERENCE},a\npacked.zip/{REFERENCE},b\n")
    ran = cgc_spark.run(source, workspace, labels=tmp_path / "l.csv", settings=LENIENT, spark=spark)
    predicted = cgc_spark.predict(source, workspace, tmp_path / "p.parquet", spark=spark)
    assert ran["images"] == predicted["images"]
    assert ran["images"]["seen"] == 3 * len(cases)
    expected = {
        f"{home}/{case.name}": STATUS[case.outcome]
        for home in homes
        for case in cases
        if case.outcome != "ignored"
    }
    assert {k: row["status"] for k, row in rows_of("images", workspace).items()} == expected
    assert pd.read_parquet(tmp_path / "p.parquet").set_index("id").status.to_dict() == expected
    features = features_of(workspace)
    for case in cases:
        vectors = [features.get(f"{home}/{case.name}") for home in homes]
        assert vectors[0] == vectors[1] == vectors[2]
        if vectors[0]:
            likeness = np.dot(vectors[0], features[f"loose/{REFERENCE}"])
            assert likeness > (0.9999 if case.outcome == "same" else 0.9), case.name


@pytest.mark.parametrize("kind", ["tar.gz", "parquet", "txt"])
def test_every_kind_of_source_gives_the_same_model_and_catches_up(
    fitted_run, spark, tmp_path, kind
):
    photos, reference, _ = fitted_run
    source, expected = tmp_path / f"all.{kind}", features_of(reference)
    prefix = {"tar.gz": "all.tar.gz/", "parquet": "", "txt": f"{photos}/"}[kind]

    def write(names, extra=()):
        files = [(name, photos / name) for name in names] + [
            (name, photos / names[0]) for name in extra
        ]
        if kind == "parquet":
            rows = [(name, path.read_bytes(), name.split("/")[0]) for name, path in files]
            pd.DataFrame(rows, columns=["id", "image", "label"]).to_parquet(source)
        elif kind == "txt":
            source.write_text("\n".join(str(path) for _, path in files))
        else:
            with tarfile.open(source, "w:gz") as archive:
                for name, path in files:
                    archive.add(path, name)

    write(names := sorted(expected))
    cgc_spark.run(source, tmp_path / "w", labels="folders", settings=TINY, spark=spark)
    assert features_of(tmp_path / "w") == {prefix + name: row for name, row in expected.items()}
    ours, theirs = (cgc_spark.load_model(w).classifier for w in (tmp_path / "w", reference))
    np.testing.assert_array_equal(ours.weights, theirs.weights)

    write(names[1:], ["down/new.png"])
    counts = cgc_spark.run(source, tmp_path / "w", spark=spark)["images"]
    assert (counts["encoded"], counts["reused"], counts["missing"]) == (kind != "txt", 23, 1)


def test_two_shards_may_not_share_an_id(photos, spark, tmp_path):
    (shards := tmp_path / "shards").mkdir()
    for name in ("down", "spots"):
        row = {"id": ["7"], "image": [(photos / name / "0.png").read_bytes()]}
        pd.DataFrame(row).to_parquet(shards / f"{name}.parquet")
    with pytest.raises(InputError, match=r"'7', in down.parquet and spots.parquet"):
        cgc_spark.run(shards, tmp_path / "w", settings=TINY, spark=spark)
