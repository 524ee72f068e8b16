"""A Numba type for LANES float64 values, with arithmetic, masks, and loads through pointers.

LLVM's own vectoriser must guard every step against overlap, and does not vectorise `exp` or
`log`. Stating the vectors avoids both, and LLVM still fits them to the processor at hand.
A number beside a vector stands for that number in every lane.
"""

import operator
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.base import BaseContext
from numba.core.datamodel import DataModelManager
from numba.core.typing import Signature
from numba.extending import intrinsic, models, overload, register_model

LANES = 16

Vector: TypeAlias = Any
Pointer: TypeAlias = Any  # unlike an array, it has no reference count and no negative indices
Values: TypeAlias = Sequence[ir.Value]
# What an intrinsic makes of its arguments' types: its signature, and the writer of its code.
Intrinsic: TypeAlias = tuple[Signature, Callable[..., ir.Value]]

DOUBLES = ir.VectorType(ir.DoubleType(), LANES)
INDEX = ir.IntType(32)
_WORDS = ir.VectorType(ir.IntType(64), LANES)
_FUSE = ("contract",)


class _Lanes(types.Type):  # type: ignore[misc]
    """A vector, or with `mask` the result of comparing two."""

    def __init__(self, mask: bool) -> None:
        super().__init__(f"dclk_{'mask' if mask else 'vector'}")
        self.mask = mask


@register_model(_Lanes)
class _LanesModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: DataModelManager, kind: _Lanes) -> None:
        lanes = ir.VectorType(ir.IntType(1), LANES) if kind.mask else DOUBLES
        super().__init__(manager, kind, lanes)


VECTOR = _Lanes(False)
MASK = _Lanes(True)


def shuffle(builder: ir.IRBuilder, first: ir.Value, second: ir.Value, picks: list[int]) -> ir.Value:
    return builder.shuffle_vector(first, second, ir.VectorType(INDEX, len(picks))(picks))


def as_doubles(builder: ir.IRBuilder, vector: ir.Value) -> ir.Value:
    return vector if vector.type == DOUBLES else builder.fpext(vector, DOUBLES)


def _splat(builder: ir.IRBuilder, number: ir.Value) -> ir.Value:
    one = builder.insert_element(ir.VectorType(number.type, 1)(None), number, INDEX(0))
    return shuffle(builder, one, one, [0] * LANES)


def _vectors(
    context: BaseContext, builder: ir.IRBuilder, kinds: Sequence[types.Type], values: Values
) -> list[ir.Value]:
    return [
        value
        if isinstance(kind, _Lanes)
        else _splat(builder, context.cast(builder, value, kind, types.float64))
        for kind, value in zip(kinds, values, strict=True)
    ]


def _call(builder: ir.IRBuilder, name: str, result: ir.Type, *arguments: ir.Value) -> ir.Value:
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)


def _define(symbol: Callable[..., object], result: _Lanes, emit: Callable[..., ir.Value]) -> None:
    @intrinsic
    def operation(_: object, left: types.Type, right: types.Type) -> Intrinsic:
        def generate(
            context: BaseContext, builder: ir.IRBuilder, signature: Signature, arguments: Values
        ) -> ir.Value:
            return emit(builder, *_vectors(context, builder, signature.args, arguments))

        return result(left, right), generate

    @overload(symbol, jit_options={"forceinline": True})
    def choose(left: types.Type, right: types.Type) -> Callable[..., Vector] | None:
        if not isinstance(left, _Lanes) and not isinstance(right, _Lanes):
            return None

        # Numba requires the parameters to match those of `choose`, annotations included.
        def apply(left: types.Type, right: types.Type) -> Vector:
            return operation(left, right)

        return apply


_define(operator.add, VECTOR, lambda builder, a, b: builder.fadd(a, b, flags=_FUSE))
_define(operator.sub, VECTOR, lambda builder, a, b: builder.fsub(a, b, flags=_FUSE))
_define(operator.mul, VECTOR, lambda builder, a, b: builder.fmul(a, b, flags=_FUSE))
_define(operator.truediv, VECTOR, lambda builder, a, b: builder.fdiv(a, b))
_define(operator.lt, MASK, lambda builder, a, b: builder.fcmp_ordered("<", a, b))
_define(operator.gt, MASK, lambda builder, a, b: builder.fcmp_ordered(">", a, b))
_define(operator.eq, MASK, lambda builder, a, b: builder.fcmp_ordered("==", a, b))


@intrinsic
def where(_: object, mask: types.Type, chosen: types.Type, other: types.Type) -> Intrinsic:
    def generate(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, arguments: Values
    ) -> ir.Value:
        return builder.select(*_vectors(context, builder, signature.args, arguments))

    return VECTOR(mask, chosen, other), generate


@intrinsic
def filled(_: object, number: types.Type) -> Intrinsic:
    def generate(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, arguments: Values
    ) -> ir.Value:
        return _splat(builder, arguments[0])

    return VECTOR(types.float64), generate


@intrinsic
def bits(_: object, mask: types.Type) -> Intrinsic:
    """A mask as an integer, with lane 0 lowest."""

    def generate(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, arguments: Values
    ) -> ir.Value:
        return builder.zext(builder.bitcast(arguments[0], ir.IntType(LANES)), ir.IntType(64))

    return types.int64(mask), generate


