"""The ways in which the front end abandons an item, beside a plain `Mistake`."""

from dclk_grammar.diagnostics import Mistake

NEVER = "this statement can never hold"


class AlreadyReported(Exception):
    """The item fails only because of a mistake that already has its message."""


class FileTooLarge(Mistake):
    """Nothing after this is worth reading."""


class Impossible(Mistake):
    """The statement is well formed, but no labels of these points meet it."""


class EmptyInGroup(Exception):
    """A selection from a loop's group holds no row. That group then makes no statement."""


class RowsDemanded(Impossible):
    """The same, where the statement needs some rows of that selection."""
