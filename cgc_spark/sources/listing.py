"""A source as a tree of units, each of which lists into tables of entries and child units."""

import posixpath
from collections.abc import Iterator

import pyarrow as pa

from cgc_spark.errors import RejectedImageError
from cgc_spark.sources import files
from cgc_spark.sources.containers import DAMAGE, describe, open_container
from cgc_spark.sources.entries import ENTRY_SCHEMA, ROWS_PER_TABLE, Entry, broken_entry, to_table
from cgc_spark.sources.folders import file_entry, list_folder
from cgc_spark.sources.path_lists import list_paths
from cgc_spark.sources.source import Source, Unit, open_source

__all__ = [
    "ENTRY_SCHEMA",
    "Source",
    "Unit",
    "list_tree",
    "list_unit",
    "open_source",
    "root_unit",
    "subunits",
]


def root_unit(source: Source) -> Unit:
    return Unit(source.kind, "" if source.kind == "folder" else posixpath.basename(source.location))


def list_unit(source: Source, unit: Unit, *, descend: bool = True) -> Iterator[pa.Table | Unit]:
    """The unit's own entries and, unless `descend` is false, its child units. In no set order."""
    rows: list[Entry] = []
    for item in _items(source, unit, with_files=True):
        if isinstance(item, Unit):
            if descend:
                yield item
            continue
        rows.append(item)
        if len(rows) == ROWS_PER_TABLE:
            yield to_table(rows)
            rows = []
    if rows:
        yield to_table(rows)


def subunits(source: Source, unit: Unit) -> list[Unit]:
    """The child units of `list_unit`, without a look at each file."""
    if unit.kind not in ("folder", "list"):
        return []
    children = (item for item in _items(source, unit, with_files=False) if isinstance(item, Unit))
    return sorted(children, key=lambda child: child.name)


def list_tree(source: Source, unit: Unit) -> Iterator[pa.Table]:
    """The entries of a unit and of everything below it."""
    waiting = [unit]
    while waiting:
        for item in list_unit(source, waiting.pop()):
            if isinstance(item, Unit):
                waiting.append(item)
            else:
                yield item


def _items(source: Source, unit: Unit, *, with_files: bool) -> Iterator[Entry | Unit]:
    if unit.kind == "folder":
        return list_folder(source, unit, with_files=with_files)
    if unit.kind == "list":
        return list_paths(source, unit)
    if unit.kind == "image":
        return iter([file_entry(unit.name, files.status(source.location), ignored=False)])
    return _members(source, unit)


def _members(source: Source, unit: Unit) -> Iterator[Entry]:
    location = source.locate(unit.name)
    try:
        stamp = files.status(location).stamp
        with files.open_binary(location) as stream:
            yield from open_container(source, unit.name, stream).entries(unit.name, stamp)
    except (*DAMAGE, OSError, RejectedImageError) as error:
        yield broken_entry(unit.name, f"cannot read this {unit.kind} file: {describe(error)}")
