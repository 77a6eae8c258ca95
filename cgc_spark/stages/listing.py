"""List a source on the executors."""

from collections.abc import Iterable, Iterator

import pyarrow as pa
from pyspark import RDD, SparkContext

from cgc_spark.sources.listing import Source, Unit, list_tree, list_unit, root_unit, subunits
from cgc_spark.stages.shuffle import coalesce

_UNITS_PER_CORE = 8


def list_source(context: SparkContext, source: Source) -> RDD:
    """Tables of entries. The driver opens only enough of the top folders to feed every core."""
    opened: list[Unit] = []
    closed = [root_unit(source)]
    wanted = _UNITS_PER_CORE * context.defaultParallelism
    while len(closed) < wanted and (folder := next((u for u in closed if u.is_folder), None)):
        closed.remove(folder)
        opened.append(folder)
        closed += subunits(source, folder)

    def list_units(units: Iterable[tuple[Unit, bool]]) -> Iterator[pa.Table]:
        for unit, whole in units:
            yield from list_tree(source, unit) if whole else list_unit(source, unit, descend=False)

    units = [(unit, False) for unit in opened] + [(unit, True) for unit in closed]
    tasks = min(len(units), context.defaultParallelism)
    return context.parallelize(units, tasks).mapPartitions(lambda some: coalesce(list_units(some)))
