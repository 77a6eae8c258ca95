"""Commands that carry features from one codebook to another."""

from typing import Annotated, Any

from typer import Argument, Option, Typer

import cgc_spark
from cgc_spark.cli import options
from cgc_spark.cli.app import app, command

transform = Typer(
    help="Convert features made with one codebook for a classifier of another.",
    epilog="Example: cgc transform fit --from old.cgc --to new.cgc -o old-to-new.parquet",
    no_args_is_help=True,
)
app.add_typer(transform, name="transform")

_READY_MADE = "The auxiliary images' features under the {} codebook: a file or a workspace."


@command(
    "cgc transform fit --from old.cgc --to new.cgc --auxiliary photos -o t.parquet", group=transform
)
def fit(
    source: Annotated[str, Option("--from", metavar="WORKSPACE", help="Holds the features.")],
    target: Annotated[str, Option("--to", metavar="WORKSPACE", help="Holds the classifier.")],
    output: Annotated[str, Option("--output", "-o", metavar="FILE", help="The transform.")],
    auxiliary: Annotated[
        str | None, Option(metavar="SOURCE", help="Any images; they need no labels.")
    ] = None,
    method: Annotated[
        str | None,
        Option(
            metavar="M",
            help="ridge (the default with auxiliary images), sharp (without), lstsq or reassign.",
        ),
    ] = None,
    auxiliary_from: Annotated[
        str | None, Option(metavar="FEATURES", help=_READY_MADE.format("--from"))
    ] = None,
    auxiliary_to: Annotated[
        str | None, Option(metavar="FEATURES", help=_READY_MADE.format("--to"))
    ] = None,
) -> dict[str, Any]:
    """Learn a transform, and report its held-out error."""
    return cgc_spark.fit_transform(
        source,
        target,
        output,
        auxiliary=auxiliary,
        method=method,
        auxiliary_from=auxiliary_from,
        auxiliary_to=auxiliary_to,
    )


@command("cgc transform apply old.cgc --transform t.parquet -o features.parquet", group=transform)
def apply(
    workspace: Annotated[str, Argument(metavar="WORKSPACE", help="Holds the features.")],
    transform: Annotated[str, Option(metavar="FILE", help="From `cgc transform fit`.")],
    output: options.Output,
) -> dict[str, Any]:
    """Write a workspace's features, converted."""
    return cgc_spark.apply_transform(workspace, transform, output)


@command("cgc import --features BoW_int.dat --ids Imagelist.txt -w nus.cgc", name="import")
def import_features(
    features: Annotated[str, Option(metavar="FILE", help="Text, CSV, .npy, LIBSVM or Parquet.")],
    workspace: options.Workspace,
    codebook: Annotated[str | None, Option(metavar="FILE", help="One word a row.")] = None,
    ids: Annotated[str | None, Option(metavar="FILE", help="One id a line.")] = None,
    id_column: options.IdColumn = None,
    recipe: options.Recipe = None,
    settings: options.Settings = None,
) -> dict[str, Any]:
    """Make a workspace of features from elsewhere: word histograms, unless a recipe says more."""
    return cgc_spark.import_features(
        features,
        workspace,
        codebook=codebook,
        ids=ids,
        id_column=id_column,
        recipe=recipe,
        settings=options.overrides(settings),
    )
