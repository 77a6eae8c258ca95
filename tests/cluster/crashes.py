"""Kill a job at a random moment, and hold its workspace against that of an undisturbed one.

A moment is a share of the files that the undisturbed job made or removed. Unlike a delay, it falls
in the real work however busy the machine is.
"""

import os
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq

import cgc_spark
from cgc_spark import fitted
from cgc_spark.workspace.tables import read_table
from cgc_spark.workspace.workspace import Workspace
from tests.cluster.standalone import QUICK_JVM, ROOT
from tests.collection import CLASSES, TINY, picture, write_collection

_TABLES = ("images", "labels", "features", "predictions", "codebook", "graph")
_POLL_SECONDS = 0.03


def files_in(folder):
    return {os.path.join(parent, name) for parent, _, names in os.walk(folder) for name in names}


def assert_whole(workspace):
    """Every version opens, and every file that it lists is complete."""
    opened, seen = Workspace(workspace), set()
    cgc_spark.status(workspace)
    for manifest in map(opened.manifest, opened.versions()):
        for snapshot in filter(None, (manifest.published, manifest.draft)):
            for file in {file for part in snapshot.parts for file in part.files.values()} - seen:
                assert len(read_table(opened.storage, file)) == file.rows
                seen.add(file)
            for model in (snapshot.model, *snapshot.origins.values()):
                for artefact in model.artefacts():
                    fitted.fetch(opened.storage, artefact)


def exported(workspace):
    with tempfile.TemporaryDirectory() as folder:
        tables = {}
        for name in _TABLES:
            cgc_spark.export(name, workspace, output := Path(folder, "table.parquet"))
            table = pq.read_table(output)
            tables[name] = table.sort_by("id") if "id" in table.column_names else table
        return tables


def assert_same(workspace, reference):
    """Exactly, but for what a linear solve gives: its sums are added up in the tasks' order."""
    for (name, ours), theirs in zip(
        exported(workspace).items(), exported(reference).values(), strict=True
    ):
        for row, expected in zip(ours.to_pylist(), theirs.to_pylist(), strict=True):
            if name == "predictions":
                scores, wanted = dict(row.pop("scores")), dict(expected.pop("scores"))
                assert list(scores) == list(wanted)
                np.testing.assert_allclose([*scores.values()], [*wanted.values()], atol=1e-4)
            elif row.get("converted"):
                np.testing.assert_allclose(row.pop("features"), expected.pop("features"), atol=1e-5)
            assert row == expected, f"{name} differs at {row.get('id')}"


@dataclass
class Scenario:
    """One command, and the workspace that it starts from."""

    name: str
    folder: Path
    before: Path | None
    command: str
    source: Path | None = None
    settings: dict | None = None

    def fresh(self, name="disturbed"):
        workspace = self.folder / f"{self.name}, {name}"
        shutil.rmtree(workspace, ignore_errors=True)
        if self.before:
            shutil.copytree(self.before, workspace)
        return workspace

    def perform(self, workspace):
        if self.command == "run":
            return cgc_spark.run(self.source, workspace, labels="folders", settings=self.settings)
        if self.command == "refit":
            return cgc_spark.refit(workspace, settings=self.settings)
        return cgc_spark.vacuum(workspace)

    def arguments(self, workspace):
        source = [self.source, "--labels", "folders"] if self.source else []
        settings = [f"--set={key}={value}" for key, value in (self.settings or {}).items()]
        return [ROOT / f"jobs/{self.command}.py", *source, "-w", workspace, *settings]

    @cached_property
    def undisturbed(self):
        """The workspace, and how many files came or went."""
        workspace = self.fresh("undisturbed")
        before = files_in(workspace)
        self.perform(workspace)
        return workspace, len(files_in(workspace) ^ before)

    def moment(self, workspace, share):
        """A test of whether the job has come that far, and at least beyond its lock."""
        before, changes = files_in(workspace), 3 + share * (self.undisturbed[1] - 3)
        return lambda: len(files_in(workspace) ^ before) >= changes


def scenarios(folder):
    """A first fit, a catch-up, a refit with missing images and a vacuum. Needs a SparkSession."""
    photos = write_collection(folder / "photos", range(20))
    settings = TINY | {"run.part_images": 6}
    cgc_spark.run(photos, folder / "fitted", labels="folders", settings=settings)
    write_collection(photos, range(20, 32))
    for kind in CLASSES:
        picture(kind, 100).save(photos / kind / "0.png")
        for seed in range(1, 6):
            (photos / kind / f"{seed}.png").unlink()
    (photos / "down/broken.png").write_bytes(b"not an image")
    catch_up = Scenario("catch-up", folder, folder / "fitted", "run", photos)
    # Larger parts leave `vacuum` some to join.
    changes = {"codebook.size": 12, "run.part_images": 32}
    refit = Scenario("refit", folder, catch_up.undisturbed[0], "refit", settings=changes)
    vacuum = Scenario("vacuum", folder, refit.undisturbed[0], "vacuum")
    return [Scenario("first fit", folder, None, "run", photos, settings), catch_up, refit, vacuum]


def kill_driver(scenario, share, *, with_jvm=True):
    """The workspace that the job left, or None if it finished before the blow.

    A JVM that is spared goes on with its tasks for a moment, beside the next job.
    """
    workspace = scenario.fresh()
    has_come, is_done = scenario.moment(workspace, share), scenario.moment(workspace, 1)
    environment = os.environ | {"JAVA_TOOL_OPTIONS": QUICK_JVM}
    command = [sys.executable, *scenario.arguments(workspace)]
    with tempfile.TemporaryFile() as log:
        job = subprocess.Popen(
            command, env=environment, stdout=log, stderr=log, start_new_session=True
        )
        while job.poll() is None and not has_come():
            time.sleep(0 if scenario.command == "vacuum" else _POLL_SECONDS)
        if job.poll() is None:
            (os.killpg if with_jvm else os.kill)(job.pid, signal.SIGKILL)
        status = job.wait()
        log.seek(0)
        assert status in (0, -signal.SIGKILL), log.read().decode()
    return workspace if status and not is_done() else None


def kill_executor(cluster, has_come, job):
    """Call `job`, which must outlive an executor. Whether one was killed before it ended."""
    ended, killed = threading.Event(), []

    def watch():
        while not killed and not ended.wait(_POLL_SECONDS):
            if has_come():
                for executor in cluster.executors()[:1]:
                    with suppress(ProcessLookupError):
                        os.kill(executor.pid, signal.SIGKILL)
                        killed.append(executor)

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        job()
    finally:
        ended.set()
        watcher.join()
    return bool(killed)


def recover(scenario, workspace, *, vacuum_first=False):
    assert_whole(workspace)
    if vacuum_first:
        cgc_spark.vacuum(workspace)
        assert_whole(workspace)
    scenario.perform(workspace)
    assert_whole(workspace)
    assert_same(workspace, scenario.undisturbed[0])
