"""Failures that users can act on. Each message names the cause and the remedy."""

from typing import Any


class CgcError(Exception):
    """The job failed."""

    exit_status = 1


class TooManyRejectedError(CgcError):
    """The run published what it could. `summary` is what it would have returned."""

    def __init__(self, message: str, summary: dict[str, Any]) -> None:
        super().__init__(message)
        self.summary = summary


class InputError(CgcError):
    """Bad usage, recipe or input."""

    exit_status = 2


class WorkspaceBusyError(CgcError):
    """Another job is writing to the workspace."""

    exit_status = 3


class RejectedImageError(InputError):
    """One image cannot be used. A batch records the reason and goes on."""
