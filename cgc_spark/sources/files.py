"""Opening and inspecting files wherever they are.

Local files use the operating system directly: Arrow cannot stream a large folder, show a
broken link or carry a name that is not UTF-8.
"""

import errno
import io
import os
import stat
from typing import BinaryIO, NamedTuple

from pyarrow import fs

from cgc_spark import locations
from cgc_spark.errors import InputError


class Status(NamedTuple):
    size: int
    stamp: str
    is_file: bool


def open_binary(location: str) -> BinaryIO:
    """A seekable, buffered stream."""
    if locations.is_local(location):
        return open(location, "rb")
    filesystem, path = locations.resolve(location)
    return io.BufferedReader(filesystem.open_input_file(path), 1 << 20)


def status(location: str) -> Status:
    if locations.is_local(location):
        found = os.stat(location)
        stamp = f"{found.st_size}:{found.st_mtime_ns}"
        return Status(found.st_size, stamp, stat.S_ISREG(found.st_mode))
    filesystem, path = locations.resolve(location)
    info = filesystem.get_file_info(path)
    if info.type == fs.FileType.NotFound:
        raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), location)
    return remote_status(info)


def remote_status(info: fs.FileInfo) -> Status:
    return Status(info.size or 0, f"{info.size}:{info.mtime_ns}", info.is_file)


def children(location: str) -> list[str]:
    """The sorted names in a small folder; none if it is not a folder."""
    filesystem, path = locations.resolve(location)
    if filesystem.get_file_info(path).type != fs.FileType.Directory:
        return []
    return sorted(info.base_name for info in filesystem.get_file_info(fs.FileSelector(path)))


def unreadable(location: str, error: Exception) -> InputError:
    cause = getattr(error, "strerror", None) or error
    return InputError(f"Cannot read {location}: {cause}. Check the path and the file.")


def exists(location: str) -> bool:
    filesystem, path = locations.resolve(location)
    return filesystem.get_file_info(path).type != fs.FileType.NotFound
