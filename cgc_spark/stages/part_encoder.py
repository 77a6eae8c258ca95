"""Bring each image of a part as far as is asked, starting from the most that is stored of it."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Any

from cgc_spark.errors import RejectedImageError
from cgc_spark.model import NO_DESCRIPTORS, Model
from cgc_spark.sources.reading import read_entries
from cgc_spark.sources.source import Source
from cgc_spark.stages.encoded import Encoded
from cgc_spark.stages.pixels import digest, guarded
from cgc_spark.workspace.manifest import DataFile, Part
from cgc_spark.workspace.storage import Storage
from cgc_spark.workspace.tables import Row, RowFinder


@dataclass(frozen=True)
class Job:
    """What tasks need, broadcast once."""

    storage: Storage
    folder: str
    source: Source | None
    model: Model
    # The fingerprint that each table has under this model.
    fingerprints: dict[str, str]
    # Transforms into this model's features, by the fingerprint of the features that they take.
    transforms: dict[str, Any] = field(default_factory=dict)

    def current(self, part: Part, table: str) -> DataFile | None:
        """The part's file, if it was made by this model."""
        file = part.files.get(table)
        return file if file and file.fingerprint == self.fingerprints.get(table) else None

    def image_worker(self) -> AbstractContextManager[Callable[..., Any]]:
        return guarded(self._from_bytes, self.model.recipe)

    def _from_bytes(self, data: bytes, tables: Collection[str]) -> Encoded | None:
        image = Encoded(self.model.describe(data))
        if not image.descriptors:
            return None
        image.fill(self.model, tables)
        return image


class PartEncoder:
    """`tables` are among descriptors, words and features. Rows are updated in place."""

    def __init__(
        self, job: Job, part: Part, tables: Collection[str], worker: Callable[..., Any]
    ) -> None:
        self._job, self._tables, self._worker = job, frozenset(tables), worker
        self._stored = {
            table: RowFinder(job.storage, job.current(part, table))
            for table in ("descriptors", "words", "features")
        }
        # An image that was empty or rejected under other settings gets another chance.
        self._second_chance = job.current(part, "images") is None
        self.tally: Counter[str] = Counter()

    def encode(self, rows: list[Row]) -> Iterator[tuple[Row, Encoded]]:
        source = self._job.source
        to_read = {row["id"]: row for row in rows if source and self._needs_pixels(row)}
        contents = read_entries(source, to_read.values()) if source else iter(())
        for row in rows:
            image = self._from_file(row, next(contents)) if row["id"] in to_read else None
            if image is None:
                image = self._from_tables(row["id"]) if row["usable"] else Encoded()
            if image.error is not None:
                row["error"] = image.error
            if image.features is not None and image.error is not None and row["status"] == "ok":
                self.tally.update(encoded=1, error_sum=round(image.error))
            yield row, image

    def _needs_pixels(self, row: Row) -> bool:
        if row["status"] == "ok":
            return not self._has_enough(row["id"])
        return row["pending"] or (self._second_chance and row["status"] != "missing")

    def _has_enough(self, image: str) -> bool:
        has = {table for table, rows in self._stored.items() if image in rows}
        encoder = self._job.model.encoder
        if "words" in has and encoder and not encoder.needs_descriptors:
            has.add("features")
        return "descriptors" in has or self._tables <= has

    def _from_tables(self, image_id: str) -> Encoded:
        image = Encoded()
        for table in self._tables:
            if row := self._stored[table].get(image_id):
                image.take(table, row)
        for table in ("words", "descriptors"):
            if any(getattr(image, wanted) is None for wanted in self._tables):
                if getattr(image, table) is None and (row := self._stored[table].get(image_id)):
                    image.take(table, row)
                image.fill(self._job.model, self._tables)
        return image

    def _from_file(self, row: Row, data: bytes | Exception) -> Encoded | None:
        """None when the stored rows are to stay: the file is as it was, or cannot be read now."""
        was_pending, first_look = row["pending"], row["status"] != "ok"
        row["pending"] = False
        self.tally["read"] += first_look
        if was_pending and isinstance(data, bytes):
            before, row["digest"] = row["digest"], digest(data)
            if before == row["digest"] and self._can_reuse(row):
                row.update(status="ok", reason=None)
                return None
        result = self._worker(data, self._tables)
        if isinstance(result, Encoded):
            row.update(status="ok", reason=None, usable=True)
            return result
        if result is None:
            row.update(status="empty", reason=NO_DESCRIPTORS, usable=False, error=None)
            return None
        self.tally.update(rejected=1, read=not first_look)
        row.update(status="rejected", reason=str(result) or type(result).__name__)
        if not isinstance(result, RejectedImageError):
            # With no stamp it is read again next time; with no digest, encoded again.
            row.update(stamp="", digest=None if isinstance(data, bytes) else row["digest"])
        elif was_pending:
            row.update(usable=False, error=None)
        return None

    def _can_reuse(self, row: Row) -> bool:
        if not row["usable"] or not self._has_enough(row["id"]):
            return False
        features = self._stored["features"].get(row["id"])
        return not (features and features["converted"])
