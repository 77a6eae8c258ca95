"""Accuracy on images that were deleted before a refit, converted against encoded afresh.

A random third is deleted. It is unlabelled, so the classifier never learns from it.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np

import cgc_spark


def one_draw(paths, seed, scratch):
    paths = np.random.default_rng(seed).permutation(paths)
    gone, kept = np.split(paths, [len(paths) // 3])
    source, labels, workspace = (scratch / name for name in ("images.txt", "labels.csv", "w"))
    source.write_text("\n".join(map(str, paths)))
    labels.write_text("\n".join(["id,label", *(f"{path},{path.parent.name}" for path in kept)]))
    settings = {"codebook.engine": "lloyd", "seed": 2 * seed}
    cgc_spark.run(source, workspace, labels=labels, settings=settings)
    source.write_text("\n".join(map(str, kept)))
    summary = cgc_spark.refit(workspace, settings={"seed": 2 * seed + 1})
    rows = cgc_spark.open_table("predictions", workspace).to_table(["id", "label"]).to_pylist()
    model, stored = cgc_spark.load_model(workspace), {row["id"]: row["label"] for row in rows}
    return (
        np.mean([stored[str(path)] == path.parent.name for path in gone]),
        np.mean([model.predict(path).label == path.parent.name for path in gone]),
        summary["transforms"][0]["held_out_error"],
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("images", type=Path, help="class folders of JPEGs")
    parser.add_argument("--draws", type=int, default=3)
    arguments = parser.parse_args()
    paths, results = sorted(arguments.images.absolute().glob("*/*.jpg")), []
    line = "converted {:.1%}, afresh {:.1%}, held-out error {:.2f}"
    for seed in range(arguments.draws):
        with tempfile.TemporaryDirectory() as scratch:
            results.append(one_draw(paths, seed, Path(scratch)))
        print(line.format(*results[-1]), flush=True)
    print("mean:", line.format(*np.mean(results, axis=0)))


if __name__ == "__main__":
    main()
