"""Bag-of-visual-words features and labels for large image collections.

Names load on first use, so that `load_model` and `status` never import pyspark.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from cgc_spark.model import load_model as load_model
    from cgc_spark.pipeline.demo import demo as demo
    from cgc_spark.pipeline.evaluate import evaluate as evaluate
    from cgc_spark.pipeline.export import export as export
    from cgc_spark.pipeline.export import open_table as open_table
    from cgc_spark.pipeline.export import spark_table as spark_table
    from cgc_spark.pipeline.importing import import_features as import_features
    from cgc_spark.pipeline.predict import predict as predict
    from cgc_spark.pipeline.refit import refit as refit
    from cgc_spark.pipeline.restore import restore as restore
    from cgc_spark.pipeline.run import run as run
    from cgc_spark.pipeline.status import status as status
    from cgc_spark.pipeline.transform import apply_transform as apply_transform
    from cgc_spark.pipeline.transform import fit_transform as fit_transform
    from cgc_spark.pipeline.vacuum import vacuum as vacuum
    from cgc_spark.report.page import write_report as write_report

_HOMES = {
    "apply_transform": "pipeline.transform",
    "demo": "pipeline.demo",
    "evaluate": "pipeline.evaluate",
    "export": "pipeline.export",
    "fit_transform": "pipeline.transform",
    "import_features": "pipeline.importing",
    "load_model": "model",
    "open_table": "pipeline.export",
    "predict": "pipeline.predict",
    "refit": "pipeline.refit",
    "restore": "pipeline.restore",
    "run": "pipeline.run",
    "spark_table": "pipeline.export",
    "status": "pipeline.status",
    "vacuum": "pipeline.vacuum",
    "write_report": "report.page",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted(_HOMES)
