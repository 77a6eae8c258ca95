"""What the image stages share: fitting a codebook and a graph, and making a column with them."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

import pyarrow as pa
from pyspark import Broadcast
from pyspark.sql import DataFrame
from pyspark.sql.types import BinaryType

from cgc_spark.coding.codebook import Codebook
from cgc_spark.coding.codebook_graph import CodebookGraph, count_edges
from cgc_spark.coding.encoder import Encoder, uses_graph
from cgc_spark.coding.sampling import Sample
from cgc_spark.coding.space import FeatureSpace
from cgc_spark.errors import InputError, RejectedImageError
from cgc_spark.ml.params import Stage
from cgc_spark.ml.persistence import FittedStage, check_stamp, field_of, maker_of, stamp
from cgc_spark.ml.rows import Worker, add_column, sum_rows
from cgc_spark.model import NO_DESCRIPTORS, Model
from cgc_spark.recipe.recipe import Recipe
from cgc_spark.stages import sampling, session
from cgc_spark.stages.codebook import fit_codebook
from cgc_spark.stages.encoded import Encoded
from cgc_spark.stages.pixels import guarded
from cgc_spark.workspace.artefacts import write_fitted
from cgc_spark.workspace.manifest import Artefact, ModelRecord
from cgc_spark.workspace.tables import SCHEMAS, VECTOR

# The table that a column of file bytes stands for.
IMAGES = "images"
# The columns to read, by the table that each holds.
Inputs = dict[str, str]


class Pieces(NamedTuple):
    """As much of a model as has been fitted."""

    recipe: Recipe
    codebook: Codebook | None = None
    graph: CodebookGraph | None = None

    def model(self, table: str) -> Model:
        """Enough to make this table."""
        recipe, codebook, graph = self
        if table == "features" and codebook:
            return Model(recipe, codebook, Encoder(codebook, graph, recipe.encoding))
        return Model(recipe, codebook)

    def fingerprints(self) -> dict[str, str]:
        """Those that a workspace with this model has."""
        codebook, graph = (
            piece
            and Artefact(
                path="", fingerprint=write_fitted(piece, pa.MockOutputStream()), made_from=""
            )
            for piece in (self.codebook, self.graph)
        )
        return ModelRecord(recipe=self.recipe, codebook=codebook, graph=graph).fingerprints()


class EncodingModel(FittedStage):
    @property
    def pieces(self) -> Pieces:
        """The recipe, the codebook and the graph."""
        return Pieces(*self.fitted)


def encode(
    stage: Stage, dataset: DataFrame, inputs: Inputs, pieces: Pieces, table: str
) -> DataFrame:
    """Add the stage's output column, which holds the descriptors, words or features."""
    model, fingerprint = pieces.model(table), pieces.fingerprints()[table]
    _check_inputs(dataset, inputs, pieces)
    shared = dataset.sparkSession.sparkContext.broadcast(model)
    if model.encoder:
        space = model.space(fingerprint)
        kind, metadata = VECTOR, features_metadata(fingerprint, space.dimension, space)
        worker = _worker(shared, inputs, table, lambda image: image.features)
    else:
        kind = pa.struct([field for field in SCHEMAS[table] if field.name != "id"])
        metadata = stamp(table, fingerprint, pieces)
        worker = _worker(shared, inputs, table, lambda image: image.row(table))
    return add_column(stage, dataset, list(inputs.values()), worker, kind, metadata)


def features_metadata(fingerprint: str, width: int, space: FeatureSpace | None) -> dict[str, Any]:
    """With the width, MLlib need not compute a row to learn it."""
    return stamp("features", fingerprint, space) | {"ml_attr": {"num_attrs": width}}


def with_codebook(stage: Stage, dataset: DataFrame, inputs: Inputs, recipe: Recipe) -> Pieces:
    """From the sample that `cgc run` draws from images with these ids."""

    def sample(images: Iterator[tuple[str, Encoded]]) -> Iterator[Sample]:
        yield sampling.sample_of((image for _, image in images), recipe)

    with session.using(dataset.sparkSession) as spark:
        _check_inputs(dataset, inputs, Pieces(recipe))
        if not (count := dataset.count()):
            raise InputError("The DataFrame has no rows, so there is nothing to fit.")
        with _fitting(stage, dataset, inputs, Pieces(recipe), "descriptors") as add_up:
            rows = sampling.sample_enough(partial(add_up, sample), count, recipe)
        return Pieces(recipe, fit_codebook(spark, rows, recipe.codebook, recipe.seed)[0])


def with_graph(stage: Stage, dataset: DataFrame, inputs: Inputs, pieces: Pieces) -> Pieces:
    recipe = pieces.recipe
    if not uses_graph(recipe.encoding):
        return pieces

    def count(images: Iterator[tuple[str, Any]]) -> Iterator[Any]:
        yield count_edges((image.words for _, image in images), recipe.codebook.size, recipe.graph)

    with (
        session.using(dataset.sparkSession),
        _fitting(stage, dataset, inputs, pieces, "words") as add_up,
    ):
        if (counts := add_up(count)) is None:
            raise InputError("The DataFrame has no rows, so there is nothing to fit.")
    return pieces._replace(graph=CodebookGraph.from_counts(counts))


@contextmanager
def _fitting(
    stage: Stage, dataset: DataFrame, inputs: Inputs, pieces: Pieces, table: str
) -> Iterator[Callable[..., Any]]:
    shared = dataset.sparkSession.sparkContext.broadcast(pieces.model(table))
    worker = _worker(shared, inputs, table, lambda image: image)
    yield partial(sum_rows, stage, dataset, list(inputs.values()), worker)
    shared.destroy()


def _check_inputs(dataset: DataFrame, inputs: Inputs, pieces: Pieces) -> None:
    for table, column in inputs.items():
        if table != IMAGES:
            maker_of(dataset, column, table)
            check_stamp(dataset, column, pieces.fingerprints()[table])
        elif (kind := field_of(dataset, column).dataType) != BinaryType():
            raise InputError(
                f"The column {column!r} is {kind.simpleString()}, and must hold the bytes of "
                "image files. cgc_spark.ml.read_source gives such a column."
            )


def _worker(
    shared: Broadcast, inputs: Inputs, table: str, result: Callable[[Encoded], Any]
) -> Worker:
    def work(*values: Any) -> Any:
        model, image = shared.value, Encoded()
        for name, value in zip(inputs, values, strict=True):
            if name != IMAGES:
                image.take(name, value)
            elif descriptors := model.describe(bytes(value)):
                image.descriptors = descriptors
            else:
                raise RejectedImageError(NO_DESCRIPTORS)
        image.fill(model, [table])
        return result(image)

    @contextmanager
    def worker() -> Iterator[Callable[..., Any]]:
        if IMAGES in inputs:
            with guarded(work, shared.value.recipe) as isolated:
                yield isolated
        else:
            yield work

    return worker
