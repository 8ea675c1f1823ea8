"""A Numba type for LANES complex numbers that are added and multiplied side by side.

Numba's own vectoriser gives up on the butterflies of a gate, which then run several times slower.
LLVM maps this type to whatever vector registers the processor has.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils, config
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic, models, register_jitable, register_model

from hepqml._support.jit import njit

# One vector register's worth. Numba's cache is keyed on the same description of the processor.
FEATURES = get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
LANES = 8 if "+avx512f" in FEATURES else 4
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
        real = _fused(builder, ar, br, _fused(builder, builder.fneg(ai), bi, cr))
        imaginary = _fused(builder, ar, bi, _fused(builder, ai, br, ci))
        return cgutils.pack_struct(builder, [real, imaginary])

    return Lanes()(a, b, c), emit


@intrinsic
def scale_add(_typing: Any, a: Any, b: Any, c: Any) -> Any:
    """a b + c for the real parts, and the same for the imaginary parts."""

    def emit(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        parts = zip(*(cgutils.unpack_tuple(builder, z, 2) for z in arguments), strict=True)
        return cgutils.pack_struct(builder, [_fused(builder, *part) for part in parts])

    return Lanes()(a, b, c), emit


def _fused(builder: Any, a: Any, b: Any, c: Any) -> Any:
    return builder.fadd(builder.fmul(a, b, flags=FUSE), c, flags=FUSE)


@intrinsic
def parity(_typing: Any, bits: Any) -> Any:
    """1 if an odd number of this integer's bits are set, and otherwise 0."""

    def emit(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return builder.and_(builder.ctpop(arguments[0]), ir.IntType(64)(1))

    return types.int64(types.int64), emit


@register_jitable
def multiply(a: Any, b: Any) -> Any:
    return multiply_add(a, b, spread(-0.0, -0.0))  # adding -0.0 is exact, so LLVM drops it


@register_jitable
def scale(a: Any, real: float, imaginary: float) -> Any:
    """Multiply each part by its own factor. With 1 and -1, that is the complex conjugate."""
    return scale_add(a, spread(real, imaginary), spread(-0.0, -0.0))


@njit(cache=True)
def pack(events: np.ndarray, first: int, room: np.ndarray) -> None:
    """Give each lane one event, from `first` on. `events` has the shape (events, parts, values)."""
    for lane in range(LANES):
        for part in range(2):
            for k in range(events.shape[2]):
                room[k, part, lane] = (
                    events[first + lane, part, k] if first + lane < len(events) else 0
                )


@njit(cache=True)
def write_squares(room: np.ndarray, row: np.ndarray) -> None:
    """Write the squared modulus of the first value's lanes, as far as the row reaches."""
    for lane in range(min(LANES, len(row))):
        row[lane] = room[0, 0, lane] ** 2 + room[0, 1, lane] ** 2
