"""Parquet files with one image a row, as img2dataset, Hugging Face and Spark write them."""

from bisect import bisect_right
from collections.abc import Iterator
from itertools import accumulate, repeat
from typing import Any, BinaryIO

import pyarrow as pa
import pyarrow.parquet as pq

from cgc_spark.errors import InputError, RejectedImageError
from cgc_spark.sources import columns, names
from cgc_spark.sources.entries import Entry, check_size, distinct, exact_path
from cgc_spark.sources.parquet_values import as_labels, as_text, class_names
from cgc_spark.sources.source import Source

_IMAGE_NAMES = {"image", "img", "jpg", "jpeg", "png", "webp", "content", "bytes", "imagebytes"}
_BATCH_BYTES = 4 << 20


class ParquetReader:
    def __init__(self, stream: BinaryIO, source: Source) -> None:
        self._source = source
        self._file = pq.ParquetFile(stream, buffer_size=1 << 20, pre_buffer=False)
        self._schema = self._file.schema_arrow
        metadata = self._file.metadata
        groups = [metadata.row_group(index) for index in range(metadata.num_row_groups)]
        self._starts = [0, *accumulate(group.num_rows for group in groups)]
        self._mean_size = sum(group.total_byte_size for group in groups) // (metadata.num_rows or 1)
        self._images = _image_columns(self._schema)
        self._batches: Iterator[pa.RecordBatch] = iter(())
        self._group = -1
        self._batch: Any = []
        self._first = 0  # the row number of the batch's first image

    def entries(self, name: str, stamp: str) -> Iterator[Entry]:
        container, path = names.printable(name), exact_path(name)
        if not self._images:
            if self._source.kind == "parquet":
                raise InputError(f"{container} has no binary column, so it holds no images.")
            yield Entry(container, stamp, ignored=True)  # labels or metadata beside the images
            return
        if len(self._images) > 1:
            raise InputError(
                f"{container} has the binary columns {', '.join(self._images)}. "
                "Name the one with the images 'image'."
            )
        rows = zip(self._ids(container), self._labels(container), self._problems(), strict=False)
        size = self._mean_size
        for row, (unique, labels, problem) in enumerate(rows):
            yield Entry(
                unique, f"{stamp}:{row}", container, row, size, labels, False, path, problem
            )

    def read(self, offset: int, size: int) -> bytes:
        if offset >= self._starts[-1] or not self._images:
            raise OSError("the Parquet file changed after it was listed")
        group = bisect_right(self._starts, offset) - 1
        if group != self._group or offset < self._first:
            rows = min(64, 1 + _BATCH_BYTES // (self._mean_size + 1))
            self._batches = self._file.iter_batches(rows, [group], self._images, use_threads=False)
            self._first, self._batch = self._starts[group], []
        self._group = -1  # start the group again if it fails part way
        while offset >= self._first + len(self._batch):
            self._first += len(self._batch)
            self._batch = _leaf(next(self._batches).column(0))
        self._group = group
        cell = self._batch[offset - self._first]
        if not cell.is_valid:
            raise RejectedImageError("the row holds no image bytes")
        check_size(cell.as_buffer().size)
        return cell.as_py()

    def _values(self, column: str) -> Iterator[Any]:
        for batch in self._file.iter_batches(columns=[column], use_threads=False):
            yield from _leaf(batch.column(0)).to_pylist()

    def _ids(self, container: str) -> Iterator[str]:
        others = [field.name for field in self._schema if not _holds_bytes(field.type)]
        is_download = {"key", "url", "status"} <= set(others)
        candidates = ["key"] if is_download else columns.named(others, columns.ID_NAMES)
        column = columns.choose(
            self._schema.names, self._source.id_column, candidates, "--id-column", container
        )
        if column is not None:
            given = map(as_text, self._values(column))
            return distinct(text or f"{container}/{row}" for row, text in enumerate(given))
        # Without an id column, rows are named like archive members: file names repeat in shards.
        inner = self._images[0].removesuffix(".bytes") + ".path"
        if any(leaf.path == inner for leaf in self._file.schema):
            given = map(as_text, self._values(inner))
            return distinct(f"{container}/{text or row}" for row, text in enumerate(given))
        return (f"{container}/{row}" for row in range(self._starts[-1]))

    def _labels(self, container: str) -> Iterator[list[str] | None]:
        classes = class_names(self._schema)
        candidates = columns.named(self._schema.names, columns.LABEL_NAMES) or list(classes)
        column = columns.choose(
            self._schema.names, self._source.label_column, candidates, "--label-column", container
        )
        if column is None:
            return repeat(None)
        return (as_labels(value, classes.get(column)) for value in self._values(column))

    def _problems(self) -> Iterator[str | None]:
        if not {"status", "error_message"} <= set(self._schema.names):
            return repeat(None)
        outcomes = zip(self._values("status"), self._values("error_message"), strict=True)
        return (
            f"{status}: {error}" if str(status).startswith("failed") else None
            for status, error in outcomes
        )


def _is_binary(kind: pa.DataType) -> bool:
    return kind in (pa.binary(), pa.large_binary(), pa.binary_view())


def _holds_bytes(kind: pa.DataType) -> bool:
    if pa.types.is_struct(kind):
        return any(field.name == "bytes" and _is_binary(field.type) for field in kind)
    return _is_binary(kind)


def _image_columns(schema: pa.Schema) -> list[str]:
    binary = [field.name for field in schema if _holds_bytes(field.type)]
    return [
        name if _is_binary(schema.field(name).type) else f"{name}.bytes"
        for name in columns.named(binary, _IMAGE_NAMES) or binary
    ]


def _leaf(values: pa.Array) -> pa.Array:
    """A nested column that is asked for by its path arrives inside its struct."""
    return values.flatten()[0] if pa.types.is_struct(values.type) else values
