"""Files that hold many images."""

from typing import BinaryIO

import pyarrow as pa

from cgc_spark.sources import archives, names
from cgc_spark.sources.parquet_images import ParquetReader
from cgc_spark.sources.source import Source

Container = archives.TarReader | archives.ZipReader | ParquetReader
DAMAGE = (*archives.DAMAGE, pa.ArrowException)


def open_container(source: Source, name: str, stream: BinaryIO) -> Container:
    kind = names.container_kind(name)
    if kind == "parquet":
        return ParquetReader(stream, source)
    return archives.ZipReader(stream) if kind == "zip" else archives.TarReader(stream)


def describe(error: Exception) -> str:
    """The cause on one line."""
    return " ".join(str(getattr(error, "strerror", None) or error).split())
