"""Numbers and vectors in a kernel: float64, int64 or truth values.

A number beside a vector stands for that number in every lane.
"""

import struct
from collections.abc import Callable, Sequence
from typing import Self, TypeAlias, Union

from dclk_runtime.backends.jit.listing import assign, intrinsic

REAL = "double"
WHOLE = "i64"
TRUTH = "i1"

Operand: TypeAlias = Union["Value", float]


def type_of(element: str, lanes: int) -> str:
    return element if lanes == 1 else f"<{lanes} x {element}>"


def _operator(on_reals: str, on_wholes: str, swap: bool = False) -> Callable[..., "Value"]:
    def apply(first: "Value", second: Operand) -> "Value":
        left, right = _alike(second, first) if swap else _alike(first, second)
        instruction = on_reals if left.element == REAL else on_wholes
        assert instruction, f"the operator is not for {left.element}"
        element = TRUTH if "cmp" in instruction else left.element
        return Value(assign(f"{instruction} {left}, {right.name}"), element, left.lanes)

    return apply


class Value:
    """`//` and `%` round towards zero, and `>>` brings in zeros. NaN fails every comparison."""

    def __init__(self, name: str, element: str, lanes: int = 1) -> None:
        self.name = name
        self.element = element
        self.lanes = lanes
        self.type = type_of(element, lanes)

    def __str__(self) -> str:
        return f"{self.type} {self.name}"

    def __bool__(self) -> bool:
        raise TypeError("a kernel's value is not known while it is written: use `when` or `where`")

    __add__ = __radd__ = _operator("fadd contract", "add")
    __mul__ = __rmul__ = _operator("fmul contract", "mul")
    __sub__ = _operator("fsub contract", "sub")
    __rsub__ = _operator("fsub contract", "sub", swap=True)
    __truediv__ = _operator("fdiv", "")
    __rtruediv__ = _operator("fdiv", "", swap=True)
    __floordiv__ = _operator("", "sdiv")
    __mod__ = _operator("", "srem")
    __lshift__ = _operator("", "shl")
    __rshift__ = _operator("", "lshr")
    __and__ = _operator("", "and")
    __or__ = _operator("", "or")
    __xor__ = _operator("", "xor")
    __lt__ = _operator("fcmp olt", "icmp slt")
    __le__ = _operator("fcmp ole", "icmp sle")
    __gt__ = _operator("fcmp ogt", "icmp sgt")
    __ge__ = _operator("fcmp oge", "icmp sge")
    equals = _operator("fcmp oeq", "icmp eq")

    def __neg__(self) -> "Value":
        return 0 - self

    def __invert__(self) -> "Value":
        return self ^ True

    def __abs__(self) -> "Value":
        return self._through("fabs")

    def sqrt(self) -> "Value":
        return self._through("sqrt")

    def count_ones(self) -> "Value":
        return self._through("ctpop")

    def __getitem__(self, lane: int) -> Self:
        return type(self)(assign(f"extractelement {self}, i64 {lane}"), self.element)

    def real(self) -> "Value":
        return self.cast("sitofp", REAL)

    def whole(self) -> "Value":
        """Rounded towards zero. True is 1."""
        return self.cast("zext" if self.element == TRUTH else "fptosi", WHOLE)

    def reread(self) -> "Value":
        """The same bits, as a whole number if this is real, and as a real if it is whole."""
        return self.cast("bitcast", WHOLE if self.element == REAL else REAL)

    def cast(self, instruction: str, element: str) -> "Value":
        name = assign(f"{instruction} {self} to {type_of(element, self.lanes)}")
        return Value(name, element, self.lanes)

    def sum(self) -> "Value":
        return self._fold(lambda left, right: left + right)

    def product(self) -> "Value":
        return self._fold(lambda left, right: left * right)

    def max(self) -> "Value":
        return self._fold(maximum)

    def bits(self) -> "Value":
        """Truth values as a whole number, with lane 0 lowest."""
        packed = Value(assign(f"bitcast {self} to i{self.lanes}"), f"i{self.lanes}")
        return packed.cast("zext", WHOLE)

    def any(self) -> "Value":
        return self.bits() > 0

    def _fold(self, combine: Callable[["Value", "Value"], "Value"]) -> "Value":
        if self.lanes == 2:
            return combine(self[0], self[1])
        lower = shuffle(self, self, range(self.lanes // 2))
        upper = shuffle(self, self, range(self.lanes // 2, self.lanes))
        return combine(lower, upper)._fold(combine)

    def _through(self, function: str) -> "Value":
        element = "f64" if self.element == REAL else self.element
        suffix = element if self.lanes == 1 else f"v{self.lanes}{element}"
        call = intrinsic(self.type, f"{function}.{suffix}", (self.type, self.name))
        return Value(assign(call), self.element, self.lanes)


def filled(number: Operand, lanes: int = 1, element: str | None = None) -> Value:
    """A value with this number in each lane. A Python number's type gives the default `element`."""
    if isinstance(number, Value):
        if number.lanes == lanes:
            return number
        assert number.lanes == 1, "two vectors differ in length"
        kind = f"<1 x {number.element}>"
        one = assign(f"insertelement {kind} poison, {number}, i64 0")
        picks = f"<{lanes} x i32> zeroinitializer"
        name = assign(f"shufflevector {kind} {one}, {kind} poison, {picks}")
        return Value(name, number.element, lanes)
    if element is None:
        element = TRUTH if isinstance(number, bool) else WHOLE if isinstance(number, int) else REAL
    assert element == REAL or isinstance(number, int), f"{number} is not whole"
    text = f"0x{struct.pack('>d', number).hex()}" if element == REAL else str(int(number))
    return Value(text, element) if lanes == 1 else _constant(element, [text] * lanes)


def lane_numbers(lanes: int) -> Value:
    return _constant(WHOLE, list(map(str, range(lanes))))


def first_lanes(count: Operand, lanes: int) -> Value:
    """True in the first `count` lanes."""
    return lane_numbers(lanes) < count


def where(condition: Value, chosen: Operand, other: Operand) -> Value:
    left, right = _alike(chosen, other, condition.lanes)
    return Value(assign(f"select {condition}, {left}, {right}"), left.element, left.lanes)


def maximum(value: Value, bound: Operand) -> Value:
    """A NaN in `value` is kept."""
    return where(value < bound, bound, value)


def minimum(value: Value, bound: Operand) -> Value:
    """A NaN in `value` is kept."""
    return where(value > bound, bound, value)


def shuffle(first: Value, second: Value, picks: Sequence[int]) -> Value:
    """These lanes of the two vectors, laid end to end."""
    if first.lanes == 1:
        return shuffle(filled(first, 2), filled(second, 2), [2 * pick for pick in picks])
    lanes = _constant("i32", list(map(str, picks)))
    return Value(assign(f"shufflevector {first}, {second}, {lanes}"), first.element, len(picks))


def _constant(element: str, entries: list[str]) -> Value:
    text = ", ".join(f"{element} {entry}" for entry in entries)
    return Value(f"<{text}>", element, len(entries))


def _alike(left: Operand, right: Operand, lanes: int = 1) -> tuple[Value, Value]:
    values = [operand for operand in (left, right) if isinstance(operand, Value)]
    lanes = max([lanes, *(value.lanes for value in values)])
    element = values[0].element if values else None
    both = filled(left, lanes, element), filled(right, lanes, element)
    assert both[0].type == both[1].type, f"{both[0].type} meets {both[1].type}"
    return both
