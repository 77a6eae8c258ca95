"""The `images` table: what is known of each image, and the sums that a manifest keeps of it."""

import hashlib
import uuid
from collections import Counter
from collections.abc import Iterable

from cgc_spark.workspace.manifest import Part
from cgc_spark.workspace.storage import Storage
from cgc_spark.workspace.tables import SCHEMAS, Row, new_file, read_table


def image_row(**known: object) -> Row:
    """The row of an image that has not been read yet, unless `known` says more."""
    blank = dict.fromkeys(SCHEMAS["images"].names)
    return blank | {"usable": False, "pending": True, "container": "", "offset": 0} | known


def stable_hash(*ingredients: object) -> int:
    """64 bits that are the same in every process."""
    text = "\0".join(map(str, ingredients))
    return int.from_bytes(hashlib.blake2b(text.encode(), digest_size=8).digest())


def may_fit(row: Row) -> bool:
    """Whether the codebook and the graph may learn from this image."""
    return row["status"] != "missing" and row["split"] != "test"


def may_train(row: Row) -> bool:
    return row["usable"] and row["labels"] is not None and row["split"] != "test"


def may_test(row: Row) -> bool:
    return row["usable"] and row["labels"] is not None and row["split"] == "test"


def read_images(storage: Storage, part: Part) -> list[Row]:
    return read_table(storage, part.files["images"]).to_pylist()


def write_images(
    storage: Storage, folder: str, rows: list[Row], *, old: Part | None, fingerprint: str = ""
) -> Part:
    """A part with these rows, and the other files of `old`.

    `fingerprint` is that of the descriptor settings under which images were found empty or
    rejected.
    """
    fingerprint = fingerprint or (old.files["images"].fingerprint if old else "")
    with new_file(storage, folder, "images", fingerprint) as writer:
        for row in rows:
            writer.add(row)
    part = old or Part(name=uuid.uuid4().hex[:16], files={}, counts={})
    return part.but(files=part.files | {"images": writer.file}, counts=_count(rows))


def _count(rows: Iterable[Row]) -> dict[str, int]:
    counts: Counter[str] = Counter()
    for row in rows:
        counts["pending" if row["pending"] else row["status"]] += 1
        counts["fit"] += may_fit(row)
        counts["test"] += may_test(row)
        counts["stranded"] += row["usable"] and row["status"] != "ok"
        if may_train(row):
            counts["train"] += 1
            # A sum, so that it does not depend on how the rows fall into parts.
            counts["train_hash"] += stable_hash(row["digest"] or row["id"], *row["labels"]) >> 32
        if row["status"] == "ok" and row["error"] is not None:
            counts["error_sum"] += round(row["error"])
    return dict(+counts)
