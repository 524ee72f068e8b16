"""Lists, for each point, the gathered statements that mention it."""

from collections.abc import Iterator
from typing import NamedTuple

from dclk_runtime.backends.cpu.fused.arguments import LINE, Column, Forms, Kind, Statements
from dclk_runtime.backends.cpu.fused.parts import Run, every_run
from dclk_runtime.backends.jit.control import loop, when
from dclk_runtime.backends.jit.kernels import Kernel, Task
from dclk_runtime.backends.jit.memory import INDEX, Pointer, Variable
from dclk_runtime.backends.jit.records import Array, Number, Record
from dclk_runtime.backends.jit.values import WHOLE, Value, where

PADDING = 100  # mentions after the last, which may be read for prefetching


class Mention(NamedTuple):
    """An entry has the first two of these, and beside an `In` all four."""

    statement: Value
    detail: Value  # a pair's other point, or else the line where the statement's saved words begin
    slot: Value
    form: Value

    @classmethod
    def at(cls, entry: Pointer) -> "Mention":
        return cls(*(entry[field] for field in range(4)))

    @classmethod
    def of(cls, statements: Statements, run: Run, index: Value, slot: Value) -> "Mention":
        is_pair = run.is_of(Kind.MUST_LINK) | run.is_of(Kind.CANNOT_LINK)
        other = statements.slots[run.start_of(index) + (run.width - 1 - slot)]
        detail = where(is_pair, other, run.saved_at(index) // LINE)
        return cls(run.first + index, detail, slot, run.shape[Column.FORM])


class Mentions(Record):
    """Each point has a list for each of the kinds that occur."""

    n_lists = Number(WHOLE)  # for each point
    entry_size = Number(WHOLE)
    list_of = Array(WHOLE)  # for each kind; -1 if it is not gathered
    starts = Array(WHOLE)  # of each list, and two more entries; zeros at first
    entries = Array(INDEX)  # (mentions + PADDING, entry size)


def entry_size(gathered: tuple[Kind, ...]) -> int:
    return 4 if Kind.WITHIN in gathered else 2


@Kernel
def sort_mentions(
    variant: None, task: Task, statements: Statements, forms: Forms, mentions: Mentions
) -> None:
    """A counting sort. While it fills a list, the next one's start is that list's cursor."""
    starts = mentions.starts
    for _, _, _, key in _every_mention(statements, forms, mentions):
        starts[key + 2] += 1
    total = Variable(0)
    for key in loop(2, statements.n_points * mentions.n_lists + 2):
        total.value += starts[key]
        starts[key] = total.value
    for run, index, slot, key in _every_mention(statements, forms, mentions):
        entry = mentions.entries + mentions.entry_size * starts[key + 1]
        starts[key + 1] += 1
        mention = Mention.of(statements, run, index, slot)
        entry[0], entry[1] = mention[:2]
        with when(run.is_of(Kind.WITHIN)):
            entry[2], entry[3] = mention[2:]


def _every_mention(
    statements: Statements, forms: Forms, mentions: Mentions
) -> Iterator[tuple[Run, Value, Value, Value]]:
    """Its run, its statement's index there, its slot, and the number of its list."""
    for run in every_run(statements, forms):
        own_list = mentions.list_of[run.shape[Column.KIND]]
        with when(own_list >= 0):
            for index in loop(run.length):
                for slot in loop(run.width):
                    point = statements.slots[run.start_of(index) + slot]
                    yield run, index, slot, point * mentions.n_lists + own_list
