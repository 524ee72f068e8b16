"""The exception and the warnings that dclk raises for what a user gave."""

from collections.abc import Iterable


class DclkError(ValueError):
    """A fault in the user's input.

    `diagnostics` holds the located messages when the fault is in `.dclk` source.
    """

    def __init__(self, message: str, diagnostics: Iterable[object] = ()) -> None:
        super().__init__(message)
        self.diagnostics = tuple(diagnostics)


class DclkWarning(UserWarning):
    """Something that works, but is probably not what the user meant."""


class SourceWarning(DclkWarning):
    """A warning whose text already says in which file and on which line."""


class ConflictWarning(DclkWarning):
    """The hard statements cannot all hold, or labels violate some of them."""


def counted(number: int, noun: str) -> str:
    """`1 row`, `60,000 rows`."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
