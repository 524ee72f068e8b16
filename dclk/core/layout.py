"""How a table's columns become a matrix. A model keeps this, to read new rows in the same way."""

import math
from dataclasses import dataclass
from typing import Any, Literal, Self

VERSION = 1
DECIMALS = ("point", "comma")

ColumnKind = Literal["number", "list", "category", "date", "text"]

_MOST_ENTRIES = 2**24


@dataclass(frozen=True)
class Column:
    """A column of numbers, of lists of `length` numbers, or of `categories`."""

    name: str
    length: int | None = None
    categories: tuple[str, ...] | None = None  # each becomes a column of 0 and 1
    fill: tuple[float, ...] | None = None  # what an empty cell becomes; None makes it an error

    @property
    def kind(self) -> ColumnKind:
        if self.categories is not None:
            return "category"
        return "list" if self.length else "number"

    @property
    def width(self) -> int:
        """How many columns of the matrix it makes."""
        return len(self.categories) if self.categories else self.length or 1

    @property
    def features(self) -> list[str]:
        if self.categories:
            return [f"{self.name}={category}" for category in self.categories]
        return [f"{self.name}[{i}]" for i in range(self.length)] if self.length else [self.name]


@dataclass(frozen=True)
class Layout:
    """How a table's columns became a matrix.

    A fitted model has one as `layout_`. Give it to `read_data`, to read new rows in the same way.

    Attributes
    ----------
    id_column : str or None
        The column that names the rows.
    columns : tuple of Column
        Those that are clustered on, in the matrix's order. Each has its `name`, the `length` of
        its lists or its `categories` if it has any, and the `fill` of its empty cells.
    unnamed : int or None
        The width of a table without a header, whose columns are named 1, 2, ...
    decimal : {"point", "comma"} or None
        The decimal mark. It decides for a later file whose numbers could be read either way.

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

    @property
    def width(self) -> int:
        """The number of columns of the matrix."""
        return sum(column.width for column in self.columns)

    @property
    def features(self) -> list[str]:
        """A name for each column of the matrix."""
        return [name for column in self.columns for name in column.features]

    def to_json(self) -> dict[str, Any]:
        """Plain data, in which an absent key stands for None."""
        columns = [_without_none(vars(column)) for column in self.columns]
        return _without_none({"version": VERSION, **vars(self), "columns": columns})

    @classmethod
    def from_json(cls, stored: object) -> Self:
        """Raises ValueError for anything that `to_json` does not give."""
        found = _fields(stored, "version", "id_column", "columns", "unnamed", "decimal")
        version, id_column, columns, unnamed, decimal = found
        _require(_is_count(version) and version == VERSION, f"version, {version!r:.20}")
        _require(isinstance(id_column, str | None), "id column")
        _require(isinstance(columns, list), "list of columns")
        _require(unnamed is None or _is_count(unnamed), "number of unnamed columns")
        _require(decimal is None or decimal in DECIMALS, "decimal mark")
        layout = cls(id_column, tuple(map(_column, columns)), unnamed, decimal)
        _require(len({column.name for column in layout.columns}) == len(columns), "list of names")
        _require(layout.width <= _MOST_ENTRIES, "number of columns")
        return layout


def _column(stored: object) -> Column:
    name, length, categories, fill = _fields(stored, "name", "length", "categories", "fill")
    _require(isinstance(name, str), "column name")
    _require(length is None or (_is_count(length) and categories is None), f"length of {name!r}")
    if categories is not None:
        valid = _is_list(categories, str) and len(set(categories)) == len(categories)
        _require(valid, f"list of categories of {name!r}")
        categories = tuple(categories)
    if fill is not None:
        valid = _is_list(fill, float) and all(map(math.isfinite, fill))
        _require(valid and len(fill) == Column(name, length, categories).width, f"fill of {name!r}")
        fill = tuple(fill)
    return Column(name, length, categories, fill)


def _without_none(fields: dict[str, Any]) -> dict[str, Any]:
    return {
        key: list(value) if isinstance(value, tuple) else value
        for key, value in fields.items()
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
