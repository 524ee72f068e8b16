"""A task's share of the work: its head, its part of the statements, and its memory."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from dclk_runtime.backends.cpu.fused.arguments import (
    LINE,
    Call,
    Column,
    Forms,
    Kind,
    Statements,
    Variant,
)
from dclk_runtime.backends.jit.control import loop, when
from dclk_runtime.backends.jit.kernels import Task
from dclk_runtime.backends.jit.memory import Pointer, Variable
from dclk_runtime.backends.jit.values import Operand, Value, maximum, minimum

_RUN_COLUMNS = 5


class Run(NamedTuple):
    """Statements of one shape. Its first five fields are a row of the runs in `Tables`."""

    number: Value
    first: Value
    length: Value
    start: Value
    width: Value
    shape: Pointer  # its row of `Forms.shapes`
    own_at: Value  # where its statements' saved words begin

    def is_of(self, kind: Kind) -> Value:
        return self.shape[Column.KIND].equals(int(kind))

    def start_of(self, index: Value) -> Value:
        """Where the slots of its statement with this index begin."""
        return self.start + index * self.width

    def saved_at(self, index: Value) -> Value:
        return self.own_at + index * self.shape[Column.SAVED]


def every_run(statements: Statements, forms: Forms) -> Iterator[Run]:
    own_at = Variable(statements.own_at)
    for index in loop(statements.n_runs):
        row = statements.runs + index * _RUN_COLUMNS
        shape = forms.shapes + row[0] * len(Column)
        run = Run(row[0], row[1], row[2], row[3], row[4], shape, own_at.value)
        yield run
        own_at.value = run.saved_at(run.length)


def rounded_up(count: Value, unit: int) -> Value:
    """For a unit that is a power of two."""
    return count + (unit - 1) & -unit


def each_statement(run: Run) -> tuple[Value, Value]:
    return run.length, run.shape[Column.COST]


class Part:
    """A task is one part of one head's work."""

    def __init__(
        self, variant: Variant, task: Task, call: Call, statements: Statements, forms: Forms
    ) -> None:
        self.variant = variant
        self.statements = statements
        self.call = call
        self.forms = forms
        self.k = forms.k
        self.count = task.total // call.heads
        self.head = task.number // self.count
        self.number = task.number % self.count
        self.x = call.x.to(variant.element) + self.head * call.n_rows * self.k
        self.saved = call.saved + self.head * statements.saved_words
        self.notes = self.saved + statements.count
        self._free = (call.scratch + task.thread * call.scratch_words).aligned()

    def scratch(self, words: Value) -> Pointer:
        """This thread's own memory. After taking some in a loop or branch, take none outside."""
        taken = self._free
        self._free = taken + rounded_up(words, LINE)
        return taken

    def share(self, total: Value) -> tuple[Value, Value]:
        """This part's stretch of `range(total)`."""
        return total * self.number // self.count, total * (self.number + 1) // self.count

    def runs(
        self, kind: Kind, measure: Callable[[Run], tuple[Value, Value]] = each_statement
    ) -> Iterator[tuple[Run, Value, Value]]:
        """The runs of this kind, each with the stretch of its items that falls to this part.

        `measure` gives a run's number of items, and the cost of one. Parts cost the same.
        """
        total = Variable(0)
        for run in every_run(self.statements, self.forms):
            with when(run.is_of(kind)):
                items, cost = measure(run)
                total.value += items * cost
        low, high = self.share(total.value)
        before = Variable(0)
        for run in every_run(self.statements, self.forms):
            with when(run.is_of(kind)):
                items, cost = measure(run)
                first = maximum(low - before.value, 0) // cost
                stop = minimum(maximum(high - before.value, 0) // cost, items)
                yield run, first, stop
                before.value += items * cost

    def row(self, mention: Value) -> Pointer:
        """The input's row for this entry of `named`."""
        return self.x + self.statements.named[mention] * self.k

    def later(self, mention: Value, distance: Operand) -> Value:
        """An entry of `named` to prefetch for."""
        return minimum(mention + distance, self.statements.n_named - 1)

    def summed(self, copy: Value) -> Pointer:
        matrix = copy * self.call.heads + self.head
        return self.call.summed + matrix * self.statements.n_points * self.k