@intrinsic
def shift_left(_: object, vector: types.Type, count: types.Type) -> Intrinsic | None:
    """Shift the bits of each float. A negative count shifts right."""

    def generate(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, arguments: Values
    ) -> ir.Value:
        words = builder.bitcast(arguments[0], _WORDS)
        by = count.literal_value
        shift = builder.shl if by > 0 else builder.lshr
        return builder.bitcast(shift(words, _WORDS([abs(by)] * LANES)), DOUBLES)

    return (VECTOR(vector, count), generate) if isinstance(count, types.Literal) else None


@intrinsic
def with_bits(_: object, vector: types.Type, number: types.Type) -> Intrinsic:
    """Each float with the bits of `number` set as well."""

    def generate(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, arguments: Values
    ) -> ir.Value:
        both = _vectors(context, builder, signature.args, arguments)
        return builder.bitcast(builder.or_(*(builder.bitcast(v, _WORDS) for v in both)), DOUBLES)

    return VECTOR(vector, number), generate


@intrinsic
def pointer(_: object, array: types.Type) -> Intrinsic | None:
    """The start of a contiguous array, which something else must keep alive."""

    def generate(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, arguments: Values
    ) -> ir.Value:
        return context.make_array(array)(context, builder, arguments[0]).data

    return (types.CPointer(array.dtype)(array), generate) if array.layout == "C" else None


@intrinsic
def after(_: object, start: types.Type, count: types.Type) -> Intrinsic:
    """The pointer `count` elements on."""
    return start(start, types.int64), lambda _, builder, __, given: builder.gep(given[0], given[1:])


def address(
    builder: ir.IRBuilder, start: ir.Value, offset: ir.Value, width: int
) -> tuple[ir.Value, ir.VectorType]:
    """A pointer to `width` elements from `start[offset]`, and their vector type."""
    kind = ir.VectorType(start.type.pointee, width)
    return builder.bitcast(builder.gep(start, [offset]), kind.as_pointer()), kind


@intrinsic
def load(_: object, start: types.Type, offset: types.Type) -> Intrinsic:
    """The float32 or float64 values from `start[offset]` on."""

    def generate(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, arguments: Values
    ) -> ir.Value:
        at, kind = address(builder, arguments[0], arguments[1], LANES)
        return as_doubles(builder, builder.load(at, align=4, typ=kind))

    return VECTOR(start, types.int64), generate


@intrinsic
def store(_: object, start: types.Type, offset: types.Type, vector: types.Type) -> Intrinsic:
    def generate(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, arguments: Values
    ) -> None:
        at, kind = address(builder, arguments[0], arguments[1], LANES)
        builder.store(_narrow(builder, arguments[2], kind), at, align=4)

    return types.void(start, types.int64, vector), generate


@intrinsic
def load_some(_: object, start: types.Type, offset: types.Type, count: types.Type) -> Intrinsic:
    """`load` for the first `count` lanes. The others are 1, and their memory is not touched."""

    def generate(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, arguments: Values
    ) -> ir.Value:
        at, kind = address(builder, arguments[0], arguments[1], LANES)
        name = f"llvm.masked.load.v{LANES}f{start.dtype.bitwidth}.p0"
        mask = _first_lanes(builder, arguments[2])
        ones = kind([1.0] * LANES)
        return as_doubles(builder, _call(builder, name, kind, at, INDEX(4), mask, ones))

    return VECTOR(start, types.int64, types.int64), generate


@intrinsic
def store_some(
    _: object, start: types.Type, offset: types.Type, count: types.Type, vector: types.Type
) -> Intrinsic:
    def generate(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, arguments: Values
    ) -> None:
        at, kind = address(builder, arguments[0], arguments[1], LANES)
        name = f"llvm.masked.store.v{LANES}f{start.dtype.bitwidth}.p0"
        values = _narrow(builder, arguments[3], kind)
        mask = _first_lanes(builder, arguments[2])
        _call(builder, name, ir.VoidType(), values, at, INDEX(4), mask)

    return types.void(start, types.int64, types.int64, vector), generate


@intrinsic
def prefetch(_: object, start: types.Type, offset: types.Type) -> Intrinsic:
    """Start loading `start[offset]` into the cache."""

    def generate(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, arguments: Values
    ) -> None:
        at = builder.bitcast(builder.gep(arguments[0], arguments[1:]), cgutils.voidptr_t)
        read = INDEX(0)
        keep = INDEX(2)
        data = INDEX(1)
        _call(builder, "llvm.prefetch.p0", ir.VoidType(), at, read, keep, data)

    return types.void(start, types.int64), generate


@intrinsic
def per_line(_: object, start: types.Type) -> Intrinsic:
    """The number of a pointer's elements in a cache line."""
    return types.int64(start), lambda *_: ir.IntType(64)(512 // start.dtype.bitwidth)


def _first_lanes(builder: ir.IRBuilder, count: ir.Value) -> ir.Value:
    """The mask of the first `count` lanes. `count` must fit in 32 bits."""
    lanes = ir.VectorType(INDEX, LANES)(list(range(LANES)))
    return builder.icmp_signed("<", lanes, _splat(builder, builder.trunc(count, INDEX)))


def _narrow(builder: ir.IRBuilder, vector: ir.Value, kind: ir.Type) -> ir.Value:
    return vector if kind == DOUBLES else builder.fptrunc(vector, kind)
