"""The exception and the warnings that dclk raises for what a user gave."""

from collections.abc import Iterable


class DclkError(ValueError):
    r"""A fault in the user's input. It is a `ValueError`.

    Parameters
    ----------
    message : str
        What is wrong, and perhaps a line of `help:`.
    diagnostics : iterable, optional
        The located messages.

    Attributes
    ----------
    diagnostics : tuple
        For a fault in `.dclk` source, objects with `severity`, `file`, `line`, `column`, `message`
        and `help`. Otherwise it is empty.

    Examples
    --------
    >>> import dclk
    >>> try:
    ...     dclk.compile("Together(0, 1)\nAprt(1, 2)", n_clusters=3)
    ... except dclk.DclkError as error:
    ...     print(error.diagnostics[0].severity, error.diagnostics[0].line)
    error 2
    """

    def __init__(self, message: str, diagnostics: Iterable[object] = ()) -> None:
        super().__init__(message)
        self.diagnostics = tuple(diagnostics)


class DclkWarning(UserWarning):
    """Something that works, but is probably not what the user meant.

    Examples
    --------
    >>> import warnings
    >>> import dclk
    >>> with warnings.catch_warnings(action="ignore", category=dclk.DclkWarning):
    ...     dclk.from_pairs([(4, 4)], n_clusters=2)  # it always holds
    <Circuits: 1 statement in 1 shape, 2 clusters>
    """


class SourceWarning(DclkWarning):
    """A warning whose text already says in which file and on which line."""


class ConflictWarning(DclkWarning):
    r"""The hard statements cannot all hold, or labels violate some of them. It is a `DclkWarning`.

    Examples
    --------
    >>> import warnings
    >>> import dclk
    >>> with warnings.catch_warnings(record=True, action="always") as caught:
    ...     circuits = dclk.compile("Together(0, 1)\nApart(0, 1)", n_clusters=2)
    >>> caught[0].category is dclk.ConflictWarning
    True
    """


def counted(number: int, noun: str) -> str:
    """`1 row`, `60,000 rows`."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
