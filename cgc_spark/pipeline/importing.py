"""Take in features, and their codebook, made elsewhere. It needs no Java."""

import hashlib
from collections.abc import Iterator
from itertools import chain, count, islice
from typing import Any

import numpy as np

from cgc_spark import fitted
from cgc_spark.coding.codebook import Codebook
from cgc_spark.coding.pooling import cell_count
from cgc_spark.errors import InputError
from cgc_spark.recipe.loading import Overrides, RecipeName, load_recipe
from cgc_spark.recipe.recipe import Recipe
from cgc_spark.sources.matrices import read_ids, read_matrix
from cgc_spark.workspace.ledger import image_row, write_images
from cgc_spark.workspace.manifest import (
    ImportedSpace,
    Inputs,
    ModelRecord,
    Part,
    Snapshot,
    fingerprint,
)
from cgc_spark.workspace.storage import Storage
from cgc_spark.workspace.tables import new_file
from cgc_spark.workspace.workspace import DATA, Location, Workspace

_PLAIN_HISTOGRAMS = {"encoding.norm": "l1"}
_PART_VALUES, _PART_ROWS = 2**23, 2**14


def import_features(
    features: Location,
    workspace: Location,
    *,
    codebook: Location | None = None,
    ids: Location | None = None,
    id_column: str | None = None,
    recipe: RecipeName = None,
    settings: Overrides = None,
) -> dict[str, Any]:
    """Make a workspace of the features, whole or not at all.

    They are taken for plain word histograms, unless a recipe or settings describe their encoding.
    Rows with no ids are numbered from 0.
    """
    chosen = load_recipe(recipe, settings, remembered=load_recipe(Recipe(), _PLAIN_HISTOGRAMS))
    centres = np.vstack([rows.values for rows in read_matrix(codebook)]) if codebook else None
    cells, pairs = cell_count(chosen.encoding), chosen.encoding.pair_columns
    width = None if centres is None else cells * len(centres) + pairs
    rows = identified_rows(features, width, ids, id_column)
    first = next(rows)
    dimension, content = len(first[1]), hashlib.sha256()
    if dimension <= pairs or (dimension - pairs) % cells:
        raise InputError(f"{features} has {dimension} columns, which this recipe cannot give.")

    def hashed() -> Iterator[tuple[str, np.ndarray]]:
        for image, vector in chain([first], rows):
            content.update(vector.data)
            yield image, vector

    opened = Workspace(workspace, create=True)
    with opened.writing("import") as writer:
        if writer.manifest.published or writer.manifest.draft:
            raise InputError(f"{opened.root} is in use. Import into a new workspace.")
        parts = write_parts(opened.storage, DATA, hashed())
        book = (
            None
            if centres is None
            else fitted.store(opened.storage, DATA, Codebook(centres), "import", words=len(centres))
        )
        # Without a codebook, nothing shows that two imports share their words.
        space = fingerprint(
            "import", book.fingerprint if book else content.hexdigest(), chosen.encoding
        )
        imported = ImportedSpace(fingerprint=space, dimension=dimension)
        model = ModelRecord(recipe=chosen, codebook=book, imported=imported)
        parts = tuple(
            part.but(files=part.files | {"features": part.files["features"].but(fingerprint=space)})
            for part in parts
        )
        snapshot = Snapshot(inputs=Inputs(), model=model, parts=parts)
        writer.publish(snapshot)
    return {"rows": snapshot.counts()["ok"], "dimension": dimension, "model": space}


def identified_rows(
    path: Location, width: int | None, ids: Location | None = None, id_column: str | None = None
) -> Iterator[tuple[str, np.ndarray]]:
    names = read_ids(ids) if ids else map(str, count())
    seen: set[str] = set()
    for batch in read_matrix(path, width=width, id_column=id_column):
        for place, vector in enumerate(batch.values):
            image = batch.ids[place] if batch.ids and not ids else next(names, None)
            if image is None:
                raise InputError(f"{ids} has {len(seen):,} ids, and {path} has more rows.")
            if image in seen:
                raise InputError(
                    f"{ids or path}, row {len(seen) + 1}: the id {image!r} is a repeat."
                )
            seen.add(image)
            yield image, vector
    if ids and next(names, None) is not None:
        raise InputError(f"{path} has {len(seen):,} rows, and {ids} has more ids.")


def write_parts(
    storage: Storage, folder: str, rows: Iterator[tuple[str, np.ndarray]]
) -> tuple[Part, ...]:
    """If a row is at fault, the files written so far are removed."""
    parts: list[Part] = []
    try:
        for first in rows:
            images = []
            with new_file(storage, folder, "features", "") as writer:
                more = islice(rows, min(_PART_VALUES // len(first[1]), _PART_ROWS))
                for image, vector in chain([first], more):
                    writer.add({"id": image, "features": vector, "converted": False})
                    images.append(image_row(id=image, status="ok", usable=True, pending=False))
            part = write_images(storage, folder, images, old=None)
            parts.append(part.but(files=part.files | {"features": writer.file}))
    except BaseException:
        for file in (file for part in parts for file in part.files.values()):
            storage.delete(file.path)
        raise
    return tuple(parts)
