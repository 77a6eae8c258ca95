"""What a command reports, and the record that it leaves in the workspace."""

import platform
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib.metadata import version
from typing import Any

import pyspark

from cgc_spark import progress
from cgc_spark.errors import InputError, TooManyRejectedError, WorkspaceBusyError
from cgc_spark.workspace.manifest import Snapshot
from cgc_spark.workspace.workspace import Writer, now

Summary = dict[str, Any]

_PACKAGES = ("cgc-spark", "numpy", "numba", "pillow", "pyarrow")


@contextmanager
def recorded(writer: Writer) -> Iterator[Summary]:
    """A summary to fill in. It is stored unless the command is refused."""
    versions = {"python": platform.python_version()} | {name: version(name) for name in _PACKAGES}
    versions["pyspark"] = pyspark.__version__  # A cluster's own copy has no package metadata.
    summary: Summary = {"command": writer.command, "started": now()}
    try:
        with progress.stopwatch() as seconds:
            summary |= {"seconds": seconds, "versions": versions}
            yield summary
    except (InputError, WorkspaceBusyError):
        raise
    except Exception as error:
        with suppress(OSError):  # The failure may be a full disk.
            writer.workspace.add_record("runs", summary | {"error": str(error)})
        raise
    summary["version"] = writer.manifest.version
    writer.workspace.add_record("runs", summary)


def image_counts(snapshot: Snapshot, tally: Counter[str], ignored: int) -> dict[str, int]:
    counts = snapshot.counts()
    # An image that a later pass rejects may have been encoded by an earlier one.
    encoded = min(tally["encoded"], counts["ok"])
    found = {
        "encoded": encoded,
        "reused": counts["ok"] - encoded,
        "empty": counts["empty"],
        "rejected": counts["rejected"],
        "ignored": ignored,
    }
    return {"seen": sum(found.values()), **found, "missing": counts["missing"]}


def outcome(snapshot: Snapshot, tally: Counter[str], ignored: int) -> Summary:
    """`drift` compares the quantisation error of the images just encoded with that at the fit."""
    error = tally["error_sum"] / tally["encoded"] if tally["encoded"] else None
    graph = snapshot.model.graph
    return {
        "images": image_counts(snapshot, tally, ignored),
        "read": {"images": tally["read"], "rejected": tally["rejected"]},
        "model": snapshot.model.features_fingerprint,
        "graph": graph.facts if graph else None,
        "drift": error / snapshot.fit_error - 1 if error and snapshot.fit_error else None,
    }


def check_rejections(summary: Summary, limit: float, where: str) -> None:
    read, rejected = summary["read"]["images"], summary["read"]["rejected"]
    if rejected > limit * read:
        raise TooManyRejectedError(
            f"{rejected:,} of the {read:,} images read were rejected, which is over "
            f"run.max_rejected = {limit:g}. The rest are done. {where} gives each reason.",
            summary,
        )
