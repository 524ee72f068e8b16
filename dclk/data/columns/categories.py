"""Turns a column into categories, each of which is a column of 0 and 1."""

import re
from collections import Counter
from string import ascii_lowercase

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from dclk.core.layout import Column
from dclk.data import numbers
from dclk.data.columns.faults import Faults
from dclk.data.names import listed, loose_spelling, tidy
from dclk.data.tables import Table, warn
from dclk_runtime.errors import counted

MOST_AUTOMATIC = 100  # categories of a column that the user did not name as one

_MOST_NAMED = 1000
_FEW = 20  # values, which may be categories however seldom they repeat


def repeats_enough(n_values: int, n_cells: int) -> bool:
    return 2 * n_values <= n_cells or n_values <= _FEW


def category_cells(table: Table, place: int, known: Column | None = None) -> pa.ChunkedArray:
    """The text, with null in the empty cells. `None` may be a plan, and `NA` Namibia."""
    text = table.text(place)
    values = text.unique().to_pylist()
    absent = {value for value in values if value.lower() in numbers.MISSING}
    if known is not None:
        absent -= {"None", "none", "NONE", *(known.categories or ())}
    else:
        others = set(values) - absent
        are_countries = len(others) > 2 and all(re.fullmatch("[A-Z]{2}", each) for each in others)
        absent -= {"None", "none", "NONE", *["NA"] * are_countries}
    return pc.if_else(pc.is_in(text, pa.array(absent, text.type)), None, text)


def find_categories(table: Table, place: int, faults: Faults, *, is_named: bool) -> Column | None:
    """Unless the user named it, the column keeps only its commonest values. None after a fault."""
    counts: Counter[str] = Counter()
    for each in category_cells(table, place).drop_null().value_counts().to_pylist():
        counts[_category(each["values"])] += each["counts"]
    if not counts:
        faults.add(place, None, "has no value in any row")
        return None
    if is_named and (len(counts) > _MOST_NAMED or not repeats_enough(len(counts), len(table))):
        fault = f"has {len(counts):,} values in {len(table):,} rows, too many for categories"
        use = "numbers" if all(map(numbers.is_number, counts)) else "coarser"
        faults.add(place, None, fault, use, *["id"] * (len(counts) == len(table)))
        return None
    has_others = not is_named and len(counts) > MOST_AUTOMATIC
    if has_others:
        commonest = sorted(counts, key=lambda name: (-counts[name], name))[:MOST_AUTOMATIC]
        counts = Counter({name: counts[name] for name in commonest})
    categories = _spellings(table, place, counts)
    return Column(table.names[place], categories=categories, has_others=has_others)


def one_hot(table: Table, place: int, column: Column) -> NDArray[np.float32]:
    """(n, categories), with NaN in the rows of empty cells."""
    text = category_cells(table, place, column).fill_null("")
    different = text.unique()
    places = {category: number for number, category in enumerate(column.categories or ())}
    alike = {_loosely(name): name for name in places}
    found = [_category(cell) for cell in different.to_pylist()]
    found = [name if name in places else alike.get(_loosely(name), name) for name in found]
    unknown = len(places)
    empty = len(places) + 1
    numbered = np.array([places.get(name, unknown) if name else empty for name in found])
    codes = numbered[pc.index_in(text, different).to_numpy()]
    if (unseen := codes == unknown).any() and not column.has_others:
        names = sorted({name for name in found if name and name not in places})
        warn(
            f"{table.where(row := int(unseen.argmax()))}: {table.mention(place)} holds "
            f"{listed(names)}, which the training data did not; {counted(unseen.sum(), 'row')}, "
            f"from row {row} on, will count as in none of its categories"
        )
    rows = np.eye(len(places) + 2, len(places), dtype=np.float32)
    rows[empty] = np.nan
    return np.asarray(rows[codes])


def _loosely(name: str) -> tuple[bool, str]:
    """The same for two spellings of a word, and for a postcode that has lost its first 0."""
    if name.isdigit():
        return False, name.lstrip("0") or "0"
    return (True, loose_spelling(name)) if _is_word(name) else (False, name)


def _spellings(table: Table, place: int, counts: Counter[str]) -> tuple[str, ...]:
    """The categories, each in its most common spelling. `Tea.` is `tea`, but `Aa` is not `AA`."""
    groups: dict[str, list[str]] = {}
    for name, _ in counts.most_common():
        groups.setdefault(loose_spelling(name), []).append(name)
    categories: list[str] = []
    joined: list[str] = []
    apart: list[str] = []
    for names in groups.values():
        are_one = all(map(_is_word, names))
        categories += names[:1] if are_one else names
        if len(names) > 1:
            (joined if are_one else apart).extend(names)
    holds = f"{table.title}: {table.mention(place)} holds"
    if joined:
        warn(f"{holds} {listed(joined)}; spellings of one word count as one category")
    if apart:
        warn(
            f"{holds} {listed(apart)}, which count as different categories"
            "\nhelp: where they are one, spell them alike"
        )
    return tuple(sorted(categories))


def _is_word(name: str) -> bool:
    """As against a code in which case matters: `Aa`, `MBps`, `B2`, `abc` or `RRYYTT`."""
    parts = re.findall(r"[^\W\d_]+", name)
    letters = "".join(parts).casefold()
    plainly_cased = all(part.isupper() or part[1:] == part[1:].lower() for part in parts)
    is_genotype = letters in ascii_lowercase or letters[::2] == letters[1::2]
    is_code = len(set(letters)) <= 2 or any(map(str.isdigit, name))
    return plainly_cased and not is_genotype and not is_code


def _category(cell: str) -> str:
    """One spelling for what files and DataFrames spell differently: TRUE and true, 1.0 and 1."""
    if cell.lower() in ("true", "false"):
        return cell.lower()
    return re.sub(r"^(-?\d+)\.0+$", r"\1", tidy(cell))
