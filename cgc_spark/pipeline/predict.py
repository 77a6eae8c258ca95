"""Label other images, or another workspace's features, with a published model."""

from collections.abc import Iterable, Iterator

import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import SparkSession

from cgc_spark import progress
from cgc_spark.errors import InputError
from cgc_spark.learning.transform.transforms import Transform
from cgc_spark.model import Model
from cgc_spark.pipeline.summary import Summary, check_rejections, outcome
from cgc_spark.pipeline.survey import gather_inputs, surveyed
from cgc_spark.pipeline.transform import fit_command, load_transform
from cgc_spark.stages import session
from cgc_spark.stages.conversion import convert
from cgc_spark.workspace.manifest import DataFile, Snapshot
from cgc_spark.workspace.output import output_format, write_output
from cgc_spark.workspace.storage import Storage
from cgc_spark.workspace.tables import SCHEMAS, read_table
from cgc_spark.workspace.workspace import Location, Workspace, is_workspace

_OUTPUT = pa.schema([*SCHEMAS["predictions"], *map(SCHEMAS["images"].field, ("status", "reason"))])


def predict(
    source: Location,
    workspace: Location,
    output: Location,
    *,
    transform: Location | None = None,
    id_column: str | None = None,
    spark: SparkSession | None = None,
) -> Summary:
    """Write a row for every image of `source`. One with no features has a reason and no label."""
    output_format(output)
    opened = Workspace(workspace)
    with progress.stopwatch() as seconds, opened.pinned() as folder:
        trained = opened.published()
        if trained.model.classifier is None:
            raise InputError(f"{opened.root} has no classifier. Give `cgc run` some --labels.")
        if is_workspace(source):
            summary = _from_features(
                Workspace(source), opened, folder, trained, transform, output, spark
            )
        elif transform:
            raise InputError(
                f"{source} is not a workspace. Images need no --transform: they are encoded with "
                "the classifier's own codebook."
            )
        else:
            inputs = gather_inputs(source, id_column=id_column)
            with session.using(spark) as spark:
                build, findings = surveyed(spark, opened.storage, folder, inputs, trained.model)
                build.complete(["predictions"], "predictions")
            done = build.snapshot.but(fit_error=trained.fit_error)
            rows = _rows(opened.storage, done, opened.storage, done.files("predictions"))
            summary = outcome(done, build.tally, findings.counts["ignored"])
            summary["rows"] = write_output(output, _OUTPUT, rows)
    summary |= {"output": str(output), "seconds": seconds}
    if "read" in summary:
        check_rejections(summary, trained.model.recipe.run.max_rejected, str(output))
    return summary


def _from_features(
    holder: Workspace,
    workspace: Workspace,
    folder: str,
    trained: Snapshot,
    transform: Location | None,
    output: Location,
    spark: SparkSession | None,
) -> Summary:
    with holder.pinned():
        held = holder.published()
        loaded = load_transform(transform) if transform else None
        if fault := _mismatch(held, trained, loaded):
            raise InputError(
                f"The features in {holder.root} {fault}. Run "
                f"`{fit_command(holder.root, workspace.root)}`, best with --auxiliary IMAGES, "
                "and then give --transform transform.parquet."
            )
        model = Model.load(workspace.storage, trained.model.but(codebook=None))
        with session.using(spark) as spark:
            features, into = held.files("features"), (workspace.storage, folder)
            files = convert(spark.sparkContext, holder.storage, features, into, loaded, model)
        rows = _rows(holder.storage, held, workspace.storage, files)
        return {"rows": write_output(output, _OUTPUT, rows)}


def _mismatch(held: Snapshot, trained: Snapshot, transform: Transform | None) -> str | None:
    """By fingerprint: equal dimensions prove nothing."""
    have, need = held.model.features_fingerprint, trained.model.features_fingerprint
    if transform is None:
        return None if have == need else "are of another codebook or encoding than the classifier's"
    if transform.source != have:
        return "are not of the codebook that this transform converts from"
    if transform.target != need:
        return "would be converted for another codebook than the classifier's"
    return None


def _rows(
    holder: Storage, snapshot: Snapshot, storage: Storage, predictions: Iterable[DataFile]
) -> Iterator[pa.Table]:
    for part, file in zip(snapshot.parts, predictions, strict=True):
        images = read_table(holder, part.files["images"], ["id", "status", "reason"])
        predicted = read_table(storage, file)
        aligned = predicted.take(pc.index_in(images["id"], predicted["id"]))
        yield pa.table([images["id"], *aligned.columns[1:], *images.columns[1:]], _OUTPUT.names)
