"""Which cells of partial labels name a class, and which say that it is not known."""

from collections.abc import Collection

from dclk.data.names import split_lists, tidy
from dclk.data.numbers import whole
from dclk.importing.words import UNANSWERED

_FULL_WIDTH = {0xFEE0 + code: code for code in range(ord("!"), ord("~") + 1)}
_PUNCTUATION = str.maketrans("", "", " _-./#<>()?!'\u2019")  # but `Na+` is a class
_WORDS = {*UNANSWERED, "nan", "null", "none", "unlabelled", "unlabeled", "idk", "tbd"} - {""}


def spelling(cell: str) -> str:
    """A column of floats spells the class 2 as `2.0`."""
    cell = cell.translate(_FULL_WIDTH)
    if not cell.isdigit() and (value := whole(cell)) is not None:
        return str(value)
    return tidy(cell)


def unknown_cells(cells: Collection[str], chosen: Collection[str] | None) -> set[str]:
    """Those that name no class. `chosen` replaces the usual values; an empty cell is always one."""
    names = {cell: spelling(cell).casefold() for cell in set(cells)}
    if chosen is not None:
        values = split_lists(list(chosen), set(map(tidy, names)))
        wanted = {"", *(spelling(value).casefold() for value in values)}
        return {cell for cell, name in names.items() if name in wanted}
    classes = set(names.values())
    return {cell for cell, name in names.items() if _is_usual(name, classes)}


def _is_usual(name: str, classes: set[str]) -> bool:
    if name and not name.strip("-\u2013") and classes & {"+", "++", "+++"}:
        return False
    if (
        name == "-1"
        or not name.strip("?-_. \u2013\u2014")
        or name.translate(_PUNCTUATION) in _WORDS
    ):
        return True
    return name.endswith("?") and name.rstrip("? ") in classes  # `cat?` beside `cat`
