"""Which of the user's columns a page may hold. It gets passed around, so nothing else goes in."""

import copy
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from dclk.core.fitted_model import FittedModel
from dclk.data.columns.conversion import is_numeric
from dclk.data.names import find_columns, match_column, split_lists
from dclk.data.reading import Data
from dclk.data.tables import is_text
from dclk.review.descriptions.selection import WIDEST_ARRAY, array_column
from dclk.review.own_cells import own_cells
from dclk.review.sample import Floats
from dclk_grammar.parser import spell_column
from dclk_runtime.errors import DclkError
from dclk_runtime.strings import Strings

_MOST_NUMBERS = 30  # columns of them; more are pixels or an embedding, which nobody reads
_PLAIN_NUMBER = r"^ *(-?\d+([.,]\d+)?%?)? *$"


@dataclass(frozen=True)
class ShownColumns:
    table: pa.Table  # the columns whose cells are listed
    allowed: tuple[str, ...]  # those, and any others that descriptions may speak of
    features: tuple[str, ...]  # all that were clustered on, whether they are allowed or not
    n_unlisted: int  # of the allowed ones, which are lists or too many numbers

    def allows(self, name: str) -> bool:
        return match_column(name, self.allowed) is not None


def shown_columns(
    data: Data, show: Sequence[str] | None, read_by_rules: Sequence[str] = ()
) -> ShownColumns:
    """By default, the features and the rules' columns, unless the user left them out."""
    table = _all_columns(data)
    id_column = data.layout.id_column if data.layout and data.ids else None
    features = table.column_names
    if data.table is not None and data.layout is not None:
        features = [column.name for column in data.layout.columns]
    if show is None:
        allowed = _not_left_out(data, [*features, *read_by_rules], table.column_names)
        listed = _readable(table, allowed, read_by_rules)
    else:
        allowed = _chosen(table, show)
        listed = allowed
    n_unlisted = len(allowed) - len(listed)
    if show is None:  # compiled rules may have read them from another table
        allowed += [name for name in read_by_rules if not _places([name], table.column_names)]
    listed = [name for name in listed if name != id_column]
    return ShownColumns(table.select(listed), tuple(allowed), tuple(features), n_unlisted)


def _all_columns(data: Data) -> pa.Table:
    if data.table is not None and data.layout is not None:
        return own_cells(data.table, data.layout)
    if sparse.issparse(data.X) or np.ndim(data.X) != 2 or np.shape(data.X)[1] > WIDEST_ARRAY:
        return pa.table({})
    return pa.table(
        {array_column(place): values for place, values in enumerate(np.asarray(data.X).T)}
    )


def _not_left_out(data: Data, wanted: Sequence[str], names: list[str]) -> list[str]:
    places = _places(wanted, names) - _places(data.ignored, names)
    return [names[place] for place in sorted(places)]


def _places(wanted: Sequence[str], names: list[str]) -> set[int]:
    return {place for name in wanted if (place := match_column(name, names)) is not None}


def _readable(table: pa.Table, names: list[str], read_by_rules: Sequence[str]) -> list[str]:
    """Without lists, and without the numbers of a wide table."""
    names = [name for name in names if not pa.types.is_nested(table[name].type)]
    numbers = {name for name in names if is_number(table[name])} - set(read_by_rules)
    return [name for name in names if len(numbers) <= _MOST_NUMBERS or name not in numbers]


def _chosen(table: pa.Table, show: Sequence[str]) -> list[str]:
    items = list(show) if np.iterable(show) and not isinstance(show, str) else [show]
    if not all(isinstance(item, str) for item in items):
        raise DclkError(f"show must be a list of the columns' names, not {show!r:.60}")
    names = table.column_names
    wanted = split_lists(list(map(str, items)), set(names))
    if wanted and not names:
        raise DclkError(
            f"the data is an array with no named columns, so the report cannot show {wanted[0]!r}"
            "\nhelp: leave out --show, or show= in Python"
        )
    try:
        chosen = [names[place] for place in find_columns(wanted, names, "the data")]
    except DclkError as error:
        raise DclkError(
            f"{error}\nhelp: --show, or show= in Python, lists the columns that the report holds"
        ) from None
    if nested := [name for name in chosen if pa.types.is_nested(table[name].type)]:
        raise DclkError(
            f"the column {nested[0]!r} holds lists, which the report cannot show"
            "\nhelp: leave it out of --show, or of show= in Python"
        )
    return list(dict.fromkeys(chosen))


def is_number(column: pa.ChunkedArray) -> bool:
    """Also for digits that are still text, as a file's columns are unless they are features."""
    if not is_text(column):
        return is_numeric(column.type) and not pa.types.is_boolean(column.type)
    return bool(pc.all(pc.match_substring_regex(column, _PLAIN_NUMBER)).as_py())


def as_floats(column: pa.ChunkedArray) -> Floats:
    """Of a column that `is_number`, with NaN for an empty cell."""
    if is_text(column):
        digits = pc.replace_substring(pc.utf8_trim(column, " %"), ",", ".")
        column = pc.if_else(pc.equal(digits, ""), None, digits)
    return np.asarray(column.cast(pa.float64(), safe=False).to_numpy())


def without_hidden_keys(model: FittedModel, shown: ShownColumns) -> FittedModel:
    """A loop's statements end in the cells of their group, as in `for ward = "A"`.

    A refit's reasons quote them.
    """
    if not (circuits := model.circuits_):
        return model
    keys = [use.name for use in circuits.columns if use.role == "key"]
    if all(map(shown.allows, keys)):
        return model
    spelt = "|".join(re.escape(spell_column(key)) for key in keys)
    cells = re.compile(f"( for (?:{spelt}) = ).*", re.DOTALL | re.IGNORECASE)
    texts = Strings.pack([cells.sub(r"\1…", text) for text in circuits.texts])
    discreet = copy.copy(model)
    discreet.circuits_ = replace(circuits, texts=texts)
    if (changes := model.changes_) is not None:
        reasons = [cells.sub(r"\1…", reason) for reason in changes["reason"].to_pylist()]
        place = changes.column_names.index("reason")
        discreet.changes_ = changes.set_column(place, "reason", pa.array(reasons, pa.string()))
    return discreet
