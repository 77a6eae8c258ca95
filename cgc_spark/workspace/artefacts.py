"""Fitted objects as Parquet: arrays in rows, and their structure as JSON in the file's metadata.

Reading builds only the classes that the caller names, so a file cannot run code.
"""

import dataclasses
import hashlib
import json
from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from cgc_spark.errors import InputError
from cgc_spark.recipe.section import Section
from cgc_spark.workspace.manifest import FORMAT
from cgc_spark.workspace.workspace import check_format

_PIECE_BYTES = 2**26
_SCHEMA = pa.schema([("array", pa.int32()), ("bytes", pa.binary())])


def write_fitted(fitted: Any, stream: pa.NativeFile) -> str:
    """Write the object, and return a hash of its content."""
    arrays: list[np.ndarray] = []
    header = json.dumps({"format": FORMAT, "object": _describe(fitted, arrays)}, sort_keys=True)
    digest = hashlib.sha256(header.encode())
    schema = _SCHEMA.with_metadata({"cgc": header})
    options = {"use_dictionary": False, "write_statistics": False, "write_page_checksum": True}
    with pq.ParquetWriter(stream, schema, compression="none", **options) as writer:
        for number, array in enumerate(arrays):
            data = array.reshape(-1).view(np.uint8)
            digest.update(data.data)
            for start in range(0, len(data), _PIECE_BYTES):
                piece = data[start : start + _PIECE_BYTES].tobytes()
                writer.write_table(pa.table([[number], [piece]], schema=schema))
    return digest.hexdigest()[:20]


def read_fitted(file: pa.NativeFile, name: str, find_class: Callable[[str], Any]) -> Any:
    try:
        parquet = pq.ParquetFile(file, page_checksum_verification=True)
        header = json.loads((parquet.schema_arrow.metadata or {})[b"cgc"])
    except (pa.ArrowInvalid, KeyError):
        raise InputError(f"{name} is not a model or transform written by cgc.") from None
    check_format(name, header["format"])
    contents: dict[int, bytearray] = {}
    for group in range(parquet.num_row_groups):
        piece = parquet.read_row_group(group, use_threads=False)
        content = contents.setdefault(piece["array"][0].as_py(), bytearray())
        content += memoryview(piece["bytes"][0].as_buffer())

    def build(node: Any) -> Any:
        match node:
            case list():
                return tuple(build(item) for item in node)
            case {"array": number, "dtype": dtype, "shape": shape}:
                return np.frombuffer(contents.get(number, b""), dtype).reshape(shape)
            case {"class": kind, "fields": fields}:
                return find_class(kind)(**{key: build(value) for key, value in fields.items()})
        return node

    return build(header["object"])


def _describe(value: Any, arrays: list[np.ndarray]) -> Any:
    if isinstance(value, np.ndarray):
        arrays.append(np.ascontiguousarray(value))
        return {"array": len(arrays) - 1, "dtype": value.dtype.str, "shape": value.shape}
    if isinstance(value, tuple | list):
        return [_describe(item, arrays) for item in value]
    if isinstance(value, Section):
        names = list(type(value).model_fields)
    elif dataclasses.is_dataclass(value):
        names = [field.name for field in dataclasses.fields(value)]
    else:
        return value.item() if isinstance(value, np.generic) else value
    fields = {name: _describe(getattr(value, name), arrays) for name in names}
    return {"class": type(value).__name__, "fields": fields}
