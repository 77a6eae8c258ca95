"""The bytes of listed entries."""

import os
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from itertools import groupby, islice
from typing import Any

from cgc_spark import locations
from cgc_spark.errors import RejectedImageError
from cgc_spark.sources import files
from cgc_spark.sources.containers import DAMAGE, Container, describe, open_container
from cgc_spark.sources.entries import check_size
from cgc_spark.sources.source import Source

_REQUESTS, _BATCH_BYTES = 32, 2**27


def read_entries(
    source: Source, entries: Iterable[Mapping[str, Any]]
) -> Iterator[bytes | Exception]:
    """One result for each row of ENTRY_SCHEMA, in order; quickest by container, then offset.

    A lasting fault gives a RejectedImageError, and one that may pass gives an OSError.
    """
    for container, run in groupby(entries, key=lambda entry: entry["container"]):
        with ExitStack() as open_files:
            reader = _Reader(source, open_files)
            if container or locations.is_local(source.location):
                yield from map(reader.outcome, run)
            else:
                yield from _read_together(reader, run)


def _read_together(
    reader: "_Reader", entries: Iterator[Mapping[str, Any]]
) -> Iterator[bytes | Exception]:
    """A request to an object store takes ten times as long as encoding the image does."""
    while batch := list(islice(entries, _REQUESTS)):
        if sum(entry["size"] for entry in batch) > _BATCH_BYTES:
            yield from map(reader.outcome, batch)
            continue
        with ThreadPoolExecutor(_REQUESTS) as pool:  # Gone again before the caller forks.
            outcomes = list(pool.map(reader.outcome, batch))
        yield from outcomes


class _Reader:
    """Reads plain files, or the members of one container, which it opens when first needed."""

    def __init__(self, source: Source, open_files: ExitStack) -> None:
        self._source = source
        self._open_files = open_files
        self._container: Container | None = None

    def outcome(self, entry: Mapping[str, Any]) -> bytes | Exception:
        try:
            return self._read(entry)
        except (RejectedImageError, OSError) as error:
            return error
        except DAMAGE as error:
            return RejectedImageError(f"{entry['container']} is damaged: {describe(error)}")

    def _read(self, entry: Mapping[str, Any]) -> bytes:
        if entry["problem"]:
            raise RejectedImageError(entry["problem"])
        check_size(entry["size"])
        name = os.fsdecode(entry["path"] or entry["container"] or entry["id"])
        if not entry["container"]:
            with files.open_binary(self._source.locate(name)) as stream:
                size = stream.seek(0, os.SEEK_END)  # it may have grown since it was listed
                check_size(size)
                stream.seek(0)
                return stream.read(size)
        if self._container is None:
            self._open_files.close()  # the stream of an attempt that failed
            stream = self._open_files.enter_context(files.open_binary(self._source.locate(name)))
            self._container = open_container(self._source, name, stream)
        return self._container.read(entry["offset"], entry["size"])
