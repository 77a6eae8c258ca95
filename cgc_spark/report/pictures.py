"""The source's images, where they are still the ones that were encoded, and `data:` addresses."""

import base64
import io
import time
from collections.abc import Iterator
from contextlib import suppress

import numpy as np
from PIL import Image

from cgc_spark.errors import InputError, RejectedImageError
from cgc_spark.sources.reading import read_entries
from cgc_spark.sources.source import Source
from cgc_spark.stages.pixels import digest
from cgc_spark.vision.decode import decode
from cgc_spark.workspace.manifest import Inputs
from cgc_spark.workspace.tables import Row

_THUMBNAIL_SIDE = 160
# Huge images or a slow source give fewer pictures, and not a slow report.
_READING_SECONDS = 20


def address(pixels: np.ndarray, kind: str = "jpeg") -> str:
    stream = io.BytesIO()
    Image.fromarray(pixels).save(stream, kind)
    return f"data:image/{kind};base64,{base64.b64encode(stream.getvalue()).decode()}"


class Originals:
    """`lost` holds the ids that were asked for, and are gone or changed."""

    def __init__(self, inputs: Inputs) -> None:
        self._inputs = inputs
        self.lost: set[str] = set()

    def read(self, rows: list[Row], long_side: int) -> Iterator[tuple[Row, np.ndarray]]:
        """Grey pixels, as the model sees them."""
        if self._inputs.source is None:
            return
        source = Source(self._inputs.source, self._inputs.id_column, self._inputs.label_column)
        rows = sorted(rows, key=lambda row: (row["container"], row["offset"]))
        deadline = time.monotonic() + _READING_SECONDS
        try:
            for row, data in zip(rows, read_entries(source, rows), strict=True):
                if not isinstance(data, bytes) or digest(data) != row["digest"]:
                    self.lost.add(row["id"])
                else:
                    with suppress(RejectedImageError):  # Its decoder may not be installed here.
                        yield row, decode(data, long_side=long_side)
                if time.monotonic() > deadline:
                    return
        except InputError:  # The whole source is gone.
            self.lost.update(row["id"] for row in rows)

    def thumbnails(self, rows: list[Row]) -> dict[str, str]:
        return {row["id"]: address(grey) for row, grey in self.read(rows, _THUMBNAIL_SIDE)}
