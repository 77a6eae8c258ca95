"""Free a workspace's disk space, or go back to an earlier version. Neither needs Java."""

import time
from datetime import datetime
from typing import Any

from pyarrow import fs

from cgc_spark.errors import InputError
from cgc_spark.workspace import claims
from cgc_spark.workspace.compaction import compact
from cgc_spark.workspace.storage import OWN_NAME
from cgc_spark.workspace.tables import SCHEMAS
from cgc_spark.workspace.workspace import DATA, JOB_FOLDER, Location, Workspace, manifest_name

# Readers leave small files here without the lock, for a moment each.
_PASSING_FOLDERS, _PASSING_SECONDS = ("", "versions", "runs", "evaluations", "jobs"), 3600


def vacuum(workspace: Location, *, keep_days: float = 0) -> dict[str, Any]:
    """Join small parts, then remove what no kept version and no running job needs.

    The latest version is kept, and so is any that was the latest within `keep_days`.
    """
    opened = Workspace(workspace)
    with opened.writing("vacuum") as writer:
        snapshot = before = writer.manifest.published
        if snapshot:
            size = snapshot.model.recipe.run.part_images
            snapshot = snapshot.but(parts=compact(opened.storage, DATA, snapshot.parts, size))
        # Even with no change: a writer that has lost its lease must not publish what goes now.
        writer.commit(published=snapshot)
        versions = opened.versions()
        oldest = min([_current_at(opened, time.time() - keep_days * 86400), *_running(opened)])
        kept = [version for version in versions if version >= oldest]
        needed = {path for version in kept for path in opened.manifest(version).paths()}
        # Manifests go first, so that every version that can be opened is whole.
        for version in versions[: -len(kept)]:
            opened.storage.delete(manifest_name(version))
        waste = [
            (f"{folder}/{info.base_name}".lstrip("/"), info.size)
            for folder in (*_PASSING_FOLDERS, *(f"{DATA}/{t}" for t in (*SCHEMAS, "models")))
            for info in opened.storage.entries(folder)
            if _is_waste(folder, info, needed)
        ]
        for name, _ in waste:
            opened.storage.delete(name)
    return {
        "versions_kept": len(kept),
        "versions_removed": len(versions) - len(kept),
        "parts_joined": len(before.parts) - len(snapshot.parts) if before and snapshot else 0,
        "files_removed": len(waste),
        "bytes_removed": sum(size for _, size in waste),
    }


def _is_waste(folder: str, info: fs.FileInfo, needed: set[str]) -> bool:
    if not info.is_file or not OWN_NAME.fullmatch(info.base_name):
        return False
    if folder in _PASSING_FOLDERS:
        return info.extension == "tmp" and time.time() - info.mtime_ns / 1e9 > _PASSING_SECONDS
    return f"{folder}/{info.base_name}" not in needed


def _current_at(workspace: Workspace, moment: float) -> int:
    for version in reversed(workspace.versions()):
        if datetime.fromisoformat(workspace.manifest(version).time).timestamp() <= moment:
            return version
    return 0


def _running(workspace: Workspace) -> list[int]:
    """The versions that running jobs began at. What dead jobs left is removed."""
    versions = []
    for name in {info.base_name.removesuffix(".pin") for info in workspace.storage.entries("jobs")}:
        if job := JOB_FOLDER.fullmatch(name):
            if claims.is_held(workspace.storage, f"jobs/{name}.pin"):
                versions.append(int(job[1]))
            else:
                workspace.remove_job_folder(f"jobs/{name}")
                workspace.storage.delete(f"jobs/{name}.pin")
    return versions


def restore(workspace: Location, version: int | None = None) -> dict[str, Any]:
    """Publish an earlier version again: by default, the last one that had another model."""
    opened = Workspace(workspace)
    with opened.writing("restore") as writer:
        current = opened.published().model.predictions_fingerprint
        for candidate in reversed(opened.versions()):
            snapshot = (
                opened.manifest(candidate).published if version in (None, candidate) else None
            )
            if snapshot and (version or snapshot.model.predictions_fingerprint != current):
                writer.publish(snapshot)
                return {"restored": candidate, "version": writer.manifest.version}
    wanted = f"version {version}" if version else "earlier model"
    raise InputError(
        f"{opened.root} has no {wanted} to restore. `cgc vacuum` removes old versions."
    )
