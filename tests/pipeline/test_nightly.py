import json
import os
import shutil

import numpy as np
import pytest
from PIL import Image

import cgc_spark
from cgc_spark.errors import InputError, TooManyRejectedError
from cgc_spark.pipeline.build import Build
from cgc_spark.stages.reduction import TASKS_PER_CORE
from cgc_spark.workspace.workspace import Writer
from tests.collection import TINY, features_of, picture, rows_of, write_collection
from tests.fragile import FragileModel


def changes(summary):
    return {key: count for key, count in summary["images"].items() if count and key != "seen"}


def test_three_nights_equal_encoding_the_final_collection(own_run, spark):
    photos, workspace = own_run
    before, model = features_of(workspace), cgc_spark.load_model(workspace)

    write_collection(photos, range(8, 10))
    picture("spots", 50).save(photos / "down/0.png")
    (photos / "down/1.png").unlink()
    away = (photos / "down/2.png").rename(photos.parent / "away.png")
    summary = cgc_spark.run(photos, workspace, spark=spark)
    assert changes(summary) == {"encoded": 7, "reused": 21, "missing": 2}
    assert summary["read"]["images"] == 7

    away.rename(photos / "down/2.png")
    os.utime(photos / "down/3.png", (1, 1))
    picture("across", 51).save(photos / "spots/9.png")
    summary = cgc_spark.run(photos, workspace, spark=spark)
    assert changes(summary) == {"encoded": 1, "reused": 28, "missing": 1}

    (photos / "across/0.png").write_text("no longer an image")
    summary = cgc_spark.run(photos, workspace, settings={"run.max_rejected": 1}, spark=spark)
    assert changes(summary) == {"reused": 28, "rejected": 1, "missing": 1}

    readable = {str(path.relative_to(photos)) for path in photos.glob("*/*")} - {"across/0.png"}
    expected = {image: model.encode(photos / image).tolist() for image in readable}
    assert features_of(workspace) == expected | {"down/1.png": before["down/1.png"]}
    predictions = rows_of("predictions", workspace)
    assert predictions.keys() == readable | {"down/1.png"}
    assert (predictions["down/0.png"]["label"], predictions["spots/9.png"]["label"]) == (
        "spots",
        "across",
    )


def test_a_run_with_nothing_new_opens_no_image(own_run, spark):
    photos, workspace = own_run
    for path in photos.glob("*/*"):  # Any that were read would now be rejected.
        stat = path.stat()
        path.write_bytes(bytes(stat.st_size))
        os.utime(path, ns=(stat.st_atime_ns, stat.st_mtime_ns))
    version = cgc_spark.status(workspace)["version"]
    summary = cgc_spark.run(photos, workspace, spark=spark)
    assert (changes(summary), summary["version"]) == ({"reused": 24}, version)


def test_an_unmounted_disk_destroys_nothing_and_only_prune_drops(own_run, spark):
    photos, workspace = own_run
    before, labels = features_of(workspace), rows_of("labels", workspace)
    disk = photos.rename(photos.parent / "disk")
    photos.mkdir()
    assert changes(cgc_spark.run(photos, workspace, spark=spark)) == {"missing": 24}
    with pytest.raises(InputError, match="--prune would drop"):
        cgc_spark.run(photos, workspace, prune=True, spark=spark)
    with pytest.raises(InputError, match="no images"):
        cgc_spark.refit(workspace, spark=spark)
    assert (features_of(workspace), rows_of("labels", workspace)) == (before, labels)

    shutil.rmtree(disk / "spots")
    with pytest.raises(InputError, match="--moved"):
        cgc_spark.run(disk, workspace, spark=spark)
    (disk / "spots.zip").write_text("cut short")
    with pytest.raises(InputError, match=r"'spots.zip' cannot be opened"):
        cgc_spark.run(disk, workspace, moved=True, prune=True, spark=spark)
    (disk / "spots.zip").unlink()
    summary = cgc_spark.run(disk, workspace, moved=True, prune=True, spark=spark)
    assert (changes(summary), summary["pruned"]) == ({"reused": 16}, 8)
    assert features_of(workspace) == {k: v for k, v in before.items() if "spots" not in k}
    assert len(rows_of("predictions", workspace)) == 16


def test_new_labels_wait_for_retrain(own_run, spark, tmp_path):
    photos, workspace = own_run
    features, predictions = features_of(workspace), rows_of("predictions", workspace)
    rows = [f"{image},{'dots' if 'spots' in image else 'lines'}" for image in sorted(features)[1:]]
    (tmp_path / "labels.csv").write_text("\n".join(["id,label", *rows, "gone.png,dots"]))
    labels = cgc_spark.run(photos, workspace, labels=tmp_path / "labels.csv", spark=spark)["labels"]
    assert (labels["changed"], labels["labelled"]) == (24, 23)
    assert labels["examples"] == {
        "images_without_label": ["across/0.png"],
        "labels_without_image": ["gone.png"],
    }
    assert rows_of("predictions", workspace) == predictions
    assert cgc_spark.status(workspace)["retrain_due"]
    cgc_spark.run(photos, workspace, retrain=True, spark=spark)
    assert rows_of("predictions", workspace)["across/0.png"]["label"] == "lines"
    assert features_of(workspace) == features
    assert not cgc_spark.status(workspace)["retrain_due"]


