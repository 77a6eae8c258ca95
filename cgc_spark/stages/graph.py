"""Count the edges of every image's descriptor graph into the codebook graph."""

from collections.abc import Iterator

from pyspark import SparkContext

from cgc_spark.coding.codebook import Words
from cgc_spark.coding.codebook_graph import CodebookGraph, count_edges
from cgc_spark.recipe.recipe import Recipe
from cgc_spark.stages.encoded import stored_words
from cgc_spark.stages.reduction import sum_over
from cgc_spark.workspace.ledger import may_fit, read_images
from cgc_spark.workspace.manifest import Part
from cgc_spark.workspace.storage import Storage
from cgc_spark.workspace.tables import read_groups


def fit_graph(
    context: SparkContext, storage: Storage, parts: tuple[Part, ...], recipe: Recipe
) -> CodebookGraph:
    """From the stored words. Counts are task results, so a retried task adds none twice."""

    def words_of(some: Iterator[Part]) -> Iterator[Words]:
        for part in some:
            chosen = {row["id"] for row in read_images(storage, part) if may_fit(row)}
            for group in read_groups(storage, part.files["words"]):
                yield from (stored_words(row) for row in group.to_pylist() if row["id"] in chosen)

    size, settings = recipe.codebook.size, recipe.graph
    counts = sum_over(
        context, parts, lambda some: iter([count_edges(words_of(some), size, settings)])
    )
    return CodebookGraph.from_counts(counts)
