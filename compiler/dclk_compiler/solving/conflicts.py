"""Contradictions among hard statements, as a minimal set of the user's own."""

from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from dclk_compiler.solving.budget import Budget
from dclk_compiler.solving.network import APART, Networks
from dclk_compiler.solving.packing.counting import find_clash
from dclk_compiler.solving.problem import Flags, Ints
from dclk_compiler.solving.unsatisfiable_cores import Undecided, core
from dclk_runtime.circuits.circuits import Circuits, require_circuits
from dclk_runtime.circuits.formula import Sum, Together
from dclk_runtime.circuits.summaries.wording import cluster_namer
from dclk_runtime.errors import counted

_GLANCE_TRIES = 60  # at making a conflict smaller, where it is found in passing
_GLANCE_SLOTS = 200_000  # in all those tries


@dataclass(frozen=True)
class Conflict:
    """What `find_conflict` found. `print` shows the statements' lines and text.

    Attributes
    ----------
    status : {"consistent", "conflict", "unknown"}
        "unknown" if the time limit did not settle it.
    statements : list of int
        For a conflict, the sorted numbers of statements that cannot all hold at this k.
    minimal : bool
        Whether they can hold once any one is left out. It is false if time ran out while the set
        was being made smaller.
    circuits : Circuits
        The circuits that were searched.

    Examples
    --------
    >>> import dclk
    >>> triangle = dclk.from_pairs(cannot_link=[(0, 1), (1, 2), (0, 2)], n_clusters=2)
    >>> dclk.find_conflict(triangle)
    Conflict(status='conflict', statements=[0, 1, 2], minimal=True)
    """

    status: Literal["consistent", "conflict", "unknown"]
    statements: list[int]  # sorted; empty unless there is a conflict
    minimal: bool  # whether they can hold once any one of them is left out
    circuits: Circuits = field(repr=False, compare=False)

    def __str__(self) -> str:
        return self.report()

    def report(self, most: int | None = None) -> str:
        """The verdict in words.

        Parameters
        ----------
        most : int, optional
            The most statements to list. `None` lists all.

        Returns
        -------
        str
            The verdict, a line for each statement in conflict, and any reason that counting gives.
        """
        with_k = f"with {counted(self.circuits.n_clusters, 'cluster')}"
        if self.status == "consistent":
            return f"the hard statements can all hold {with_k}"
        if self.status == "unknown":
            return f"time ran out before it was known whether the hard statements can hold {with_k}"
        some = "" if self.minimal else ", though some of them may play no part"
        verdict = f"these {len(self.statements):,} hard statements cannot all hold {with_k}{some}"
        if len(self.statements) == 1:
            verdict = f"this hard statement cannot hold {with_k}"
        return f"{verdict}:\n{self.circuits.describe(self.statements, most)}{self._reason()}"

    def _reason(self) -> str:
        """A last line, where counting shows why."""
        network = Networks(self.circuits).of(np.array(self.statements))
        sums = [table for table in network.factors if isinstance(table.formula, Sum)]
        clash = find_clash(network, sums, cluster_namer(self.circuits))
        return f"\nwhy: {clash.reason}" if clash else ""


def find_conflict(circuits: Circuits, time_limit: float | None = 60.0) -> Conflict:
    r"""Find whether the hard statements can all hold, and if not, a minimal set that cannot.

    A minimal conflict need not be the smallest, and there may be others: mend it and ask again.

    Parameters
    ----------
    circuits : Circuits
        The statements. Those with a confidence below 1 play no part.
    time_limit : float or None, default=60.0
        In seconds. `None` is no limit.

    Returns
    -------
    Conflict
        Its status is "unknown" if the time did not settle it.

    Notes
    -----
    The search goes from cheap to dear:

    1. Must-links merge points, and `In` narrows their clusters. A cannot-link within a chain of
       must-links comes back with the shortest chain.
    2. Counting finds bounds on sizes, totals, shares and means that cannot be kept.
    3. A point with fewer cannot-links than clusters can always be placed, and is removed.
    4. Variable elimination settles narrow groups.
    5. OR-Tools' CP-SAT gets the rest. A local search looks for labels too.

    `compile`, `compile_file` and `fit` run steps 1 to 3, and step 4 on up to 2,000 points. `fit`
    also gives pairs and triplets a few seconds of step 5.

    Examples
    --------
    >>> import dclk
    >>> source = "Together(0, 1)\nApart(5, 6)\nTogether(1, 2)\nodd: Apart(0, 2)"
    >>> print(dclk.find_conflict(dclk.compile(source, n_clusters=3, check=False)))
    these 3 hard statements cannot all hold with 3 clusters:
      line 1: Together(0, 1)
      line 3: Together(1, 2)
      line 4: odd: Apart(0, 2)
    """
    require_circuits(circuits, "find_conflict")
    return conflict_among(circuits, circuits.confidences == 1, Budget.of_seconds(time_limit))


