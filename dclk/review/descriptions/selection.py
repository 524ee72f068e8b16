"""Chooses the columns that may describe the clusters, and reads them in the user's own units."""

import re
import warnings
from collections.abc import Collection, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from dclk.core.fitted_model import FittedModel
from dclk.core.matrix import Matrix
from dclk.core.rule_column import RuleColumn
from dclk.data.columns.choosing import find_as_before
from dclk.data.columns.roles import is_id_name
from dclk.data.columns.user_table import user_table
from dclk.data.for_rules.typed_table import typed_table
from dclk.data.names import match_column
from dclk.data.options import Options
from dclk.data.reading import Data
from dclk.review.descriptions.cells import floats, is_flag, of_cells, of_numbers
from dclk.review.descriptions.screening import most_telling
from dclk.review.descriptions.variables import PERCENTAGE_DECIMALS, Measure, Place, Text, Variable
from dclk.review.own_cells import is_percentage
from dclk.review.sample import Sample
from dclk_runtime.errors import DclkError, DclkWarning

WIDEST_ARRAY = 100  # beyond it, an array is an embedding or an image, whose columns mean nothing
_LATITUDE = re.compile(r"(.*[\W_])?lat(itude)?([\W_].*)?", re.IGNORECASE)
_LONGITUDE = re.compile(r"(.*[\W_])?(lon|lng|longitude)([\W_].*)?|long", re.IGNORECASE)


def named_degrees(names: Collection[str]) -> list[str]:
    """The first name of a latitude and the first of a longitude. None unless there are both."""
    found = [next(filter(each.fullmatch, names), "") for each in (_LATITUDE, _LONGITUDE)]
    return found if all(found) else []


def array_column(place: int) -> str:
    """What an array's column is called, as in scikit-learn."""
    return f"x{place}"


def select_variables(
    model: FittedModel, data: Data, sample: Sample, columns: Collection[str] | None
) -> list[Variable]:
    """Those of `columns`, or else the features and the columns that the model's rules read."""
    metric = model.get_params().get("metric")
    if metric == "precomputed":
        return []
    if data.table is None:
        found = list(_of_array(model._new_rows(data), data, sample, columns))
    else:
        found = list(_of_table(data, _describing(model, data) if columns is None else columns))
    found = _with_place(found, model, data)
    measures = [each for each in found if isinstance(each, Measure)]
    if len(measures) > 1:
        rows = np.column_stack([each.values[sample.rows] for each in measures])
        kept = most_telling(rows, sample.labels, len(model.labels_))
        dropped = set(measures) - {measures[place] for place in kept}
        found = [each for each in found if each not in dropped]
    return found


def read_as_rules_do(data: Data, rule: RuleColumn) -> pa.ChunkedArray | None:
    """The column as the compiler would be given it. None if it would be refused."""
    assert data.table is not None
    decimal = data.origin.options.decimal if data.origin else None
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DclkWarning)  # they are about rules that a user wrote
        try:
            table = typed_table(data.table, [rule], Options(decimal=decimal, layout=data.layout))
        except DclkError:
            return None
    return table[rule.name]


def _describing(model: FittedModel, data: Data) -> list[str]:
    """What a rule groups by names customers or households, and so is an id of sorts."""
    assert data.table is not None
    assert data.layout is not None
    names = data.table.names
    uses = model.circuits_.columns if model.circuits_ else ()
    barred = [*data.ignored, data.layout.id_column or "", *(n for n, role in uses if role == "key")]
    read = {match_column(name, names) for name, _ in uses if not is_id_name(name)}
    read -= {match_column(name, names) for name in barred}
    features = [column.name for column in data.layout.columns]
    return features + [name for place, name in enumerate(names) if place in read]


def _of_table(data: Data, wanted: Collection[str]) -> Iterator[Variable]:
    assert data.table is not None
    assert data.layout is not None
    names = data.table.names
    features = find_as_before(data.table, data.layout)
    typed = user_table(data.table, data.layout)
    places = {match_column(name, names) for name in wanted}
    for place, name in enumerate(names):
        if place not in places and not (place in features and features[place].name in wanted):
            continue
        kind = features[place].kind if place in features else None
        cells = typed.column(place)
        if kind == "list" or name == data.layout.id_column:
            continue
        is_time = kind == "date" or pa.types.is_duration(cells.type)
        if kind == "text":
            yield Text(name, cells)
        elif kind == "number" and not is_time and is_percentage(data.table, place):
            yield Measure(name, floats(cells).round(PERCENTAGE_DECIMALS), is_percentage=True)
        elif is_time or (kind == "number" and not is_flag(floats(cells))):
            yield from of_cells(name, cells)
        elif (read := read_as_rules_do(data, RuleColumn(name))) is not None:
            read = pc.if_else(cells.is_null(nan_is_null=True), None, read)  # as `NA` is to the fit
            known = features[place].categories or () if place in features else None
            yield from of_cells(name, read, known)


def _of_array(
    X: Matrix, data: Data, sample: Sample, columns: Collection[str] | None
) -> Iterator[Variable]:
    if X.ndim > 2 or (X.shape[1] > WIDEST_ARRAY and not sparse.issparse(X)):
        return
    places = np.arange(X.shape[1])
    if columns is not None:
        places = places[[_array_name(data, place) in columns for place in places.tolist()]]
    if sparse.issparse(X):
        places = places[most_telling(X[sample.rows][:, places], sample.labels, X.shape[0])]
        cells = X[:, places].T.toarray()
    else:
        cells = [X[:, place] for place in places]
    for place, values in zip(places.tolist(), cells, strict=True):
        kind = np.result_type(values, np.float32)
        yield from of_numbers(_array_name(data, place), np.asarray(values, kind))


def _array_name(data: Data, place: int) -> str:
    """A model that was fitted on a table of plain numbers knows their names."""
    known = data.layout.columns if data.layout else ()
    if known and all(each.kind == "number" and not each.n_empty for each in known):
        return known[place].name
    return array_column(place)


def _with_place(found: list[Variable], model: FittedModel, data: Data) -> list[Variable]:
    """Two columns of degrees are one place."""
    measures = {each.name: each for each in found if isinstance(each, Measure)}
    if model.get_params().get("metric") == "haversine":
        pair = data.layout.features if data.layout else [array_column(0), array_column(1)]
    else:
        pair = named_degrees(measures)
    if len(pair) != 2 or not set(pair) <= measures.keys():
        return found
    place = Place(measures[pair[0]], measures[pair[1]])
    if (np.abs(place.degrees) > (90, 360)).any():
        return found
    return [place, *(each for each in found if each not in (place.latitude, place.longitude))]
