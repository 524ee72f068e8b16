"""Turns the several ways of giving constraints to `fit` into circuits that fit the data."""

import os
from collections.abc import Iterable
from pathlib import Path

from numpy.typing import ArrayLike

from dclk_runtime import container, storage
from dclk_runtime.circuits import Circuits
from dclk_runtime.errors import DclkError, counted
from dclk_runtime.files import PathLike
from dclk_runtime.ids import index_ids


def gather(
    constraints: Circuits | PathLike | None,
    must_link: ArrayLike | None,
    cannot_link: ArrayLike | None,
    ids: Iterable[object] | None,
    n_rows: int,
    n_clusters: int | None,
) -> Circuits | None:
    """The circuits for data of `n_rows` rows. The compiler is imported only if it is needed."""
    names = None if ids is None else list(index_ids(ids))
    if names is not None and len(names) != n_rows:
        raise DclkError(f"the data has {counted(n_rows, 'row')} but {counted(len(names), 'id')}")
    if must_link is not None or cannot_link is not None:
        if constraints is not None:
            raise DclkError("give either constraints=, or must_link= and cannot_link=, not both")
        if n_clusters is None:
            raise DclkError("must_link= and cannot_link= need n_clusters")
        from dclk_compiler.pairs import from_pairs

        return from_pairs(must_link, cannot_link, n_clusters, n_points=n_rows)
    if constraints is None:
        return None
    if isinstance(constraints, str) and ("\n" in constraints or constraints.endswith(")")):
        raise DclkError("constraints= takes a path or circuits; for source text, use dclk.compile")
    if isinstance(constraints, str | os.PathLike):
        if Path(constraints).suffix != ".dclkc" and not container.is_container(constraints):
            from dclk_compiler.pipeline import compile_source, read_source

            text = read_source(constraints)
            return compile_source(
                text, str(constraints), n_clusters, n_rows, names, exact_points=True
            )
        constraints = storage.load(constraints)
    if not isinstance(constraints, Circuits):
        raise DclkError(
            f"constraints= takes circuits or a path, not {type(constraints).__name__}; "
            "for arrays of pairs, use must_link= and cannot_link="
        )
    if n_clusters not in (None, constraints.n_clusters):
        raise DclkError(
            f"{n_clusters} clusters were asked for, but the constraints were compiled for "
            f"{constraints.n_clusters}\nhelp: compile them again, or give the `.dclk` source"
        )
    if names is not None and constraints.ids is not None:
        return constraints.match_ids(names)
    constraints.check_rows(n_rows, "the data")
    return constraints
