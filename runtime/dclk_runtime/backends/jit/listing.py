"""The LLVM assembly of the kernel that this thread is writing."""

import itertools
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar


class Listing:
    def __init__(self) -> None:
        self.opening: list[str] = []  # runs first, so that all the body can use its results
        self.body: list[str] = []
        self.declarations: set[str] = set()
        self._numbers = itertools.count()

    def new_name(self) -> str:
        return f"n{next(self._numbers)}"

    def function(self, name: str) -> str:
        """The whole, as a function of one pointer, `%frame`."""
        lines = [f"define void @{name}(ptr %frame) nounwind {{", *self.opening, *self.body]
        return "\n".join([*sorted(self.declarations), *lines, "ret void", "}"])


_LISTING: ContextVar[Listing] = ContextVar("listing")


@contextmanager
def writing() -> Iterator[Listing]:
    token = _LISTING.set(Listing())
    try:
        yield _LISTING.get()
    finally:
        _LISTING.reset(token)


def new_label() -> str:
    return _LISTING.get().new_name()


def write(line: str) -> None:
    _LISTING.get().body.append(line)


def assign(instruction: str, at_opening: bool = False) -> str:
    """Write an instruction, and give the name of its result."""
    listing = _LISTING.get()
    name = f"%{listing.new_name()}"
    (listing.opening if at_opening else listing.body).append(f"{name} = {instruction}")
    return name


def intrinsic(result: str, name: str, *arguments: tuple[str, str]) -> str:
    """The instruction that calls one of LLVM's own functions. An argument is a type and a name."""
    types = ", ".join(kind for kind, _ in arguments)
    _LISTING.get().declarations.add(f"declare {result} @llvm.{name}({types})")
    return f"call {result} @llvm.{name}({', '.join(map(' '.join, arguments))})"
