"""Puts several sets of statements end to end."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dclk_runtime.circuits.formula import Formula, render
from dclk_runtime.circuits.merging.renumbering import Build
from dclk_runtime.circuits.merging.shared_names import share_names
from dclk_runtime.circuits.merging.splicing import plain_shape
from dclk_runtime.circuits.shapes import Shape
from dclk_runtime.circuits.statement_table import StatementTable, TableT
from dclk_runtime.errors import DclkError, counted
from dclk_runtime.strings import Strings


def merge(parts: Sequence[TableT], build: Build | None = None, most: int | None = None) -> TableT:
    """Without joint groups: they may cross the parts, and only the compiler plans them.

    `build` makes the shapes that names call for. Outlines may have up to `most` clusters.
    """
    titles = [title_of(part, number) for number, part in enumerate(parts)]
    k = _common_value([part.n_clusters for part in parts], titles, "cluster")
    n = _common_value([part.n_points for part in parts], titles, "point")
    assert k is not None
    parts, ids = _in_one_order(parts, titles)
    for part, title in zip(parts, titles, strict=True):
        if n is not None and part.n_points is None:
            part.check_rows(n, f"cannot add {title}: the data of the others")
    build = build or partial(_without_compiler, k=k)
    parts = share_names(parts, titles, most or k, build, outline=most is not None)

    shapes: dict[Formula, tuple[int, Shape]] = {}
    shape_of: list[NDArray[np.int32]] = []
    origins: list[tuple[str, int]] = []
    count = 0
    for part in parts:
        numbers = [shapes.setdefault(s.formula, (len(shapes), s))[0] for s in part.shapes]
        shape_of.append(np.array(numbers, np.int32)[part.shape_of])
        origins += [(file, count + first) for file, first in part.origins or [("", 0)]]
        count += len(part)
    columns: dict[str, Any] = {
        name: np.concatenate([getattr(part, name) for part in parts])
        for name in ("rows", "weights", "confidences", "lines")
    }
    return replace(
        parts[0],
        joint=None,
        n_clusters=k,
        n_points=n,
        ids=ids,
        shapes=tuple(shape for _, shape in shapes.values()),
        shape_of=np.concatenate(shape_of),
        names=Strings.join([part.names for part in parts]),
        texts=Strings.join([part.texts for part in parts]),
        origins=tuple(origins),
        columns=tuple(dict.fromkeys(use for part in parts for use in part.columns)),
        checksums=tuple(dict.fromkeys(each for part in parts for each in part.checksums)),
        **columns,
    )


def _without_compiler(formula: Formula, k: int) -> Shape:
    if (shape := plain_shape(formula, k)) is None:
        raise DclkError(
            f"for the sets to share their cluster names, `{render(formula)}` must be compiled"
            "\nhelp: use `dclk.combine(a, b)`"
        )
    return shape


def title_of(part: StatementTable, number: int) -> str:
    return " + ".join(file for file, _ in part.origins if file) or f"set {number + 1}"


def _common_value(values: list[int | None], titles: list[str], noun: str) -> int | None:
    given = [(value, title) for value, title in zip(values, titles, strict=True) if value]
    for value, title in given[1:]:
        if value != given[0][0]:
            raise DclkError(
                f"{given[0][1]} was compiled for {counted(given[0][0], noun)}, but {title} for "
                f"{value:,}\nhelp: compile them for the same number of {noun}s"
            )
    return given[0][0] if given else None


def _in_one_order(
    parts: Sequence[TableT], titles: list[str]
) -> tuple[list[TableT], Strings | None]:
    """The parts with their rows in the order of the first that has ids, and those ids."""
    ids = next((part.ids for part in parts if part.ids is not None), None)
    numbered = [t for part, t in zip(parts, titles, strict=True) if part.ids is None and len(part)]
    ordered = []
    for part, title in zip(parts, titles, strict=True):
        if ids is not None and part.ids is not None and not part.ids.equals(ids):
            if numbered:
                raise DclkError(
                    f"the sets list their ids differently, so the row numbers of {numbered[0]} "
                    "could follow either list\nhelp: compile all with the same ids"
                )
            try:
                part = part.match_ids(ids)
            except DclkError as error:
                raise DclkError(f"cannot add {title} to a set with other ids: {error}") from None
        ordered.append(part)
    return ordered, ids
