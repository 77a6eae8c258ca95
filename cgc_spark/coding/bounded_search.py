"""The nearest words, by exact distances to those whose sketch leaves them a chance."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.cpython.unsafe.numbers import trailing_zeros

from cgc_spark import simd
from cgc_spark.coding.distance_bounds import (
    HIGHEST,
    STEPS,
    TILE_ROWS,
    TILE_WORDS,
    bound_rows,
    ceiling_of,
    pack,
)
from cgc_spark.coding.sketch import fit_sketcher, reach_of, sketches_of
from cgc_spark.jit import intrinsic, kernel

u64 = np.uint64
# Words, and columns, that are taken at a time.
_SPAN = 64
_BOUNDS = ir.VectorType(ir.IntType(16), _SPAN)
_NEVER = HIGHEST + 1
# A poor first guess lets in hundreds of words, so the best of several is taken.
_FIRST_TRIES = 4
_first_bit: Any = trailing_zeros


class BoundedSearch:
    width_multiple = _SPAN

    def __init__(self, centres: np.ndarray) -> None:
        self._centres, self._sketcher = centres, fit_sketcher(centres)
        sketches = sketches_of(centres, self._sketcher)
        self._tiles = pack(np.pad(sketches, ((0, -len(centres) % _SPAN), (0, 0))))

    def __call__(self, values: np.ndarray, words: np.ndarray, distances: np.ndarray) -> None:
        sketches, step = sketches_of(values, self._sketcher), self._sketcher.step
        _search(values, sketches, self._centres, self._tiles, step, words, distances)


@kernel
def _search(
    values: np.ndarray,
    sketches: np.ndarray,
    centres: np.ndarray,
    tiles: np.ndarray,
    step: float,
    words: np.ndarray,
    distances: np.ndarray,
) -> None:
    room, k = np.zeros((TILE_ROWS, STEPS), np.uint32), words.shape[1]
    bounds = np.empty((TILE_ROWS, len(tiles) * TILE_WORDS), np.uint16)
    spans = bounds.shape[1] // _SPAN
    seen, chances, firsts = np.empty(spans, u64), np.empty(spans, u64), np.empty(spans, u64)
    # Distance above word, so that one comparison also sends ties to the lower word.
    nearest = np.empty(k, np.int64)
    zeros, flat = np.zeros((1, values.shape[1]), np.uint8), -1
    for start in range(0, len(values), TILE_ROWS):
        stop = min(start + TILE_ROWS, len(values))
        bound_rows(sketches[start:stop], tiles, room, bounds)
        bounds[:, len(centres) :] = _NEVER
        for row in range(start, stop):
            # A flat patch is about as far from every word, so its long search is done once.
            if _distance(values, zeros, row, 0) == 0:
                if flat >= 0:
                    for rank in range(k):
                        distances[row, rank] = distances[flat, rank]
                        words[row, rank] = words[flat, rank]
                    continue
                flat = row
            nearest[:], seen[:] = 2**62, 0
            # First k words or more with low bounds, and then all that may still beat those.
            ceiling = _low_bound(bounds, row - start, max(k + 1, _FIRST_TRIES))
            for _ in range(2):
                # Which words are left cannot be foreseen, so they are listed without branches.
                # As kernels of their own, these two loops make the search a tenth slower.
                count = place = u64(0)
                for span in range(spans):
                    below = _at_most(bounds, row - start, span * _SPAN, ceiling)
                    chances[count], firsts[count] = below & ~seen[span], span * _SPAN
                    count += u64(chances[count] != 0)
                    seen[span] = below
                while place < count:
                    word = np.int64(firsts[place] + _first_bit(chances[place]))
                    chances[place] &= chances[place] - u64(1)
                    place += u64(chances[place] == 0)
                    key = _distance(values, centres, row, word) << 32 | word
                    if k == 1 or key < nearest[k - 1]:
                        for rank in range(k):
                            key, nearest[rank] = max(key, nearest[rank]), min(key, nearest[rank])
                ceiling = ceiling_of(reach_of(nearest[k - 1] >> 32, step))
            for rank in range(k):
                distances[row, rank], words[row, rank] = divmod(nearest[rank], 2**32)


@intrinsic
def _distance(typing: Any, values: Any, centres: Any, row: Any, word: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        matrices = simd.arrays_of(context, builder, signature, args, 2)
        small, wide = (ir.VectorType(ir.IntType(bits), 16) for bits in (8, 16))
        sums, index = ir.VectorType(ir.IntType(32), 8), args[2].type
        total = cgutils.alloca_once_value(builder, sums(None))
        width = builder.extract_value(matrices[0].shape, 1)
        with cgutils.for_range_slice(builder, index(0), width, index(_SPAN)) as (first, _):
            for offset in range(0, _SPAN, 16):
                column = builder.add(first, index(offset))
                ends = (
                    builder.load(simd.address(builder, matrix, line, column, small), align=1)
                    for matrix, line in zip(matrices, args[2:], strict=True)
                )
                gaps = builder.sub(*(builder.zext(end, wide) for end in ends))
                squares = simd.pair_products(builder, gaps, gaps)
                builder.store(builder.add(builder.load(total), squares), total)
        distance = simd.call(builder, "vector.reduce.add", sums.element, builder.load(total))
        return builder.zext(distance, index)

    return types.int64(values, centres, types.intp, types.intp), emit


@intrinsic
def _low_bound(typing: Any, bounds: Any, row: Any, k: Any) -> Any:
    """The kth lowest of the least bounds in each lane, or HIGHEST if there are fewer."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        (matrix,) = simd.arrays_of(context, builder, signature, args, 1)
        highest = _BOUNDS([HIGHEST] * _SPAN)
        least = cgutils.alloca_once_value(builder, highest)
        index, width = args[1].type, builder.extract_value(matrix.shape, 1)

        def lowest() -> Any:
            return simd.call(builder, "vector.reduce.umin", _BOUNDS.element, builder.load(least))

        with cgutils.for_range_slice(builder, index(0), width, index(_SPAN)) as (first, _):
            some = builder.load(simd.address(builder, matrix, args[1], first, _BOUNDS), align=2)
            builder.store(simd.call(builder, "umin", _BOUNDS, builder.load(least), some), least)
        with cgutils.for_range(builder, args[2], start=index(1)):
            lanes = builder.load(least)
            taken = builder.icmp_unsigned("==", lanes, simd.spread(builder, lowest(), _SPAN))
            builder.store(builder.select(taken, highest, lanes), least)
        return builder.zext(lowest(), index)

    return types.intp(bounds, types.intp, types.intp), emit


@intrinsic
def _at_most(typing: Any, bounds: Any, row: Any, first: Any, ceiling: Any) -> Any:
    """A bit for each of 64 bounds."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        (matrix,) = simd.arrays_of(context, builder, signature, args, 1)
        some = builder.load(simd.address(builder, matrix, args[1], args[2], _BOUNDS), align=2)
        above = builder.add(args[3], _BOUNDS.element(1))
        below = builder.icmp_signed("<", some, simd.spread(builder, above, _SPAN))
        return builder.bitcast(below, ir.IntType(_SPAN))

    return types.uint64(bounds, types.intp, types.intp, types.uint16), emit
