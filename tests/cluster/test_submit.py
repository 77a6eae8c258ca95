"""`spark-submit` to a real master and two workers."""

import json
import os
import subprocess
import sys

from cgc_spark.workspace.workspace import Workspace
from tests.cluster import crashes
from tests.cluster.standalone import QUICK_JVM, ROOT, SPARK_HOME, standalone
from tests.collection import TINY


def submit(settings, *arguments):
    """The exit status, and the one JSON object on standard output."""
    options = [word for pair in settings.items() for word in ("--conf", "=".join(pair))]
    command = [SPARK_HOME / "bin/spark-submit", "--driver-java-options", QUICK_JVM, *options]
    environment = os.environ | {"PYSPARK_PYTHON": sys.executable, "SPARK_HOME": str(SPARK_HOME)}
    job = subprocess.run([*command, *arguments, "--json"], env=environment, stdout=subprocess.PIPE)
    return job.returncode, json.loads(job.stdout)


def test_a_cluster_that_loses_an_executor_equals_local_mode(fitted_run, tmp_path):
    images, local, summary = fitted_run
    workspace, results = tmp_path / "workspace", []
    (events := tmp_path / "events").mkdir()
    own = {
        "spark.app.name": "nightly",
        "spark.locality.wait": "1s",
        "spark.executorEnv.MALLOC_TRIM_THRESHOLD_": "1000000",
        "spark.eventLog.enabled": "true",
        "spark.eventLog.dir": events.as_uri(),
        "spark.eventLog.compress": "false",
        "spark.eventLog.rolling.enabled": "false",
    }
    job = crashes.Scenario("first fit", tmp_path, None, "run", images, TINY).arguments(workspace)
    with standalone(tmp_path / "cluster") as cluster:
        assert len(cluster.workers()) == 2
        assert crashes.kill_executor(
            cluster,
            lambda: (workspace / "data/words").exists(),
            lambda: results.extend(submit(own | cluster.settings(), *job)),
        )
    assert results[0] == 0 and results[1]["images"] == summary["images"]
    crashes.assert_same(workspace, local)

    log = [json.loads(line) for line in next(events.glob("app-*")).read_text().splitlines()]
    used = next(event["Spark Properties"] for event in log if "Spark Properties" in event)
    assert {key: used[key] for key in own} == own
    assert any(event["Event"] == "SparkListenerExecutorRemoved" for event in log)


def test_the_exit_status_comes_through(photos, tmp_path):
    workspace = Workspace(tmp_path / "workspace", create=True)
    with workspace.writing("run"):
        status, result = submit({}, ROOT / "jobs/run.py", photos, "-w", workspace.root)
    assert status == 3 and "Another job is writing" in result["error"]
