"""Turns the several ways of giving constraints to `fit` into circuits that fit the data."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from numpy.typing import ArrayLike

from dclk_runtime import container, storage
from dclk_runtime.circuits import MAX_CLUSTERS, Circuits
from dclk_runtime.errors import DclkError, counted
from dclk_runtime.files import PathLike
from dclk_runtime.ids import index_ids, warn_of_numbers

Constraints = Circuits | PathLike | Sequence[Circuits | PathLike]

_NOT_SOURCE = (".csv", ".tsv", ".json", ".parquet", ".npy", ".npz", ".xlsx")


class Source(NamedTuple):
    file: str
    text: str


def gather(
    constraints: Constraints | None,
    must_link: ArrayLike | None,
    cannot_link: ArrayLike | None,
    ids: Iterable[object] | None,
    n_rows: int,
    n_clusters: int | None,
    default_clusters: int | None = None,
) -> Circuits | None:
    """The circuits for data of `n_rows` rows: those of `constraints` in order, then the pairs.

    `default_clusters` counts if nothing else names a number. The compiler is imported only if it
    is needed.
    """
    names = None if ids is None else list(index_ids(ids))
    if names is not None and len(names) != n_rows:
        raise DclkError(f"the data has {counted(n_rows, 'row')} but {counted(len(names), 'id')}")
    listed = constraints if isinstance(constraints, list | tuple) else [constraints]
    given = [] if constraints is None else list(map(opened, listed))
    k = (shared_clusters(given) or default_clusters) if n_clusters is None else n_clusters
    parts = [_fitted(each, names, n_rows, k) for each in given]
    if must_link is not None or cannot_link is not None:
        if k is None:
            raise DclkError("must_link= and cannot_link= need n_clusters")
        from dclk_compiler.pairs import from_pairs

        parts.append(from_pairs(must_link, cannot_link, k, n_points=n_rows, ids=names))
    if len(parts) < 2:
        return parts[0] if parts else None
    from dclk_compiler.combining import combine

    return combine(*parts)


def opened(given: object) -> Circuits | Source:
    if isinstance(given, Circuits):
        return given
    if not isinstance(given, str | os.PathLike):
        raise DclkError(
            f"constraints= takes circuits, a path or a list of them, not {type(given).__name__}; "
            "for arrays of pairs, use must_link= and cannot_link="
        )
    is_text = isinstance(given, str) and ("\n" in given or given.endswith(")"))
    if is_text and not os.path.lexists(given):
        raise DclkError("constraints= takes a path or circuits; for source text, use dclk.compile")
    if Path(given).suffix == ".dclkc" or container.is_container(given):
        return storage.load(given)
    if Path(given).suffix.lower() in _NOT_SOURCE:
        raise DclkError(
            f"{given} is neither `.dclk` source nor circuits"
            f"\nhelp: if it holds judgements or labels, convert it with `dclkc import {given}`"
        )
    from dclk_compiler.pipeline import read_source

    return Source(str(given), read_source(given))


def shared_clusters(given: list[Circuits | Source]) -> int | None:
    """The number of clusters on which all agree that name one."""
    first_with: dict[int, str] = {}
    for each in given:
        if isinstance(each, Circuits):
            first_with.setdefault(each.n_clusters, _title(each))
            continue
        from dclk_grammar.parser import headers
        from dclk_grammar.source import normalise

        if 1 <= (k := headers(normalise(each.text)).get("clusters", 0)) <= MAX_CLUSTERS:
            first_with.setdefault(k, each.file)
    if len(first_with) > 1:
        found = ", and ".join(f"{k} in {title}" for k, title in first_with.items())
        raise DclkError(
            f"the number of clusters is {found}"
            "\nhelp: choose one with --clusters or n_clusters=, which overrides `.dclk` source"
        )
    return next(iter(first_with), None)


def _fitted(
    given: Circuits | Source, ids: list[str] | None, n_rows: int, k: int | None
) -> Circuits:
    if isinstance(given, Source):
        from dclk_compiler.pipeline import compile_source

        return compile_source(given.text, given.file, k, n_rows, ids, exact_points=True)
    if k != given.n_clusters:
        raise DclkError(
            f"{k} clusters were asked for, but {_title(given)} were compiled for "
            f"{given.n_clusters}\nhelp: compile them again, or give the `.dclk` source"
        )
    if ids is not None and given.ids is not None:
        return given.match_ids(ids)
    given.check_rows(n_rows, "the data")
    if ids is not None:
        warn_of_numbers(given.rows, _title(given), index_ids(ids))
    return given


def _title(circuits: Circuits) -> str:
    files = " and ".join(file for file, _ in circuits.origins if file)
    return f"the constraints of {files}" if files else "the constraints"
