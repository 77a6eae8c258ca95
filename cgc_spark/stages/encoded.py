"""One image on its way from descriptors to features, and its rows in the tables."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from cgc_spark.coding.codebook import Words
from cgc_spark.model import Model
from cgc_spark.vision.descriptors import WIDTH, Descriptors, Layout
from cgc_spark.workspace.tables import Row


@dataclass
class Encoded:
    descriptors: Descriptors | None = None
    words: Words | None = None
    features: np.ndarray | None = None
    error: float | None = None
    converted: bool = False

    def fill(self, model: Model, tables: Collection[str]) -> None:
        """Work out what `tables` need from what is here, and let go of bulky descriptors."""
        if "words" in tables and self.words is None and self.descriptors and model.codebook:
            self.words = model.codebook.words(self.descriptors)
            self.error = self.words.error
        encoder = model.encoder if "features" in tables and self.features is None else None
        if encoder and (self.descriptors or (self.words and not encoder.needs_descriptors)):
            self.features, self.error = encoder.encode(self.descriptors, self.words)
        if "descriptors" not in tables:
            self.descriptors = None

    def take(self, table: str, row: Row) -> None:
        if table == "features":
            self.features, self.converted = row["features"], row["converted"]
        elif table == "words":
            self.words = stored_words(row)
        else:
            values = np.frombuffer(row["descriptors"], np.uint8).reshape(-1, WIDTH)
            self.descriptors = Descriptors(_stored_layout(row), values)

    def row(self, table: str) -> Row | None:
        if table == "features" and self.features is not None:
            return {"features": self.features, "converted": self.converted}
        if table == "words" and self.words:
            ids = self.words.ids.astype("<u2").tobytes()
            return _layout_row(self.words.layout) | {"words": ids, "error": self.words.error}
        if table == "descriptors" and self.descriptors:
            values = self.descriptors.values.tobytes()
            return _layout_row(self.descriptors.layout) | {"descriptors": values}
        return None


def stored_words(row: Row) -> Words:
    # Copies are writable, like fresh arrays, and so spare each kernel a second compilation.
    return Words(_stored_layout(row), np.frombuffer(row["words"], "<u2").copy(), row["error"])


def _stored_layout(row: Row) -> Layout:
    xy = np.frombuffer(row["xy"], "<f4").reshape(-1, 2).copy()
    return Layout(xy, row["height"], row["width"], tuple(map(tuple, row["grids"])))


def _layout_row(layout: Layout) -> Row:
    xy = layout.xy.astype("<f4").tobytes()
    return {"xy": xy, "height": layout.height, "width": layout.width, "grids": layout.grids}
