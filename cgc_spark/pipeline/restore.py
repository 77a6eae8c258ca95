"""Go back to an earlier version. It needs no Java."""

from typing import Any

from cgc_spark.errors import InputError
from cgc_spark.workspace.ledger import read_images
from cgc_spark.workspace.manifest import Snapshot
from cgc_spark.workspace.storage import Storage
from cgc_spark.workspace.workspace import Location, Workspace


def restore(
    workspace: Location, version: int | None = None, *, force: bool = False
) -> dict[str, Any]:
    """Publish an earlier version again: by default, the last one that had another model.

    Without `force`, it refuses to drop the features of images that no run could encode again.
    """
    opened = Workspace(workspace)
    with opened.writing("restore") as writer:
        current = opened.published()
        version, earlier = _choose(opened, current, version)
        if not force and (lost := _irreplaceable(opened.storage, current, earlier)):
            raise InputError(
                f"Version {version} lacks {len(lost):,} images that have since left the source, "
                f"such as {min(lost)!r}. `cgc refit` with the old recipe keeps them, and --force "
                "drops them."
            )
        writer.publish(earlier)
    return {"restored": version, "version": writer.manifest.version}


def _choose(workspace: Workspace, current: Snapshot, wanted: int | None) -> tuple[int, Snapshot]:
    for version in reversed(workspace.versions()):
        earlier = workspace.manifest(version).published if wanted in (None, version) else None
        if earlier and (wanted or _is_another_model(current, earlier)):
            return version, earlier
    what = f"version {wanted}" if wanted else "earlier model"
    raise InputError(
        f"{workspace.root} has no {what} to restore. `cgc vacuum` removes old versions."
    )


def _is_another_model(current: Snapshot, earlier: Snapshot) -> bool:
    """A first run publishes its features before it trains, which makes no earlier model."""
    now, then = current.model, earlier.model
    if then.classifier is None:
        return then.features_fingerprint != now.features_fingerprint
    return then.predictions_fingerprint != now.predictions_fingerprint


def _irreplaceable(storage: Storage, current: Snapshot, earlier: Snapshot) -> set[str]:
    parts = (part for part in current.parts if part.counts.get("stranded"))
    rows = (row for part in parts for row in read_images(storage, part))
    lost = {row["id"] for row in rows if row["usable"] and row["status"] != "ok"}
    for part in earlier.parts if lost else ():
        lost.difference_update(row["id"] for row in read_images(storage, part) if row["usable"])
    return lost
