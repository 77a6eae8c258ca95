"""Sums over partitions."""

import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import reduce
from typing import Any

from pyspark import RDD, SparkContext

# A job gives every core this many tasks: more would lose more to a crash, fewer would idle.
TASKS_PER_CORE = 4
# The driver takes this many partial sums itself. More are first joined on the executors.
_DRIVER_SUMS = 8


def tree_sum(partials: RDD) -> Any:
    """The `+` of all elements, or None if there are none."""

    def add_up(partition: Iterable[Any]) -> Iterator[Any]:
        items = iter(partition)
        for first in items:
            yield reduce(operator.add, items, first)

    sums = partials.mapPartitions(add_up)
    while (count := sums.getNumPartitions()) > _DRIVER_SUMS:
        groups = -(-count // _DRIVER_SUMS)
        keyed = sums.mapPartitionsWithIndex(lambda index, items: ((index, s) for s in items))
        sums = keyed.partitionBy(groups, int).values().mapPartitions(add_up)
    return next(add_up(sums.collect()), None)


def sum_over(
    context: SparkContext, items: Sequence[Any], task: Callable[[Iterator[Any]], Iterator[Any]]
) -> Any:
    """Share out the items, one task a core, and add up what the tasks yield."""
    tasks = max(1, min(len(items), context.defaultParallelism))
    return tree_sum(context.parallelize(items, tasks).mapPartitions(lambda some: task(iter(some))))
