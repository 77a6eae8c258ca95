"""Files under one root, on any file system."""

import errno
import os
import posixpath
import re
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
from pyarrow import fs

from cgc_spark import locations
from cgc_spark.errors import InputError

# Only a name of this form, in one of the workspace's folders, is ever deleted.
OWN_NAME = re.compile(r"cgc-[0-9a-f]{32}\.(parquet|tmp)")
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def unique_name(extension: str) -> str:
    return f"cgc-{uuid.uuid4().hex}.{extension}"


@dataclass(frozen=True)
class Storage:
    root: str

    @property
    def is_local(self) -> bool:
        return locations.is_local(self.root)

    def location(self, name: str) -> str:
        return posixpath.join(self.root, name).rstrip("/") or "/"

    def resolve(self, name: str) -> tuple[fs.FileSystem, str]:
        return locations.resolve(self.location(name))

    def info(self, name: str) -> fs.FileInfo:
        system, path = self.resolve(name)
        return system.get_file_info(path)

    def exists(self, name: str) -> bool:
        return self.info(name).type != fs.FileType.NotFound

    def entries(self, folder: str) -> list[fs.FileInfo]:
        system, path = self.resolve(folder)
        try:
            return system.get_file_info(fs.FileSelector(path, allow_not_found=True))
        except FileNotFoundError:  # Arrow raises all the same if a rival makes it meanwhile.
            return []

    def open(self, name: str) -> pa.NativeFile:
        system, path = self.resolve(name)
        return system.open_input_file(path)

    def read(self, name: str) -> bytes:
        with self.open(name) as file:
            return file.read()

    @contextmanager
    def create(self, name: str) -> Iterator[pa.NativeFile]:
        """A new file, on the disk by the end of the block, or removed if the block fails."""
        system, path = self.resolve(name)
        try:
            if system.type_name != "s3":  # S3 has no folders to make.
                system.create_dir(posixpath.dirname(path))
            with system.open_output_stream(path, compression=None) as stream:
                yield stream
            self._sync(name)
        except BaseException as error:
            with suppress(OSError):  # The first failure is the one to tell.
                self.delete(name)
            if isinstance(error, OSError) and error.errno in _NO_ROOM:
                raise OSError(
                    f"There is no room left in {self.root} ({os.strerror(error.errno)}). "
                    "Earlier results are intact. Free some space and try again."
                ) from error
            raise

    @contextmanager
    def replace(self, name: str) -> Iterator[pa.NativeFile]:
        """Like `create`, but what was there stays until the new file is whole."""
        draft = self.beside(name)
        with self.create(draft) as stream:
            yield stream
        system, path = self.resolve(name)
        try:
            if system.type_name == "s3":  # pyarrow moves in one request, which S3 caps at 5 GB.
                _s3_client().copy(_s3_object(self.resolve(draft)[1]), **_s3_object(path))
            else:
                system.move(self.resolve(draft)[1], path)
        finally:
            self.delete(draft)

    def create_if_absent(self, name: str, data: bytes) -> bool:
        """Create the file whole, unless it exists. Of two racing calls, one returns True."""
        system, path = self.resolve(name)
        if system.type_name == "s3":
            return _put_if_absent(path, data)
        draft = self.beside(name)
        with self.create(draft) as stream:
            stream.write(data)
        try:
            if self.is_local:
                os.link(self.location(draft), path)
            elif self.exists(name):  # pyarrow has no exclusive create on HDFS; the lease guards.
                return False
            else:
                system.move(self.resolve(draft)[1], path)
        except FileExistsError:
            return False
        finally:
            self.delete(draft)
        self._sync(name)
        return True

    def delete(self, name: str) -> None:
        system, path = self.resolve(name)
        with suppress(FileNotFoundError):
            system.delete_file(path)

    def beside(self, name: str) -> str:
        return posixpath.join(posixpath.dirname(name), unique_name("tmp"))

    def _sync(self, name: str) -> None:
        """A manifest must never outlive, through a power cut, the files that it lists."""
        if self.is_local:
            for path in (self.location(name), os.path.dirname(self.location(name))):
                descriptor = os.open(path, os.O_RDONLY)
                try:
                    os.fsync(descriptor)
                finally:
                    os.close(descriptor)


@contextmanager
def output_file(location: str | os.PathLike[str]) -> Iterator[pa.NativeFile]:
    """A user's output file, replaced only once the new one is whole."""
    folder, name = posixpath.split(locations.absolute(location))
    with Storage(folder).replace(name) as stream:
        yield stream


def _s3_client() -> Any:
    try:
        import boto3
    except ImportError:
        raise InputError("Writing to S3 needs boto3: install the `s3` extra.") from None
    return boto3.client("s3", region_name=os.environ.get("AWS_REGION"))


def _s3_object(path: str) -> dict[str, str]:
    bucket, _, key = path.partition("/")
    return {"Bucket": bucket, "Key": key}


def _put_if_absent(path: str, data: bytes) -> bool:
    client, where = _s3_client(), _s3_object(path)  # pyarrow cannot send If-None-Match.
    try:
        client.put_object(**where, Body=data, IfNoneMatch="*")
    except client.exceptions.NoSuchBucket:
        raise InputError(f"There is no bucket {where['Bucket']}. Create it first.") from None
    except client.exceptions.ClientError as error:
        if error.response["Error"]["Code"] in ("PreconditionFailed", "ConditionalRequestConflict"):
            return False
        raise OSError(f"Cannot write s3://{path}: {error}") from error
    return True
