"""A workspace: opening it, reading a version, and publishing the next."""

import json
import os
import re
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from datetime import UTC, datetime
from typing import Any

from pyarrow import fs
from pydantic import ValidationError

from cgc_spark import locations
from cgc_spark.errors import CgcError, InputError, WorkspaceBusyError
from cgc_spark.workspace import claims
from cgc_spark.workspace.manifest import FORMAT, Manifest, Snapshot
from cgc_spark.workspace.storage import OWN_NAME, Storage

Location = str | os.PathLike[str]

MARKER = "cgc-workspace.json"
DATA = "data"
JOB_FOLDER = re.compile(r"(\d+)-[0-9a-f]{32}")
_MANIFEST = re.compile(r"(\d{10})\.json")
_LITTER = ("lost+found", ".DS_Store")


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="milliseconds")


def is_workspace(location: Location) -> bool:
    storage = Storage(locations.absolute(location))
    return storage.info("").type == fs.FileType.Directory and storage.exists(MARKER)


def manifest_name(version: int) -> str:
    return f"versions/{version:010}.json"


def check_format(what: str, stored: int) -> None:
    if stored > FORMAT:
        raise InputError(
            f"{what} has format {stored}, and this release reads up to format {FORMAT}. "
            "Upgrade cgc-spark."
        )


class Workspace:
    def __init__(self, location: Location, *, create: bool = False) -> None:
        self.storage = Storage(locations.absolute(location))
        self.root = self.storage.root
        if create:
            self._create()
        if not is_workspace(self.root):
            raise InputError(f"{self.root} is not a workspace. Make one with `cgc run`.")
        self._read_json(MARKER)

    def _create(self) -> None:
        if self.storage.info("").type == fs.FileType.File:
            raise InputError(f"{self.root} is a file. A workspace needs a new or empty folder.")
        names = [info.base_name for info in self.storage.entries("")]
        if MARKER in names or self.storage.exists(MARKER):
            return
        if any(name not in _LITTER and not OWN_NAME.fullmatch(name) for name in names):
            raise InputError(
                f"{self.root} holds other files and is not a workspace. Give a new or empty folder."
            )
        self.storage.create_if_absent(MARKER, json.dumps({"format": FORMAT}).encode())

    def _read_json(self, name: str) -> dict[str, Any]:
        try:
            content = json.loads(self.storage.read(name))
            check_format(f"The workspace {self.root}", content["format"])
        except (ValueError, KeyError, TypeError) as error:
            raise self._damaged(name) from error
        return content

    def _damaged(self, name: str) -> CgcError:
        return CgcError(f"{self.storage.location(name)} is damaged. Restore it from a backup.")

    def versions(self) -> list[int]:
        matches = (_MANIFEST.fullmatch(info.base_name) for info in self.storage.entries("versions"))
        return sorted(int(match[1]) for match in matches if match)

    def manifest(self, version: int | None = None) -> Manifest:
        """The given version, or else the latest."""
        version = version or max(self.versions(), default=0)
        if not version:
            return Manifest()
        try:
            return Manifest.model_validate(self._read_json(manifest_name(version)))
        except ValidationError as error:
            raise self._damaged(manifest_name(version)) from error

    def published(self) -> Snapshot:
        snapshot = self.manifest().published
        if snapshot is None:
            raise InputError(f"{self.root} has no results yet. Let `cgc run` finish first.")
        return snapshot

    @contextmanager
    def writing(self, command: str) -> Iterator["Writer"]:
        with claims.writer_lock(self.storage):
            yield Writer(self, command)

    @contextmanager
    def pinned(self) -> Iterator[str]:
        """Keep `vacuum` off the versions read in this block. Gives a folder for passing files."""
        folder = f"jobs/{max(self.versions(), default=0)}-{uuid.uuid4().hex}"
        with ExitStack() as stack:
            with suppress(OSError):  # Those who may only read a workspace go unpinned.
                stack.enter_context(claims.held(self.storage, f"{folder}.pin"))
                stack.callback(self.remove_job_folder, folder)
            yield folder

    def remove_job_folder(self, folder: str) -> None:
        system, path = self.storage.resolve(folder)
        with suppress(OSError):  # What stays is left to `vacuum`.
            system.delete_dir(path)

    def add_record(self, kind: str, record: dict[str, Any]) -> None:
        name = f"{kind}/{re.sub('[-:]', '', now()[:23])}-{uuid.uuid4().hex[:8]}.json"
        self.storage.create_if_absent(name, json.dumps(record, indent=1).encode())

    def records(self, kind: str, *, last: int) -> list[dict[str, Any]]:
        """The latest records of `runs` or `evaluations`, oldest first."""
        names = sorted(info.base_name for info in self.storage.entries(kind))
        names = [name for name in names if re.fullmatch(r"\d{8}T[\d.]+-[0-9a-f]{8}\.json", name)]
        return [json.loads(self.storage.read(f"{kind}/{name}")) for name in names[-last:]]


class Writer:
    """The one job that may add versions."""

    def __init__(self, workspace: Workspace, command: str) -> None:
        self.workspace, self.command = workspace, command
        self.manifest = workspace.manifest()

    def publish(self, snapshot: Snapshot) -> None:
        """Show readers this state. A draft is dropped, because it lacks what has changed."""
        if snapshot != self.manifest.published:
            self.commit(published=snapshot, draft=None, draft_command="")

    def save_draft(self, snapshot: Snapshot | None) -> None:
        if snapshot != self.manifest.draft:
            self.commit(draft=snapshot, draft_command=self.command if snapshot else "")

    def own_draft(self) -> Snapshot | None:
        """What an earlier attempt at this command left unfinished."""
        return self.manifest.draft if self.manifest.draft_command == self.command else None

    def commit(self, **changes: Any) -> None:
        version = self.manifest.version + 1
        manifest = self.manifest.but(version=version, command=self.command, time=now(), **changes)
        data = manifest.model_dump_json().encode()
        # The first test catches a writer so late that `vacuum` has freed its version number.
        overtaken = max(self.workspace.versions(), default=0) >= version
        if overtaken or not self.workspace.storage.create_if_absent(manifest_name(version), data):
            raise WorkspaceBusyError(f"Another job has taken over {self.workspace.root}.")
        self.manifest = manifest
