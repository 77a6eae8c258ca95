"""Gather a report's sections and fill in the page."""

import os
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from cgc_spark.errors import InputError
from cgc_spark.pipeline.status import DRIFT_LIMIT, status
from cgc_spark.report.pictures import Originals
from cgc_spark.report.quality import charts, quality
from cgc_spark.report.sample import unused_images
from cgc_spark.report.words import vocabulary
from cgc_spark.workspace.manifest import Snapshot
from cgc_spark.workspace.storage import Storage, output_file
from cgc_spark.workspace.workspace import Location, Workspace, now

_RUNS, _EVALUATIONS = 30, 8


def write_report(workspace: Location, output: Location = "report.html") -> dict[str, Any]:
    """Write one self-contained HTML page. It needs no Java, and works without the images."""
    if os.path.isdir(output):
        raise InputError(f"{output} is a folder. Give the name of a file, such as report.html.")
    opened = Workspace(workspace)
    with opened.pinned():
        snapshot, state = opened.manifest().published, status(workspace)
        runs = opened.records("runs", last=_RUNS)
        evaluations = opened.records("evaluations", last=_EVALUATIONS)
        if not (snapshot or runs or evaluations):
            raise InputError(f"{opened.root} has no results yet. Let `cgc run` finish first.")
        page = _environment().get_template("page.html")
        text = page.render(
            name=os.path.basename(opened.root),
            made=now(),
            state=state,
            model=_model_sections(opened.storage, snapshot, runs) if snapshot else None,
            runs=runs,
            timed=_timed(runs) or evaluations[-1:],
            drift_limit=DRIFT_LIMIT,
            evaluations=evaluations,
            evaluated=_evaluated(evaluations[-1]) if evaluations else None,
        )
    data = text.encode(errors="replace")  # A path need not be valid text.
    with output_file(output) as stream:
        stream.write(data)
    return {"output": str(output), "bytes": len(data)}


def _model_sections(
    storage: Storage, snapshot: Snapshot, runs: list[dict[str, Any]]
) -> dict[str, Any]:
    originals = Originals(snapshot.inputs)
    return {
        "imported": snapshot.model.imported,
        "unused": unused_images(storage, snapshot),
        "quality": quality(storage, snapshot, runs, originals),
        "vocabulary": vocabulary(storage, snapshot, originals),
        "lost": len(originals.lost),
    }


def _timed(runs: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """The last run that fitted a model, and the last of all."""
    fits = [run for run in runs[:-1] if run.get("fitted")]
    return runs[-1:] if runs and runs[-1].get("fitted") else fits[-1:] + runs[-1:]


def _evaluated(evaluation: dict[str, Any]) -> dict[str, Any]:
    return charts(evaluation | {"confusion": evaluation["splits"][0]["confusion"]})


def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("cgc_spark.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "number": "{:,}".format,
        "percent": "{:.1%}".format,
        "change": "{:+z.1%}".format,
        "moment": lambda time: f"{time[:10]} {time[11:16]}",
        "short": _short,
    }
    return environment


def _short(text: str, most: int = 60) -> str:
    return text if len(text) <= most else f"{text[: most // 2]}…{text[-most // 2 :]}"
