import shutil

import numpy as np
import pytest

import cgc_spark
from cgc_spark.errors import InputError
from cgc_spark.workspace.tables import read_table
from cgc_spark.workspace.workspace import Workspace, Writer
from tests.collection import features_of, rows_of, write_collection


def originals_of(workspace):
    opened = Workspace(workspace)
    files = opened.published().files("originals")
    rows = [row for file in files for row in read_table(opened.storage, file).to_pylist()]
    return {row["id"]: row["features"] for row in rows}


def test_missing_images_are_carried_from_their_originals(own_run, spark, tmp_path):
    photos, workspace = own_run
    first, copy = features_of(workspace), shutil.copytree(photos, tmp_path / "copy")
    gone = [f"{kind}/0.png" for kind in ("across", "down", "spots")]
    for image in gone:
        (photos / image).unlink()
    write_collection(photos, range(8, 30))
    for size in (24, 12):
        summary = cgc_spark.refit(workspace, settings={"codebook.size": size}, spark=spark)
        cgc_spark.vacuum(workspace)
        assert (summary["images"]["encoded"], summary["images"]["missing"]) == (87, 3)
        assert originals_of(workspace) == {image: first[image] for image in gone}
        model, predictions = cgc_spark.load_model(workspace), rows_of("predictions", workspace)
        for image, row in rows_of("features", workspace).items():
            assert row["converted"] == (image in gone)
            fresh = model.encode((copy if image in gone else photos) / image)
            assert fresh @ row["features"] > (0.85 if image in gone else 0.99999)
            assert predictions[image]["label"] == image.split("/")[0]

    shutil.copy(copy / gone[0], photos / gone[0])
    assert cgc_spark.run(photos, workspace, spark=spark)["images"]["encoded"] == 1
    returned = rows_of("features", workspace)[gone[0]]
    assert (returned["features"], returned["converted"]) == (
        model.encode(copy / gone[0]).tolist(),
        False,
    )
    assert sorted(originals_of(workspace)) == gone[1:]


def test_unchanged_stages_are_reused_and_the_old_version_can_be_restored(own_run, spark, tmp_path):
    photos, workspace = own_run
    before, gone = features_of(workspace), (photos / "down/0.png").rename(tmp_path / "gone.png")
    summary = cgc_spark.refit(workspace, settings={"classifier.kind": "ovo-svm"}, spark=spark)
    assert not {"codebook", "words", "graph", "features"} & summary["seconds"].keys()
    assert features_of(workspace) == before
    summary = cgc_spark.refit(workspace, settings={"encoding.pyramid": [[2, 1]]}, spark=spark)
    assert not {"codebook", "words", "graph", "transform"} & summary["seconds"].keys()
    exact = cgc_spark.load_model(workspace).encode(gone)  # Its words were stored.
    np.testing.assert_array_equal(np.float32(features_of(workspace)["down/0.png"]), exact)
    cgc_spark.restore(workspace)
    assert features_of(workspace) == before


@pytest.mark.parametrize(
    ("kept", "settings", "cause"),
    [(1, {"seed": 1}, "held-out error"), (20, {"encoding.assign": "vlad"}, "vlad")],
)
def test_with_no_sound_transform_nothing_changes(own_run, spark, kept, settings, cause):
    photos, workspace = own_run
    before = Workspace(workspace).published()
    for path in sorted(photos.glob("*/*"))[kept:]:
        path.unlink()
    with pytest.raises(InputError, match=f"Nothing was changed.*{cause}"):
        cgc_spark.refit(workspace, settings=settings, spark=spark)
    manifest = Workspace(workspace).manifest()
    assert (manifest.published, manifest.draft) == (before, None)


def test_readers_keep_the_old_version_and_a_stopped_refit_goes_on(own_run, spark, monkeypatch):
    _, workspace = own_run
    before, save_draft = features_of(workspace), Writer.save_draft

    def stop_after_the_graph(writer, snapshot):
        save_draft(writer, snapshot)
        if snapshot.model.graph:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Writer, "save_draft", stop_after_the_graph)
        cgc_spark.refit(workspace, settings={"seed": 1}, spark=spark)
    assert features_of(workspace) == before
    assert cgc_spark.status(workspace)["unfinished"] == "refit"
    summary = cgc_spark.refit(workspace, settings={"seed": 1}, spark=spark)
    assert "codebook" not in summary["seconds"]
    assert features_of(workspace).keys() == before.keys()
    assert features_of(workspace) != before


def test_restore_does_not_drop_the_only_features_of_a_later_image(own_run, spark):
    photos, workspace = own_run
    with pytest.raises(InputError, match="no earlier model"):
        cgc_spark.restore(workspace)
    cgc_spark.refit(workspace, settings={"encoding.power": 1}, spark=spark)
    shutil.copy(photos / "down/0.png", photos / "down/later.png")
    cgc_spark.run(photos, workspace, spark=spark)
    (photos / "down/later.png").unlink()
    cgc_spark.run(photos, workspace, spark=spark)
    with pytest.raises(InputError, match=r"down/later.png.*--force"):
        cgc_spark.restore(workspace)
    cgc_spark.restore(workspace, force=True)
    assert len(features_of(workspace)) == 24
