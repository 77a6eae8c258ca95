"""Transforms of vectors that end in counts of community pairs.

The pyramid and the pair tables are converted apart. The tables are treated as the cells of a second
pyramid whose words are the pairs, so they too share one map.
"""

from dataclasses import dataclass, replace
from math import isqrt
from typing import Self

import numpy as np

from cgc_spark.coding.space import FeatureSpace
from cgc_spark.learning.transform.cell_plan import CellPlan, header, word_count
from cgc_spark.learning.transform.sums import TransformSums
from cgc_spark.learning.transform.transforms import BlockTransform, Transform
from cgc_spark.recipe.features import EncodingSettings


def pyramid_space(space: FeatureSpace) -> FeatureSpace:
    encoding = space.encoding.model_copy(update={"communities": 0})
    return replace(
        space, dimension=space.dimension - space.encoding.pair_columns, encoding=encoding
    )


def pair_space(space: FeatureSpace) -> FeatureSpace:
    own = space.encoding
    tables = EncodingSettings(pyramid=((len(own.reaches), 2),), power=own.power, norm=own.norm)
    return replace(space, dimension=own.pair_columns, encoding=tables, centres=None)


@dataclass(frozen=True)
class PairPlan(CellPlan):
    words: CellPlan

    @property
    def comparable(self) -> bool:
        known = self.source.communities is not None and self.target.communities is not None
        return known and self.words.comparable

    def shares(self) -> np.ndarray:
        """Each end of a pair moves as its community's words do on average."""
        ours, theirs = (
            np.eye(isqrt(word_count(side)))[side.communities] for side in (self.source, self.target)
        )
        moves = ours.T @ self.words.shares() @ theirs / np.maximum(ours.sum(axis=0), 1)[:, None]
        return np.kron(moves, moves).astype(np.float32)


@dataclass(frozen=True)
class BlockSums:
    blocks: tuple[TransformSums, ...]

    def __add__(self, other: Self) -> Self:
        return type(self)(tuple(a + b for a, b in zip(self.blocks, other.blocks, strict=True)))


@dataclass(frozen=True)
class BlockPlan:
    """A plan for each block of the target, and the source column at which each starts to read."""

    source: FeatureSpace
    target: FeatureSpace
    plans: tuple[CellPlan, ...]
    starts: tuple[int, ...]

    @property
    def adapts(self) -> bool:
        return any(plan.adapts for plan in self.plans)

    def accumulate(
        self, source_rows: np.ndarray, target_rows: np.ndarray, keys: np.ndarray
    ) -> BlockSums:
        sums = (
            plan.accumulate(source_rows[:, start : start + plan.source.dimension], theirs, keys)
            for plan, start, theirs in zip(
                self.plans, self.starts, self._split(target_rows), strict=True
            )
        )
        return BlockSums(tuple(sums))

    def _split(self, target_rows: np.ndarray) -> list[np.ndarray]:
        return np.hsplit(target_rows, np.cumsum([p.target.dimension for p in self.plans[:-1]]))

    def solve(self, sums: BlockSums | None, learnt: np.ndarray | None = None) -> Transform:
        nothing = [None] * len(self.plans)
        given = sums.blocks if sums else nothing, nothing if learnt is None else self._split(learnt)
        blocks, spreads = zip(*map(CellPlan.measured, self.plans, *given), strict=True)
        errors = [block.held_out_error for block in blocks]
        return BlockTransform(
            **header(self.source, self.target, blocks[0].method),
            auxiliary_images=blocks[0].auxiliary_images,
            held_out_error=None if None in errors else float(np.average(errors, weights=spreads)),
            blocks=blocks,
            starts=self.starts,
        )
