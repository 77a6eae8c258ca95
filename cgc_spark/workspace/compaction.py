"""Join the small parts that nightly runs leave."""

from collections.abc import Iterator

from cgc_spark.workspace.ledger import read_images, write_images
from cgc_spark.workspace.manifest import Part
from cgc_spark.workspace.storage import Storage
from cgc_spark.workspace.tables import new_file, read_groups


def compact(storage: Storage, folder: str, parts: tuple[Part, ...], size: int) -> tuple[Part, ...]:
    """The same rows, with parts of under half `size` images joined."""
    small = [part for part in parts if 2 * _images(part) < size]
    large = [part for part in parts if 2 * _images(part) >= size]
    return (*large, *(_join(storage, folder, group) for group in _groups(small, size)))


def _images(part: Part) -> int:
    return part.files["images"].rows


def _groups(parts: list[Part], size: int) -> Iterator[list[Part]]:
    group: list[Part] = []
    for part in parts:
        if sum(map(_images, group)) + _images(part) > size:
            yield group
            group = []
        group.append(part)
    if group:
        yield group


def _join(storage: Storage, folder: str, parts: list[Part]) -> Part:
    if len(parts) == 1:
        return parts[0]
    files = {}
    for table in sorted({table for part in parts for table in part.files} - {"images"}):
        pieces = [part.files[table] for part in parts if table in part.files]
        with new_file(storage, folder, table, pieces[0].fingerprint) as writer:
            for piece in pieces:
                for group in read_groups(storage, piece):
                    writer.add_table(group)
        files[table] = writer.file
    origins = tuple(sorted({space for part in parts for space in part.origins}))
    rows = [row for part in parts for row in read_images(storage, part)]
    joined = parts[0].but(files=parts[0].files | files, origins=origins)
    return write_images(storage, folder, rows, old=joined)
