"""Reads `labels=`, the class of some of the rows, and compiles it to circuits."""

import os
from collections.abc import Callable, Collection, Iterator
from functools import lru_cache, partial
from typing import Any

import numpy as np

from dclk.core.classes import Classes
from dclk.data.frames import places_by_id
from dclk.data.names import listed, loose_spelling
from dclk.data.reading import Data
from dclk.data.tables import warn
from dclk.importing.forms.unknowns import spelling
from dclk_compiler.combining import shape_builder
from dclk_runtime.circuits.circuits import Circuits
from dclk_runtime.circuits.cluster_names import number_names
from dclk_runtime.circuits.formula import In
from dclk_runtime.circuits.merging.classes import loosen, quote
from dclk_runtime.circuits.merging.shared_names import numbers_used
from dclk_runtime.circuits.statement_table import MAX_CLUSTERS
from dclk_runtime.errors import DclkError, counted
from dclk_runtime.strings import Strings

_ORIGIN = "labels"  # stands for a file's name, where a message says whence a statement came
_ROWS_SHOWN = 5
_MISSING_AS_TEXT = ("nan", "<NA>")  # what `astype(str)` makes of a missing value


def without_label_column(X: Any, labels: Any) -> Any:
    """A column of a pandas or Polars frame that is given as the labels is no feature."""
    name = getattr(labels, "name", None)
    if not isinstance(name, str) or not hasattr(X, "drop") or not hasattr(labels, "equals"):
        return X
    if name not in list(X.columns) or type(X[name]) is not type(labels):
        return X
    if not labels.equals(X[name]):
        return X
    return X.drop(columns=name) if hasattr(X, "iloc") else X.drop(name)


def read_classes(labels: object, data: Data, n_rows: int, title: str = "labels") -> Classes:
    """A pandas Series with ids as its index is matched by them. `title` names the argument."""
    if isinstance(labels, Classes):
        return labels
    values = _as_list(labels, title)
    id_column = data.layout.id_column if data.layout else None
    if data.ids and (places := places_by_id(labels, data.ids, id_column)):
        values = [values[place] if place >= 0 else None for place in places]
    if len(values) != n_rows:
        raise DclkError(
            f"the data has {counted(n_rows, 'row')} but {title} has {len(values):,}"
            "\nhelp: give None or -1 for each row whose class is unknown"
        )
    try:
        return Classes.from_names(list(map(lru_cache(None, typed=True)(_class_name), values)))
    except TypeError:
        raise DclkError(
            f"{title} must hold one text or number for each row, and not several"
            "\nhelp: give a flat list, an array of shape (n,) or a Series"
        ) from None


def warn_of_slips(classes: Classes) -> None:
    """Of labels that are likely to say something other than was meant."""
    if not classes:
        warn("the labels give no row a class, so they constrain nothing")
    first_spelt: dict[str, str] = {}
    for name in classes.names:
        if (other := first_spelt.setdefault(loose_spelling(name), name)) != name:
            warn(
                f"the labels {listed([other])} and {listed([name])} are read as different classes"
                "\nhelp: if they are one, spell them alike"
            )
        if name in _MISSING_AS_TEXT:
            warn(f"the text {name!r} is read as a class\nhelp: for unknown, give None or ''")


def clusters_for(classes: Classes, least: int | None) -> int:
    """k, where neither `n_clusters` nor any constraint gives it. `least` is that of an `init`."""
    if len(classes) < 2 and least is None:
        raise DclkError(
            f"the labels have {'one class' if classes else 'no class'}, which does not tell the "
            "number of clusters\nhelp: give --clusters or n_clusters="
        )
    return min(max(len(classes), least or 0), MAX_CLUSTERS)


def check_enough_clusters(classes: Classes, k: int) -> None:
    if len(classes) > k:
        raise DclkError(
            f"the labels have {len(classes):,} classes, too many for {counted(k, 'cluster')}"
            f"\nhelp: each class needs a cluster of its own; these are {listed(classes.names)}"
        )


def compile_classes(
    classes: Classes, k: int, ids: list[str] | None, others: list[Circuits]
) -> Circuits:
    """What `dclkc import` writes for these labels, but with numbers only where they are needed.

    A class is pinned to its name if the `others` declare that. So are all classes if they speak
    of clusters by name alone, which keeps each out of a cluster that has another name.
    """
    members = classes.members()
    formulas = [In(tuple(range(len(rows))), (place,)) for place, rows in enumerate(members)]
    point = str if ids is None else lambda row: quote(ids[row])
    declared = {name for other in others for name in other.named_clusters}
    by_name_alone = declared and not any(map(numbers_used, others))
    count = len(classes)
    with shape_builder(k) as build:
        pinned = Circuits(
            n_clusters=k,
            n_points=len(classes.class_of),
            ids=None if ids is None else Strings.pack(ids),
            shapes=tuple(map(build, formulas)),
            rows=np.concatenate(members, dtype=np.int32, casting="unsafe"),
            shape_of=np.arange(count, dtype=np.int32),
            weights=np.ones(count),
            confidences=np.ones(count),
            lines=np.zeros(count, np.int32),
            names=Strings.blank(count),
            texts=Strings.pack(list(map(partial(_text, point), classes.names, members))),
            origins=((_ORIGIN, 0),),
            cluster_names=number_names(dict.fromkeys(classes.names), used=()),
        )
        return pinned if by_name_alone else loosen(pinned, set(classes.names) - declared, build)


def _text(point: Callable[[int], str], name: str, rows: list[int]) -> str:
    more = f", ... {len(rows) - _ROWS_SHOWN:,} more" if len(rows) > _ROWS_SHOWN else ""
    return f"In({{{', '.join(map(point, rows[:_ROWS_SHOWN]))}{more}}}, {quote(name)})"


def _as_list(labels: Any, title: str) -> list[object]:
    if isinstance(labels, str | os.PathLike):
        raise DclkError(
            f"{title} takes a class for each row, and not a name or a path"
            f"\nhelp: for a column of a frame, give {title}=frame[name]"
        )
    if isinstance(labels, list | tuple | range | Iterator):
        return list(labels)
    # `tolist` heeds an array's mask, and a tensor's device.
    values = labels.tolist() if hasattr(labels, "tolist") else np.asarray(labels, object).tolist()
    if not isinstance(values, list):
        raise DclkError(
            f"{title} takes a class for each row, not {type(labels).__name__}"
            "\nhelp: give a list, an array or a Series, with None or -1 where the class is unknown"
        )
    return values


def _class_name(value: Any) -> str:
    """Empty for an unknown class. Raises TypeError for several values."""
    if getattr(value, "ndim", None) == 0:
        value = value.item()
    if isinstance(value, bytes):
        value = value.decode(errors="replace")
    if isinstance(value, Collection) and not isinstance(value, str):
        raise TypeError
    # NaN and NaT do not equal themselves, and pandas's NA answers with NA.
    if value is None or (value == value) is not True:
        return ""
    name = spelling(str(value).strip())
    return "" if name == "-1" else name