def test_another_recipe_or_a_newer_format_is_refused(own_run, spark):
    photos, workspace = own_run
    with pytest.raises(InputError, match=r"codebook.size is 16, not 32.*cgc refit"):
        cgc_spark.run(photos, workspace, settings={"codebook.size": 32}, spark=spark)
    (workspace / "cgc-workspace.json").write_text(json.dumps({"format": 2}))
    with pytest.raises(InputError, match=r"format 2.*Upgrade"):
        cgc_spark.status(workspace)


def test_a_passing_read_error_keeps_the_features_and_is_retried(own_run, spark, monkeypatch):
    photos, workspace = own_run
    before, complete = features_of(workspace), Build.complete
    picture("down", 60).save(photos / "down/0.png")

    def while_unreadable(*arguments):
        away = (photos / "down/0.png").rename(photos.parent / "away.png")
        complete(*arguments)
        away.rename(photos / "down/0.png")

    with monkeypatch.context() as patch, pytest.raises(TooManyRejectedError):
        patch.setattr(Build, "complete", while_unreadable)
        cgc_spark.run(photos, workspace, spark=spark)
    assert features_of(workspace) == before
    assert changes(cgc_spark.run(photos, workspace, spark=spark)) == {"encoded": 1, "reused": 23}
    expected = cgc_spark.load_model(workspace).encode(photos / "down/0.png")
    assert features_of(workspace)["down/0.png"] == expected.tolist()


def test_an_image_that_kills_or_hangs_its_worker_is_rejected(own_run, spark, monkeypatch):
    photos, workspace = own_run
    write_collection(photos, [20])
    for name in ("crash", "hang"):
        (photos / "down" / f"{name}.jpg").write_text(name)

    monkeypatch.setattr("cgc_spark.pipeline.build.Model", FragileModel)
    settings = {"run.image_seconds": 3, "run.max_rejected": 1}
    summary = cgc_spark.run(photos, workspace, settings=settings, spark=spark)
    assert changes(summary) == {"encoded": 3, "reused": 24, "rejected": 2}
    images = rows_of("images", workspace)
    assert "Segmentation fault" in images["down/crash.jpg"]["reason"]
    assert "over 3 s" in images["down/hang.jpg"]["reason"]


def test_a_stopped_run_keeps_its_chunks(own_run, spark, monkeypatch):
    photos, workspace = own_run
    chunk = TASKS_PER_CORE * spark.sparkContext.defaultParallelism
    write_collection(photos, range(10, 11 + chunk // 3))
    added, publish = 3 * (1 + chunk // 3), Writer.publish

    def publish_and_stop(*arguments):
        publish(*arguments)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Writer, "publish", publish_and_stop)
        cgc_spark.run(photos, workspace, settings={"run.part_images": 1}, spark=spark)
    assert len(features_of(workspace)) == len(rows_of("images", workspace)) == 24 + chunk
    summary = cgc_spark.run(photos, workspace, spark=spark)
    assert changes(summary) == {"encoded": added - chunk, "reused": 24 + chunk}


def test_unlike_images_make_a_refit_due(own_run, spark):
    photos, workspace = own_run
    assert not cgc_spark.status(workspace)["refit_due"]
    for seed in range(50):
        blobs = np.random.default_rng(seed).integers(0, 256, (5, 5), np.uint8)
        Image.fromarray(blobs).resize((48, 48)).save(photos / f"down/blobs{seed}.png")
    drift = cgc_spark.run(photos, workspace, spark=spark)["drift"]
    model = cgc_spark.load_model(workspace)
    errors = {
        p.name + p.parent.name: model.encoder.encode(model.describe(p))[1]
        for p in photos.glob("*/*")
    }
    new, old = ([e for k, e in errors.items() if ("blobs" in k) == side] for side in (True, False))
    assert drift == pytest.approx(np.mean(new) / np.mean(old) - 1, rel=1e-3)
    assert cgc_spark.status(workspace)["refit_due"]
    cgc_spark.refit(workspace, spark=spark)
    assert not cgc_spark.status(workspace)["refit_due"]


def test_a_listed_path_that_leads_nowhere_is_missing(photos, spark, tmp_path):
    (source := tmp_path / "all.txt").write_text("\n".join(map(str, photos.glob("*/*"))))
    cgc_spark.run(source, tmp_path / "w", settings=TINY, spark=spark)
    before = features_of(tmp_path / "w")
    photos.rename(tmp_path / "unmounted")
    assert changes(cgc_spark.run(source, tmp_path / "w", spark=spark)) == {"missing": 24}
    assert features_of(tmp_path / "w") == before


def test_a_renamed_class_folder_teaches_only_its_new_name(own_run, spark, tmp_path):
    photos, workspace = own_run
    (photos / "spots").rename(photos / "dots")
    cgc_spark.run(photos, workspace, retrain=True, spark=spark)
    assert cgc_spark.load_model(workspace).classes == ("across", "dots", "down")

    (photos / "down/0.png").rename(photos / "down/unique.png")
    cgc_spark.run(photos, workspace, spark=spark)
    (photos / "down/unique.png").rename(photos / "across/unique.png")
    (tmp_path / "labels.csv").write_text("id,label\nunique,a\nspots/1.png,b\n")
    cgc_spark.run(photos, workspace, labels=tmp_path / "labels.csv", spark=spark)
    labels = {image: row["labels"] for image, row in rows_of("labels", workspace).items()}
    assert [labels[f"{top}/unique.png"] for top in ("across", "down")] == [["a"], ["down"]]
    assert [labels[f"{top}/1.png"] for top in ("spots", "dots")] == [["b"], None]
