"""Located messages, and how they are printed."""

import difflib
import heapq
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import islice, takewhile
from operator import eq
from typing import Literal

from dclk_grammar.syntax import Extent

Severity = Literal["error", "warning"]

_WINDOW = 100  # characters shown of a long line


@dataclass
class Mistake(Exception):
    """What is wrong and where. Raised to abandon one item; `locate` makes it a diagnostic."""

    at: Extent
    message: str
    help: str = ""


@dataclass(frozen=True)
class Diagnostic:
    """`line` and `column` count from 1. `excerpt` is the source line with carets under it."""

    severity: Severity
    file: str
    line: int
    column: int
    message: str
    help: str
    excerpt: str

    def __str__(self) -> str:
        head = f"{self.file}:{self.line}:{self.column}: {self.severity}: {self.message}"
        return "\n".join([head, self.excerpt, *([f"help: {self.help}"] if self.help else [])])


def locate(mistake: Mistake, severity: Severity, text: str, file: str) -> Diagnostic:
    start, stop = mistake.at
    line = text.count("\n", 0, start) + 1
    line_start = text.rfind("\n", 0, start) + 1
    line_stop = found if (found := text.find("\n", start)) >= 0 else len(text)
    left = line_start if start - line_start < _WINDOW - 20 else start - _WINDOW // 2
    right = min(line_stop, left + _WINDOW)
    before = ("..." if left > line_start else "") + _visible(text[left:start])
    shown = before + _visible(text[start:right]) + ("..." if right < line_stop else "")
    carets = "^" * max(1, _width(text[start : min(stop, right)]))
    number = f"{line:5}"
    excerpt = f"{number} | {shown.rstrip()}\n{' ' * len(number)} | {' ' * _width(before)}{carets}"
    column = start - line_start + 1
    return Diagnostic(severity, file, line, column, mistake.message, mistake.help, excerpt)


def quoted(text: str) -> str:
    """Source text as a message shows it."""
    return f"`{_visible(text[:40])}{'...' if len(text) > 40 else ''}`"


def closest(word: str, known: Iterable[str]) -> str | None:
    """The known word that `word` is most likely a misspelling of."""
    word = word[:100].casefold()
    by_folded = {name[:100].casefold(): name for name in islice(known, 20_000)}
    # The comparison is slow, so of many names only those that start or end most alike are tried.
    likely = heapq.nlargest(50, by_folded, key=lambda name: _shared_ends(word, name))
    found = difflib.get_close_matches(word, likely, n=1, cutoff=0.7)
    return by_folded[found[0]] if found else None


def _shared_ends(first: str, second: str) -> int:
    starts = map(eq, first, second)
    ends = map(eq, reversed(first), reversed(second))
    return sum(takewhile(bool, starts)) + sum(takewhile(bool, ends))


def _visible(text: str) -> str:
    return "".join(char if char.isprintable() else " " for char in text)


def _width(text: str) -> int:
    """Terminal cells, so that carets line up under East Asian names."""
    return sum(2 if unicodedata.east_asian_width(char) in "WF" else 1 for char in text)
