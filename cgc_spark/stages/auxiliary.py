"""Add up what a transform is fitted from: the same images' features in two spaces."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby, islice
from operator import itemgetter
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark import SparkContext

from cgc_spark.learning.transform.plan import Plan
from cgc_spark.model import Model
from cgc_spark.sources.reading import read_entries
from cgc_spark.sources.source import Source
from cgc_spark.stages.pixels import guarded
from cgc_spark.stages.reduction import sum_over, tree_sum
from cgc_spark.stages.shuffle import bucket_of, split, unpack
from cgc_spark.workspace.ledger import read_images, stable_hash
from cgc_spark.workspace.manifest import DataFile, Part
from cgc_spark.workspace.storage import Storage
from cgc_spark.workspace.tables import SCHEMAS, read_groups, vector_matrix

Pair = tuple[str, np.ndarray, np.ndarray]
# A bucket of ids, and some of its rows from one side.
Piece = tuple[int, tuple[int, bytes]]

# Each batch costs a words x words matrix, so batches are large.
_BATCH_VALUES = 2**24


def sum_over_images(
    context: SparkContext,
    plan: Plan,
    models: tuple[Model, Model],
    source: Source,
    storage: Storage,
    parts: Sequence[Part],
    share: float = 1,
) -> Any:
    """One pass over the pixels of `share` of the parts' images feeds both models."""
    shared = context.broadcast((plan, models))

    def add_up(some: Iterator[Part]) -> Iterator[Any]:
        plan, (one, other) = shared.value

        def pairs(worker: Any) -> Iterator[Pair]:
            for part in some:
                rows = [row for row in read_images(storage, part) if row["status"] in (None, "ok")]
                rows = [row for row in rows if stable_hash("share", row["id"]) < share * 2**64]
                for row, data in zip(rows, read_entries(source, rows), strict=True):
                    if isinstance(vectors := worker(data), tuple):
                        yield row["id"], *vectors

        with guarded(
            lambda data: _encode_twice(data, one, other), one.recipe, other.recipe
        ) as work:
            yield from accumulate_pairs(plan, pairs(work))

    sums = sum_over(context, parts, add_up)
    shared.destroy()
    return sums


def sum_over_features(
    context: SparkContext, plan: Plan, sides: Sequence[tuple[Storage, list[DataFile]]]
) -> Any:
    """The source's features and the target's, joined by id."""
    values = sum(file.rows for file in sides[0][1]) * (
        plan.source.dimension + plan.target.dimension
    )
    buckets = max(context.defaultParallelism, values // _BATCH_VALUES)
    shared = context.broadcast(plan)

    def by_id(item: tuple[int, Storage, DataFile]) -> Iterator[Piece]:
        side, storage, file = item
        for group in read_groups(storage, file):
            group = group.filter(pc.invert(group["converted"]))
            for bucket, piece in split(group, bucket_of(group["id"], buckets)):
                yield bucket, (side, piece)

    def add_up(some: Iterable[Piece]) -> Iterator[Any]:
        found = (pair for _, bucket in groupby(some, itemgetter(0)) for pair in pairs(bucket))
        return accumulate_pairs(shared.value, found)

    def pairs(bucket: Iterable[Piece]) -> Iterator[Pair]:
        pieces = defaultdict(list)
        for _, (side, piece) in bucket:
            pieces[side].append(piece)
        one, other = (unpack(pieces[side], SCHEMAS["features"]) for side in (0, 1))
        one = one.filter(pc.is_in(one["id"], other["id"])).sort_by("id")
        other = other.take(pc.index_in(one["id"], other["id"]))
        if len(one):
            yield from zip(one["id"].to_pylist(), *map(_vectors, (one, other)), strict=True)

    items = [(side, storage, file) for side, (storage, files) in enumerate(sides) for file in files]
    tasks = min(len(items), context.defaultParallelism)
    # Each bucket is a partition, read whole and in turn. groupByKey would spill them through zlib.
    pieces = context.parallelize(items, tasks).flatMap(by_id).partitionBy(buckets, int)
    sums = tree_sum(pieces.coalesce(context.defaultParallelism).mapPartitions(add_up))
    shared.destroy()
    return sums


def _vectors(table: pa.Table) -> np.ndarray:
    return vector_matrix(table["features"])


def _encode_twice(data: bytes, one: Model, other: Model) -> tuple[np.ndarray, np.ndarray] | None:
    assert one.encoder and other.encoder
    first = one.describe(data)
    alike = all(
        getattr(one.recipe, k) == getattr(other.recipe, k) for k in ("images", "descriptors")
    )
    second = first if alike else other.describe(data)
    if not first or not second:
        return None
    return one.encoder.encode(first)[0], other.encoder.encode(second)[0]


def accumulate_pairs(plan: Plan, pairs: Iterator[Pair]) -> Iterator[Any]:
    size = max(64, min(4096, _BATCH_VALUES // (plan.source.dimension + plan.target.dimension)))
    while batch := list(islice(pairs, size)):
        ids, sources, targets = zip(*batch, strict=True)
        keys = np.array([stable_hash(image) for image in ids], np.uint64)
        yield plan.accumulate(np.stack(sources), np.stack(targets), keys)
