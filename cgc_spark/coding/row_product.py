"""A row of 16-bit numbers times a small matrix of them, exactly, inside kernels.

The compiler turns the pairwise sums of products into one instruction where there is one.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from cgc_spark import simd
from cgc_spark.jit import intrinsic, kernel

# Columns of the matrix that are summed in registers at a time.
STRIP = 32


def pack_matrix(matrix: np.ndarray) -> np.ndarray:
    """(an even number of rows, columns), strip by strip, with each two rows interleaved."""
    padded = np.pad(matrix.astype(np.int16), ((0, 0), (0, -matrix.shape[1] % STRIP)))
    strips = padded.reshape(len(matrix) // 2, 2, -1, STRIP).transpose(2, 0, 3, 1)
    return simd.aligned(strips.reshape(len(strips), -1))


@kernel
def multiply_row(row: np.ndarray, packed: np.ndarray, out: np.ndarray) -> None:
    """`row` is int16, and `out` is int32 with room for whole strips."""
    for strip in range(len(packed)):
        _multiply_strip(row, packed, out, strip)


@intrinsic
def _multiply_strip(typing: Any, row: Any, packed: Any, out: Any, strip: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        line, matrix, products = simd.arrays_of(context, builder, signature, args, 3)
        index, int32 = ir.IntType(64), ir.IntType(32)
        sums, operand = ir.VectorType(int32, 8), ir.VectorType(ir.IntType(16), 16)
        totals = [cgutils.alloca_once_value(builder, sums(None)) for _ in range(STRIP // 8)]
        pairs = builder.bitcast(line.data, int32.as_pointer())
        with cgutils.for_range(builder, builder.lshr(line.nitems, index(1))) as loop:
            own = simd.spread(builder, builder.load(builder.gep(pairs, [loop.index]), align=2), 8)
            start = builder.mul(loop.index, index(2 * STRIP))
            first = simd.address(builder, matrix, args[3], start, operand)
            for place, total in enumerate(totals):
                theirs = builder.load(builder.gep(first, [index(place)]), align=2)
                terms = simd.pair_products(builder, builder.bitcast(own, operand), theirs)
                builder.store(builder.add(builder.load(total), terms), total)
        first = builder.gep(products.data, [builder.mul(args[3], index(STRIP))])
        first = builder.bitcast(first, sums.as_pointer())
        for place, total in enumerate(totals):
            builder.store(builder.load(total), builder.gep(first, [index(place)]), align=4)

    return types.void(row, packed, out, types.intp), emit
