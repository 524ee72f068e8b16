"""How a table's columns become a matrix. A model keeps this, to read new rows in the same way."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, fields
from typing import Any, Literal, Self

from dclk.core.text_encoders import TextEncoder

VERSION = 1
DECIMALS = ("point", "comma")
CYCLE_DAYS = {"hour": 1.0, "weekday": 7.0, "season": 365.2425}

ColumnKind = Literal["number", "list", "category", "date", "text"]

_MOST_ENTRIES = 2**24


@dataclass(frozen=True)
class Column:
    """A column of numbers, lists of `length` numbers, `categories`, dates or sentences."""

    name: str
    length: int | None = None
    categories: tuple[str, ...] | None = None  # each becomes a column of 0 and 1
    # What an empty cell becomes; None makes it an error.
    fill: tuple[float, ...] | None = field(default=None, repr=False)
    n_empty: int = 0  # in the table that the layout was made from
    has_others: bool = False  # whether values too rare to be categories were passed over
    cycles: tuple[str, ...] | None = None  # a date becomes days, and a cosine and sine for each
    day_first: bool | None = None  # whether 03/04/2024 is in April, if the cells showed it
    encoder: TextEncoder | None = None  # of sentences
    # A number's mean in each group of similar rows, and its deviation within them. They overrule
    # `fill`: an empty cell takes after the groups that the row's other numbers are near.
    typical: tuple[float, ...] | None = field(default=None, repr=False)
    spread: float | None = field(default=None, repr=False)
    is_whole: bool = field(default=False, repr=False)  # so that no empty flag becomes 0.4

    @property
    def kind(self) -> ColumnKind:
        if self.categories is not None:
            return "category"
        if self.cycles is not None:
            return "date"
        if self.encoder is not None:
            return "text"
        return "list" if self.length else "number"

    @property
    def width(self) -> int:
        """How many columns of the matrix it makes."""
        if self.encoder is not None:
            return self.encoder.width
        if self.cycles is not None:
            return 1 + 2 * len(self.cycles)
        return len(self.categories) if self.categories else self.length or 1

    @property
    def features(self) -> list[str]:
        if self.categories:
            return [f"{self.name}={category}" for category in self.categories]
        if self.kind in ("list", "text"):
            return [f"{self.name}[{i}]" for i in range(self.width)]
        waves = [f"{cycle} {wave}" for cycle in self.cycles or () for wave in ("cos", "sin")]
        return [self.name, *(f"{self.name}[{wave}]" for wave in waves)]


@dataclass(frozen=True)
class Layout:
    """How a table's columns became a matrix.

    A fitted model has one as `layout_`. Give it to `read_data`, to read new rows in the same way.

    Attributes
    ----------
    id_column : str or None
        The column that names the rows.
    columns : tuple of Column
        Those that are clustered on, in the matrix's order. Each has its `name`, its `kind`
        ("number", "list", "category", "date" or "text"), and `n_empty`, the count of its empty
        cells. By its kind it has a `length`, `categories`, `cycles` or an `encoder`.
    unnamed : int or None
        The width of a table without a header, whose columns are named 1, 2, ...
    decimal : {"point", "comma"} or None
        The decimal mark. It decides for a later file whose numbers could be read either way.
    ignored : tuple of str
        The columns of `ignore_columns`. Reports and descriptions keep silent about them.
    is_auto_filled : bool
        Whether `missing` was "auto". A line of empty cells is then no row, and a row with no value
        to cluster on gets equal probabilities.

    Examples
    --------
    >>> import dclk, pyarrow
    >>> shop = pyarrow.table({"kg": [2.0, 4.0], "kind": ["tea", "jam"]})
    >>> layout = dclk.read_data(shop, categories=["kind"], missing="mean").layout
    >>> layout.features
    ['kg', 'kind=jam', 'kind=tea']
    >>> later = pyarrow.table({"kind": ["tea"], "kg": [None]})
    >>> dclk.read_data(later, layout=layout).X.tolist()
    [[3.0, 0.0, 1.0]]
    """

    id_column: str | None = None
    columns: tuple[Column, ...] = ()
    unnamed: int | None = None
    decimal: str | None = None
    ignored: tuple[str, ...] = ()
    is_auto_filled: bool = False

    @property
    def width(self) -> int:
        """The number of columns of the matrix."""
        return sum(column.width for column in self.columns)

    @property
    def features(self) -> list[str]:
        """A name for each column of the matrix."""
        return [name for column in self.columns for name in column.features]

    def blocks(self) -> Iterator[tuple[Column, slice]]:
        """Each column, with the columns of the matrix that it makes."""
        start = 0
        for column in self.columns:
            yield column, slice(start, start + column.width)
            start += column.width

    def to_json(self) -> dict[str, Any]:
        """Plain data, in which an absent key has its default. An encoder is only named."""
        columns = list(map(_column_json, self.columns))
        optional = {key: getattr(self, key) or None for key in ("ignored", "is_auto_filled")}
        return _without_none({"version": VERSION, **vars(self), "columns": columns, **optional})

    @classmethod
    def from_json(cls, stored: object, encoders: Mapping[int, TextEncoder] | None = None) -> Self:
        """Raises ValueError for anything that `to_json` does not give. `encoders` go by place."""
        found = _fields(stored, "version", *(each.name for each in fields(cls)))
        version, id_column, columns, unnamed, decimal, ignored, is_auto_filled = found
        _require(_is_count(version) and version == VERSION, f"version, {version!r:.20}")
        _require(isinstance(id_column, str | None), "id column")
        _require(isinstance(columns, list), "list of columns")
        _require(unnamed is None or _is_count(unnamed), "number of unnamed columns")
        _require(decimal is None or decimal in DECIMALS, "decimal mark")
        _require(ignored is None or _is_list(ignored, str), "list of ignored columns")
        _require(isinstance(is_auto_filled, bool | None), "rule for empty cells")
        read = [_column(each, (encoders or {}).get(place)) for place, each in enumerate(columns)]
        layout = cls(
            id_column, tuple(read), unnamed, decimal, tuple(ignored or ()), bool(is_auto_filled)
        )
        _require(len({len(each.typical) for each in read if each.typical}) <= 1, "set of groups")
        _require(len({column.name for column in layout.columns}) == len(columns), "list of names")
        _require(layout.width <= _MOST_ENTRIES, "number of columns")
        return layout


def _column_json(column: Column) -> dict[str, Any]:
    values = {**vars(column), "encoder": column.encoder and column.encoder.name}
    given = (each.name for each in fields(Column) if values[each.name] != each.default)
    return _without_none({key: values[key] for key in given})


def _column(stored: Any, encoder: TextEncoder | None) -> Column:
    name = _fields(stored, *(each.name for each in fields(Column)))[0]
    _require(isinstance(name, str), "column name")
    is_valid: dict[str, Callable[[Any], bool]] = {
        "name": lambda _: True,
        "length": _is_count,
        "categories": lambda value: _is_list(value, str) and len(set(value)) == len(value),
        "fill": _are_finite,
        "n_empty": lambda value: type(value) is int and value >= 0,
        "has_others": lambda value: type(value) is bool,
        "cycles": lambda value: type(value) is list and value == [*filter(value.count, CYCLE_DAYS)],
        "day_first": lambda value: type(value) is bool,
        "encoder": lambda value: encoder is not None and value == encoder.name,
        "is_whole": lambda value: type(value) is bool,
        "typical": _are_finite,
        "spread": lambda value: _are_finite([value]) and value > 0,
    }
    given = {key: value for key, value in stored.items() if value is not None}
    for key, value in given.items():
        _require(is_valid[key](value), f"{key} of {name!r}")
    _require(len(given.keys() & {"length", "categories", "cycles", "encoder"}) <= 1, "kind")
    _require(("encoder" in given) == (encoder is not None), f"encoder of {name!r}")
    tuples = {key: tuple(value) for key, value in given.items() if isinstance(value, list)}
    column = Column(**{**given, **tuples, "encoder": encoder})
    _require(column.fill is None or len(column.fill) == column.width, f"fill of {name!r}")
    can_be_typical = column.kind == "number" and column.fill and column.spread
    _require(column.typical is None or bool(can_be_typical), f"typical of {name!r}")
    return column


def _are_finite(value: Any) -> bool:
    return _is_list(value, float) and all(map(math.isfinite, value))


def _without_none(values: dict[str, Any]) -> dict[str, Any]:
    return {
        key: list(value) if isinstance(value, tuple) else value
        for key, value in values.items()
        if value is not None
    }


def _fields(stored: Any, *keys: str) -> list[Any]:
    _require(isinstance(stored, dict) and stored.keys() <= set(keys), "set of keys")
    return [stored.get(key) for key in keys]


def _is_count(value: object) -> bool:
    return type(value) is int and 0 < value <= _MOST_ENTRIES


def _is_list(value: object, kind: type) -> bool:
    return isinstance(value, list) and bool(value) and all(type(item) is kind for item in value)


def _require(holds: bool, what: str) -> None:
    if not holds:
        raise ValueError(f"the layout of the table has an invalid {what}")
