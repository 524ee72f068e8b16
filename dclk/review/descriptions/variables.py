"""The kinds of column that can describe a cluster. Each has a value for every row."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from dclk.review.sample import Floats, Ints

Level = str | bool | int | float
Values = NDArray[np.floating]  # as narrow as they came, so that 0.7 stays 0.7
Flags = NDArray[np.bool_]
Codes = NDArray[np.uint16]

MISSING = 0  # the code of an empty cell
PERCENTAGE_DECIMALS = 12  # that are kept, since 12.3 / 100 is not quite 0.123
_BINS = 255


@dataclass(frozen=True, eq=False)
class Measure:
    """Numbers, or times as whole seconds since 1970. An empty cell is NaN."""

    name: str
    values: Values
    kind: Literal["number", "date", "clock"] = "number"  # a clock's times are on the first day
    unit: str = ""  # of durations, which have none in their cells
    is_percentage: bool = False  # whether the user's cells show 0.12 as 12%

    @property
    def is_time(self) -> bool:
        return self.kind != "number"

    @cached_property
    def order(self) -> Ints:
        """The rows that have a value, from the least value up."""
        return np.argsort(self.values)[: np.count_nonzero(~np.isnan(self.values))]

    @cached_property
    def ascending(self) -> Values:
        return self.values[self.order]

    @cached_property
    def edges(self) -> Values:
        """The least value of each bin. The bins hold about equally many rows."""
        places = np.linspace(0, len(self.order), _BINS, endpoint=False).astype(np.int64)
        return np.unique(self.ascending[places])

    @cached_property
    def codes(self) -> Codes:
        """Each row's bin, from 1."""
        codes = np.full(len(self.values), MISSING, np.uint16)
        codes[self.order] = np.searchsorted(self.edges, self.ascending, "right")
        return codes

    @property
    def n_codes(self) -> int:
        return 1 + len(self.edges)


@dataclass(frozen=True, eq=False)
class Category:
    name: str
    codes: Codes  # each row's level, from 1
    levels: tuple[Level, ...]
    # "on" for a date's weekday, and so on. No rule can read such a category, since it is no column.
    preposition: str = ""
    # Other spellings of some levels, which a rule must list: `lyon` and `LYON` for `Lyon`.
    variants: Mapping[Level, Sequence[Level]] = field(default_factory=dict)

    @property
    def n_codes(self) -> int:
        return 1 + len(self.levels)


@dataclass(frozen=True, eq=False)
class Place:
    latitude: Measure
    longitude: Measure

    @cached_property
    def degrees(self) -> Floats:
        """(n, 2)."""
        return np.column_stack([self.latitude.values, self.longitude.values]).astype(np.float64)


@dataclass(frozen=True, eq=False)
class Text:
    name: str
    cells: pa.ChunkedArray


Coded = Measure | Category
Variable = Measure | Category | Place | Text