def glance(circuits: Circuits) -> str:
    """A warning about a conflict that is cheap to find, or else nothing. No clock plays a part."""
    found = conflict_among(circuits, circuits.confidences == 1, None)
    if found.status != "conflict":
        return ""
    return (
        f"{found.report(most=10)}\nhelp: mend or remove one of them, "
        "or give those in doubt a confidence, as in `confidence 0.9`"
    )


def conflict_among(
    circuits: Circuits, chosen: Flags, budget: Budget | None, *, thorough: bool = True
) -> Conflict:
    """Whether these statements can all hold. Without a budget, only the cheap steps are taken.

    Unless `thorough`, only those steps make a conflict smaller.
    """
    networks = Networks(circuits)
    try:
        suspects = core(networks.of(np.flatnonzero(chosen)), budget)
    except Undecided:
        return Conflict("unknown", [], False, circuits)
    if suspects is None:
        return Conflict("consistent", [], False, circuits)
    suspects, minimal = _shortest_chain(networks, suspects)
    if not minimal:
        suspects, minimal = _shrink(networks, suspects, budget if thorough else None)
    return Conflict("conflict", suspects.tolist(), minimal, circuits)


def _shortest_chain(networks: Networks, suspects: Ints) -> tuple[Ints, bool]:
    """If a cannot-link lies within must-links, it and the fewest of them that join its points."""
    circuits = networks.circuits
    network = networks.of(suspects)
    loops = [t[np.equal(*t.variables.T)] for t in network.factors if t.formula == APART]
    if not loops or not len(loops[0]):
        return suspects, False
    from scipy import sparse
    from scipy.sparse.csgraph import breadth_first_order

    statement = int(loops[0].statements.min())
    rows = np.searchsorted(network.points, circuits.statement(statement).points)
    pieces = networks.pieces(int(circuits.shape_of[statement]), True)
    pairs = (rows[slots] for formula, slots in pieces if formula == APART)
    linked = next((pair for pair in pairs if np.equal(*network.variable_of[pair])), None)
    if linked is None:  # the loop came of sets too large to be taken apart into pairs
        return suspects, False
    start, goal = linked

    # The graph joins each link, as a node after the points, to the points that it names.
    count = len(network.points)
    owners = np.concatenate([table.statements for table in network.links])
    widths = np.concatenate([np.full(len(table), table.width) for table in network.links])
    ends = np.concatenate([table.variables.ravel() for table in network.links])
    edges = np.ones(len(ends)), (count + np.repeat(np.arange(len(owners)), widths), ends)
    graph = sparse.csr_matrix(edges, shape=(count + len(owners),) * 2)
    before = breadth_first_order(graph, start, directed=False)[1]
    chain = [statement]
    while goal != start:
        chain.append(owners[before[goal] - count])
        goal = before[before[goal]]
    shapes = np.unique(circuits.shape_of[chain[1:]]).tolist()
    plain = all(isinstance(circuits.shapes[shape].formula, Together) for shape in shapes)
    return np.unique(chain), plain and len(pieces) == 1


def _shrink(networks: Networks, suspects: Ints, budget: Budget | None) -> tuple[Ints, bool]:
    """Leave statements out for as long as the rest still conflict, many at a time if that works."""
    widths = np.diff(networks.circuits.offsets)
    kept = suspects[:0]
    minimal = True
    stride = max(len(suspects) // 2, 1)
    tries = 0
    slots = 0
    while len(untried := np.setdiff1d(suspects, kept)):
        tries = tries + 1
        slots = slots + int(widths[suspects].sum())
        if not budget.left if budget else tries > _GLANCE_TRIES or slots > _GLANCE_SLOTS:
            return suspects, False
        stride = min(stride, len(untried))
        left_out = untried[-stride:]
        decided = True
        try:
            smaller = core(
                networks.of(np.setdiff1d(suspects, left_out)), budget and budget.share(1 / 4)
            )
        except Undecided:
            smaller = None
            decided = False
        if smaller is not None:
            suspects = smaller
            stride = 2 * stride
        elif stride > 1:
            stride //= 2
        else:
            kept = np.append(kept, left_out)
            minimal = minimal and decided
    return suspects, minimal
