"""Turns one column into numbers, lists of numbers or categories, or says why it cannot."""

import re
from collections import Counter
from collections.abc import Sequence
from string import ascii_lowercase
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from dclk.data import numbers
from dclk.data.columns.faults import Faults, and_more
from dclk.data.names import listed, loose_spelling, tidy
from dclk.data.options import Options
from dclk.data.tables import Table, is_text, warn
from dclk_runtime.errors import DclkError, counted

_MOST_CATEGORIES = 1000
_FEW_CATEGORIES = 20
_DATE = re.compile(r"\d{1,4}([-/.])\d\d?\1\d{1,4}([ T].*)?|\d\d?:\d\d(:.*)?")
_AMOUNT = r"^(-?\d[\d.,]* [^\s\d]{1,5}|-?\d+[.,]\d+[^\s\d]{1,5})?$"  # 12 kg


def decimal_mark(table: Table, places: Sequence[int], options: Options) -> str | None:
    """The mark of the columns at `places`. None if no cell depends on it."""
    texts = {place: table.columns[place] for place in places if is_text(table.columns[place])}
    if found := options.decimal or table.decimal or numbers.shown_decimal(list(texts.values())):
        return found
    for place, text in texts.items():
        for mark in "," if table.delimiter in (",", None) else ",.":
            unclear = numbers.ambiguous(text, mark).to_numpy()
            # A program that writes three decimals writes them in every cell.
            if not unclear.any() or (
                mark == "." and table.delimiter != ";" and _all(text, unclear)
            ):
                continue
            if options.known and options.known.decimal:
                return options.known.decimal
            cell = text[row := int(unclear.argmax())].as_py().strip()
            decimal, other = ("point", "comma") if mark == "." else ("comma", "point")
            raise DclkError(
                f"{table.where(row)}: {table.mention(place)} holds {cell!r} at row {row}, and no "
                f"cell shows whether the {decimal} marks decimals or thousands\nhelp: give "
                f"{table.spell('decimal', decimal)} for decimals, or "
                f"{table.spell('decimal', other)} to read it as {cell.replace(mark, '')}"
            )
    return None


def _all(text: pa.ChunkedArray, chosen: NDArray[np.bool_]) -> bool:
    """Whether these are all the cells that have a digit."""
    return bool(pc.sum(pc.match_substring_regex(text, r"\d")).as_py() == chosen.sum())


def is_list(column: pa.ChunkedArray) -> bool:
    kinds = pa.ListType | pa.LargeListType | pa.FixedSizeListType
    return isinstance(column.type, kinds) and is_numeric(column.type.value_type)


def is_numeric(kind: pa.DataType) -> bool:
    tests = pa.types.is_floating, pa.types.is_integer, pa.types.is_boolean, pa.types.is_decimal
    return any(test(kind) for test in tests)


def floats(table: Table, place: int, decimal: str | None, faults: Faults) -> pa.ChunkedArray | None:
    """The column with null or NaN in its empty cells. None after a fault."""
    column = table.columns[place]
    if pa.types.is_floating(column.type):
        return column
    if is_numeric(column.type):
        return column.cast(pa.float64(), safe=False)
    if not is_text(column):
        dated = pa.types.is_temporal(column.type)
        kind = "dates or times" if dated else f"{column.type!s:.60}"
        faults.add(place, None, f"holds {kind}, and not numbers", *["date"] * dated)
        return None
    values, wrong = numbers.parse(column, decimal or "point")
    if wrong is None:
        return values
    if not (wrong := wrong.to_numpy()).any():
        if (clash := numbers.clashing_units(column, values)) is None:
            return values
        odd, usual = (f"{column[row].as_py().strip()[:40]!r} at row {row}" for row in clash)
        faults.add(place, clash[0], f"holds {odd}, but {usual}, which has another unit", "unit")
        return None
    row = int(wrong.argmax())
    cell = column[row].as_py().strip()
    count = int(wrong.sum())
    fault = f"holds {cell[:40]!r} at row {row}, which is not a number"
    if 2 * count > len(column) - values.null_count and not numbers.is_number(cell):
        advice = _uses(table.text(place), cell)
    elif _DATE.fullmatch(cell):
        advice = ["date"]
    else:
        advice = ["mend"]
        if decimal and numbers.is_number(cell) and re.search("[.,]", cell):
            fault += f" with the decimal {decimal} that the table has"
    faults.add(place, row, fault + and_more(count), *advice)
    return None


