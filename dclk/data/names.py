"""Finds a table's columns by name."""

import unicodedata
from collections import Counter
from collections.abc import Collection, Sequence

from dclk_grammar.diagnostics import closest
from dclk_runtime.errors import DclkError

INDEX = "index"

_SHOWN = 8


def tidy(name: str) -> str:
    """One spelling for what looks the same: single spaces, and composed accents."""
    return unicodedata.normalize("NFC", " ".join(name.split()))


def loose_spelling(name: str) -> str:
    """The same for spellings that may be one value typed twice, such as `Tea.` and `tea`."""
    return unicodedata.normalize("NFKC", name).casefold().rstrip(".")


def listed(names: Sequence[str]) -> str:
    return first_few([repr(name[:40]) for name in names[:_SHOWN]], len(names))


def first_few(items: Sequence[str], total: int | None = None) -> str:
    """`total` is their number, where only the first ones are given."""
    n_more = (total or len(items)) - _SHOWN
    return ", ".join(items[:_SHOWN]) + (f" and {n_more:,} more" if n_more > 0 else "")


def find_columns(wanted: Sequence[str], names: Sequence[str], title: object) -> list[int]:
    """The place of each wanted name, in another letter case if need be.

    One error tells of all that are absent.
    """
    places: dict[str, list[int]] = {}
    for place, name in enumerate(names):
        places.setdefault(tidy(name), []).append(place)
    wanted = [tidy(name) for name in wanted]
    recased: dict[str, list[str]] = {}
    for name in places.keys() - set(wanted):
        recased.setdefault(name.casefold(), []).append(name)
    for number, name in enumerate(wanted):
        if name not in places and len(recased.get(name.casefold(), ())) == 1:
            wanted[number] = recased.pop(name.casefold())[0]
    if absent := [name for name in wanted if name not in places]:
        free = sorted(places.keys() - set(wanted))
        guesses = [guess for name in absent[:_SHOWN] if (guess := closest(name, free))]
        advice = f"did you mean {listed(guesses)}?" if guesses else f"it has {listed(names)}"
        raise DclkError(f"{title} has no column {listed(absent)}; {advice}")
    for name in wanted:
        if len(places[name]) > 1:
            raise DclkError(
                f"{title} has {len(places[name])} columns named {name!r}\nhelp: rename one of them"
            )
    return [places[name][0] for name in wanted]


def match_column(name: str, names: Sequence[str]) -> int | None:
    """The place of this name, in another letter case if only one has that. `names` are tidy."""
    name = tidy(name)
    if name in names:
        return names.index(name)
    places = [place for place, other in enumerate(names) if other.casefold() == name.casefold()]
    return places[0] if len(places) == 1 else None


def split_lists(items: Sequence[str], names: Collection[str]) -> list[str]:
    """`a,b` stands for two columns, unless one has that name."""
    parts = ([item] if tidy(item) in names else item.split(",") for item in items)
    return list(dict.fromkeys(name for part in parts for name in map(tidy, part) if name))


def distinct(header: Sequence[str]) -> list[str]:
    """A name of its own for each column. Repeats become `a.1`, `a.2`, as in pandas.

    An unnamed column is called by its number, from 1, and an unnamed first one `index`.
    """
    names = [tidy(name) for name in header]
    taken = set(names)
    seen = set()
    repeats: Counter[str] = Counter()
    for place, given in enumerate(names):
        if not given or given in seen:
            name = stem = given or (str(place + 1) if place else INDEX)
            while name in taken:
                repeats[stem] += 1
                name = f"{stem}.{repeats[stem]}"
            taken.add(name)
            names[place] = name
        seen.add(given)
    return names
