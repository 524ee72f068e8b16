"""Reads `labels=`, the class of some of the rows, and compiles it to circuits."""

import os
from collections.abc import Collection, Iterator
from functools import lru_cache
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dclk.core.classes import Classes
from dclk.data.frames import places_by_id
from dclk.data.names import listed, loose_spelling
from dclk.data.reading import Data
from dclk.data.tables import warn
from dclk.importing.class_statements import choose_statements, statement_name
from dclk.importing.forms.unknowns import spelling
from dclk_compiler.form_choice import build_shape
from dclk_compiler.sdd.isolation import SddWorker
from dclk_runtime.circuits.circuits import Circuits
from dclk_runtime.circuits.formula import Apart, Formula, Size, Together
from dclk_runtime.circuits.statement_table import MAX_CLUSTERS
from dclk_runtime.errors import DclkError, counted
from dclk_runtime.strings import Strings

_ORIGIN = "labels"  # stands for a file's name, where a message says whence a statement came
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
    """The statements that `dclkc import` writes for these labels, in the same order."""
    chosen = choose_statements(classes.members(), confidence=1)
    must_links = [pair for rows in chosen.chains for pair in pairwise(rows)]
    kinds: list[tuple[Formula, NDArray[np.int32]]] = [
        (Together((0, 1)), np.array(must_links, np.int32)),
        (Size(len(classes), 0, 1, None), np.array(chosen.line_ups, np.int32)),
        (Apart((0, 1)), np.array(chosen.cannot_links, np.int32)),
    ]
    tables = {formula: rows for formula, rows in kinds if len(rows)}
    with SddWorker() as worker:
        shapes = tuple(build_shape(formula, k, worker) for formula in tables)
    counts = [len(rows) for rows in tables.values()]
    count = sum(counts)
    names = [
        Strings.pack([statement_name(name)]).repeated(len(rows) - 1)
        for name, rows in zip(classes.names, chosen.chains, strict=True)
    ]
    return Circuits(
        n_clusters=k,
        n_points=len(classes.class_of),
        ids=None if ids is None else Strings.pack(ids),
        shapes=shapes,
        rows=np.concatenate([rows.ravel() for _, rows in kinds]),
        shape_of=np.arange(len(shapes), dtype=np.int32).repeat(counts),
        weights=np.ones(count),
        confidences=np.ones(count),
        lines=np.zeros(count, np.int32),
        names=Strings.join([*names, Strings.blank(count - len(must_links))]),
        texts=Strings.blank(count),
        origins=((_ORIGIN, 0),),
    )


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
