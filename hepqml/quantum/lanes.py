"""A Numba type for LANES complex numbers that are added and multiplied side by side.

Numba's own vectoriser gives up on the transfer matrix's butterflies, which then run several times
slower. LLVM maps this type to whatever vector registers the processor has.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

from hepqml._support.jit import njit

LANES = 8
VECTOR = ir.VectorType(ir.DoubleType(), LANES)
COMPLEX = ir.LiteralStructType([VECTOR, VECTOR])  # real parts, imaginary parts
FUSE = ("contract",)


class Lanes(types.Type):
    def __init__(self) -> None:
        super().__init__("Lanes")


@register_model(Lanes)
class LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Lanes) -> None:
        super().__init__(manager, kind, COMPLEX)


@njit(cache=True)
def allocate(count: int) -> np.ndarray:
    """Zeroed room for `count` values, shape (count, 2, LANES), aligned to the cache's lines."""
    raw = np.zeros((count + 1) * 2 * LANES)
    skip = np.int64(raw.ctypes.data) % 64 // 8
    return raw[8 - skip :][: count * 2 * LANES].reshape(count, 2, LANES)


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    return builder.gep(builder.bitcast(data, COMPLEX.as_pointer()), [arguments[1]])


@intrinsic
def load(_typing: Any, room: Any, index: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, signature, arguments), align=8)

    return Lanes()(room, types.intp), emit


@intrinsic
def store(_typing: Any, room: Any, index: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _address(context, builder, signature, arguments), align=8)

    return types.void(room, types.intp, value), emit


@intrinsic
def spread(_typing: Any, real: Any, imaginary: Any) -> Any:
    """The same number in every lane."""

    def emit(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        zeros = ir.Constant(ir.VectorType(ir.IntType(32), LANES), None)
        firsts = (builder.insert_element(VECTOR(None), x, ir.IntType(32)(0)) for x in arguments)
        return cgutils.pack_struct(builder, [builder.shuffle_vector(v, v, zeros) for v in firsts])

    return Lanes()(types.float64, types.float64), emit


@intrinsic
def multiply_add(_typing: Any, a: Any, b: Any, c: Any) -> Any:
    """a b + c, in four fused instructions."""

    def emit(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        (ar, ai), (br, bi), (cr, ci) = (cgutils.unpack_tuple(builder, z, 2) for z in arguments)

        def fused(x: Any, y: Any, z: Any) -> Any:
            return builder.fadd(builder.fmul(x, y, flags=FUSE), z, flags=FUSE)

        real = fused(ar, br, fused(builder.fneg(ai), bi, cr))
        return cgutils.pack_struct(builder, [real, fused(ar, bi, fused(ai, br, ci))])

    return Lanes()(a, b, c), emit


@njit(inline="always")
def multiply(a: Any, b: Any) -> Any:
    return multiply_add(a, b, spread(-0.0, -0.0))  # adding -0.0 is exact, so LLVM drops it
