"""Free a workspace's disk space. It needs no Java."""

import posixpath
import time
from collections import Counter
from datetime import datetime
from typing import Any

from pyarrow import fs

from cgc_spark.workspace import claims
from cgc_spark.workspace.compaction import compact
from cgc_spark.workspace.storage import OWN_NAME
from cgc_spark.workspace.tables import SCHEMAS
from cgc_spark.workspace.workspace import (
    DATA,
    JOB_FOLDER,
    Location,
    Workspace,
    Writer,
    manifest_name,
)

# Readers leave small files here without the lock, for a moment each.
_PASSING_FOLDERS, _PASSING_SECONDS = ("", "versions", "runs", "evaluations", "jobs"), 3600


def vacuum(workspace: Location, *, keep_days: float = 0) -> dict[str, Any]:
    """Join small parts, then remove what no kept version and no running job needs.

    The latest version is kept, and so is any that was the latest within `keep_days`.
    """
    opened = Workspace(workspace)
    with opened.writing("vacuum") as writer:
        # Removal comes first too, because joining needs room and the disk may be full.
        totals = _sweep(writer, keep_days)
        joined = 0
        if before := writer.manifest.published:
            size = before.model.recipe.run.part_images
            parts = compact(opened.storage, DATA, before.parts, size)
            if joined := len(before.parts) - len(parts):
                writer.commit(published=before.but(parts=parts))
                totals.update(_sweep(writer, keep_days))
        return {"versions_kept": len(opened.versions()), "parts_joined": joined, **totals}


def _sweep(writer: Writer, keep_days: float) -> Counter[str]:
    """Remove the old versions, and the files that no other one lists."""
    workspace, storage = writer.workspace, writer.workspace.storage
    folders = (*_PASSING_FOLDERS, *(f"{DATA}/{table}" for table in (*SCHEMAS, "models")))
    found = [(folder, info) for folder in folders for info in storage.entries(folder)]
    if not storage.is_local:
        # A lease can be lost. After this fence no other writer can publish a file found above.
        writer.commit()
    versions = workspace.versions()
    oldest = min([_current_at(workspace, time.time() - keep_days * 86400), *_running(workspace)])
    dropped = [version for version in versions if version < oldest]
    kept = versions[len(dropped) :]
    needed = {path for version in kept for path in workspace.manifest(version).paths()}
    # Manifests go first, so that every version that can be opened is whole.
    for version in dropped:
        storage.delete(manifest_name(version))
    totals = Counter(versions_removed=len(dropped), files_removed=0, bytes_removed=0)
    for folder, info in found:
        if _is_waste(folder, info, needed):
            storage.delete(posixpath.join(folder, info.base_name))
            totals.update(files_removed=1, bytes_removed=info.size)
    return totals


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
