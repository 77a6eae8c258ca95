"""The SparkSession that stages run on, and Spark's failures in plain words."""

import logging
import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from py4j.protocol import Py4JError
from pyspark import SparkConf, SparkContext
from pyspark.errors import PySparkException
from pyspark.sql import SparkSession

from cgc_spark import progress
from cgc_spark.errors import CgcError, InputError

_DEFAULTS = {
    "spark.app.name": "cgc",
    # Tasks open their own files, so there is no locality to wait for.
    "spark.locality.wait": "0",
    # glibc otherwise hands each image's buffers back to the system, and faults them in again.
    "spark.executorEnv.MALLOC_TRIM_THRESHOLD_": str(2**27),
    "spark.executorEnv.MALLOC_MMAP_THRESHOLD_": str(2**25),
}
_LOCAL_DEFAULTS = {
    "spark.driver.host": "127.0.0.1",
    "spark.driver.bindAddress": "127.0.0.1",
    "spark.ui.enabled": "false",
    "spark.python.daemon.module": "cgc_spark.stages.daemon",
}
_PYTHON_FAILURE = re.compile(r"^\s*([\w.]*(?:Error|Exception)): (.+)$", re.MULTILINE)


@contextmanager
def using(spark: SparkSession | None) -> Iterator[SparkSession]:
    """The caller's session, or else the running one, or else a new one. It is never stopped."""
    try:
        spark = spark or SparkSession.getActiveSession() or _start()
        context = spark.sparkContext
        if str(context.master).startswith("local") and "PYSPARK_PYTHON" not in os.environ:
            context.pythonExec = sys.executable  # `python3` may not be the one that has cgc_spark.
        yield spark
    except (Py4JError, PySparkException) as error:
        raise _explain(error) from error


def _start() -> SparkSession:
    with progress.stage("start"):
        os.environ.setdefault("SPARK_DRIVER_MEMORY", "3g")
        with _hidden_stderr():
            SparkContext._ensure_initialized()  # Until the JVM is up, a SparkConf is empty.
        conf = SparkConf()
        local = (conf.get("spark.master") or "local").startswith("local")
        for key, value in (_DEFAULTS | (_LOCAL_DEFAULTS if local else {})).items():
            conf.setIfMissing(key, value)
        return SparkSession.builder.config(conf=conf).getOrCreate()


@contextmanager
def _hidden_stderr() -> Iterator[None]:
    """A JVM started in this block logs to nowhere, unless debugging is on."""
    saved = os.dup(2)
    try:
        if not progress.log.isEnabledFor(logging.DEBUG):
            with open(os.devnull, "wb") as nowhere:
                os.dup2(nowhere.fileno(), 2)
        yield
    finally:
        os.dup2(saved, 2)
        os.close(saved)


def _explain(error: Exception) -> CgcError:
    text = str(error)
    if "JAVA_GATEWAY_EXITED" in text:
        return CgcError(
            "Spark could not start. Install Java 17 or newer, or point JAVA_HOME at it."
        )
    failures = _PYTHON_FAILURE.findall(text)
    for kind, message in failures:
        if kind.startswith("cgc_spark."):
            return (CgcError if kind.endswith("CgcError") else InputError)(message)
    if "No module named" in text:
        return CgcError(
            "The executors' Python lacks cgc-spark or its dependencies. "
            "Install it there and set PYSPARK_PYTHON, or ship it with --archives."
        )
    own = [failure for failure in failures if not failure[0].startswith(("org.", "py4j."))]
    cause = ": ".join((own or failures)[-1]) if failures else text.partition("\n")[0]
    return CgcError(f"A Spark job failed: {cause} (--verbose shows the whole trace)")
