"""Tar and zip files, read in place. Member names are only ever used as ids."""

import lzma
import posixpath
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import suppress
from typing import BinaryIO, Self

from cgc_spark.errors import RejectedImageError
from cgc_spark.sources import names
from cgc_spark.sources.entries import Entry, distinct, exact_path
from cgc_spark.sources.label_cells import tidy_labels

DAMAGE = (tarfile.TarError, zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, ValueError)
_MAX_CLASS_BYTES = 1024
_ZIP_UTF8_FLAG = 0x800
_ZIP_ENCRYPTED_FLAG = 0x1


class _StrictHeader(tarfile.TarInfo):
    """tarfile takes a damaged header for the end of the archive, which would hide the rest."""

    @classmethod
    def fromtarfile(cls, archive: tarfile.TarFile) -> Self:
        try:
            return super().fromtarfile(archive)
        except tarfile.HeaderError as error:
            if type(error).__name__ in ("InvalidHeaderError", "TruncatedHeaderError"):
                raise tarfile.ReadError(str(error)) from error
            raise


class TarReader:
    """Offsets count uncompressed bytes, so a compressed tar is quick only when read in order."""

    def __init__(self, stream: BinaryIO) -> None:
        self._tar = tarfile.open(fileobj=stream, tarinfo=_StrictHeader, ignore_zeros=True)  # noqa: SIM115

    def entries(self, name: str, stamp: str) -> Iterator[Entry]:
        """Yields the members before any damage, and then raises."""
        members: list[Entry] = []
        classes: dict[str, list[str]] = {}
        try:
            self._scan(stamp, members, classes)
        except (*DAMAGE, OSError):
            yield from _finish(name, members, classes)
            raise
        yield from _finish(name, members, classes)

    def _scan(self, stamp: str, members: list[Entry], classes: dict[str, list[str]]) -> None:
        links = {}
        while (info := self._tar.next()) is not None:
            self._tar.members.clear()  # type: ignore[attr-defined]  # it keeps every header
            if info.isdir():
                continue
            name = _member_name(info.name)
            entry = Entry(name, f"{stamp}:{info.offset}", offset=info.offset_data, size=info.size)
            if info.issym() or info.islnk():
                start = posixpath.dirname(name) if info.issym() else ""
                links[len(members)] = posixpath.normpath(posixpath.join(start, info.linkname))
                entry = entry._replace(problem="a link to a file outside the archive")
            elif not info.isfile() or info.issparse():
                entry = entry._replace(problem="not a plain file in its archive")
            elif _is_class_file(entry):
                classes[_sample_key(name)] = _class_names(self.read(entry.offset, entry.size))
            members.append(entry)
        by_name = {member.id: member for member in members} if links else {}
        for index, target in links.items():
            if target in by_name:
                members[index] = by_name[target]._replace(id=members[index].id)

    def read(self, offset: int, size: int) -> bytes:
        stream = self._tar.fileobj
        assert stream is not None
        stream.seek(offset)
        data = stream.read(size)
        if len(data) < size:
            raise EOFError("it ends in the middle of this member")
        return data


class ZipReader:
    def __init__(self, stream: BinaryIO) -> None:
        self._zip = zipfile.ZipFile(stream)
        self._members = {info.header_offset: info for info in self._zip.infolist()}

    def entries(self, name: str, stamp: str) -> Iterator[Entry]:
        members, classes = [], {}
        for offset, info in self._members.items():
            member = _zip_name(info)
            if not member or member.endswith("/"):
                continue
            entry = Entry(member, f"{info.file_size}:{info.CRC:08x}", "", offset, info.file_size)
            if info.flag_bits & _ZIP_ENCRYPTED_FLAG:
                problem = "encrypted zip member: unpack the archive first"
                entry = entry._replace(stamp="encrypted", problem=problem)
            elif _is_class_file(entry):
                classes[_sample_key(member)] = _class_names(self.read(offset, entry.size))
            members.append(entry)
        return _finish(name, members, classes)

    def read(self, offset: int, size: int) -> bytes:
        info = self._members.get(offset)
        if info is None or info.file_size != size:
            raise OSError("the archive changed after it was listed")
        try:
            with self._zip.open(info) as member:
                return member.read(size + 1)  # a bounded read: the header may understate the size
        except NotImplementedError as error:
            raise RejectedImageError(f"{error}: unpack the zip first") from error


def _member_name(name: str) -> str:
    while name.startswith(("./", "/")):
        name = name.partition("/")[2]
    return name


def _zip_name(info: zipfile.ZipInfo) -> str:
    name = info.filename
    if not info.flag_bits & _ZIP_UTF8_FLAG:
        with suppress(UnicodeError):  # macOS and Info-ZIP write UTF-8 without setting the flag
            name = name.encode("cp437").decode()
    return _member_name(name.replace("\\", "/") if info.create_system == 0 else name)


def _is_class_file(entry: Entry) -> bool:
    return entry.id.endswith(".cls") and entry.size <= _MAX_CLASS_BYTES


def _class_names(data: bytes) -> list[str]:
    return tidy_labels(data.decode(errors="replace").splitlines())


def _sample_key(member: str) -> str:
    """WebDataset groups the files whose names differ only in their extension."""
    return posixpath.splitext(member)[0]


def _finish(archive: str, members: list[Entry], classes: dict[str, list[str]]) -> Iterator[Entry]:
    container, path = names.printable(archive), exact_path(archive)
    ids = distinct(names.printable(member.id) for member in members)
    for unique, member in zip(ids, members, strict=True):
        nested = names.container_kind(member.id)
        yield member._replace(
            id=f"{container}/{unique}",
            container=container,
            path=path,
            labels=classes.get(_sample_key(member.id)),
            ignored=names.is_ignored(member.id),
            problem=f"a {nested} file inside an archive: unpack it" if nested else member.problem,
        )
