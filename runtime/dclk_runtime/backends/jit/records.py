"""A kernel's arguments. A subclass of `Record` names some, and Python packs them for a call."""

import struct
from collections.abc import Callable, Sequence
from typing import ClassVar, NamedTuple, TypeVar

import numpy as np

from dclk_runtime.backends.jit.listing import assign
from dclk_runtime.backends.jit.memory import BYTE, INDEX, SINGLE, Pointer
from dclk_runtime.backends.jit.values import REAL, WHOLE, Value

DTYPES: dict[str, np.dtype[np.generic]] = {
    REAL: np.dtype(np.float64),
    SINGLE: np.dtype(np.float32),
    WHOLE: np.dtype(np.int64),
    INDEX: np.dtype(np.int32),
    BYTE: np.dtype(np.int8),
}

_FRAME = "%frame"
_DATA_OFFSET = object.__basicsize__  # of the data's address in an array, by NumPy's C interface


class Field:
    word: int  # its place in the record

    def read(self, record: "Record", kind: str) -> str:
        return record.load(kind, record.base, 8 * (record.first_word + self.word))


class Number(Field):
    def __init__(self, element: str) -> None:
        self.element = element

    def __get__(self, record: "Record", owner: type) -> Value:
        return Value(self.read(record, self.element), self.element)


class Array(Field):
    """A contiguous NumPy array. Without an `element`, the kernel says what it holds, by `to`."""

    def __init__(self, element: str | None = None) -> None:
        self.element = element

    def __get__(self, record: "Record", owner: type) -> Pointer:
        data = record.load("ptr", self.read(record, "ptr"), _DATA_OFFSET)
        return Pointer(data, self.element or BYTE)


class Packed(NamedTuple):
    words: bytes
    values: tuple[object, ...]  # kept alive, since `words` has the arrays' addresses


class Record:
    n_words: ClassVar[int]
    # `pack` without its checks, for what is new at each call. It takes each array's `id`.
    pack_words: ClassVar[Callable[..., bytes]]
    _arrays: ClassVar[list[tuple[int, np.dtype[np.generic] | None]]]

    def __init_subclass__(cls) -> None:
        fields = [field for field in vars(cls).values() if isinstance(field, Number | Array)]
        cls.n_words = len(fields)
        cls._arrays = []
        codes = ""
        for word, field in enumerate(fields):
            field.word = word
            codes += "d" if isinstance(field, Number) and field.element == REAL else "q"
            if isinstance(field, Array):
                cls._arrays.append((word, DTYPES.get(field.element or "")))
        cls.pack_words = struct.Struct(codes).pack

    def __init__(self, first_word: int, base: str = _FRAME) -> None:
        self.first_word = first_word
        self.base = base

    def load(self, kind: str, address: str, offset: int) -> str:
        """What is in the frame is read once for all tasks."""
        at_opening = self.base == _FRAME
        place = assign(f"getelementptr i8, ptr {address}, i64 {offset}", at_opening)
        return assign(f"load {kind}, ptr {place}", at_opening)

    @classmethod
    def pack(cls, *values: object) -> Packed:
        """The fields' values, in their order."""
        words = list(values)
        for word, dtype in cls._arrays:
            array = words[word]
            assert isinstance(array, np.ndarray)
            assert array.flags.c_contiguous
            assert dtype is None or array.dtype == dtype
            words[word] = id(array)
        return Packed(cls.pack_words(*words), values)


R = TypeVar("R", bound=Record)


class RecordList(Record):
    """Records of one class, such as one for each task."""

    words = Array(WHOLE)

    @classmethod
    def of(cls, records: Sequence[Packed]) -> Packed:
        packed = cls.pack(np.frombuffer(b"".join([each.words for each in records]), np.int64))
        return Packed(packed.words, (packed, records))

    def at(self, index: Value, kind: type[R]) -> R:
        return kind(0, (self.words + index * kind.n_words).name)
