"""Listing one folder."""

import os
from collections.abc import Iterator

from pyarrow import fs

from cgc_spark import locations
from cgc_spark.errors import InputError
from cgc_spark.sources import files, names
from cgc_spark.sources.entries import Entry, broken_entry, exact_path
from cgc_spark.sources.source import Source, Unit


def list_folder(source: Source, unit: Unit, *, with_files: bool) -> Iterator[Entry | Unit]:
    location = source.locate(unit.name)
    prefix = f"{unit.name}/" if unit.name else ""
    try:
        if locations.is_local(location):
            yield from _list_local(location, prefix, unit.above, with_files)
        else:
            yield from _list_remote(location, prefix)
    except OSError as error:
        raise InputError(
            f"Cannot list the folder {names.printable(location)}: {error.strerror or error}. "
            "Make it readable, or move it out of the source."
        ) from error


def file_entry(name: str, status: files.Status, *, ignored: bool) -> Entry:
    return Entry(
        names.printable(name),
        status.stamp,
        size=status.size,
        ignored=ignored or not status.is_file,
        path=exact_path(name),
    )


def _container(name: str) -> Unit | None:
    kind = names.container_kind(name)
    return Unit(kind, name) if kind and not names.is_ignored(name) else None


def _list_local(
    folder: str, prefix: str, above: tuple[str, ...], with_files: bool
) -> Iterator[Entry | Unit]:
    if os.path.exists(os.path.join(folder, names.WORKSPACE_MARKER)):
        return
    above = (*above, os.path.realpath(folder))
    with os.scandir(folder) as children:
        for child in children:
            name = prefix + child.name
            if os.path.isdir(child.path) if child.is_symlink() else child.is_dir():
                if child.is_symlink() and _leads_back(child.path, above):
                    yield Entry(names.printable(name), "loop", ignored=True)
                else:
                    yield Unit("folder", name, above)
            elif container := _container(name):
                yield container
            elif with_files:
                yield _local_file(child, name)


def _leads_back(link: str, above: tuple[str, ...]) -> bool:
    target = os.path.join(os.path.realpath(link), "")
    return any(os.path.join(folder, "").startswith(target) for folder in above)


def _local_file(child: os.DirEntry[str], name: str) -> Entry:
    ignored = names.is_ignored(name)
    try:
        return file_entry(name, files.status(child.path), ignored=ignored)
    except OSError as error:
        what = "broken link" if child.is_symlink() else "cannot open the file"
        return broken_entry(name, f"{what}: {error.strerror}")._replace(ignored=ignored)


def _list_remote(folder: str, prefix: str) -> Iterator[Entry | Unit]:
    filesystem, path = locations.resolve(folder)
    children = filesystem.get_file_info(fs.FileSelector(path))
    if any(child.base_name == names.WORKSPACE_MARKER for child in children):
        return
    for child in children:
        name = prefix + child.base_name
        if child.type == fs.FileType.Directory:
            yield Unit("folder", name)
        else:
            yield _container(name) or file_entry(
                name, files.remote_status(child), ignored=names.is_ignored(name)
            )
