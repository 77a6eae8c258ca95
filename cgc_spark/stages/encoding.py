"""Write the descriptors, words, features and predictions that parts lack, chunk by chunk."""

from collections import Counter
from collections.abc import Callable, Collection
from contextlib import ExitStack
from itertools import islice
from typing import Any

import numpy as np
from pyspark import SparkContext

from cgc_spark import progress
from cgc_spark.stages.carrying import Carrier
from cgc_spark.stages.encoded import Encoded
from cgc_spark.stages.part_encoder import Job, PartEncoder
from cgc_spark.stages.reduction import TASKS_PER_CORE
from cgc_spark.workspace.ledger import read_images, write_images
from cgc_spark.workspace.manifest import Part
from cgc_spark.workspace.tables import Row, TableWriter, new_file

_ROWS_PER_PRODUCT = 32
# Each chunk's manifest lists every part, so their number must not grow with the parts as well.
_MAX_CHUNKS = 50


def complete_parts(
    context: SparkContext,
    job: Job,
    parts: tuple[Part, ...],
    tables: Collection[str],
    *,
    title: str,
    advance: Callable[[tuple[Part, ...]], None],
) -> Counter[str]:
    """Hands all the parts to `advance` after each chunk. Tallies the images read and encoded."""
    latest = {part.name: part for part in parts}
    behind = [part for part in parts if part.stale or _to_write(job, part, tables)]
    tally: Counter[str] = Counter()
    if not behind:
        return tally
    shared, done = context.broadcast(job), context.accumulator(0)

    def complete(part: Part) -> tuple[Part, Counter[str]]:
        done.add(part.files["images"].rows)
        with shared.value.image_worker() as worker:
            return _complete(shared.value, part, tables, worker)

    total = sum(part.files["images"].rows for part in behind)
    with progress.stage(title), progress.watching(title, total, lambda: done.value):
        while behind:
            # Asked each time, since executors may have joined.
            size = max(TASKS_PER_CORE * context.defaultParallelism, len(parts) // _MAX_CHUNKS)
            chunk, behind = behind[:size], behind[size:]
            for part, counts in context.parallelize(chunk, len(chunk)).map(complete).collect():
                latest[part.name] = part
                tally += counts
            advance(tuple(latest.values()))
    shared.destroy()
    return tally


def _to_write(job: Job, part: Part, tables: Collection[str]) -> list[str]:
    return [table for table in tables if part.stale or not job.current(part, table)]


def _complete(
    job: Job, part: Part, tables: Collection[str], worker: Callable[..., Any]
) -> tuple[Part, Counter[str]]:
    outputs = _to_write(job, part, tables)
    needed = {"features" if table == "predictions" else table for table in outputs}
    encoder = PartEncoder(job, part, needed, worker)
    rows = read_images(job.storage, part)
    with ExitStack() as files:
        writers = {
            table: files.enter_context(
                new_file(job.storage, job.folder, table, job.fingerprints[table])
            )
            for table in outputs
        }
        images = encoder.encode(rows)
        carrier = Carrier(job, part, files)
        if "features" in outputs:
            images = carrier.carry(images)
        while batch := list(islice(images, _ROWS_PER_PRODUCT)):
            _write(job, batch, writers)
    # A stale part's other tables have not followed its rows.
    kept = {name: file for name, file in part.files.items() if name == "images" or not part.stale}
    if "features" in outputs:
        kept.pop("originals", None)
        part = part.but(origins=tuple(sorted(carrier.spaces)), unconverted=carrier.unconverted)
    if carrier.writer:
        writers["originals"] = carrier.writer
    part = part.but(files=kept | {name: w.file for name, w in writers.items()}, stale=False)
    fingerprint = job.fingerprints["images"]
    part = write_images(job.storage, job.folder, rows, old=part, fingerprint=fingerprint)
    return part, encoder.tally


def _write(job: Job, batch: list[tuple[Row, Encoded]], writers: dict[str, TableWriter]) -> None:
    for row, image in batch:
        for table, writer in writers.items():
            if columns := image.row(table):
                writer.add({"id": row["id"], **columns})
    features = {row["id"]: image.features for row, image in batch if image.features is not None}
    if "predictions" in writers and features:
        predictions = job.model.classify(np.stack(list(features.values())))
        for image_id, prediction in zip(features, predictions, strict=True):
            writers["predictions"].add({"id": image_id, **prediction._asdict()})
