"""A Numba type for LANES complex numbers, which are added and multiplied side by side.

Numba's own vectoriser gives up on the butterflies of a gate, which then run several times slower.
LLVM maps this type to whatever vector registers the processor has.

Numba does not notice when a cached function uses a changed file. After a change here or in tape.py,
delete this folder's __pycache__.
"""

import operator
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils, config
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic, models, overload, register_model

from hepqml._support.jit import helper

# One vector register's worth. Numba's cache is keyed on the same description of the processor.
FEATURES = get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
LANES = 8 if "+avx512f" in FEATURES else 4
VECTOR = ir.VectorType(ir.DoubleType(), LANES)
FUSE = ("contract",)  # a product and a sum may become one instruction


class Lanes(types.Type):
    def __init__(self) -> None:
        super().__init__("Lanes")


@register_model(Lanes)
class LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Lanes) -> None:
        super().__init__(manager, kind, ir.LiteralStructType([VECTOR, VECTOR]))  # real, imaginary


@intrinsic
def _scale_add(_typing: Any, a: Any, b: Any, c: Any) -> Any:
    """a b + c for the real parts, and the same for the imaginary parts."""

    def emit(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        parts = zip(*(cgutils.unpack_tuple(builder, z, 2) for z in arguments), strict=True)
        return cgutils.pack_struct(builder, [_fused(builder, *part) for part in parts])

    return Lanes()(a, b, c), emit


@intrinsic
def multiply_add(_typing: Any, a: Any, b: Any, c: Any) -> Any:
    """The complex a * b + c, in four instructions. With operators it would take six."""

    def emit(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        (ar, ai), (br, bi), (cr, ci) = (cgutils.unpack_tuple(builder, z, 2) for z in arguments)
        real = _fused(builder, ar, br, _fused(builder, builder.fneg(ai), bi, cr))
        imaginary = _fused(builder, ar, bi, _fused(builder, ai, br, ci))
        return cgutils.pack_struct(builder, [real, imaginary])

    return Lanes()(a, b, c), emit


def _fused(builder: Any, a: Any, b: Any, c: Any) -> Any:
    return builder.fadd(builder.fmul(a, b, flags=FUSE), c, flags=FUSE)


def _define(formula: Any, *symbols: Any) -> None:
    for symbol in symbols:
        overload(symbol)(lambda a, b: formula if a == b == Lanes() else None)


# a * b is the complex product. a @ b multiplies the real parts, and likewise the imaginary parts.
# Multiplying by 1 and adding -0.0 are exact, so LLVM drops them.
_define(lambda a, b: _scale_add(a, spread(1, 1), b), operator.add, operator.iadd)
_define(lambda a, b: multiply_add(a, b, spread(-0.0, -0.0)), operator.mul, operator.imul)
_define(lambda a, b: _scale_add(a, b, spread(-0.0, -0.0)), operator.matmul)


@intrinsic
def spread(_typing: Any, real: Any, imaginary: Any) -> Any:
    """The same number in every lane."""

    def emit(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        zeros = ir.Constant(ir.VectorType(ir.IntType(32), LANES), None)
        firsts = (builder.insert_element(VECTOR(None), x, ir.IntType(32)(0)) for x in arguments)
        return cgutils.pack_struct(builder, [builder.shuffle_vector(v, v, zeros) for v in firsts])

    return Lanes()(types.float64, types.float64), emit


@intrinsic
def rounded(_typing: Any, value: Any) -> Any:
    """The nearest whole number to the real part, in both parts."""

    def emit(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        kind, name = ir.FunctionType(VECTOR, [VECTOR]), f"llvm.rint.v{LANES}f64"
        rint = cgutils.get_or_insert_function(builder.module, kind, name)
        whole = builder.call(rint, [builder.extract_value(arguments[0], 0)])
        return cgutils.pack_struct(builder, [whole, whole])

    return Lanes()(value), emit


@helper
def conj(z: Any) -> Any:
    return z @ spread(1, -1)


@helper
def times(z: Any, factor: float) -> Any:
    return z @ spread(factor, factor)


@intrinsic
def _dtype(_typing: Any) -> Any:
    return types.DType(Lanes())(), lambda context, *_: context.get_dummy_value()


@helper
def allocate(count: int) -> np.ndarray:
    """An array of values that are zero, aligned to the cache's lines."""
    raw = np.zeros(count * 2 * LANES + 8)
    skip = -np.int64(raw.ctypes.data) % 64 // 8
    return raw[skip : skip + count * 2 * LANES].view(_dtype())


@helper
def numbers(room: np.ndarray) -> np.ndarray:
    """The same memory as plain numbers, of shape (values, parts, lanes)."""
    return room.view(np.float64).reshape(-1, 2, LANES)


@helper
def pack(events: np.ndarray, first: int, room: np.ndarray) -> None:
    """Give each lane one event, from `first` on, or 0. The shape is (events, parts, values)."""
    target = numbers(room)
    for lane in range(LANES):
        event, factor = np.uint64(min(first + lane, len(events) - 1)), first + lane < len(events)
        for part in range(2):
            for k in range(events.shape[2]):
                target[k, part, lane] = factor * events[event, part, k]


@helper
def write_squares(parts: np.ndarray, row: np.ndarray) -> None:
    """Write the squared modulus of one value, given as plain numbers, as far as the row reaches."""
    for lane in range(min(LANES, len(row))):
        row[lane] = parts[lane] ** 2 + parts[LANES + lane] ** 2
