"""Interleaved timings of functions and of whole programs."""

import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
import psutil

KERNEL_ROUNDS = 7


def race(contestants, rounds=KERNEL_ROUNDS):
    """Seconds of each function in each round, after one call to warm up."""
    seconds = {name: [] for name in contestants}
    for _ in range(rounds + 1):
        for name, function in contestants.items():
            start = time.perf_counter()
            function()
            seconds[name].append(time.perf_counter() - start)
    return {name: np.array(times[1:]) for name, times in seconds.items()}


def versus(title, seconds, per=1, unit="ms", ours="ours"):
    """One line: our median time, and each peer's with its median ratio."""
    scale = {"s": 1, "ms": 1e3, "µs": 1e6}[unit] / per
    peers = "; ".join(
        f"{name} {np.median(times) * scale:.3g} {unit} = {np.median(times / seconds[ours]):.2f}x"
        for name, times in seconds.items()
        if name != ours
    )
    return f"{title}: {np.median(seconds[ours]) * scale:.3g} {unit}; {peers}"


class Cost(NamedTuple):
    """Peak megabytes: of all processes (shared pages once), the driver, and the largest worker."""

    seconds: float
    all: float
    driver: float
    worker: float
    output: str

    def __str__(self):
        memory = f"{self.all:,.0f} MB in all, driver {self.driver:,.0f}, worker {self.worker:,.0f}"
        return f"{self.seconds:.1f} s, {memory}"


def cost_of(*command, **options):
    peak, start = np.zeros(3), time.perf_counter()
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as log:
        process = subprocess.Popen(list(map(str, command)), stdout=output, stderr=log, **options)
        while True:
            with suppress(psutil.Error):
                peak = np.maximum(peak, _memory(psutil.Process(process.pid)))
            with suppress(subprocess.TimeoutExpired):
                process.wait(1)
                break
        seconds = time.perf_counter() - start
        output.seek(0), log.seek(0)
        if process.returncode:
            sys.exit(f"{command} failed:\n{output.read()[-2000:]}{log.read()[-2000:]}")
        return Cost(seconds, *peak / 1e6, output.read())


def cgc(*arguments, **options):
    return cost_of(Path(sys.executable).with_name("cgc"), *arguments, "--json", **options)


def _memory(top):
    total = driver = worker = 0
    for process in (top, *top.children(recursive=True)):
        with suppress(psutil.Error):
            memory, words = process.memory_full_info(), " ".join(process.cmdline())
            total += memory.pss
            if "pyspark.worker" in words:
                worker = max(worker, memory.rss)
            elif process.name() != "java":
                driver = max(driver, memory.rss)
    return total, driver, worker
