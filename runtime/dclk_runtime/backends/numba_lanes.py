"""One program step across LANES statements, as explicit vector instructions.

All values live in one array, so LLVM's own vectoriser must guard every step against overlap.
Stating the vectors avoids that, and LLVM still fits them to the processor at hand.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

LANES = 16

_VECTOR = ir.VectorType(ir.DoubleType(), LANES)
_FUSE = ("contract",)


def _rows(context: Any, builder: Any, kind: Any, array: Any) -> Callable[[Any], Any]:
    """Pointers to the rows of a C-contiguous (values, LANES) array."""
    data = context.make_array(kind)(context, builder, array).data
    first = builder.bitcast(data, _VECTOR.as_pointer())
    return lambda index: builder.gep(first, [index], source_etype=_VECTOR)


def _load(builder: Any, row: Any) -> Any:
    return builder.load(row, align=8, typ=_VECTOR)


def _multiply_add(builder: Any, a: Any, b: Any, c: Any) -> Any:
    return builder.fadd(builder.fmul(a, b, flags=_FUSE), c, flags=_FUSE)


@intrinsic
def step_forward(_: Any, values: Any, result: Any, a: Any, b: Any, c: Any) -> Any:
    """`values[result] = values[a] * values[b] + values[c]`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        row = _rows(context, builder, signature.args[0], arguments[0])
        operands = [_load(builder, row(index)) for index in arguments[2:]]
        builder.store(_multiply_add(builder, *operands), row(arguments[1]), align=8)

    return types.void(values, *[types.int64] * 4), generate


@intrinsic
def step_backward(_: Any, values: Any, slopes: Any, result: Any, a: Any, b: Any, c: Any) -> Any:
    """Pass `slopes[result]` on to the step's three operands."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        value = _rows(context, builder, signature.args[0], arguments[0])
        slope = _rows(context, builder, signature.args[1], arguments[1])
        result, a, b, c = arguments[2:]
        incoming = _load(builder, slope(result))
        for target, other in ((a, b), (b, a)):
            factor, earlier = _load(builder, value(other)), _load(builder, slope(target))
            builder.store(_multiply_add(builder, incoming, factor, earlier), slope(target), align=8)
        builder.store(builder.fadd(incoming, _load(builder, slope(c))), slope(c), align=8)

    return types.void(values, slopes, *[types.int64] * 4), generate


@intrinsic
def prefetch(_: Any, array: Any, offset: Any) -> Any:
    """Start loading `array.flat[offset]` into the cache."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        address = builder.bitcast(builder.gep(data, [arguments[1]]), ir.IntType(8).as_pointer())
        flag = ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [address.type, flag, flag, flag])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [address, flag(0), flag(3), flag(1)])  # read, keep, data

    return types.void(array, types.int64), generate
