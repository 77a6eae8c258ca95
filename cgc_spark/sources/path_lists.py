"""A text file with one path a line, absolute or relative to the file's own folder."""

import io
import os
import zlib
from collections.abc import Iterator

from cgc_spark.errors import InputError
from cgc_spark.sources import files, names
from cgc_spark.sources.entries import Entry, broken_entry
from cgc_spark.sources.folders import file_entry
from cgc_spark.sources.source import Source, Unit

_BYTES_PER_SHARE = 1 << 18
_MAX_SHARES = 64


def list_paths(source: Source, unit: Unit) -> Iterator[Entry | Unit]:
    if unit.share is None:
        count = min(_MAX_SHARES, 1 + files.status(source.location).size // _BYTES_PER_SHARE)
        yield from (Unit("list", unit.name, share=(index, count)) for index in range(count))
        return
    # Shares go by hash, so that a repeated line meets its twin and is listed once.
    index, count = unit.share
    seen = set()
    for line in _lines(source.location):
        if zlib.crc32(os.fsencode(line)) % count == index and line not in seen:
            seen.add(line)
            yield _listed(source, line)


def _lines(location: str) -> Iterator[str]:
    with io.TextIOWrapper(files.open_binary(location), "utf-8-sig", "surrogateescape") as text:
        for number, line in enumerate(text, 1):
            if "\0" in line:
                raise InputError(f"{location}, line {number}: not UTF-8 text. Save it as UTF-8.")
            if line.strip():
                yield line.rstrip("\n")


def _listed(source: Source, line: str) -> Entry | Unit:
    problem = ""
    # The line as it stands comes first, since a real name may hold spaces or backslashes.
    for name in dict.fromkeys([line, line.strip().strip('"').replace("\\", "/")]):
        try:
            status = files.status(source.locate(name))
        except (OSError, InputError) as error:
            problem = f"cannot open the listed path: {getattr(error, 'strerror', None) or error}"
            continue
        if not status.is_file:
            return broken_entry(line, "the listed path is not a file")
        if kind := names.container_kind(name):
            return Unit(kind, name)
        entry = file_entry(line, status, ignored=names.is_ignored(name.rpartition("/")[2]))
        return entry if name == line else entry._replace(path=os.fsencode(name))
    return broken_entry(line, problem)
