"""Fitted transforms: arrays that turn source feature rows into target ones."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from cgc_spark.coding.pooling import cell_count
from cgc_spark.learning.transform import cells
from cgc_spark.learning.transform.recall import Recall
from cgc_spark.learning.transform.word_map import WordMap
from cgc_spark.recipe.features import EncodingSettings

# Cells converted at a time, few enough to stay in the cache.
_BATCH_CELLS = 256


@dataclass(frozen=True, kw_only=True)
class Transform(ABC):
    """`source` and `target` are the fingerprints of the two feature spaces.

    `held_out_error` is Σ |T(x) - y|² / Σ |m - y|² over auxiliary images kept out of a trial fit,
    where y is an image's true target vector and m the mean of the others'. So 0 is exact, and 1 is
    no better than giving every image the mean. It is None without two distinct auxiliary images.
    """

    source: str
    target: str
    source_dimension: int
    target_dimension: int
    source_encoding: EncodingSettings
    target_encoding: EncodingSettings
    method: str
    auxiliary_images: int = 0
    held_out_error: float | None = None

    def apply(self, rows: np.ndarray) -> np.ndarray:
        """Rows of any scale to float32 rows normalised as the target's. Zeros stay zeros."""
        if rows.shape[1] != self.source_dimension:
            raise ValueError(f"expected rows of width {self.source_dimension}, not {rows.shape[1]}")
        converted = np.empty((len(rows), self.target_dimension), np.float32)
        step = max(_BATCH_CELLS // cell_count(self.target_encoding), 1)
        for start in range(0, len(rows), step):
            batch = self._convert(np.asarray(rows[start : start + step], np.float32))
            converted[start : start + step] = cells.join_cells(batch, self.target_encoding)
        return converted

    @abstractmethod
    def _convert(self, rows: np.ndarray) -> np.ndarray:
        """(n, cells, target words), not yet normalised."""


@dataclass(frozen=True, kw_only=True)
class MatrixTransform(Transform):
    """The paper's T(x) = xA in each cell, clipped at zero."""

    matrix: np.ndarray

    def _convert(self, rows: np.ndarray) -> np.ndarray:
        mapped = cells.clip(rows.reshape(-1, len(self.matrix)) @ self.matrix, self.target_encoding)
        return mapped.reshape(len(rows), -1, self.matrix.shape[1])


@dataclass(frozen=True, kw_only=True)
class RootTransform(Transform):
    """`words` maps the square roots of a cell's amounts, and their length, to the target's.

    The cell's new length is a slope times its old one plus an offset times the whole image's;
    `cell_lines` is (2, cells) of slopes and offsets. Only a target of one cell has a `recall`.
    """

    words: WordMap
    cell_lines: np.ndarray
    recall: Recall | None = None

    def _convert(self, rows: np.ndarray) -> np.ndarray:
        roots = with_lengths(cells.root_cells(rows, self.source_encoding, self.target_encoding))
        mapped = self.words.apply(roots.reshape(-1, roots.shape[2])).reshape(*roots.shape[:2], -1)
        mapped = cells.clip(mapped, self.target_encoding)
        if self.recall:
            mapped = self.recall.blend(mapped[:, 0])[:, None]
        (slopes, offsets), old = self.cell_lines, roots[..., -1]
        new = slopes * old + offsets * cells.lengths(old)[:, None]
        mapped *= cells.ratio(new, cells.lengths(mapped))[..., None]
        return cells.signed_power(
            mapped, self.target_encoding.power / cells.root_power(self.target_encoding)
        )


@dataclass(frozen=True, kw_only=True)
class BlockTransform(Transform):
    """Each block reads the columns from its start on, and gives an equal share of the norm."""

    blocks: tuple[Transform, ...]
    starts: tuple[int, ...]

    def _convert(self, rows: np.ndarray) -> np.ndarray:
        pairs = zip(self.blocks, self.starts, strict=True)
        return np.hstack([b.apply(rows[:, at : at + b.source_dimension]) for b, at in pairs])


def with_lengths(roots: np.ndarray) -> np.ndarray:
    """Append each cell's length: an intercept that scales with the cell."""
    return np.concatenate([roots, cells.lengths(roots)[..., None]], axis=2)
