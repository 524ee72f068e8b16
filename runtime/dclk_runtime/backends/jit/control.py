"""Loops and branches in a kernel. A body runs once in Python, and must not `break` or `return`."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from dclk_runtime.backends.jit.listing import new_label, write
from dclk_runtime.backends.jit.memory import Variable
from dclk_runtime.backends.jit.values import Operand, Value


def loop(first: Operand, stop: Operand | None = None, step: Operand = 1) -> Iterator[Value]:
    """The kernel's `range`, for a step above 0."""
    if stop is None:
        first, stop = 0, first
    counter = Variable(first)
    for _ in repeat(lambda: counter.value < stop):
        number = counter.value
        yield number
        counter.value = number + step


def repeat(condition: Callable[[], Value]) -> Iterator[None]:
    """The kernel's `while`."""
    test = new_label()
    write(f"br label %{test}\n{test}:")
    body = new_label()
    end = new_label()
    write(f"br {condition()}, label %{body}, label %{end}\n{body}:")
    yield
    write(f"br label %{test}\n{end}:")


@contextmanager
def when(condition: Value) -> Iterator[None]:
    """The kernel's `if`."""
    body = new_label()
    end = new_label()
    write(f"br {condition}, label %{body}, label %{end}\n{body}:")
    yield
    write(f"br label %{end}\n{end}:")
