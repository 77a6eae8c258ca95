"""What the processor offers, and the pieces that the tile kernels are built from."""

from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features

_chosen = numba.config.CPU_FEATURES  # type: ignore[attr-defined]
FEATURES = (get_host_cpu_features() if _chosen is None else _chosen).split(",")


def aligned(array: np.ndarray) -> np.ndarray:
    """A copy that starts on a cache line: a vector that straddles two costs two loads."""
    room = np.empty(array.nbytes + 64, np.uint8)
    copy = room[-room.ctypes.data % 64 :][: array.nbytes].view(array.dtype).reshape(array.shape)
    copy[:] = array
    return copy


def arrays_of(context: Any, builder: Any, signature: Any, args: Any, count: int) -> list[Any]:
    """An intrinsic's first `count` arguments, as arrays."""
    pairs = zip(signature.args[:count], args, strict=False)
    return [context.make_array(kind)(context, builder, value) for kind, value in pairs]


def address(builder: Any, matrix: Any, row: Any, column: Any, kind: Any) -> Any:
    """A pointer to a `kind` at one element of a contiguous matrix."""
    start = builder.mul(row, builder.extract_value(matrix.shape, 1))
    return builder.bitcast(
        builder.gep(matrix.data, [builder.add(start, column)]), kind.as_pointer()
    )


def call(builder: Any, name: str, result: Any, *operands: Any) -> Any:
    """One of LLVM's intrinsics. Those of no one processor carry their vector type in the name."""
    kinds = [operand.type for operand in operands]
    suffix = "" if name.startswith("x86") else f".v{kinds[0].count}{kinds[0].element}"
    kind = ir.FunctionType(result, kinds)
    function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}{suffix}")
    return builder.call(function, operands)


def spread(builder: Any, value: Any, lanes: int) -> Any:
    """A vector with `value` in each lane."""
    int32 = ir.IntType(32)
    first = builder.insert_element(ir.VectorType(value.type, lanes)(None), value, int32(0))
    return builder.shuffle_vector(first, first, ir.VectorType(int32, lanes)(None))


def pair_products(builder: Any, left: Any, right: Any) -> Any:
    """From two vectors of 16-bit numbers, the 32-bit sums of each two neighbouring products."""
    int32, lanes = ir.IntType(32), left.type.count
    products = builder.mul(*(builder.sext(v, ir.VectorType(int32, lanes)) for v in (left, right)))
    places = (ir.VectorType(int32, lanes // 2)(list(range(odd, lanes, 2))) for odd in (0, 1))
    return builder.add(*(builder.shuffle_vector(products, products, some) for some in places))
