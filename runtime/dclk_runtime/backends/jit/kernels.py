"""Turns a Python function into kernels, and calls them on one thread or several."""

import ctypes
import inspect
from array import array
from collections.abc import Callable, Hashable
from functools import partial
from pathlib import Path
from typing import NamedTuple

from dclk_runtime.backends.jit.control import repeat
from dclk_runtime.backends.jit.listing import writing
from dclk_runtime.backends.jit.machine_code import ENTRY, function_address
from dclk_runtime.backends.jit.memory import Pointer, Variable
from dclk_runtime.backends.jit.records import Packed
from dclk_runtime.backends.jit.values import WHOLE, Value
from dclk_runtime.backends.threads import Member, run_team

# A call's arguments, its frame, open with what its threads share.
_HEADER = _NEXT_TASK, _NEXT_THREAD, _TASKS = range(3)
_NO_HEADER = bytes(8 * len(_HEADER))


class Task(NamedTuple):
    number: Value
    total: Value  # the number of tasks
    thread: Value  # from 0, for a thread's own share of the scratch


class Kernel:
    """Decorates `write(variant, task, *records)`, which writes the code of one task.

    The variant is any tuple of plain values, and each is compiled once. The records' classes are
    read from the annotations.
    """

    def __init__(self, write: Callable[..., None]) -> None:
        self._write = write
        self.compiled: dict[Hashable, Member] = {}

    def __call__(self, variant: Hashable, tasks: int, threads: int, *records: Packed) -> None:
        launch(self.compile(variant), tasks, threads, b"".join([each.words for each in records]))

    def compile(self, variant: Hashable) -> Member:
        if (member := self.compiled.get(variant)) is None:
            name = f"{self._write.__qualname__}{variant}"
            source = Path(inspect.getfile(self._write))
            address = function_address(name, source, partial(self.assembly, variant))
            member = self.compiled[variant] = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(address)
        return member

    def assembly(self, variant: Hashable) -> str:
        """What each thread runs: it takes tasks until none is left."""
        records = []
        word = len(_HEADER)
        for parameter in list(inspect.signature(self._write).parameters.values())[2:]:
            records.append(parameter.annotation(word))
            word += parameter.annotation.n_words
        with writing() as listing:
            header = Pointer("%frame", WHOLE)
            thread = (header + _NEXT_THREAD).take_number()
            number = Variable((header + _NEXT_TASK).take_number())
            count = header[_TASKS]
            for _ in repeat(lambda: number.value < count):
                self._write(variant, Task(number.value, count, thread), *records)
                number.value = (header + _NEXT_TASK).take_number()
        return listing.function(ENTRY)


def launch(member: Member, tasks: int, threads: int, words: bytes) -> None:
    """Run a compiled kernel on its records' words."""
    frame = array("q", _NO_HEADER + words)
    frame[_TASKS] = tasks
    if threads == 1 or tasks == 1:
        member(frame.buffer_info()[0])
    else:
        run_team(member, frame.buffer_info()[0], threads)
