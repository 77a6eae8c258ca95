"""Failures that users can act on. Each message names the cause and the remedy."""


class CgcError(Exception):
    """The job failed."""

    exit_status = 1


class InputError(CgcError):
    """Bad usage, recipe or input."""

    exit_status = 2


class WorkspaceBusyError(CgcError):
    """Another job is writing to the workspace."""

    exit_status = 3


class RejectedImageError(InputError):
    """One image cannot be used. A batch records the reason and goes on."""
