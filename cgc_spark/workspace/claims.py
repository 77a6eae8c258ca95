"""Claims that end with their holder: the writer's lock, and the pins of running readers.

On a local disk a claim is an OS lock. Elsewhere it is a file that its holder keeps touching.
"""

import fcntl
import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from cgc_spark.errors import WorkspaceBusyError
from cgc_spark.workspace.storage import Storage

LEASE_SECONDS = 120.0
_RELEASED = b"released"


@contextmanager
def writer_lock(storage: Storage) -> Iterator[None]:
    busy = WorkspaceBusyError(f"Another job is writing to {storage.root}. Try again when it ends.")
    if storage.is_local:
        with open(storage.location("writer.lock"), "ab") as file:
            if not _try_lock(file.fileno(), fcntl.LOCK_EX):
                raise busy
            yield
        return
    # Leases are numbered, so that of two jobs that find one expired, one takes the next.
    names = [info.base_name for info in storage.entries("leases")]
    numbers = sorted(int(name) for name in names if name.isdecimal())
    last = numbers[-1] if numbers else 0
    if last and is_held(storage, f"leases/{last}"):
        raise busy
    lease = f"leases/{last + 1}"
    if not storage.create_if_absent(lease, b"held"):
        raise busy
    for number in numbers[:-1]:
        storage.delete(f"leases/{number}")
    try:
        with _heartbeat(storage, lease):
            yield
    finally:
        with suppress(OSError):  # An unreleased lease expires.
            _touch(storage, lease, _RELEASED)


@contextmanager
def held(storage: Storage, name: str) -> Iterator[None]:
    """Hold a claim of a name that is ours alone."""
    try:
        if storage.is_local:
            # Locked before it has its name, so that it is never taken for a dead job's.
            _touch(storage, draft := storage.beside(name), b"held")
            with open(storage.location(draft), "ab") as file:
                fcntl.flock(file, fcntl.LOCK_EX)
                os.rename(storage.location(draft), storage.location(name))
                yield
        else:
            _touch(storage, name, b"held")
            with _heartbeat(storage, name):
                yield
    finally:
        with suppress(OSError):
            storage.delete(name)


def is_held(storage: Storage, name: str) -> bool:
    try:
        if storage.is_local:
            with open(storage.location(name), "rb") as file:
                return not _try_lock(file.fileno(), fcntl.LOCK_SH)
        if storage.read(name) == _RELEASED:
            return False
    except FileNotFoundError:
        return False
    return time.time() - (storage.info(name).mtime_ns or 0) / 1e9 < LEASE_SECONDS


def _try_lock(descriptor: int, mode: int) -> bool:
    try:
        fcntl.flock(descriptor, mode | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _touch(storage: Storage, name: str, content: bytes) -> None:
    system, path = storage.resolve(name)
    if system.type_name != "s3":
        system.create_dir(os.path.dirname(path))
    with system.open_output_stream(path) as stream:
        stream.write(content)


@contextmanager
def _heartbeat(storage: Storage, name: str) -> Iterator[None]:
    stop = threading.Event()

    def beat() -> None:
        while not stop.wait(LEASE_SECONDS / 8):
            with suppress(OSError):  # The next beat may get through; the manifest is the fence.
                _touch(storage, name, b"held")

    thread = threading.Thread(target=beat, daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()
