"""Small generated collections, and a workspace's tables in a form that is easy to compare."""

from pathlib import Path

import numpy as np
from PIL import Image

import cgc_spark

CLASSES = ("across", "down", "spots")
TINY = {"codebook.size": 16, "codebook.engine": "lloyd", "codebook.passes": 2}


def picture(kind, seed):
    """Noisy stripes or spots, of a size that varies."""
    random = np.random.default_rng([CLASSES.index(kind), seed])
    y, x = np.indices(random.integers(56, 80, 2)) * random.uniform(0.3, 0.7)
    wave = {"across": np.sin(y), "down": np.sin(x), "spots": np.sin(x) * np.sin(y)}[kind]
    pixels = 128 + 70 * wave + random.normal(0, 15, wave.shape)
    return Image.fromarray(pixels.clip(0, 255).astype(np.uint8))


def write_collection(folder, seeds=range(8)):
    for kind in CLASSES:
        Path(folder, kind).mkdir(parents=True, exist_ok=True)
        for seed in seeds:
            picture(kind, seed).save(Path(folder, kind, f"{seed}.png"))
    return Path(folder)


def rows_of(table, workspace):
    """A table's rows by id, which must be unique."""
    rows = cgc_spark.open_table(table, workspace).to_table().to_pylist()
    by_id = {row["id"]: row for row in rows}
    assert len(by_id) == len(rows)
    return by_id


def features_of(workspace):
    return {image: row["features"] for image, row in rows_of("features", workspace).items()}
