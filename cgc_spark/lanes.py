"""Eight floats as one vector register inside numba kernels.

numba does not vectorise a loop of eight, and would reorder a sum only under fast-math.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import models, register_model

from cgc_spark.jit import intrinsic
from cgc_spark.simd import spread

_VECTOR = ir.VectorType(ir.FloatType(), 8)
_INDEX = ir.IntType(32)


class _Lanes(types.Type):
    def __init__(self) -> None:
        super().__init__(name="float32x8")


@register_model(_Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _VECTOR)


_LANES = _Lanes()


def _address(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, args[0]).data
    return builder.bitcast(builder.gep(data, [args[1]]), _VECTOR.as_pointer())


@intrinsic
def zero8(typing: Any) -> Any:
    return _LANES(), lambda *_: _VECTOR(None)


@intrinsic
def load8(typing: Any, array: Any, start: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, signature, args), align=4)

    return _LANES(array, types.intp), emit


@intrinsic
def store8(typing: Any, array: Any, start: Any, lanes: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _address(context, builder, signature, args), align=4)

    return types.void(array, types.intp, _LANES), emit


@intrinsic
def add8(typing: Any, left: Any, right: Any) -> Any:
    return _LANES(_LANES, _LANES), lambda _, builder, __, args: builder.fadd(*args)


@intrinsic
def multiply8(typing: Any, left: Any, right: Any) -> Any:
    return _LANES(_LANES, _LANES), lambda _, builder, __, args: builder.fmul(*args)


@intrinsic
def scale8(typing: Any, lanes: Any, factor: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.fmul(args[0], spread(builder, args[1], 8))

    return _LANES(_LANES, types.float32), emit


@intrinsic
def clip8(typing: Any, lanes: Any, ceiling: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        limit = spread(builder, args[1], 8)
        return builder.select(builder.fcmp_ordered("<", args[0], limit), args[0], limit)

    return _LANES(_LANES, types.float32), emit


@intrinsic
def sum8(typing: Any, lanes: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        total = args[0]
        for half in (4, 2, 1):
            partners = ir.VectorType(_INDEX, 8)([lane ^ half for lane in range(8)])
            total = builder.fadd(total, builder.shuffle_vector(total, total, partners))
        return builder.extract_element(total, _INDEX(0))

    return types.float32(_LANES), emit
