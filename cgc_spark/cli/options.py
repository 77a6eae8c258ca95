"""Arguments that several commands take."""

from typing import Annotated, Any

from typer import Argument, Option

Source = Annotated[
    str,
    Argument(
        metavar="SOURCE", help="A folder, a tar, zip or Parquet file, or a .txt list of paths."
    ),
]
Workspace = Annotated[
    str, Option("--workspace", "-w", metavar="WORKSPACE", help="A folder, or an s3:// location.")
]
Output = Annotated[str, Option("--output", "-o", metavar="FILE", help="A .parquet or .csv file.")]
Labels = Annotated[
    str | None, Option(metavar="folders|FILE", help="Class folders, or a label file.")
]
Recipe = Annotated[
    str | None,
    Option("--recipe", "-c", metavar="RECIPE", help="A built-in name or a TOML file."),
]
Settings = Annotated[
    list[str] | None, Option("--set", metavar="KEY=VALUE", help="Override one recipe key.")
]
IdColumn = Annotated[str | None, Option(metavar="NAME", help="The column that holds image ids.")]
LabelColumn = Annotated[str | None, Option(metavar="NAME", help="The column that holds labels.")]


def overrides(pairs: list[str] | None) -> dict[str, Any]:
    from cgc_spark.recipe.loading import parse_overrides

    return parse_overrides(pairs or [])