def _uses(text: pa.ChunkedArray, example: str) -> list[str]:
    """What a column of text could be good for."""
    if _DATE.fullmatch(example):
        return ["date"]
    if pc.all(pc.match_substring_regex(text, _AMOUNT)).as_py():
        return ["amounts"]
    count = pc.count_distinct(text).as_py()
    wordy = _is_wordy(text)
    if count == len(text) > 1 and not wordy and pc.index(text, "").as_py() < 0:
        return ["id", *["categories"] * (count <= _FEW_CATEGORIES)]
    if not _is_free(text, count):
        return ["categories"]
    return ["prose" if wordy else "coarser"]


def _is_wordy(text: pa.ChunkedArray) -> bool:
    return bool(pc.mean(pc.count_substring(text, " ")).as_py() >= 3)


def _is_free(text: pa.ChunkedArray, count: int) -> bool:
    """Whether its `count` values repeat too seldom to be categories."""
    rare = 2 * count > len(text) and (count > _FEW_CATEGORIES or _is_wordy(text))
    return rare or count > _MOST_CATEGORIES


def lists(table: Table, place: int, length: int | None, faults: Faults) -> NDArray[Any] | None:
    """(n, length), with NaN where a list or an entry is absent. None after a fault."""
    if not is_list(column := table.columns[place]):
        faults.add(place, None, f"holds {column.type!s:.60}, and not lists of {length} numbers")
        return None
    lengths = pc.list_value_length(column).fill_null(0).to_numpy()
    length = length or int(np.bincount(lengths, minlength=2)[1:].argmax()) + 1
    if (wrong := (lengths != length) & (lengths > 0)).any():
        row = int(wrong.argmax())
        fault = f"holds {counted(lengths[row], 'number')} at row {row}, and not {length:,}"
        faults.add(place, row, fault + and_more(wrong.sum()), "mend")
        return None
    entries = pc.list_flatten(column)
    narrow = entries.type in (pa.float16(), pa.float32())
    values = entries.cast(pa.float32() if narrow else pa.float64(), safe=False).to_numpy()
    if lengths.all():
        return np.reshape(values, (-1, length))
    matrix = np.full((len(table), length), np.nan, values.dtype)
    matrix[lengths > 0] = values.reshape(-1, length)
    return matrix


def one_hot(
    table: Table, place: int, known: tuple[str, ...] | None, faults: Faults
) -> tuple[tuple[str, ...], NDArray[np.float32]] | None:
    """The categories, and (n, categories) with NaN in the rows of empty cells."""
    text = table.text(place)
    different = pc.unique(text)
    if known is None and _is_free(text, len(different)):
        fault = f"has {len(different):,} values in {len(text):,} rows, too many for categories"
        cells = [cell for cell in different[:_MOST_CATEGORIES].to_pylist() if cell]
        uses = _uses(text, cells[0])
        if all(map(numbers.is_number, cells)):
            uses = ["numbers", *(use for use in uses if use == "id")]
        faults.add(place, None, fault, *uses)
        return None
    found = [_category(cell) for cell in different.to_pylist()]
    which = pc.index_in(text, different).to_numpy()
    counts: Counter[str] = Counter()
    for name, count in zip(found, np.bincount(which).tolist(), strict=True):
        counts[name] += count
    del counts[""]
    if not (categories := known or _spellings(table, place, counts)):
        faults.add(place, None, "has no value in any row")
        return None
    places = {category: number for number, category in enumerate(categories)}
    words = {loose_spelling(name): name for name in categories if _is_word(name)}
    respelt = {name: words.get(loose_spelling(name), name) for name in found if _is_word(name)}
    found = [name if name in places else respelt.get(name, name) for name in found]
    unknown, empty = len(places), len(places) + 1
    numbered = np.array([places.get(name, unknown) if name else empty for name in found])
    codes = numbered[which]
    if (unseen := codes == unknown).any():
        names = sorted({name for name in found if name and name not in places})
        warn(
            f"{table.where(row := int(unseen.argmax()))}: {table.mention(place)} holds "
            f"{listed(names)}, which the training data did not; {counted(unseen.sum(), 'row')}, "
            f"from row {row} on, will count as in none of its categories"
        )
    rows = np.eye(len(places) + 2, len(places), dtype=np.float32)
    rows[empty] = np.nan
    return categories, rows[codes]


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
