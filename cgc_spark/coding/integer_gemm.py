"""uint8 x int8 products by the processor's integer dot-product instruction (x86 VNNI).

One instruction multiplies four bytes of a descriptor with four bytes of each of 8 or 16 words, and
adds the products to 32-bit sums with no saturation. A tile keeps the sums for 6 descriptors and a
few vectors of words in registers.
"""

from functools import partial
from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils

from cgc_spark import simd
from cgc_spark.jit import intrinsic, kernel

AVAILABLE = "+avx512vnni" in simd.FEATURES or "+avxvnni" in simd.FEATURES
# AVX-512 has 32 registers, and AVX 16.
_LANES, _VECTORS = (16, 4) if "+avx512vnni" in simd.FEATURES else (8, 2)
TILE_ROWS, _TILE_WORDS = 6, _LANES * _VECTORS
WORD_MULTIPLE = 64


def pack(centres: np.ndarray) -> np.ndarray:
    """int8 (words, width) in the order that tiles read it, four bytes to an int32."""
    quads = np.ascontiguousarray(centres).view(np.int32)
    return simd.aligned(quads.reshape(-1, _TILE_WORDS, quads.shape[1]).transpose(0, 2, 1))


@intrinsic
def _tile(typing: Any, quads: Any, words: Any, out: Any, first_word: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        rows, packed, sums = simd.arrays_of(context, builder, signature, args, 3)
        int32, index = ir.IntType(32), ir.IntType(64)
        vector = ir.VectorType(int32, _LANES)
        # LLVM 22 changed the instruction's operands from int32 to bytes.
        as_bytes = binding.llvm_version_info[0] >= 22
        operand = ir.VectorType(ir.IntType(8), 4 * _LANES) if as_bytes else vector
        dot = f"x86.avx512.vpdpbusd.{32 * _LANES}"
        at = partial(simd.address, builder)
        totals = [
            [cgutils.alloca_once_value(builder, vector(None)) for _ in range(_VECTORS)]
            for _ in range(TILE_ROWS)
        ]
        with cgutils.for_range(builder, builder.extract_value(rows.shape, 1)) as loop:
            columns = [
                builder.load(at(packed, loop.index, index(v * _LANES), operand), align=4)
                for v in range(_VECTORS)
            ]
            for row, row_totals in enumerate(totals):
                quad = builder.load(at(rows, index(row), loop.index, int32), align=1)
                spread = builder.bitcast(simd.spread(builder, quad, _LANES), operand)
                for total, column in zip(row_totals, columns, strict=True):
                    added = simd.call(builder, dot, vector, builder.load(total), spread, column)
                    builder.store(added, total)
        for row, row_totals in enumerate(totals):
            for v, total in enumerate(row_totals):
                word = builder.add(args[3], index(v * _LANES))
                builder.store(builder.load(total), at(sums, index(row), word, vector), align=4)

    return types.void(quads, words, out, types.intp), emit


@kernel
def multiply_rows(quads: np.ndarray, packed: np.ndarray, out: np.ndarray) -> None:
    """Products of TILE_ROWS descriptors, viewed as int32, with every word."""
    for tile in range(len(packed)):
        _tile(quads, packed[tile], out, tile * _TILE_WORDS)
