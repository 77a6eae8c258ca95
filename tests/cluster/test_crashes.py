"""A few cases of `scripts/faults.py`, and the failures that need no kill."""

import resource
import shutil
import sys
from contextlib import contextmanager, suppress

import psutil
import pytest
from pyspark import RDD

import cgc_spark
from cgc_spark.errors import CgcError
from cgc_spark.workspace.workspace import Workspace
from tests.cluster import crashes
from tests.collection import TINY, features_of, write_collection


@pytest.fixture(scope="module")
def catch_up(spark, fitted_run, tmp_path_factory):
    folder = tmp_path_factory.mktemp("crashes")
    photos = shutil.copytree(fitted_run[0], folder / "photos")
    before = shutil.copytree(fitted_run[1], folder / "before")
    with Workspace(before).writing("run") as writer:
        snapshot = writer.manifest.published
        writer.publish(snapshot.but(inputs=snapshot.inputs.but(source=str(photos))))
    write_collection(photos, range(8, 16))
    (photos / "down/0.png").unlink()
    return crashes.Scenario("catch-up", folder, before, "run", photos, {"run.part_images": 2})


def test_a_killed_run_is_finished_by_the_next(catch_up):
    workspace = crashes.kill_driver(catch_up, 0.5)
    assert workspace
    crashes.recover(catch_up, workspace, vacuum_first=True)


def test_a_killed_vacuum_loses_nothing(catch_up):
    before = shutil.copytree(catch_up.undisturbed[0], catch_up.folder / "small parts")
    cgc_spark.run(catch_up.source, before, settings={"run.part_images": 64})
    vacuum = crashes.Scenario("vacuum", catch_up.folder, before, "vacuum")
    # It is over in milliseconds, so a blow may come too late.
    attempts = (crashes.kill_driver(vacuum, 0.1) for _ in range(20))
    crashes.recover(vacuum, next(filter(None, attempts)))
    crashes.assert_same(vacuum.undisturbed[0], before)


def test_tasks_that_run_twice_double_nothing(spark, fitted_run, tmp_path, monkeypatch):
    """Every task has an attempt whose result is dropped, as a speculative or lost one's is."""
    collect = RDD.collect
    monkeypatch.setattr(RDD, "collect", lambda tasks: [collect(tasks), collect(tasks)][1])
    summary = cgc_spark.run(fitted_run[0], tmp_path, labels="folders", settings=TINY)
    assert summary["images"] == fitted_run[2]["images"]
    crashes.assert_same(tmp_path, fitted_run[1])


@contextmanager
def workers_without_room():
    def limit(size):
        for process in psutil.Process().children(recursive=True):
            with suppress(psutil.NoSuchProcess):
                if "pyspark.worker" in process.cmdline():
                    process.rlimit(resource.RLIMIT_FSIZE, (size, hard))

    soft, hard = resource.getrlimit(resource.RLIMIT_FSIZE)
    limit(1000)
    try:
        yield
    finally:
        limit(soft)


@pytest.mark.skipif(sys.platform != "linux", reason="limits other processes")
def test_a_full_disk_leaves_the_last_version_readable(own_run):
    images, workspace = own_run
    before = features_of(workspace)
    write_collection(images, [8])
    with pytest.raises(CgcError, match="no room left") as failure, workers_without_room():
        cgc_spark.run(images, workspace)
    assert failure.value.exit_status == 1 and "\n" not in str(failure.value)
    crashes.assert_whole(workspace)
    assert features_of(workspace) == before
    assert cgc_spark.run(images, workspace)["images"]["encoded"] == 3
