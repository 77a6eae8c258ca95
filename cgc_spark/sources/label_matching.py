"""Which row of a label file speaks of which image."""

import re
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cgc_spark.errors import InputError
from cgc_spark.sources import names
from cgc_spark.sources.label_cells import tidy

_ENDINGS = re.compile(f"(?:{names.IMAGE_ENDING})+$")

Names = dict[int, str]  # by row


def with_plain_slashes(name: str) -> str:
    if "\\" not in name and "./" not in name and "//" not in name:
        return name
    return "/".join(part for part in name.replace("\\", "/").split("/") if part not in ("", "."))


def match_keys(ids: pa.Array) -> pa.Array:
    """A key that is equal for any label id and image id that `match_labels` may pair."""
    bases = (_normal(name).rpartition("/")[2] for name in ids.to_pylist())
    return pa.array([_ENDINGS.sub("", base) for base in bases], pa.string())


def match_labels(image_ids: pa.Array, labels: pa.Table, path: str) -> pa.Array:
    """For each image, its row in `labels` or null.

    The closest spelling wins: exact, then normalised, then with leading folders or the extension
    missing on one side. A row that is taken is not offered to other images.
    """
    label_ids = labels["id"].cast(pa.string()).combine_chunks()
    exact = pc.index_in(image_ids.cast(pa.string()), value_set=label_ids)
    found = np.array(exact.fill_null(-1), np.int64)
    spare = np.setdiff1d(np.arange(len(labels)), found)
    if len(spare):
        _Matcher(image_ids.to_pylist(), labels, path, found, spare).run()
    return pa.array(found, mask=found < 0)


class _Matcher:
    """Fills in `found` from the rows that no image matches exactly."""

    def __init__(
        self, ids: list[str], labels: pa.Table, path: str, found: np.ndarray, spare: np.ndarray
    ) -> None:
        self._ids, self._labels, self._path, self._found = ids, labels, path, found
        self._normal_ids = [_normal(name) for name in ids]
        self._images = {at: self._normal_ids[at] for at in np.flatnonzero(found < 0).tolist()}
        spelled = labels["id"].take(spare).to_pylist()
        self._rows = dict(zip(spare.tolist(), map(_normal, spelled), strict=True))

    def run(self) -> None:
        self._drop_respellings()
        self._pair(self._images, self._rows)
        self._pair(_stems(self._images), self._rows)
        self._pair(self._images, _stems(self._rows))

    def _drop_respellings(self) -> None:
        """Set aside rows that repeat another in a different Unicode form."""
        taken = {
            name: row
            for name, row in zip(self._normal_ids, self._found.tolist(), strict=True)
            if row >= 0
        }
        wanted = set(self._images.values())
        for row, name in list(self._rows.items()):
            first = taken.setdefault(name, row)
            if first != row and (first in self._rows or name not in wanted):
                if self._cell("labels", row) != self._cell("labels", first):
                    raise self._fault(
                        row,
                        f"conflicts with line {self._cell('line', first)}, which gives it other "
                        "labels. Keep one of the rows.",
                    )
                del self._rows[row]

    def _pair(self, images: Names, rows: Names) -> None:
        for suffixes, image_is_longer in ((False, True), (True, True), (True, False)):
            images = {at: name for at, name in images.items() if at in self._images}
            rows = {row: name for row, name in rows.items() if row in self._rows}
            if not images or not rows:
                return
            if image_is_longer:
                self._take(_pairs(images, rows, suffixes))
            else:
                self._take((image, row) for row, image in _pairs(rows, images, suffixes))

    def _take(self, pairs: Iterator[tuple[int, int]]) -> None:
        image_of: dict[int, int] = {}
        for image, row in pairs:
            if row in image_of:
                both = f"{self._ids[image_of[row]]!r} and {self._ids[image]!r}"
                raise self._fault(row, f"matches both {both}. Write its whole id.")
            if image not in self._images:
                other = self._cell("line", int(self._found[image]))
                raise self._fault(
                    row, f"and line {other} both match {self._ids[image]!r}. Write its exact id."
                )
            image_of[row], self._found[image] = image, row
            del self._images[image], self._rows[row]

    def _cell(self, column: str, row: int) -> object:
        return self._labels[column][row].as_py()

    def _fault(self, row: int, message: str) -> InputError:
        line, name = self._cell("line", row), self._cell("id", row)
        return InputError(f"{self._path}, line {line}: {name!r} {message}")


def _normal(name: str) -> str:
    return with_plain_slashes(tidy(name)).lstrip("/")


def _stems(by_row: Names) -> Names:
    stems = ((row, name, names.without_image_ending(name)) for row, name in by_row.items())
    return {row: stem for row, name, stem in stems if stem != name}


def _pairs(long: Names, short: Names, suffixes: bool) -> Iterator[tuple[int, int]]:
    """Each long name with the short ones that equal it, or else its longest path suffix."""
    index: dict[str, list[int]] = {}
    for row, name in short.items():
        index.setdefault(name, []).append(row)
    for row, name in long.items():
        while suffixes and name and name not in index:
            name = name.partition("/")[2]
        for other in index.get(name, ()) if name else ():
            yield row, other
