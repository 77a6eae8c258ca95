"""The whole pipeline on generated images."""

import csv
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFilter
from pyspark.sql import SparkSession

from cgc_spark.pipeline.held_out import held_out
from cgc_spark.pipeline.run import run
from cgc_spark.pipeline.summary import Summary
from cgc_spark.recipe.loading import Overrides, RecipeName
from cgc_spark.workspace.workspace import Location, Workspace

SHAPES = ("circles", "triangles", "squares", "pentagons", "crosses", "strokes")
_PER_CLASS, _SIDE = 60, 160


def demo(
    folder: Location = "cgc-demo",
    *,
    recipe: RecipeName = None,
    settings: Overrides = None,
    spark: SparkSession | None = None,
) -> Summary:
    """Draw six classes of shapes into `folder`, train on half, and test on the rest."""
    folder = Path(folder).absolute()
    images, labels, workspace = folder / "images", folder / "labels.csv", folder / "workspace"
    if not labels.exists():
        _write_collection(images, labels)
    settings = {"codebook.size": 256, **(settings or {})}
    summary = run(images, workspace, labels=labels, recipe=recipe, settings=settings, spark=spark)
    opened = Workspace(workspace)
    measures = held_out(opened.storage, opened.published())
    assert measures is not None
    return {key: summary[key] for key in ("images", "graph", "seconds")} | {
        "held_out": measures,
        "accuracy": measures["accuracy"],
        "workspace": opened.root,
    }


def _write_collection(images: Path, labels: Path) -> None:
    rows = [("id", "label", "split")]
    for shape in SHAPES:
        (images / shape).mkdir(parents=True, exist_ok=True)
        for number in range(_PER_CLASS):
            name = f"{shape}/{number:02}.jpg"
            draw_picture(shape, number).save(images / name, quality=90)
            rows.append((name, shape, "test" if number % 2 else "train"))
    with labels.open("w", newline="") as file:
        csv.writer(file).writerows(rows)


def draw_picture(shape: str, seed: int) -> Image.Image:
    """Several of one shape and two of any, at random places, sizes, angles and shades."""
    random = np.random.default_rng([SHAPES.index(shape), seed])
    picture = Image.new("L", (2 * _SIDE, 2 * _SIDE), int(random.integers(150, 240)))
    pen = ImageDraw.Draw(picture)
    for kind in [*random.choice(SHAPES, 2), *[shape] * 9]:
        centre, radius = random.uniform(30, 2 * _SIDE - 30, 2), random.uniform(18, 34)
        corners = {"circles": 40, "triangles": 3, "pentagons": 5}.get(kind, 4)
        angles = random.uniform(0, 2 * np.pi) + 2 * np.pi * np.arange(corners) / corners
        points = [tuple(centre + radius * np.array([np.cos(a), np.sin(a)])) for a in angles]
        shade = int(random.integers(0, 110))
        if kind in ("crosses", "strokes"):
            for start in range(2 if kind == "crosses" else 1):
                pen.line(points[start::2], shade, width=8)
        else:
            pen.polygon(points, shade)
    pixels = np.asarray(picture.reduce(2).filter(ImageFilter.GaussianBlur(0.6)))
    return Image.fromarray(
        (pixels + random.normal(0, 3, pixels.shape)).clip(0, 255).astype(np.uint8)
    )
