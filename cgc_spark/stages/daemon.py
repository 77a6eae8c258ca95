"""PySpark's worker daemon, with the imports done once, before it forks its workers."""

import sys
from importlib import import_module
from pathlib import Path

_PRELOADED = ("pyspark.worker", "pandas", "cgc_spark.stages.plan", "cgc_spark.stages.encoding")


def prefer_installed_pyspark() -> None:
    """Spark puts a zip of pip's pyspark first on the path, and a zip is compiled at each import."""
    for entry in list(sys.path):
        path = Path(entry)
        if path.match("pyspark/python/lib/pyspark.zip") and str(path.parents[3]) in sys.path:
            sys.path.remove(entry)


if __name__ == "__main__":
    prefer_installed_pyspark()
    for name in _PRELOADED:
        import_module(name)
    import_module("pyspark.daemon").manager()
