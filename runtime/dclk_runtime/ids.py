"""Row ids: the names by which constraints may point at rows."""

import difflib
import re
import warnings
from bisect import bisect_left
from collections.abc import Collection, Iterable, Iterator, Mapping
from functools import cached_property
from itertools import repeat

import numpy as np
from numpy.typing import NDArray

from dclk_runtime.errors import DclkError, DclkWarning

# `dclkc import` writes this in a comment, where a file's numbers could be rows or ids.
GUESSED_ROWS = "the file does not say so: if they are ids, import it again with --by id"

_QUOTE = "if the points are ids, put them in quotes, as `dclkc import --by id` does"
_LONGEST = 100  # characters that are compared
_NEIGHBOURS = 25
_WHOLE = re.compile(r"(\d+)[.,]0+")
_ROUNDED = re.compile(r"\d(?:[.,]\d+)?[eE]\+\d+")


def index_ids(ids: Iterable[object]) -> dict[str, int]:
    """Each id, as text, with its row."""
    if isinstance(ids, str | bytes) or not isinstance(ids, Iterable):
        raise DclkError(f"ids must be a sequence with one id for each row, not {ids!r}")
    rows: dict[str, int] = {}
    for row, name in enumerate(map(str, ids)):
        if rows.setdefault(name, row) != row:
            raise DclkError(f"the id {name!r} names both row {rows[name]} and row {row}")
    if not rows:
        raise DclkError("the list of ids is empty")
    return rows


def clash_with_ids(rows: NDArray[np.number], row_of: Mapping[str, int]) -> tuple[int, int] | None:
    """If these numbers could all be ids: one that would then be another row, and that row."""
    if not rows.size or str(int(rows.flat[0])) not in row_of:
        return None
    used = np.unique(rows).astype(np.int64)
    as_ids = np.fromiter(map(row_of.get, map(str, used.tolist()), repeat(-1)), np.int64)
    if as_ids.min() < 0 or not (moved := as_ids != used).any():
        return None
    return int(used[moved][0]), int(as_ids[moved][0])


def check_numbers(
    rows: NDArray[np.number], place: str, row_of: Mapping[str, int], *, guessed: bool = False
) -> None:
    """In source a bare number is a row, but its writer may have forgotten the quotes.

    Where they were only `guessed` to be rows, nobody has said what they are.
    """
    if (clash := clash_with_ids(rows, row_of)) is None:
        return
    number, row = clash
    message = f"{number} in {place} is read as row {number}, but the id {number} is row {row}"
    if guessed:
        raise DclkError(f"{message}\nhelp: import it again, with --by id or with --by row")
    warnings.warn(f"{message}\nhelp: {_QUOTE}", DclkWarning, stacklevel=4)


class Suggestions:
    """What an unknown id may have meant. Only the first question takes a pass over the ids."""

    def __init__(self, ids: Collection[str]) -> None:
        self._ids = ids

    def advice(self, name: str) -> str:
        """The text of a `help:` line."""
        if _ROUNDED.fullmatch(name):
            return "a spreadsheet has rounded this id as a number; format its column as text"
        if (guess := self._closest(name)) is None:
            return f"the ids look like {_quote(next(iter(self._ids)))}"
        if name.isdigit() and guess != name and guess.lstrip("0") == name.lstrip("0"):
            return f"did you mean {_quote(guess)}? Spreadsheets drop the zeros before a number"
        return f"did you mean {_quote(guess)}?"

    def _closest(self, name: str) -> str | None:
        key = _plain(whole[1] if (whole := _WHOLE.fullmatch(name)) else name)
        if key in self._by_key:
            return self._by_key[key]
        place = bisect_left(self._keys, key)
        near = self._keys[max(place - _NEIGHBOURS, 0) : place + _NEIGHBOURS]
        letters = set("".join(near + self._keys[:: len(self._keys) // _NEIGHBOURS + 1]))
        slips = self._by_key.keys() & _typos(key[:_LONGEST], letters)
        likely = {each[:_LONGEST]: each for each in sorted(slips) or near}
        found = difflib.get_close_matches(key[:_LONGEST], likely, n=1, cutoff=0.6)
        return self._by_key[likely[found[0]]] if found else None

    @cached_property
    def _by_key(self) -> dict[str, str]:
        return {_plain(name): name for name in self._ids}

    @cached_property
    def _keys(self) -> list[str]:
        return sorted(self._by_key)


def _plain(name: str) -> str:
    return name.strip().casefold().lstrip("0")


def _typos(word: str, letters: set[str]) -> Iterator[str]:
    """The words that differ by one letter, or by a swap of two."""
    for cut in range(len(word) + 1):
        start = word[:cut]
        rest = word[cut:]
        yield start + rest[1:]
        yield start + rest[:2][::-1] + rest[2:]
        yield from (start + letter + end for letter in letters for end in (rest, rest[1:]))


def _quote(name: str) -> str:
    return f"`{''.join(char if char.isprintable() else ' ' for char in name[:_LONGEST])}`"
