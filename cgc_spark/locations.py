"""One file-system layer for local, S3 and HDFS locations."""

import os
import re
from functools import lru_cache
from urllib.parse import unquote, urlsplit

from pyarrow import fs

from cgc_spark.errors import InputError

_URI = re.compile(r"([a-zA-Z][a-zA-Z0-9+]+)://([^/]*)(.*)", re.DOTALL)


def absolute(location: str | os.PathLike[str]) -> str:
    """Spell a location so that it means the same on every executor."""
    text = os.fspath(location)
    if text.startswith("file://"):
        text = unquote(urlsplit(text).path)
    if _URI.match(text):
        return re.sub(r"^s3a://", "s3://", text).rstrip("/")
    return os.path.abspath(os.path.expanduser(text))


def is_local(location: str) -> bool:
    return not _URI.match(location)


def resolve(location: str) -> tuple[fs.FileSystem, str]:
    """The file system and path of an absolute location. The path is never a glob or escaped."""
    uri = _URI.match(location)
    if uri is None:
        return fs.LocalFileSystem(), location
    scheme, host, path = uri.groups()
    if scheme == "s3":
        region = os.environ.get("AWS_REGION") or os.environ.get("AWS_DEFAULT_REGION")
        endpoint = os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL")
        return _s3(host, region, endpoint), host + path
    if scheme in ("hdfs", "viewfs"):
        return _hadoop(f"{scheme}://{host}/"), path
    raise InputError(f"Cannot open {location}: use a local path, s3:// or hdfs://.")


@lru_cache
def _s3(bucket: str, region: str | None, endpoint: str | None) -> fs.FileSystem:
    if region is None and endpoint is None:
        region = fs.resolve_s3_region(bucket)
    return fs.S3FileSystem(region=region, endpoint_override=endpoint)


@lru_cache
def _hadoop(uri: str) -> fs.FileSystem:
    return fs.FileSystem.from_uri(uri)[0]
