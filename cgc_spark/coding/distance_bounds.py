"""Squared distances between sketches in 16-bit arithmetic, for x86 processors with AVX2.

Their byte multiplication adds two products into 16 bits, which a sketch's 181 levels never
saturate. Half the distance is summed modulo 2¹⁶, which can only make it smaller.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from cgc_spark import simd
from cgc_spark.coding.sketch import SIZE, TOP
from cgc_spark.jit import intrinsic, kernel

_int16, _int32, _index = ir.IntType(16), ir.IntType(32), ir.IntType(64)
AVAILABLE = "+avx2" in simd.FEATURES
HIGHEST = 2**14 - 1
# 6 descriptors by 2 vectors of 16 words, and their operands, fill the 16 registers.
TILE_ROWS, _LANES, _VECTORS = 6, 16, 2
TILE_WORDS = _LANES * _VECTORS
# A step for each pair of columns, after one that holds the squared lengths.
STEPS = 1 + SIZE // 2


def pack(sketches: np.ndarray) -> np.ndarray:
    """The words' steps, a row for a tile. Their number is a multiple of TILE_WORDS."""
    wide = sketches.astype(np.int32)
    halves = ((wide**2).sum(axis=1, keepdims=True) + 1) // 2
    pairs = (TOP // 2 - wide).astype(np.int8).view(np.uint16)
    tiles = np.hstack([halves.astype(np.uint16), pairs]).reshape(-1, TILE_WORDS, STEPS)
    return simd.aligned(tiles.transpose(0, 2, 1).reshape(len(tiles), -1))


@kernel
def ceiling_of(distance: float) -> int:
    """No bound on `distance` is above this: bounds are in eighths, and both lengths round up."""
    return int(min(distance / 8 + 1, HIGHEST))


@kernel
def bound_rows(sketches: np.ndarray, tiles: np.ndarray, room: np.ndarray, out: np.ndarray) -> None:
    """From up to TILE_ROWS sketches to every word. `room` is (TILE_ROWS, STEPS) uint32."""
    for row in range(len(sketches)):
        _lay_out(sketches, room, row)
    for tile in range(len(tiles)):
        _bound_tile(room, tiles, out, tile)


@intrinsic
def _lay_out(typing: Any, sketches: Any, room: Any, row: Any) -> Any:
    """A sketch's steps, each twice over in 32 bits: a load can spread those across a vector."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        (rows, steps), row = simd.arrays_of(context, builder, signature, args, 2), args[2]
        small, wide = (ir.VectorType(ir.IntType(bits), SIZE) for bits in (8, 32))
        own = builder.load(simd.address(builder, rows, row, _index(0), small), align=1)
        levels = builder.zext(own, wide)
        terms = builder.mul(levels, builder.sub(levels, wide([TOP] * SIZE)))
        total = simd.call(builder, "vector.reduce.add", _int32, terms)
        half = builder.trunc(builder.lshr(builder.add(total, _int32(1)), _int32(1)), _int16)
        pairs = builder.bitcast(own, ir.VectorType(_int16, SIZE // 2))
        pairs = builder.shuffle_vector(pairs, pairs, wide([n // 2 for n in range(SIZE)]))
        for step, value in enumerate([simd.spread(builder, half, 2), pairs]):
            builder.store(
                value, simd.address(builder, steps, row, _index(step), value.type), align=4
            )

    return types.void(sketches, room, types.intp), emit


@intrinsic
def _bound_tile(typing: Any, room: Any, tiles: Any, out: Any, tile: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        steps, packed, bounds = simd.arrays_of(context, builder, signature, args, 3)
        tile = args[3]
        vector, operand = ir.VectorType(_int16, _LANES), ir.VectorType(ir.IntType(8), 2 * _LANES)
        words = simd.address(builder, packed, tile, _index(0), vector)

        def operands(step: Any, kind: Any) -> Any:
            first = builder.gep(words, [builder.mul(step, _index(_VECTORS))])
            columns = [
                builder.load(builder.gep(first, [_index(v)]), align=2) for v in range(_VECTORS)
            ]
            for row in range(TILE_ROWS):
                own = builder.load(
                    builder.gep(steps.data, [builder.add(step, _index(row * STEPS))])
                )
                own = builder.bitcast(simd.spread(builder, own, _LANES // 2), kind)
                yield from ((own, builder.bitcast(column, kind)) for column in columns)

        lengths = (builder.add(*pair) for pair in operands(_index(0), vector))
        totals = [cgutils.alloca_once_value(builder, length) for length in lengths]
        with cgutils.for_range(builder, _index(STEPS), start=_index(1)) as loop:
            for total, pair in zip(totals, operands(loop.index, operand), strict=True):
                products = simd.call(builder, "x86.avx2.pmadd.ub.sw", vector, *pair)
                builder.store(builder.add(builder.load(total), products), total)
        for place, total in enumerate(totals):
            row, column = _index(place // _VECTORS), _index(place % _VECTORS * _LANES)
            word = builder.add(builder.mul(tile, _index(TILE_WORDS)), column)
            eighths = builder.lshr(builder.load(total), vector([2] * _LANES))
            builder.store(eighths, simd.address(builder, bounds, row, word, vector), align=2)

    return types.void(room, tiles, out, types.intp), emit
