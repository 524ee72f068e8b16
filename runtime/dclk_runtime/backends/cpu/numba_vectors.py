"""A Numba type for LANES float64 values, with arithmetic, masks, and loads through pointers.

LLVM's own vectoriser must guard every step against overlap, and does not vectorise `exp` or
`log`. Stating the vectors avoids both, and LLVM still fits them to the processor at hand.
A number beside a vector stands for that number in every lane.
"""

import operator
from collections.abc import Callable
from typing import Any, TypeAlias

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

LANES = 16

Vector: TypeAlias = Any
Pointer: TypeAlias = Any  # unlike an array, it has no reference count and no negative indices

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
class _Model(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: _Lanes) -> None:
        lanes = ir.VectorType(ir.IntType(1), LANES) if kind.mask else DOUBLES
        super().__init__(manager, kind, lanes)


VECTOR, MASK = _Lanes(False), _Lanes(True)


def shuffle(builder: Any, first: Any, second: Any, picks: list[int]) -> Any:
    return builder.shuffle_vector(first, second, ir.VectorType(INDEX, len(picks))(picks))


def as_doubles(builder: Any, vector: Any) -> Any:
    return vector if vector.type == DOUBLES else builder.fpext(vector, DOUBLES)


def _splat(builder: Any, number: Any) -> Any:
    one = builder.insert_element(ir.VectorType(number.type, 1)(None), number, INDEX(0))
    return shuffle(builder, one, one, [0] * LANES)


def _vectors(context: Any, builder: Any, kinds: Any, values: Any) -> list[Any]:
    return [
        value
        if isinstance(kind, _Lanes)
        else _splat(builder, context.cast(builder, value, kind, types.float64))
        for kind, value in zip(kinds, values, strict=True)
    ]


def _call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)


def _define(symbol: Any, result: _Lanes, emit: Callable[..., Any]) -> None:
    @intrinsic
    def operation(_: Any, left: Any, right: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            return emit(builder, *_vectors(context, builder, signature.args, arguments))

        return result(left, right), generate

    @overload(symbol, jit_options={"forceinline": True})
    def choose(left: Any, right: Any) -> Any:
        if not isinstance(left, _Lanes) and not isinstance(right, _Lanes):
            return None

        def apply(left: Any, right: Any) -> Any:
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
def where(_: Any, mask: Any, chosen: Any, other: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.select(*_vectors(context, builder, signature.args, arguments))

    return VECTOR(mask, chosen, other), generate


@intrinsic
def filled(_: Any, number: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _splat(builder, arguments[0])

    return VECTOR(types.float64), generate


@intrinsic
def bits(_: Any, mask: Any) -> Any:
    """A mask as an integer, with lane 0 lowest."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.zext(builder.bitcast(arguments[0], ir.IntType(LANES)), ir.IntType(64))

    return types.int64(mask), generate


@intrinsic
def shift_left(_: Any, vector: Any, count: Any) -> Any:
    """Shift the bits of each float. A negative count shifts right."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        words, by = builder.bitcast(arguments[0], _WORDS), count.literal_value
        shift = builder.shl if by > 0 else builder.lshr
        return builder.bitcast(shift(words, _WORDS([abs(by)] * LANES)), DOUBLES)

    return (VECTOR(vector, count), generate) if isinstance(count, types.Literal) else None


@intrinsic
def with_bits(_: Any, vector: Any, number: Any) -> Any:
    """Each float with the bits of `number` set as well."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        both = _vectors(context, builder, signature.args, arguments)
        return builder.bitcast(builder.or_(*(builder.bitcast(v, _WORDS) for v in both)), DOUBLES)

    return VECTOR(vector, number), generate


@intrinsic
def pointer(_: Any, array: Any) -> Any:
    """The start of a contiguous array, which something else must keep alive."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return context.make_array(array)(context, builder, arguments[0]).data

    return (types.CPointer(array.dtype)(array), generate) if array.layout == "C" else None


@intrinsic
def after(_: Any, start: Any, count: Any) -> Any:
    """The pointer `count` elements on."""
    return start(start, types.int64), lambda _, builder, __, given: builder.gep(given[0], given[1:])


def address(builder: Any, start: Any, offset: Any, width: int) -> tuple[Any, Any]:
    """A pointer to `width` elements from `start[offset]`, and their vector type."""
    kind = ir.VectorType(start.type.pointee, width)
    return builder.bitcast(builder.gep(start, [offset]), kind.as_pointer()), kind


@intrinsic
def load(_: Any, start: Any, offset: Any) -> Any:
    """The float32 or float64 values from `start[offset]` on."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        at, kind = address(builder, arguments[0], arguments[1], LANES)
        return as_doubles(builder, builder.load(at, align=4, typ=kind))

    return VECTOR(start, types.int64), generate


@intrinsic
def store(_: Any, start: Any, offset: Any, vector: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        at, kind = address(builder, arguments[0], arguments[1], LANES)
        builder.store(_narrowed(builder, arguments[2], kind), at, align=4)

    return types.void(start, types.int64, vector), generate


@intrinsic
def load_some(_: Any, start: Any, offset: Any, count: Any) -> Any:
    """`load` for the first `count` lanes. The others are 1, and their memory is not touched."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        at, kind = address(builder, arguments[0], arguments[1], LANES)
        name = f"llvm.masked.load.v{LANES}f{start.dtype.bitwidth}.p0"
        mask, ones = _first(builder, arguments[2]), kind([1.0] * LANES)
        return as_doubles(builder, _call(builder, name, kind, at, INDEX(4), mask, ones))

    return VECTOR(start, types.int64, types.int64), generate


@intrinsic
def store_some(_: Any, start: Any, offset: Any, count: Any, vector: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        at, kind = address(builder, arguments[0], arguments[1], LANES)
        name = f"llvm.masked.store.v{LANES}f{start.dtype.bitwidth}.p0"
        values, mask = _narrowed(builder, arguments[3], kind), _first(builder, arguments[2])
        _call(builder, name, ir.VoidType(), values, at, INDEX(4), mask)

    return types.void(start, types.int64, types.int64, vector), generate


@intrinsic
def prefetch(_: Any, start: Any, offset: Any) -> Any:
    """Start loading `start[offset]` into the cache."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        at = builder.bitcast(builder.gep(arguments[0], arguments[1:]), cgutils.voidptr_t)
        read, keep, data = INDEX(0), INDEX(2), INDEX(1)
        _call(builder, "llvm.prefetch.p0", ir.VoidType(), at, read, keep, data)

    return types.void(start, types.int64), generate


@intrinsic
def per_line(_: Any, start: Any) -> Any:
    """The number of a pointer's elements in a cache line."""
    return types.int64(start), lambda *_: ir.IntType(64)(512 // start.dtype.bitwidth)


def _first(builder: Any, count: Any) -> Any:
    """The mask of the first `count` lanes. `count` must fit in 32 bits."""
    lanes = ir.VectorType(INDEX, LANES)(list(range(LANES)))
    return builder.icmp_signed("<", lanes, _splat(builder, builder.trunc(count, INDEX)))


def _narrowed(builder: Any, vector: Any, kind: Any) -> Any:
    return vector if kind == DOUBLES else builder.fptrunc(vector, kind)
