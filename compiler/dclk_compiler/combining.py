"""Makes one set of circuits from several."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from dclk_compiler import limits
from dclk_compiler.building import outline_shape
from dclk_compiler.form_choice import build_shape, constant_value
from dclk_compiler.joint import with_joint
from dclk_compiler.sdd.isolation import SddWorker
from dclk_grammar.diagnostics import closest
from dclk_runtime.circuits.circuits import Circuits, require_circuits
from dclk_runtime.circuits.cluster_names import ClusterName
from dclk_runtime.circuits.formula import Formula, Together
from dclk_runtime.circuits.merging.classes import loose_classes, loosen, pinned_classes, quote
from dclk_runtime.circuits.merging.concatenation import merge, title_of
from dclk_runtime.circuits.merging.renumbering import Build
from dclk_runtime.circuits.merging.shared_names import share_names
from dclk_runtime.circuits.merging.splicing import plain_shape
from dclk_runtime.circuits.shapes import Shape
from dclk_runtime.errors import DclkError, counted

_NAMES_SHOWN = 8


def combine(*circuits: Circuits, joint: bool | None = None) -> Circuits:
    """Join several sets of circuits. `a + b` does the same, unless that needs the compiler.

    Parameters
    ----------
    *circuits : Circuits
        They must agree on the clusters, and on the points where they declare them. A set that
        declares none must fit the others' number. Ids are matched by name, and a set without ids
        is read in the others' order.
    joint : bool, optional
        Whether the result has joint scores. `None` gives them if any set has. The groups are
        found anew, since they may cross the sets.

    Returns
    -------
    Circuits
        The statements of all, in order.

    Raises
    ------
    DclkError
        If a name has two numbers, a cluster two names, or no cluster is left for a name.

    Notes
    -----
    Equal names are one cluster. Names without a number then take the lowest that no statement
    uses, in order.

    Imported labels only say `In(rows, name)`. Where such names find no number, or another set puts
    one of their rows in a cluster by number or by names of its own, they take none. Each class is
    then `Together`, the classes of one set are `Apart`, and `fit` names their clusters.

    Examples
    --------
    >>> import dclk
    >>> dclk.combine(dclk.compile("Together(0, 1)", 3), dclk.from_pairs([(1, 2)], [(0, 5)], 3))
    <Circuits: 3 statements in 2 shapes, 3 clusters>
    """
    if not circuits:
        raise DclkError("combine needs at least one set of circuits")
    for part in circuits:
        if isinstance(part, list | tuple):
            raise DclkError("combine takes circuits, not a list\nhelp: write `combine(*sets)`")
        require_circuits(part, "combine")
    if joint is None:
        joint = any(part.joint is not None for part in circuits)
    with shape_builder(circuits[0].n_clusters) as build:
        merged = merge(circuits, build)
    return with_joint(merged) if joint else merged


def combine_outlines(parts: Sequence[Circuits], most: int) -> Circuits:
    """For a k that is open, up to `most`."""
    return merge(parts, outline_shape, most)


def with_numbers(circuits: Circuits, numbers: Mapping[str, int], owner: str) -> Circuits:
    """With each of its names that is in `numbers` fixed there. `owner` says whose those are."""
    known = [
        name for name in [*circuits.named_clusters, *loose_classes(circuits)] if name in numbers
    ]
    if not known:
        return circuits
    fixed = tuple(ClusterName(name, numbers[name], True) for name in known)
    names_alone = replace(circuits.take(np.zeros(0, np.int64)), cluster_names=fixed)
    k = circuits.n_clusters
    with shape_builder(k) as build:
        result, _ = share_names([circuits, names_alone], [title_of(circuits, 0), owner], k, build)
    return result if circuits.joint is None else with_joint(result)


def as_named_by(circuits: Circuits, numbers: Mapping[str, int], owner: str) -> Circuits:
    """With each name standing for `owner`'s cluster of that name. `numbers` has all of those.

    Where there are none, classes still say which rows belong together.
    """
    if not numbers and len(circuits.rows) > 1:
        circuits = with_loose_classes(circuits)
    for name, number, is_fixed in circuits.cluster_names:
        if name not in numbers and (not is_fixed or number in numbers.values()):
            advice = f"its clusters are {_listed(numbers)}"
            if not numbers:
                advice = "its clusters have no names, so speak of them by number"
            elif guess := closest(name, numbers):
                advice = f"did you mean {quote(guess)}?"
            raise DclkError(f"{owner} has no cluster named {quote(name)}\nhelp: {advice}")
    return with_numbers(circuits, numbers, owner)


def _listed(names: Collection[str]) -> str:
    more = f" and {len(names) - _NAMES_SHOWN:,} more" if len(names) > _NAMES_SHOWN else ""
    return ", ".join(map(quote, list(names)[:_NAMES_SHOWN])) + more


def with_loose_classes(circuits: Circuits) -> Circuits:
    """With no numbers for the names that only say which rows belong together."""
    with shape_builder(circuits.n_clusters) as build:
        return loosen(circuits, pinned_classes(circuits), build)


@contextmanager
def shape_builder(k: int) -> Iterator[Build]:
    """For the few shapes that names and classes call for."""

    def build(formula: Formula) -> Shape:
        # A must-link stays a program, for the fused kernels' sake.
        plain = None if formula == Together((0, 1)) else plain_shape(formula, k)
        try:
            shape = plain or build_shape(formula, k, worker)
        except limits.TooLarge as error:
            advice = "compile it with `names` that have their numbers"
            raise DclkError(f"a statement is too large: {error}\nhelp: {advice}") from None
        if constant_value(shape) is False:
            raise DclkError(
                f"with the names' numbers and {counted(k, 'cluster')}, a statement can never hold"
                "\nhelp: it speaks of one cluster both by name and by number"
            )
        return shape

    with SddWorker() as worker:
        yield build
