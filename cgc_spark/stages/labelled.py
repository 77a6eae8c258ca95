"""A part's training images with their features."""

from collections.abc import Iterator
from itertools import islice

import numpy as np

from cgc_spark.workspace.ledger import may_train, read_images
from cgc_spark.workspace.manifest import Part
from cgc_spark.workspace.storage import Storage
from cgc_spark.workspace.tables import Row, RowFinder

_BATCH_ROWS = 32


def labelled_rows(storage: Storage, part: Part) -> Iterator[tuple[list[Row], np.ndarray]]:
    features = RowFinder(storage, part.files["features"])
    rows = filter(may_train, read_images(storage, part))
    while batch := list(islice(rows, _BATCH_ROWS)):
        yield batch, np.stack([features[row["id"]]["features"] for row in batch])
