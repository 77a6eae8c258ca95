"""The tables' columns, and their Parquet files row by row."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from cgc_spark.workspace.manifest import DataFile
from cgc_spark.workspace.storage import Storage, unique_name

Row = dict[str, Any]

VECTOR = pa.list_(pa.float32())
_TEXTS = pa.list_(pa.string())
_ID = [("id", pa.string())]
_LAYOUT = [("height", pa.int32()), ("width", pa.int32()), ("grids", pa.list_(pa.list_(pa.int32())))]
SCHEMAS = {
    "images": pa.schema(
        [
            *_ID,
            ("status", pa.string()),
            ("reason", pa.string()),
            ("labels", _TEXTS),
            ("split", pa.string()),
            ("digest", pa.string()),
            ("usable", pa.bool_()),
            ("error", pa.float32()),
            ("pending", pa.bool_()),
            ("stamp", pa.string()),
            ("container", pa.string()),
            ("offset", pa.int64()),
            ("size", pa.int64()),
            ("path", pa.binary()),
            ("problem", pa.string()),
        ]
    ),
    "descriptors": pa.schema([*_ID, ("xy", pa.binary()), ("descriptors", pa.binary()), *_LAYOUT]),
    "words": pa.schema(
        [*_ID, ("xy", pa.binary()), ("words", pa.binary()), ("error", pa.float64()), *_LAYOUT]
    ),
    "features": pa.schema([*_ID, ("features", VECTOR), ("converted", pa.bool_())]),
    "originals": pa.schema([*_ID, ("features", VECTOR), ("space", pa.string())]),
    "predictions": pa.schema(
        [
            *_ID,
            ("label", pa.string()),
            ("labels", _TEXTS),
            ("scores", pa.map_(pa.string(), pa.float32())),
        ]
    ),
}
# Readers hold one row group at a time.
_GROUP_BYTES = 2**23


def parquet_writer(stream: pa.NativeFile, schema: pa.Schema) -> pq.ParquetWriter:
    return pq.ParquetWriter(
        stream,
        schema,
        compression="zstd",
        compression_level=1,
        use_dictionary=False,
        write_statistics=["id"],
        write_page_checksum=True,
    )


def open_parquet(storage: Storage, file: DataFile) -> pq.ParquetFile:
    return pq.ParquetFile(storage.open(file.path), page_checksum_verification=True)


def read_table(storage: Storage, file: DataFile, columns: list[str] | None = None) -> pa.Table:
    return open_parquet(storage, file).read(columns, use_threads=False)


def read_groups(
    storage: Storage, file: DataFile, columns: list[str] | None = None
) -> Iterator[pa.Table]:
    parquet = open_parquet(storage, file)
    for group in range(parquet.num_row_groups):
        yield parquet.read_row_group(group, columns, use_threads=False)


def vector_column(vectors: list[np.ndarray] | np.ndarray) -> pa.Array:
    ends = np.cumsum([0, *map(len, vectors)], dtype=np.int32)
    return pa.ListArray.from_arrays(ends, np.concatenate(vectors, dtype=np.float32), type=VECTOR)


def vector_matrix(column: pa.ChunkedArray) -> np.ndarray:
    """Vectors of one length as a 2-D array."""
    return column.combine_chunks().flatten().to_numpy().reshape(len(column), -1)


class TableWriter:
    """Rows for one file. `file` describes it once it is closed."""

    file: DataFile

    def __init__(self, schema: pa.Schema, write: Callable[[pa.Table], None]) -> None:
        self._schema, self._write = schema, write
        self._rows: list[Row] = []
        self._bytes = self.count = 0

    def add(self, row: Row) -> None:
        self._rows.append(row)
        self._bytes += sum(
            len(value) * getattr(value, "itemsize", 1)
            for value in row.values()
            if isinstance(value, bytes | np.ndarray)
        )
        if self._bytes >= _GROUP_BYTES:
            self.flush()

    def add_table(self, table: pa.Table) -> None:
        self.flush()
        if len(table):
            self._write(table.select(self._schema.names).cast(self._schema))
            self.count += len(table)

    def flush(self) -> None:
        rows, self._rows, self._bytes = self._rows, [], 0
        if rows:
            columns = [_column([row[f.name] for row in rows], f.type) for f in self._schema]
            self.add_table(pa.table(columns, schema=self._schema))


def _column(values: list[Any], kind: pa.DataType) -> pa.Array:
    return vector_column(values) if kind == VECTOR else pa.array(values, kind)


@contextmanager
def new_file(storage: Storage, folder: str, table: str, fingerprint: str) -> Iterator[TableWriter]:
    """Each attempt of a task writes under a name of its own, so none can double another's rows."""
    path = f"{folder}/{table}/{unique_name('parquet')}"
    with storage.create(path) as stream:
        with parquet_writer(stream, SCHEMAS[table]) as parquet:
            writer = TableWriter(SCHEMAS[table], parquet.write_table)
            yield writer
            writer.flush()
        size = stream.tell()
    writer.file = DataFile(path=path, fingerprint=fingerprint, rows=writer.count, bytes=size)


class RowFinder:
    """A file's rows by id. Quick when they are asked for in the file's order."""

    def __init__(self, storage: Storage, file: DataFile | None) -> None:
        self._places: dict[str, tuple[int, int]] = {}
        self._group = -1
        if file is None:
            return
        self._parquet = open_parquet(storage, file)
        for group in range(self._parquet.num_row_groups):
            ids = self._parquet.read_row_group(group, ["id"], use_threads=False)["id"].to_pylist()
            self._places.update({image: (group, index) for index, image in enumerate(ids)})

    def __contains__(self, image: str) -> bool:
        return image in self._places

    def get(self, image: str) -> Row | None:
        return self[image] if image in self._places else None

    def __getitem__(self, image: str) -> Row:
        group, index = self._places[image]
        if group != self._group:
            table = self._parquet.read_row_group(group, use_threads=False)
            self._group, self._columns = (
                group,
                dict(zip(table.column_names, table.columns, strict=True)),
            )
        return {name: _value(column[index]) for name, column in self._columns.items()}


def _value(cell: pa.Scalar) -> Any:
    return cell.values.to_numpy() if cell.type == VECTOR else cell.as_py()
