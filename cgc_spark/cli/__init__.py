"""The `cgc` command. Commands import their work when they run, so that --help is instant."""

import sys

from cgc_spark.cli import batch, crossing, upkeep
from cgc_spark.cli.app import app
from cgc_spark.stages.daemon import prefer_installed_pyspark

__all__ = ["app", "batch", "crossing", "main", "upkeep"]


def main(*command: str) -> None:
    """Run `cgc` on the process's arguments, after the words of `command`."""
    prefer_installed_pyspark()
    app([*command, *sys.argv[1:]], prog_name="cgc")
