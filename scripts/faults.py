"""Kill drivers and executors at random moments, and check that nothing is lost or doubled.

    .venv/bin/python scripts/faults.py [--drivers 30] [--executors 10] [--seed 0]

It needs the packages that `scripts/test` installs. A failure leaves its files in place.
"""

import argparse
import os
import random
import shutil
import sys
import tempfile
import time
from itertools import cycle, islice
from pathlib import Path

from pyspark.sql import SparkSession

sys.path.insert(0, str(Path(__file__).parents[1]))

from tests.cluster import crashes
from tests.cluster.standalone import QUICK_JVM, Cluster, standalone


def driver_case(scenario: crashes.Scenario, chance: random.Random) -> str:
    with_jvm, vacuum_first = chance.random() < 0.5, chance.random() < 0.5
    workspace = None
    while workspace is None:
        share = chance.random()
        workspace = crashes.kill_driver(scenario, share, with_jvm=with_jvm)
    crashes.recover(scenario, workspace, vacuum_first=vacuum_first)
    return f"killed at {share:.0%}" + ", then vacuumed" * vacuum_first


def executor_case(scenario: crashes.Scenario, chance: random.Random, cluster: Cluster) -> str:
    while True:
        share, workspace = chance.random(), scenario.fresh()
        has_come = scenario.moment(workspace, share)
        if crashes.kill_executor(cluster, has_come, lambda w=workspace: scenario.perform(w)):
            crashes.assert_whole(workspace)
            crashes.assert_same(workspace, scenario.undisturbed[0])
            return f"killed at {share:.0%}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--drivers", type=int, default=30)
    parser.add_argument("--executors", type=int, default=10)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    folder, start = Path(tempfile.mkdtemp(prefix="cgc-faults-")), time.monotonic()
    os.environ["PYSPARK_PYTHON"] = sys.executable

    def report(line: str) -> None:
        print(f"{time.monotonic() - start:5.0f} s  {line}", flush=True)

    report(f"working in {folder}")
    with standalone(folder / "cluster") as cluster:
        settings = {"spark.driver.extraJavaOptions": QUICK_JVM, "spark.log.level": "OFF"}
        settings |= cluster.settings() | {"spark.ui.showConsoleProgress": "false"}
        with SparkSession.builder.config(map=settings).getOrCreate():
            scenarios = crashes.scenarios(folder)
            for number, scenario in enumerate(islice(cycle(scenarios), options.drivers), 1):
                outcome = driver_case(scenario, random.Random(f"driver {options.seed} {number}"))
                report(f"driver {number}, {scenario.name}: {outcome}; the rerun is equal")
            on_spark = [scenario for scenario in scenarios if scenario.command != "vacuum"]
            for number, scenario in enumerate(islice(cycle(on_spark), options.executors), 1):
                chance = random.Random(f"executor {options.seed} {number}")
                outcome = executor_case(scenario, chance, cluster)
                report(f"executor {number}, {scenario.name}: {outcome}; the result is equal")
    shutil.rmtree(folder)
    report(f"passed: {options.drivers} drivers and {options.executors} executors killed")


if __name__ == "__main__":
    main()
