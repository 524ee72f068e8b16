"""Tells lines of totals from rows by their arithmetic, since a company may be called Total."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from dclk.data import numbers
from dclk.data.formats.delimited import Grid
from dclk.data.tables import is_text
from dclk_runtime.errors import DclkError
from dclk_runtime.files import PathLike

Statistic = Callable[[NDArray[np.float64]], float | np.floating]

_SUMS = "totals?|totale|totaal|sum|summe|gesamt|ergebnis"
_ONLY_SUMS = "grand total|sub-?totals?|total g[eé]n[eé]ral|gesamt(summe|ergebnis)|zwischensumme"
_MAYBE_SUMS = "|all|overall|summ?a|somm[ae]|totalt|razem|итого|合[計计]|总计"  # or no name at all
_STATISTICS: dict[str, list[Statistic]] = {
    "average|avg|mean|moyenne|mittelwert": [np.mean],
    "median": [np.median],
    "min|minimum": [np.min],
    "max|maximum": [np.max],
    "sd|std|stdev|std dev|standard deviation": [np.std, lambda cells: np.std(cells, ddof=1)],
}
_WORDS = "|".join([_SUMS, _ONLY_SUMS, *_STATISTICS])
_NO_NAME = re.compile(rf"({_ONLY_SUMS}):?|({_WORDS})( ?\(.*\d.*\):?|:)", re.IGNORECASE)
_SUM_LABEL = rf"^\s*({_SUMS}|{_ONLY_SUMS})\b|\b({_SUMS}|{_ONLY_SUMS}):?\s*$"
_MOST_TRIED = 20
_MOST_DECIMALS = 9
_NO_CHANCE = 100  # steps of a column's last digit, from which an equal sum is no coincidence


@dataclass(frozen=True, eq=False)
class Totals:
    grid: Grid
    measures: Sequence[int]  # the places of the columns of numbers
    decimal: str
    path: PathLike

    def label(self, row: int) -> str:
        return "" if self._labels is None else str(self._labels[row].as_py()).strip()

    def could_sum_up(self, row: int) -> bool:
        """By its name alone."""
        return bool(re.search(rf"\b({_WORDS})\b", self.label(row), re.IGNORECASE))

    def sums_up(self, row: int, stop: int) -> bool:
        """Whether this line at the end is a total, or the like, of the rows up to `stop`."""
        label = self.label(row)
        above = slice(0, stop)
        if _NO_NAME.fullmatch(label):
            return True
        for words, statistics in _STATISTICS.items():
            if re.fullmatch(words, label, re.IGNORECASE):
                if self._may_be_person(row):
                    return self._is_extreme(row, above, statistics[0])
                agreeing = max(sum(self._agreements(row, above, each)) for each in statistics)
                return self._settle(row, agreeing)
        if re.search(_SUM_LABEL, label, re.IGNORECASE):
            return self._is_sum(row, above) or self._is_certain(row, above, np.mean)
        is_ordinary = not re.fullmatch(_MAYBE_SUMS, label, re.IGNORECASE)
        return not is_ordinary and self._is_certain(row, above, np.sum)

    def refuse_inner(self, stop: int) -> None:
        """A subtotal is no point, but whoever numbered the rows below it may have counted it."""
        if self._labels is None:
            return
        named = pc.match_substring_regex(self._labels[:stop], _SUM_LABEL, ignore_case=True)
        start = 0
        for row in np.flatnonzero(named.to_numpy())[:_MOST_TRIED].tolist():
            part = slice(start, row) if row else slice(1, stop)
            label = self.label(row)
            if re.fullmatch(_ONLY_SUMS, label, re.IGNORECASE) or self._adds_up(row, part):
                raise DclkError(
                    f"{self.path}:{self.grid.lines[row]}: {label[:40]!r} is a total of other rows, "
                    "and would shift the rows below it\nhelp: delete the lines of totals; to "
                    "cluster on them, give them another name"
                )
            start = row + 1

    @cached_property
    def _labels(self) -> pa.ChunkedArray | None:
        """The first column, where it has text; or else the first that is not of numbers."""
        columns = self.grid.table.columns
        others = (column for place, column in enumerate(columns) if place not in self.measures)
        if is_text(columns[0]) and numbers.is_name(columns[0][-1].as_py().strip()):
            return columns[0]
        return next(filter(is_text, others), None)

    def _may_be_person(self, row: int) -> bool:
        """Whether it is called Max or Min, and has no other summary beside it."""
        beside = (other for other in (row - 1, row + 1) if other < len(self.grid.table))
        return self.label(row).lower() in ("max", "min") and not any(map(self.could_sum_up, beside))

    def _is_extreme(self, row: int, part: slice, statistic: Statistic) -> bool:
        """Any row may have the top rating in some columns, and by chance in all."""
        agreements = list(self._agreements(row, part, statistic))
        if not agreements or not all(agreements):
            return False
        if not self._is_certain(row, part, statistic):
            raise self._doubt(row)
        return True

    def _is_sum(self, row: int, part: slice) -> bool:
        if self._adds_up(row, part):
            return True
        sums = list(self._agreements(row, part, np.sum))
        return any(sums) and self._settle(row, sum(sums))

    def _adds_up(self, row: int, part: slice) -> bool:
        """In all columns, or in one beyond chance: a rate beside the amounts has no sum."""
        sums = list(self._agreements(row, part, np.sum))
        return (bool(sums) and all(sums)) or any(self._agreements(row, part, np.sum, exact=True))

    def _is_certain(self, row: int, part: slice, statistic: Statistic) -> bool:
        """Whether the numbers alone show it."""
        return (
            all(self._agreements(row, part, statistic))
            and sum(self._agreements(row, part, statistic, exact=True)) > 1
        )

    def _settle(self, row: int, agreeing: int) -> bool:
        filled = sum(1 for _ in self._agreements(row, slice(0, row), np.sum))
        if agreeing and 2 * agreeing <= filled:
            raise self._doubt(row)
        return agreeing > 0

    def _doubt(self, row: int) -> DclkError:
        return DclkError(
            f"{self.path}:{self.grid.lines[row]}: {self.label(row)[:40]!r} may be a row, or sum up "
            "the rows above\nhelp: delete the line if it is no row, or else give it another name"
        )

    def _agreements(
        self, row: int, part: slice, statistic: Statistic, *, exact: bool = False
    ) -> Iterator[bool]:
        """For each column that can tell, whether the row's cell is that statistic of the part.

        With `exact`, only a cell with too many digits to agree by chance does.
        """
        for place in self.measures:
            cell = self._values(place, slice(row, row + 1))[0]
            if not np.isfinite(cell):
                continue
            cells = self._values(place, part)
            cells = cells[np.isfinite(cells)]
            if len(cells) < 2 or cells.min() == cells.max() == cell:
                continue
            step = _last_digit(np.append(cells[:_NO_CHANCE], cell))
            slack = step / 2
            if statistic is np.sum:  # each term was rounded too
                slack = max(slack, min(slack * np.sqrt(len(cells)), 0.005 * abs(cell)))
            with np.errstate(all="ignore"):
                agrees = abs(statistic(cells) - cell) <= slack + 1e-9 * abs(cell)
            if exact:
                spread = min(abs(cell), cells.max() - cells.min()) if statistic is np.mean else cell
                agrees &= abs(spread) >= _NO_CHANCE * step and np.count_nonzero(cells) > 2
            yield bool(agrees)

    def _values(self, place: int, part: slice) -> NDArray[np.float64]:
        column = self.grid.table.column(place)[part]
        if is_text(column):
            column, _ = numbers.parse(column, self.decimal)
        return np.asarray(column.to_numpy(), np.float64)


def _last_digit(values: NDArray[np.float64]) -> float:
    """0.01 for values with two decimals."""
    with np.errstate(all="ignore"):
        for decimals in range(_MOST_DECIMALS):
            if np.allclose(values.round(decimals), values, rtol=1e-12, atol=0):
                return 10.0**-decimals
    return 10.0**-_MOST_DECIMALS
