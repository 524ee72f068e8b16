"""Finds the columns that name rows or give the answer away: ids, indexes and labels."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from dclk.data.tables import Table, any_matches, is_text, warn

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+|[^\W\d_]+|#")
_ID_WORDS = {"id", "uuid", "guid"}
_ID_NAMES = re.compile(
    r"index( \d+)?|idx|key|no|nr|#|row ?(id|n[or]|num|number)?|(unnamed|level) 0"
)
_LABEL_NAMES = re.compile(r"(.* )?labels?|(true )?(class|cluster)|target|(ground )?truth|y true")
_KEY_WORD = re.compile(
    r"id|sku|code|key|no|nr|(customer|user|order|product|item|patient|sample|subject|student)id"
)
# Not every word that ends so: `valid` and `centroid` name no ids.
_POINT_ID = re.compile(r"([a-z]|uu|gu|pm|doc|user|item|rec|record|obj|object|sample|node|img)?id")
_NUMBER_WORDS = ("number", "num")  # of an order, but also of Reynolds
_FEWEST_COUNTED = 8  # rows, below which a measure may well go up in ones
_FEWEST_ROWS = 20
_FIRST_ROWS = 1000
_MOST_CLASSES = 100


def named_role(table: Table, place: int) -> str | None:
    """What the column's name says and its cells do not deny: "an id", "a label" or None."""
    words = _words(table.names[place])
    column = table.columns[place]
    if not table.named or not words or pa.types.is_nested(column.type):
        return None
    if _LABEL_NAMES.fullmatch(" ".join(words)):
        return "a label"
    if is_id_name(table.names[place]):
        if not is_text(column):
            return "an id" if _whole(column[:_FIRST_ROWS]) is not None else None
        fractions = pc.match_substring_regex(column[:_FIRST_ROWS], r"^\s*-?\d*[.,]\d*[1-9]\d*\s*$")
        return None if pc.any(fractions).as_py() else "an id"
    return None


def says_id(name: str) -> bool:
    """As `id`, `CustomerID` and `uuid` do. An `index` or a `row` may only count the rows."""
    words = _words(name)
    is_joined = _KEY_WORD.fullmatch(last := _last_word(name)) and last.endswith("id")
    return bool(_ID_WORDS & {*words[:1], *words[-1:]} or is_joined)


def has_name(table: Table, place: int, pattern: re.Pattern[str]) -> bool:
    """Whether the words of the column's name match, in lower case and with a space between."""
    return bool(pattern.fullmatch(" ".join(_words(table.names[place]))))


def is_id_name(name: str) -> bool:
    """Whether a column of data with this name is no feature. It may hold ids or row numbers."""
    words = _words(name)
    return bool(_ID_NAMES.fullmatch(" ".join(words)) or _ID_WORDS & {*words[:1], *words[-1:]})


def points_by(name: str) -> str | None:
    """What a column of points holds, by its name: "id" for `doc_id`, `ID2` and `qid1`, or "row"."""
    words = re.findall("[a-z]+", re.sub("(?<=[a-z])I", " i", name).lower())
    if any(map(_POINT_ID.fullmatch, words)):
        return "id"
    return "row" if "row" in words else None


def _words(name: str) -> list[str]:
    return [word.lower() for word in _WORD.findall(name)]


def _last_word(name: str) -> str:
    return "".join(_words(name)[-1:])


def is_code(text: pa.ChunkedArray) -> bool:
    """Whether a column of text holds digits such as 007, and none of them twice."""
    first = text[:_FIRST_ROWS]
    return bool(
        pc.all(pc.match_substring_regex(first, r"^\s*\d+\s*$")).as_py()
        and any_matches(first, r"^\s*0\d\d")
        and pc.count_distinct(text).as_py() == len(text) > 1
    )


def are_whole(column: pa.ChunkedArray) -> bool:
    """Whether it holds whole numbers that a float tells apart."""
    if (values := _whole(column)) is None:
        return False
    return pa.types.is_integer(column.type) or bool(np.abs(values).max() < 2**53)


def counts_rows(values: pa.ChunkedArray) -> bool:
    """Whether it holds each of some consecutive whole numbers once."""
    if len(values) < _FEWEST_COUNTED or (found := _distinct_whole(values)) is None:
        return False
    in_order = len(found) >= _FEWEST_ROWS or bool((np.diff(found) == 1).all())
    return in_order and found.max() - found.min() == len(found) - 1


def is_key(name: str, values: pa.ChunkedArray) -> bool:
    """Whether it is named like `Order No`, and gives each of many rows a number of its own."""
    named = _KEY_WORD.fullmatch(_last_word(name))
    return bool(named) and len(values) >= _FEWEST_ROWS and _distinct_whole(values) is not None


def warn_of_doubts(table: Table, numbers: dict[int, pa.ChunkedArray], features: set[int]) -> None:
    """Of the first and last features, and those named like a key, if they may be ids or labels."""
    if len(table) < _FEWEST_ROWS or len(numbers) < 2:
        return
    keys = {place for place in numbers if _last_word(table.names[place]) in _NUMBER_WORDS}
    for place in sorted({min(features), *keys, max(features)} & numbers.keys()):
        if doubt := _doubt(table, place, numbers, place in keys):
            name = table.names[place]
            warn(
                f"{table.title}: {table.mention(place)} is clustered on, but {doubt}"
                f"\nhelp: leave it out with {table.spell('ignore_columns', [name])}, or keep it by "
                f"listing it with the others in {table.spell('columns', [name, '...'])}"
            )


def _doubt(
    table: Table, place: int, numbers: dict[int, pa.ChunkedArray], like_key: bool
) -> str | None:
    if _whole(numbers[place][:_FIRST_ROWS]) is None or (values := _whole(numbers[place])) is None:
        return None
    count = len(np.unique(values))
    steps = np.diff(values)
    if count == len(values):
        equally_long = values.min() >= 1000 and len(f"{values.min():f}") == len(f"{values.max():f}")
        if like_key or (place == 0 and (equally_long or (steps > 0).all())):
            return "it could be an id: each row has a whole number of its own"
        return None
    if not 1 < count <= min(len(values) / 4, _MOST_CLASSES):
        return None
    if table.names[place].lower() == "y" and "x" not in map(str.lower, table.names):
        return f"it could be a label: it has only {count} values"
    if np.count_nonzero(steps) == count - 1:
        return f"it could be a label: the rows are sorted into its {count} values"
    others = (column for other, column in numbers.items() if other != place)
    is_coded = place == max(numbers) and values.min() in (0, 1) and np.ptp(values) == count - 1
    if (is_coded or not table.named) and all(
        _whole(column[:_FIRST_ROWS]) is None for column in others
    ):
        return f"it could be a label: it alone holds whole numbers, and only {count} of them"
    return None


def _distinct_whole(column: pa.ChunkedArray) -> NDArray[np.float64] | None:
    for rows in (_FEWEST_ROWS, _FIRST_ROWS, None):
        if (values := _whole(column[:rows])) is None or len(np.unique(values)) < len(values):
            return None
    return values


def _whole(column: pa.ChunkedArray) -> NDArray[np.float64] | None:
    """The cells that are filled, if they are all whole numbers."""
    if not (pa.types.is_floating(column.type) or pa.types.is_integer(column.type)):
        return None
    values = np.asarray(column.to_numpy(), np.float64)
    values = values[np.isfinite(values)]
    return values if len(values) and (values == np.floor(values)).all() else None
