"""Pass stored features through a transform, a classifier, or both."""

from collections.abc import Sequence

from pyspark import SparkContext

from cgc_spark import progress
from cgc_spark.learning.transform.transforms import Transform
from cgc_spark.model import Model
from cgc_spark.stages.reduction import TASKS_PER_CORE
from cgc_spark.workspace.manifest import DataFile
from cgc_spark.workspace.storage import Storage
from cgc_spark.workspace.tables import new_file, read_groups, vector_matrix


def convert(
    context: SparkContext,
    storage: Storage,
    features: Sequence[DataFile],
    into: tuple[Storage, str],
    transform: Transform | None,
    model: Model | None,
) -> list[DataFile]:
    """For each file, one of predictions if there is a model, and otherwise one of features."""
    shared, done = context.broadcast((transform, model)), context.accumulator(0)
    table = "predictions" if model else "features"

    def convert_file(file: DataFile) -> DataFile:
        transform, model = shared.value
        with new_file(*into, table, "") as writer:
            for group in read_groups(storage, file):
                vectors = vector_matrix(group["features"])
                vectors = transform.apply(vectors) if transform else vectors
                if model:
                    rows = [prediction._asdict() for prediction in model.classify(vectors)]
                else:
                    rows = [{"features": vector, "converted": True} for vector in vectors]
                for image, row in zip(group["id"].to_pylist(), rows, strict=True):
                    writer.add({"id": image, **row})
        done.add(file.rows)
        return writer.file

    total = sum(file.rows for file in features)
    tasks = max(1, min(len(features), TASKS_PER_CORE * context.defaultParallelism))
    with progress.stage(table), progress.watching(table, total, lambda: done.value):
        files = context.parallelize(features, tasks).map(convert_file).collect()
    shared.destroy()
    return files
