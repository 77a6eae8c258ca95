"""Commands that encode images."""

import os
from typing import Annotated, Any

from typer import Argument, Option

import cgc_spark
from cgc_spark.cli import options
from cgc_spark.cli.app import command


@command("cgc demo")
def demo(
    folder: Annotated[str, Argument(help="Where the images and results go.")] = "cgc-demo",
    recipe: options.Recipe = None,
    settings: options.Settings = None,
) -> dict[str, Any]:
    """Run the whole pipeline on generated images."""
    summary = cgc_spark.demo(folder, recipe=recipe, settings=options.overrides(settings))
    report = os.path.abspath(os.path.join(folder, "report.html"))
    cgc_spark.write_report(summary["workspace"], report)
    return summary | {"report": report}


@command("cgc run photos -w photos.cgc --labels folders")
def run(
    source: options.Source,
    workspace: options.Workspace,
    labels: options.Labels = None,
    recipe: options.Recipe = None,
    settings: options.Settings = None,
    id_column: options.IdColumn = None,
    label_column: options.LabelColumn = None,
    retrain: Annotated[
        bool, Option("--retrain", help="Train the classifier again, on today's labels.")
    ] = False,
    prune: Annotated[
        bool, Option("--prune", help="Drop the images that have left the source.")
    ] = False,
    moved: Annotated[
        bool, Option("--moved", help="SOURCE is the workspace's source, in a new place.")
    ] = False,
    retry_rejected: Annotated[
        bool, Option("--retry-rejected", help="Read rejected images again, though unchanged.")
    ] = False,
) -> dict[str, Any]:
    """Fit a model once; afterwards, encode only what is new or changed."""
    return cgc_spark.run(
        source,
        workspace,
        labels=labels,
        recipe=recipe,
        settings=options.overrides(settings),
        id_column=id_column,
        label_column=label_column,
        retrain=retrain,
        prune=prune,
        moved=moved,
        retry_rejected=retry_rejected,
    )


@command("cgc predict new-photos -w photos.cgc -o labels.csv")
def predict(
    source: Annotated[
        str, Argument(metavar="SOURCE_OR_WORKSPACE", help="Images, or a workspace of features.")
    ],
    workspace: options.Workspace,
    output: options.Output,
    transform: Annotated[
        str | None, Option(metavar="FILE", help="Converts the features of another codebook.")
    ] = None,
    id_column: options.IdColumn = None,
) -> dict[str, Any]:
    """Label other images with a workspace's model, which does not change."""
    return cgc_spark.predict(source, workspace, output, transform=transform, id_column=id_column)


@command("cgc evaluate photos -w photos.cgc --train-per-class 30")
def evaluate(
    source: options.Source,
    workspace: options.Workspace,
    labels: options.Labels = None,
    splits: Annotated[int, Option(metavar="N", help="Random splits to average.")] = 3,
    train_per_class: Annotated[
        int | None, Option(metavar="N", help="Training images of each class.")
    ] = None,
    test_per_class: Annotated[
        int | None, Option(metavar="N", help="Test images of each class, at most.")
    ] = None,
    train_size: Annotated[
        int | None, Option(metavar="N", help="Training images in all; the rest test.")
    ] = None,
    recipe: options.Recipe = None,
    settings: options.Settings = None,
    id_column: options.IdColumn = None,
    label_column: options.LabelColumn = None,
) -> dict[str, Any]:
    """Measure a recipe on held-out images. With no sizes, on the labels' own split."""
    return cgc_spark.evaluate(
        source,
        workspace,
        labels=labels,
        recipe=recipe,
        settings=options.overrides(settings),
        splits=splits,
        train_per_class=train_per_class,
        test_per_class=test_per_class,
        train_size=train_size,
        id_column=id_column,
        label_column=label_column,
    )


@command("cgc refit -w photos.cgc --set codebook.size=2048")
def refit(
    workspace: options.Workspace, recipe: options.Recipe = None, settings: options.Settings = None
) -> dict[str, Any]:
    """Learn a new model, and carry over the features of images that are gone."""
    return cgc_spark.refit(workspace, recipe=recipe, settings=options.overrides(settings))
