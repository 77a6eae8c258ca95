"""One image's feature vector: assign, pool over a pyramid, diffuse over the graph, normalise.

The pyramid's columns come first, and then `settings.pair_columns` counts of community pairs.
"""

import numpy as np

from cgc_spark.coding.codebook import Codebook, Words, mean_error
from cgc_spark.coding.codebook_graph import CodebookGraph
from cgc_spark.coding.communities import find_communities
from cgc_spark.coding.community_pairs import count_pairs
from cgc_spark.coding.diffusion import WordCodes
from cgc_spark.coding.llc import llc_codes
from cgc_spark.coding.pooling import (
    append_pairs,
    cell_count,
    normalise,
    pool_words,
    pyramid_cells,
    scale_bands,
    unit_rows,
)
from cgc_spark.coding.residuals import fisher_vectors, pool_moments
from cgc_spark.recipe.features import EncodingSettings
from cgc_spark.vision.descriptors import Descriptors, Layout

__all__ = ["Encoder", "Words", "uses_graph"]


def uses_graph(settings: EncodingSettings) -> bool:
    return settings.diffusion != "none"


class Encoder:
    """BoF, SPM, LLC, graph coding, VLAD and Fisher vectors. It keeps the codes, and not W."""

    def __init__(
        self, codebook: Codebook, graph: CodebookGraph | None, settings: EncodingSettings
    ) -> None:
        if settings.assign == "fisher" and codebook.mixture is None:
            raise ValueError("Fisher vectors need a codebook with a mixture")
        self.codebook, self.settings = codebook, settings
        self._codes = None
        self.communities = None
        if uses_graph(settings):
            if graph is None or graph.size != codebook.size:
                raise ValueError("diffusion needs the graph of this codebook")
            self._codes = WordCodes.from_graph(graph, settings)
            if settings.pair_columns:
                self.communities = find_communities(graph, settings.communities)

    @property
    def needs_descriptors(self) -> bool:
        """False when an image's `Words` are enough."""
        return self.settings.assign != "nearest"

    @property
    def dimension(self) -> int:
        size, width = self.codebook.centres.shape
        offsets = self._bands * width
        per_word = {"vlad": offsets, "fisher": 2 * offsets}.get(self.settings.assign, 1)
        return cell_count(self.settings) * size * per_word + self.settings.pair_columns

    @property
    def _bands(self) -> int:
        return len(self.settings.band_starts) + 1

    def words(self, descriptors: Descriptors) -> Words:
        return self.codebook.words(descriptors)

    def encode(
        self, descriptors: Descriptors | None = None, words: Words | None = None
    ) -> tuple[np.ndarray, float]:
        """The float32 vector, and the mean squared distance from a descriptor to its word."""
        if words is not None and not self.needs_descriptors:
            pooled = self._pool_words(words.layout, words.ids[:, None], _whole(len(words.ids)))
        elif descriptors is None:
            raise ValueError(f"{self.settings.assign} codes need the image's descriptors")
        elif not self.needs_descriptors:
            return self.encode(words=self.words(descriptors))
        else:
            pooled, words = self._pool_descriptors(descriptors)
        vector = normalise(pooled, self.settings)
        if self.communities is not None:
            pairs = count_pairs(words.layout, self.communities.take(words.ids), self.settings)
            vector = append_pairs(vector, pairs.ravel(), self.settings)
        return vector, words.error

    def _pool_descriptors(self, descriptors: Descriptors) -> tuple[np.ndarray, Words]:
        layout, values = descriptors.layout, self.codebook.project(descriptors)
        neighbours = 1 if self.settings.assign == "vlad" else self.settings.neighbours
        ids, distances = self.codebook.finder.nearest_k(values, min(neighbours, self.codebook.size))
        if self.settings.residual:
            pooled = self._pool_residuals(layout, values, ids)
        else:
            pooled = self._pool_words(layout, ids, llc_codes(values, self.codebook.centres, ids))
        return pooled, Words(layout, ids[:, 0].astype(np.uint16), mean_error(distances[:, 0]))

    def _pool_words(self, layout: Layout, ids: np.ndarray, weights: np.ndarray) -> np.ndarray:
        maximum = self.settings.pooling == "max"
        pooled = np.zeros((cell_count(self.settings), self.codebook.size), np.float32)
        pool_words(pyramid_cells(layout, self.settings), ids, weights, maximum, pooled)
        return self._codes.spread(pooled, maximum=maximum) if self._codes else pooled

    def _pool_residuals(self, layout: Layout, values: np.ndarray, ids: np.ndarray) -> np.ndarray:
        centres, count = self.codebook.centres, cell_count(self.settings) * self._bands
        mixture = self.codebook.mixture if self.settings.assign == "fisher" else None
        shares = mixture.posteriors(values, centres, ids) if mixture else _whole(len(ids))
        cells = pyramid_cells(layout, self.settings) * self._bands
        cells += scale_bands(layout, self.settings)
        mass, moments = pool_moments(cells, count, values, centres, ids, shares)
        vectors = fisher_vectors(mass, moments, mixture) if mixture else moments[:, :, 0]
        vectors = vectors.reshape(count, len(centres), -1)
        if self._codes:
            by_word = np.ascontiguousarray(vectors.swapaxes(1, 2)).reshape(-1, len(centres))
            spread = self._codes.spread(by_word, maximum=False)
            vectors = spread.reshape(count, -1, len(centres)).swapaxes(1, 2)
        if self.settings.word_norm:
            vectors = unit_rows(vectors, "l2")
        return vectors.reshape(cell_count(self.settings), -1)


def _whole(count: int) -> np.ndarray:
    """The weights of descriptors that each belong to one word."""
    return np.ones((count, 1), np.float32)
