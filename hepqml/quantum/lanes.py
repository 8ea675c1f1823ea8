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
FUSE = ("contract", "reassoc")  # so that a sum of products becomes a chain of fused instructions


class Lanes(types.Type):
    def __init__(self) -> None:
        super().__init__("Lanes")


@register_model(Lanes)
class LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Lanes) -> None:
        super().__init__(manager, kind, ir.LiteralStructType([VECTOR, VECTOR]))  # real, imaginary


def _operator(formula: Any, *symbols: Any) -> None:
    """Define operators between two values, from a formula for their four parts."""

    @intrinsic
    def operation(_typing: Any, a: Any, b: Any) -> Any:
        def emit(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
            parts = [part for z in arguments for part in cgutils.unpack_tuple(builder, z, 2)]
            return cgutils.pack_struct(builder, formula(builder, *parts))

        return Lanes()(a, b), emit

    for symbol in symbols:
        overload(symbol)(lambda a, b: (lambda a, b: operation(a, b)) if a == b == Lanes() else None)


def _sum(builder: Any, ar: Any, ai: Any, br: Any, bi: Any) -> list[Any]:
    return [builder.fadd(ar, br, flags=FUSE), builder.fadd(ai, bi, flags=FUSE)]


def _by_parts(builder: Any, ar: Any, ai: Any, br: Any, bi: Any) -> list[Any]:
    return [builder.fmul(ar, br, flags=FUSE), builder.fmul(ai, bi, flags=FUSE)]


def _product(builder: Any, ar: Any, ai: Any, br: Any, bi: Any) -> list[Any]:
    crossed = _by_parts(builder, builder.fneg(ai), ai, bi, br)
    return _sum(builder, *_by_parts(builder, ar, ar, br, bi), *crossed)


# a * b is the complex product. a @ b multiplies the real parts, and likewise the imaginary parts.
_operator(_sum, operator.add, operator.iadd)
_operator(_product, operator.mul, operator.imul)
_operator(_by_parts, operator.matmul)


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
def write_squares(room: np.ndarray, row: np.ndarray) -> None:
    """Write the squared modulus of the first of these `numbers`, as far as the row reaches."""
    for lane in range(min(LANES, len(row))):
        row[lane] = room[0, 0, lane] ** 2 + room[0, 1, lane] ** 2
