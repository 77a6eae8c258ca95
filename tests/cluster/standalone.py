"""The cluster of `scripts/cluster`, for the length of a block."""

import os
import subprocess
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import psutil
import pyspark

ROOT = Path(__file__).parents[2]
SPARK_HOME = Path(os.environ.get("SPARK_HOME") or pyspark.__path__[0])
# Short-lived JVMs spend more on the optimising compiler than they win back.
QUICK_JVM = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"


@dataclass
class Cluster:
    url: str
    folder: Path

    def workers(self):
        return [psutil.Process(int(file.read_text())) for file in self.folder.glob("worker-*.pid")]

    def executors(self):
        """Those that have begun to run tasks, and so have Python workers."""
        found = []
        for child in (child for worker in self.workers() for child in worker.children()):
            with suppress(psutil.NoSuchProcess):
                if any("pyspark.daemon" in python.cmdline() for python in child.children()):
                    found.append(child)
        return found

    def settings(self):
        return {
            "spark.master": self.url,
            "spark.driver.host": "127.0.0.1",
            "spark.driver.bindAddress": "127.0.0.1",
            "spark.ui.enabled": "false",
            "spark.executor.extraJavaOptions": QUICK_JVM,
        }


@contextmanager
def standalone(folder):
    def script(action):
        environment = os.environ | {"SPARK_HOME": str(SPARK_HOME)}
        environment["SPARK_DAEMON_JAVA_OPTS"] = QUICK_JVM
        command = [ROOT / "scripts/cluster", action, folder]
        return subprocess.check_output(command, env=environment, text=True).strip()

    url = script("start")
    try:
        yield Cluster(url, Path(folder))
    finally:
        script("stop")
