"""Turns one column into numbers or lists of numbers, or says why it cannot."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from dclk.data import numbers
from dclk.data.columns import durations
from dclk.data.columns.faults import Faults, and_more
from dclk.data.options import Options
from dclk.data.tables import Table, is_text
from dclk_runtime.errors import DclkError, counted

# 12 kg, 1.5kg, 12kg or CHF 12.50
AMOUNT = (
    r"^(-?\d[\d.,]* [^\s\d]{1,7}|-?\d+[.,]\d+[^\s\d]{1,5}|\d+([kmc]?[gm]|m?[ls]|h|min|k)"
    r"|[A-Z]{3} ?-?\d[\d.,']*[.,]\d\d)$"
)

_FEW_CATEGORIES = 20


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
    """With null or NaN in the empty cells, and a duration in days. None after a fault."""
    column = table.columns[place]
    if pa.types.is_floating(column.type):
        return column
    if is_numeric(column.type):
        return column.cast(pa.float64(), safe=False)
    if (lengths := durations.as_durations(table, place)) is not None:
        ticks = lengths.cast(pa.int64()).cast(pa.float64(), safe=False)
        return pc.divide(ticks, np.timedelta64(1, "D") / np.timedelta64(1, lengths.type.unit))
    if not is_text(column):
        kind = "dates or times" if pa.types.is_temporal(column.type) else f"{column.type!s:.60}"
        faults.add(place, None, f"holds {kind}, and not numbers")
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
    are_lengths = pc.match_substring_regex(table.text(place), durations.SPELLINGS).to_numpy()
    wanted = "a number"
    if 2 * are_lengths.sum() > len(column) - values.null_count + (wrong & ~are_lengths).sum():
        wrong = (wrong & ~are_lengths) | values.is_valid().to_numpy()
        wanted = "a duration"
    row = int(wrong.argmax())
    cell = column[row].as_py().strip()
    count = int(wrong.sum())
    fault = f"holds {cell[:40]!r} at row {row}, which is not {wanted}"
    has_units = 2 * count > len(column) - values.null_count and re.search(AMOUNT, cell)
    advice = ["amounts" if has_units else "mend"]
    if len(column.unique()) <= min(_FEW_CATEGORIES, len(column) // 2):  # 1, 2, 3 and 4+
        advice.append("categories")
    if decimal and numbers.is_number(cell) and re.search("[.,]", cell):
        fault += f" with the decimal {decimal} that the table has"
    faults.add(place, row, fault + and_more(count), *advice)
    return None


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
