"""Where images come from, and the pieces in which a source is listed."""

import os
import posixpath
from dataclasses import dataclass
from functools import cached_property

from pyarrow import fs

from cgc_spark import locations
from cgc_spark.errors import InputError
from cgc_spark.sources import names


@dataclass(frozen=True)
class Source:
    """A folder tree, an image, an archive, a Parquet file or a list of paths."""

    location: str
    id_column: str | None = None
    label_column: str | None = None

    @cached_property
    def kind(self) -> names.Kind:
        filesystem, path = locations.resolve(self.location)
        try:
            found = filesystem.get_file_info(os.fsencode(path)).type
        except OSError as error:
            raise InputError(f"Cannot open {self.location}: {error}") from error
        if found == fs.FileType.NotFound:
            raise InputError(f"{self.location} does not exist. Check the path of the images.")
        if found == fs.FileType.Directory:
            return "folder"
        if names.extension(path) in names.PATH_LISTS:
            return "list"
        return names.container_kind(path) or "image"

    def locate(self, name: str) -> str:
        """The absolute location of a file or folder that the listing calls `name`."""
        if self.kind == "folder":
            return f"{self.location.rstrip('/')}/{name}" if name else self.location
        if self.kind != "list":
            return self.location
        if "://" in name or name.startswith(("/", "~/")):
            return locations.absolute(name)
        folder = posixpath.dirname(self.location)
        return f"{folder}/{posixpath.normpath(name)}"


@dataclass(frozen=True)
class Unit:
    """A part of a source that one task can list."""

    kind: names.Kind
    name: str  # relative to the source
    above: tuple[str, ...] = ()  # real paths of the folders that led here, to notice loops
    share: tuple[int, int] | None = None  # (i, n): the i-th of n shares of a path list

    @property
    def is_folder(self) -> bool:
        """Whether it has child units, which are cheap to find."""
        return self.kind == "folder" or (self.kind == "list" and self.share is None)


def open_source(
    location: str | os.PathLike[str], id_column: str | None = None, label_column: str | None = None
) -> Source:
    source = Source(locations.absolute(location), id_column, label_column)
    if source.kind == "image" and names.extension(source.location) in names.SIDECARS:
        raise InputError(
            f"{source.location} holds no images. Give a folder, an image, a tar, zip or Parquet "
            "file, or a .txt file with one path a line."
        )
    return source
