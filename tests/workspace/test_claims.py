import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from threading import Barrier

import pytest

import cgc_spark
from cgc_spark.errors import WorkspaceBusyError
from cgc_spark.workspace.workspace import Workspace, Writer

JOBS = Path(__file__).parents[2] / "jobs"


@pytest.fixture
def workspace(tmp_path):
    return Workspace(tmp_path / "workspace", create=True)


@contextmanager
def killed_afterwards(workspace, claim):
    """Another process, which holds a claim throughout the block."""
    program = (
        "import sys; from cgc_spark.workspace.workspace import Workspace\n"
        f"with Workspace(sys.argv[1]).{claim}: print(flush=True); input()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", program, workspace.root], **pipes) as holder:
        try:
            assert holder.stdout.readline()
            yield
        finally:
            holder.kill()


def state(workspace):
    return {path: path.stat().st_mtime_ns for path in Path(workspace.root).rglob("*")}


def test_a_second_writer_exits_3_and_a_dead_one_blocks_nothing(workspace, photos):
    command = [sys.executable, JOBS / "run.py", photos, "-w", workspace.root, "--json"]
    with killed_afterwards(workspace, "writing('run')"):
        before = state(workspace)
        second = subprocess.run(command, capture_output=True)
        assert second.returncode == 3
        assert "Another job is writing" in json.loads(second.stdout)["error"]
        for write in (cgc_spark.refit, cgc_spark.vacuum, cgc_spark.restore):
            with pytest.raises(WorkspaceBusyError):
                write(workspace.root)
        assert state(workspace) == before
    with workspace.writing("run") as writer:
        writer.commit()
    assert workspace.versions() == [1]


def test_a_pin_ends_with_its_holder(workspace):
    writer = Writer(workspace, "run")
    writer.commit()
    with killed_afterwards(workspace, "pinned()"):
        writer.commit()
        cgc_spark.vacuum(workspace.root)
        assert workspace.versions() == [1, 2]
    cgc_spark.vacuum(workspace.root)
    assert workspace.versions() == [2]
    assert not workspace.storage.entries("jobs")


@pytest.mark.parametrize("attempt", range(10))
def test_a_race_to_create_a_workspace_has_one_winner(tmp_path, attempt):
    everyone = Barrier(4, timeout=60)

    def compete(_):
        everyone.wait()
        try:
            with Workspace(tmp_path / "new", create=True).writing("run") as writer:
                writer.commit()
                everyone.wait()
                return 0
        except WorkspaceBusyError as error:
            everyone.wait()
            return error.exit_status

    with ThreadPoolExecutor(4) as pool:
        assert sorted(pool.map(compete, range(4))) == [0, 3, 3, 3]
    assert Workspace(tmp_path / "new").versions() == [1]


def test_an_overtaken_writer_publishes_nothing(workspace):
    late = Writer(workspace, "late")
    Writer(workspace, "prompt").commit()
    with pytest.raises(WorkspaceBusyError, match="taken over"):
        late.commit()
    assert workspace.manifest().command == "prompt"
