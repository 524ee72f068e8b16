"""Pointers and variables in a kernel. No index is checked.

What is read is widened to float64 or int64, and what is written is narrowed.
"""

from dclk_runtime.backends.jit.listing import assign, intrinsic, write
from dclk_runtime.backends.jit.values import REAL, TRUTH, WHOLE, Operand, Value, filled, type_of

SINGLE = "float"
INDEX = "i32"
BYTE = "i8"
BYTES = {REAL: 8, WHOLE: 8, SINGLE: 4, INDEX: 4, BYTE: 1}
CACHE_LINE = 64

_SUFFIXES = {REAL: "f64", SINGLE: "f32"}


class Pointer:
    def __init__(self, name: str, element: str) -> None:
        self.name = name
        self.element = element
        self._is_real = element in _SUFFIXES

    def __add__(self, count: Operand) -> "Pointer":
        address = assign(f"getelementptr {self.element}, ptr {self.name}, {filled(count)}")
        return Pointer(address, self.element)

    def __getitem__(self, index: Operand) -> Value:
        return (self + index).load(1)

    def __setitem__(self, index: Operand, value: Operand) -> None:
        if not isinstance(value, Value):
            value = filled(value, element=REAL if self._is_real else WHOLE)
        (self + index).store(value)

    def to(self, element: str) -> "Pointer":
        """The same address, read as another type."""
        return Pointer(self.name, element)

    def aligned(self) -> "Pointer":
        """The next start of a cache line."""
        address = Value(assign(f"ptrtoint ptr {self.name} to i64"), WHOLE)
        return (self.to(BYTE) + (-address & CACHE_LINE - 1)).to(self.element)

    def load(self, lanes: int, mask: Value | None = None, other: float = 0.0) -> Value:
        """Lanes that `mask` leaves out get `other`, and their memory is not touched."""
        return self.widened(self.load_narrow(lanes, mask, other))

    def load_narrow(self, lanes: int, mask: Value | None = None, other: float = 0.0) -> Value:
        """`load`, but in the memory's own type, which is cheaper to shuffle."""
        kind = type_of(self.element, lanes)
        if mask is None:
            instruction = f"load {kind}, ptr {self.name}, align 1"
        else:
            others = self._narrowed(filled(other, lanes, REAL))
            arguments = ("ptr", self.name), ("i32", "1"), (mask.type, mask.name)
            name = f"masked.load.v{lanes}{_SUFFIXES[self.element]}.p0"
            instruction = intrinsic(kind, name, *arguments, (kind, others.name))
        return Value(assign(instruction), self.element, lanes)

    def load_bits(self, lanes: int) -> Value:
        """Truth values, of which each byte holds eight, lowest bit first."""
        packed = assign(f"load i{lanes}, ptr {self.name}, align 1")
        return Value(assign(f"bitcast i{lanes} {packed} to {type_of(TRUTH, lanes)}"), TRUTH, lanes)

    def widened(self, value: Value) -> Value:
        if BYTES[self.element] == 8:
            return value
        return value.cast("fpext", REAL) if self._is_real else value.cast("sext", WHOLE)

    def store(self, value: Value, mask: Value | None = None) -> None:
        value = self._narrowed(value)
        if mask is None:
            write(f"store {value}, ptr {self.name}, align 1")
            return
        arguments = (value.type, value.name), ("ptr", self.name), ("i32", "1")
        name = f"masked.store.v{value.lanes}{_SUFFIXES[self.element]}.p0"
        write(intrinsic("void", name, *arguments, (mask.type, mask.name)))

    def gather(self, indices: Value, mask: Value) -> Value:
        """Of float64, an entry for each lane. Those that `mask` leaves out get 0."""
        zeros = filled(0.0, indices.lanes)
        arguments = self._places(indices), ("i32", "8"), (mask.type, mask.name)
        name = f"masked.gather.v{indices.lanes}f64.v{indices.lanes}p0"
        instruction = intrinsic(zeros.type, name, *arguments, (zeros.type, zeros.name))
        return Value(assign(instruction), REAL, indices.lanes)

    def scatter(self, indices: Value, value: Value, mask: Value) -> None:
        """The reverse of `gather`."""
        arguments = (value.type, value.name), self._places(indices), ("i32", "8")
        name = f"masked.scatter.v{indices.lanes}f64.v{indices.lanes}p0"
        write(intrinsic("void", name, *arguments, (mask.type, mask.name)))

    def clear(self, count: Value) -> None:
        size = count * BYTES[self.element]
        arguments = ("ptr", self.name), ("i8", "0"), ("i64", size.name), ("i1", "false")
        write(intrinsic("void", "memset.p0.i64", *arguments))

    def prefetch(self) -> None:
        """Start to bring this address into the cache. It need not be valid."""
        for_reading = "i32", "0"
        to_keep = "i32", "3"
        as_data = "i32", "1"
        write(intrinsic("void", "prefetch.p0", ("ptr", self.name), for_reading, to_keep, as_data))

    def take_number(self) -> Value:
        """Add 1, and give the number that was there. No two threads get the same."""
        return Value(assign(f"atomicrmw add ptr {self.name}, i64 1 monotonic"), WHOLE)

    def _places(self, indices: Value) -> tuple[str, str]:
        assert self.element == REAL
        places = assign(f"getelementptr {REAL}, ptr {self.name}, {indices}")
        return type_of("ptr", indices.lanes), places

    def _narrowed(self, value: Value) -> Value:
        assert value.element == (REAL if self._is_real else WHOLE), f"cannot store {value.type}"
        if BYTES[self.element] == 8:
            return value
        return value.cast("fptrunc" if self._is_real else "trunc", self.element)


class Variable:
    """A value that changes within a `loop` or a `when`. LLVM keeps it in a register."""

    def __init__(self, start: Operand, lanes: int = 1) -> None:
        self._like = start if isinstance(start, Value) and lanes == 1 else filled(start, lanes)
        self._place = assign(f"alloca {self._like.type}", at_opening=True)
        self.value = self._like

    @property
    def value(self) -> Value:
        name = assign(f"load {self._like.type}, ptr {self._place}")
        return Value(name, self._like.element, self._like.lanes)

    @value.setter
    def value(self, new: Operand) -> None:
        value = filled(new, self._like.lanes, self._like.element)
        assert value.type == self._like.type, f"{value.type} does not fit {self._like.type}"
        write(f"store {value}, ptr {self._place}")


def local_array(element: str, count: int) -> Pointer:
    """A few entries on the stack."""
    name = assign(f"alloca [{count} x {element}], align {CACHE_LINE}", at_opening=True)
    return Pointer(name, element)
