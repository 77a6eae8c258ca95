"""Join the listing with the known images, and write down what must be read.

One shuffle brings an id's listing, row and label together. A second gathers the edits by part, and
cuts the new images into new parts. The driver sees only the parts and some counts.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark import SparkContext

from cgc_spark.sources.labels import match_keys
from cgc_spark.sources.listing import ENTRY_SCHEMA
from cgc_spark.stages.changes import EDITS, KNOWN, LISTED, Findings, Rules, compare
from cgc_spark.stages.listing import list_source
from cgc_spark.stages.shuffle import bucket_of, coalesce, split, unpack
from cgc_spark.workspace.ledger import image_row, read_images, write_images
from cgc_spark.workspace.manifest import Part
from cgc_spark.workspace.storage import Storage
from cgc_spark.workspace.tables import read_table

# A task holds one bucket at a time.
_MIN_BUCKETS, _ROWS_PER_BUCKET = 16, 100_000
# This many bytes of file cost about as much to decode as a small image does to encode.
_BYTES_PER_IMAGE = 200_000


def plan(
    context: SparkContext,
    storage: Storage,
    folder: str,
    parts: tuple[Part, ...],
    rules: Rules,
    label_rows: pa.Table | None,
    *,
    part_images: int,
) -> tuple[tuple[Part, ...], Findings]:
    """The parts as the listing leaves them: those with work to do are `stale`."""
    cores = context.defaultParallelism
    known_rows = sum(part.files["images"].rows for part in parts)
    buckets = max(_MIN_BUCKETS, cores, known_rows // _ROWS_PER_BUCKET)
    label_schema = None if label_rows is None else label_rows.schema
    shared = context.broadcast(parts)
    findings_key = len(parts)

    def by_id(side: str, tables: Iterable[pa.Table]) -> Iterator[tuple[int, tuple[str, bytes]]]:
        for table in tables:
            ids = table["id"].combine_chunks()
            keys = ids if label_schema is None else match_keys(ids)
            for bucket, piece in split(table, bucket_of(keys, buckets)):
                yield bucket, (side, piece)

    def read_known(number: int) -> pa.Table:
        table = read_table(storage, shared.value[number].files["images"], KNOWN.names[:-1])
        return table.append_column("part", pa.repeat(number, len(table)))

    def join(bucket: Iterable[tuple[str, bytes]]) -> Iterator[tuple[int, Any]]:
        sides = defaultdict(list)
        for side, piece in bucket:
            sides[side].append(piece)
        labels = None if label_schema is None else unpack(sides["labels"], label_schema)
        listed, known = unpack(sides["listed"], ENTRY_SCHEMA), unpack(sides["known"], KNOWN)
        edits, findings = compare(listed, known, labels, rules)
        yield findings_key, findings
        # Members of one container stay together, so that it is read in order.
        homes = pc.if_else(pc.equal(edits["container"], ""), edits["id"], edits["container"])
        part = edits["part"].fill_null(-1).to_numpy()
        yield from split(edits, np.where(part < 0, -1 - bucket_of(homes, cores), part))

    def settle(group: tuple[int, Iterable[Any]]) -> Iterator[Any]:
        key, pieces = group
        if key == findings_key:
            yield sum(pieces, Findings())
        elif key >= 0:
            yield _revise(storage, folder, shared.value[key], unpack(pieces, EDITS))
        else:
            for rows in _cut(unpack(pieces, EDITS), part_images, cores):
                images = [image_row(**row) for row in rows.select(LISTED).to_pylist()]
                yield write_images(storage, folder, images, old=None).but(stale=True)

    sides = [list_source(context, rules.source).mapPartitions(lambda some: by_id("listed", some))]
    if parts:
        numbers = context.parallelize(range(len(parts)), min(len(parts), cores))
        sides.append(numbers.mapPartitions(lambda n: by_id("known", coalesce(map(read_known, n)))))
    if label_rows is not None:
        sides.append(context.parallelize(list(by_id("labels", [label_rows])), 1))
    joined = context.union(sides).groupByKey(cores).values().flatMap(join)
    results = joined.groupByKey(cores).flatMap(settle).collect()
    shared.destroy()
    latest = {part.name: part for part in (*parts, *results) if isinstance(part, Part)}
    findings = sum((result for result in results if isinstance(result, Findings)), Findings())
    return tuple(part for part in latest.values() if part.files["images"].rows), findings


def _revise(storage: Storage, folder: str, part: Part, edits: pa.Table) -> Part:
    rows = {row["id"]: row for row in read_images(storage, part)}
    stale = part.stale
    for edit in edits.to_pylist():
        row, action = rows[edit["id"]], edit["action"]
        row.update((name, edit[name]) for name in LISTED)
        if action == "read":
            row.update(pending=True, status=None)
        elif action == "miss":
            row.update(pending=False, status="missing", reason="no longer in the source")
        elif action == "drop":
            del rows[edit["id"]]
        stale = stale or action in ("read", "drop")
    return write_images(storage, folder, list(rows.values()), old=part).but(stale=stale)


def _cut(new: pa.Table, part_images: int, cores: int) -> Iterator[pa.Table]:
    """Runs of equal work, so that a few huge images make no long task."""
    new = new.sort_by([("container", "ascending"), ("offset", "ascending"), ("id", "ascending")])
    work = np.cumsum(np.maximum(new["size"].to_numpy() / _BYTES_PER_IMAGE, 1))
    count = math.ceil(work[-1] / part_images)
    if new["container"][-1].as_py():  # One archive may be all that there is to share out.
        count = max(count, min(cores, 8, len(new) // 16))
    ends = np.unique(np.searchsorted(work, np.linspace(0, work[-1], count + 1), side="right"))
    for start, end in pairwise(ends):
        yield new[int(start) : int(end)]
