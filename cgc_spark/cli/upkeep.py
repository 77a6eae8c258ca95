"""Commands that look at a workspace or tidy it. None needs Java."""

from typing import Annotated, Any

from typer import Argument, Option

import cgc_spark
from cgc_spark.cli import options
from cgc_spark.cli.app import command

_TABLES = "images, labels, features, predictions, descriptors, codebook or graph."


@command("cgc status -w photos.cgc")
def status(workspace: options.Workspace) -> dict[str, Any]:
    """Show what a workspace holds, its last run, and whether a refit is due."""
    return cgc_spark.status(workspace)


@command("cgc report -w photos.cgc -o report.html")
def report(
    workspace: options.Workspace,
    output: Annotated[
        str, Option("--output", "-o", metavar="FILE", help="The HTML file to write.")
    ] = "report.html",
) -> dict[str, Any]:
    """Write one web page: accuracy, mistakes, rejects, visual words, time and drift."""
    return cgc_spark.write_report(workspace, output)


@command("cgc export predictions -w photos.cgc -o predictions.csv")
def export(
    table: Annotated[str, Argument(metavar="TABLE", help=_TABLES)],
    workspace: options.Workspace,
    output: options.Output,
) -> dict[str, Any]:
    """Write one table to one file."""
    return cgc_spark.export(table, workspace, output)


@command("cgc vacuum -w photos.cgc --keep-days 7")
def vacuum(
    workspace: options.Workspace,
    keep_days: Annotated[
        float, Option(min=0, metavar="DAYS", help="Also keep the versions of these last days.")
    ] = 0,
) -> dict[str, Any]:
    """Join small files, and remove old versions for good."""
    return cgc_spark.vacuum(workspace, keep_days=keep_days)


@command("cgc restore -w photos.cgc")
def restore(
    workspace: options.Workspace,
    version: Annotated[
        int | None, Argument(min=1, help="By default, the last one with another model.")
    ] = None,
    force: Annotated[
        bool, Option("--force", help="Even if it lacks images that have since left the source.")
    ] = False,
) -> dict[str, Any]:
    """Go back to an earlier version."""
    return cgc_spark.restore(workspace, version, force=force)
