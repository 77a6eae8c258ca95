"""Vacuum and restore, on workspaces written without Spark."""

import os
from pathlib import Path

import numpy as np
import pytest

import cgc_spark
from cgc_spark.errors import InputError
from cgc_spark.recipe.recipe import Recipe, RunSettings
from cgc_spark.workspace.ledger import image_row, write_images
from cgc_spark.workspace.manifest import ImportedSpace, Inputs, ModelRecord, Snapshot
from cgc_spark.workspace.storage import unique_name
from cgc_spark.workspace.tables import RowFinder, new_file
from cgc_spark.workspace.workspace import DATA, Workspace
from tests.cluster.limits import file_size_limit
from tests.collection import features_of, rows_of


@pytest.fixture
def workspace(tmp_path):
    return Workspace(tmp_path / "workspace", create=True)


def write_part(storage, space, ids):
    """The first image is missing, and keeps its original features."""
    vector = np.float32([len(space), ids[0]])
    with new_file(storage, DATA, "features", space) as features:
        for image in ids:
            features.add({"id": str(image), "features": vector + image, "converted": False})
    with new_file(storage, DATA, "originals", "") as originals:
        originals.add({"id": str(ids[0]), "features": vector, "space": "first"})
    statuses = ["missing", *["ok"] * (len(ids) - 1)]
    rows = [
        image_row(id=str(image), status=status, usable=True, pending=False)
        for image, status in zip(ids, statuses, strict=True)
    ]
    part = write_images(storage, DATA, rows, old=None)
    files = part.files | {"features": features.file, "originals": originals.file}
    return part.but(files=files, origins=("first",))


def write_version(workspace, space, sizes=(6,), *, draft=False):
    recipe = Recipe(run=RunSettings(part_images=8))
    model = ModelRecord(recipe=recipe, imported=ImportedSpace(fingerprint=space, dimension=2))
    with workspace.writing("refit") as writer:
        parts = tuple(
            write_part(workspace.storage, space, range(10 * number, 10 * number + size))
            for number, size in enumerate(sizes)
        )
        snapshot = Snapshot(inputs=Inputs(), model=model, parts=parts)
        (writer.save_draft if draft else writer.publish)(snapshot)
    return snapshot


def data_files(workspace):
    root = Path(workspace.root)
    return {str(path.relative_to(root)) for path in root.glob("data/*/*")}


def test_vacuum_leaves_the_latest_version_and_its_draft(workspace):
    old, new = write_version(workspace, "old"), write_version(workspace, "newer")
    draft = write_version(workspace, "unfinished", draft=True)
    size = sum(Path(workspace.root, path).stat().st_size for path in old.paths())
    assert cgc_spark.vacuum(workspace.root) == {
        "versions_kept": 1,
        "versions_removed": 2,
        "parts_joined": 0,
        "files_removed": 3,
        "bytes_removed": size,
    }
    assert data_files(workspace) == new.paths() | draft.paths()
    with workspace.writing("refit") as writer:
        assert (writer.manifest.published, writer.own_draft()) == (new, draft)


def test_vacuum_never_touches_a_file_that_is_not_ours(workspace):
    write_version(workspace, "old")
    write_version(workspace, "newer")
    names = ["notes.tmp", "versions/1.json", "jobs/mine/a", "data/features/cgc-mine.parquet"]
    names += [f"{folder}/{unique_name('parquet')}" for folder in (".", "copy", "data/features/x")]
    ours, recent = (f"versions/{unique_name('tmp')}" for _ in range(2))
    for name in (*names, ours, recent):
        workspace.storage.create_if_absent(name, b"")
        if name != recent:
            os.utime(Path(workspace.root, name), (0, 0))
    cgc_spark.vacuum(workspace.root)
    assert all(map(workspace.storage.exists, (*names, recent)))
    assert not workspace.storage.exists(ours)


def test_vacuum_refuses_a_folder_that_is_no_workspace(tmp_path):
    (file := tmp_path / unique_name("parquet")).touch()
    with pytest.raises(InputError, match="not a workspace"):
        cgc_spark.vacuum(tmp_path)
    assert list(tmp_path.iterdir()) == [file]


def test_vacuum_keeps_what_a_reader_has_pinned(workspace):
    write_version(workspace, "oldest")
    read = write_version(workspace, "old")
    with workspace.pinned() as folder:
        workspace.storage.create_if_absent(f"{folder}/passing", b"")
        new = write_version(workspace, "newer")
        cgc_spark.vacuum(workspace.root)
        assert data_files(workspace) == read.paths() | new.paths()
        assert workspace.storage.exists(f"{folder}/passing")
    cgc_spark.vacuum(workspace.root)
    assert data_files(workspace) == new.paths()


def test_vacuum_keeps_the_version_that_was_current_days_ago(workspace, monkeypatch):
    with monkeypatch.context() as past:
        past.setattr("cgc_spark.workspace.workspace.now", lambda: "2020-01-01T00:00:00+00:00")
        write_version(workspace, "oldest")
        write_version(workspace, "old")
    write_version(workspace, "newer")
    cgc_spark.vacuum(workspace.root, keep_days=7)
    assert workspace.versions() == [2, 3]


def test_vacuum_joins_small_parts_and_changes_no_row(workspace):
    before = write_version(workspace, "model", sizes=(3, 7, 2, 3, 1, 2))
    features, images = features_of(workspace.root), rows_of("images", workspace.root)
    assert cgc_spark.vacuum(workspace.root)["parts_joined"] == 3
    after = workspace.published()
    assert [part.files["images"].rows for part in after.parts] == [7, 8, 3]
    assert (features_of(workspace.root), rows_of("images", workspace.root)) == (features, images)
    assert after.counts() == before.counts()
    assert data_files(workspace) == after.paths()
    originals = RowFinder(workspace.storage, after.parts[1].files["originals"])
    assert [originals[image]["features"][1] for image in ("0", "20", "30")] == [0, 20, 30]
    assert cgc_spark.vacuum(workspace.root)["files_removed"] == 0


def test_vacuum_frees_space_on_a_full_disk(workspace):
    write_version(workspace, "old")
    new = write_version(workspace, "newer", sizes=(2, 2))
    with pytest.raises(OSError, match="no room left"), file_size_limit(0):
        cgc_spark.vacuum(workspace.root)
    assert (workspace.published(), data_files(workspace)) == (new, new.paths())


def test_restore_goes_back_to_the_last_other_model(workspace):
    write_version(workspace, "old", sizes=(4,))
    old = write_version(workspace, "old")
    features = features_of(workspace.root)
    first = write_version(workspace, "newer", sizes=(4,))
    write_version(workspace, "newer")
    assert cgc_spark.restore(workspace.root) == {"restored": 2, "version": 5}
    assert (workspace.published(), features_of(workspace.root)) == (old, features)
    assert cgc_spark.restore(workspace.root, 3) == {"restored": 3, "version": 6}
    cgc_spark.vacuum(workspace.root)
    assert data_files(workspace) == first.paths()
    for version, wanted in ((None, "no earlier model"), (2, "no version 2")):
        with pytest.raises(InputError, match=wanted):
            cgc_spark.restore(workspace.root, version)
