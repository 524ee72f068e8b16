"""The most probable labels under which the hard statements hold."""

import warnings
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from dclk_compiler.solving.budget import Budget
from dclk_compiler.solving.judgements import Suspects, cause_of_failure, find_suspects, is_judgement
from dclk_compiler.solving.network import Network, Networks, statement_groups, statements_of
from dclk_compiler.solving.problem import Flags, Floats, Ints, Outcome, Problem
from dclk_compiler.solving.search import improved, satisfy, solve, solve_connected, troubled
from dclk_compiler.solving.trust import estimate_trust
from dclk_runtime.circuits.circuits import Circuits, require_circuits
from dclk_runtime.errors import ConflictWarning, DclkError, counted

# A row's costs are cut off here, far beyond any gap that the loss promises to resolve.
_MOST_COST = 1e6
_OPPOSING_WORK = 0.2  # in the search for files that conflict with the suspects
_NEAR_MISS = 0.01  # the share of the judgements that a search may miss for want of time


@dataclass(frozen=True, eq=False)
class Decoding:
    r"""The labels that `decode` found, and what they violate.

    Attributes
    ----------
    labels : ndarray of shape (n,)
        One cluster for each row.
    optimal : bool
        Whether it is proven that no labels are better, by more than 1e-6 in any group. Otherwise
        these are the best found within the limit.
    violated : list of int
        The numbers of the statements that do not hold, hard or soft, in order.
    overruled : list of int
        The hard judgements among those: the pairs and triplets.
    wrong_share : float
        The estimated share of wrong ones among the judgements that were treated as soft, or 0.

    Examples
    --------
    >>> import dclk
    >>> circuits = dclk.compile("Apart(0, 1)\nTogether(1, 2) confidence 0.6", n_clusters=2)
    >>> best = dclk.decode(circuits, [[0.9, 0.1], [0.6, 0.4], [0.8, 0.2]])
    >>> best.labels.tolist(), best.violated, best.overruled
    ([0, 1, 0], [1], [])
    """

    labels: NDArray[np.int64]  # one for each row
    optimal: bool  # whether no other labels can be better
    violated: list[int]  # the statements that do not hold, hard or soft, in order
    overruled: list[int] = field(default_factory=list)  # the hard judgements among those
    wrong_share: float = 0.0  # of the judgements that were treated as soft, by estimate


@dataclass(frozen=True, eq=False)
class _Attempt:
    """The best labels with every hard statement in force, as far as there are any."""

    labels: Ints
    optimal: bool
    failed: Flags  # the statements of the groups for which no labels were found
    contradictory: bool  # whether some such group is proven to have none


def decode(
    circuits: Circuits,
    S: ArrayLike | None = None,
    *,
    logits: ArrayLike | None = None,
    time_limit: float | None = 10.0,
) -> Decoding:
    """Find the most probable labels that satisfy every hard statement.

    It minimises minus the log of the labels' probability, plus `weight * log(p / (1 - p))` for
    each violated statement of confidence p.

    Parameters
    ----------
    circuits : Circuits
        The statements.
    S : array-like or Tensor of shape (n, k), optional
        Each row's distribution over the clusters. A zero counts as its dtype's smallest normal
        number. Give this or `logits`.
    logits : array-like or Tensor of shape (n, k), optional
        Stands for their softmax. A logit of `-inf` costs more than any finite one.
    time_limit : float or None, default=10.0
        The seconds after which searches end. `None` is no limit. Elimination, linear programs and
        the first few steps towards any labels run to their end, so a large input can take longer.

    Returns
    -------
    Decoding
        The labels, whether they are proven best, and the statements that they violate.

    Warns
    -----
    ConflictWarning
        If the hard statements cannot all hold, or no labels are found under which they do. The
        pairs and triplets of the files or arrays in conflict are treated as soft.

    Notes
    -----
    Each connected group that the likeliest labels violate goes to the first method that fits:

    1. A narrow group, in which no table passes about a million entries: variable elimination.
    2. One with a `span` on over 6 points, or an atom on over 32 in a formula: branch and bound over
       the atom's clusters.
    3. Only `size`, on disjoint or nested sets: a linear program.
    4. `size` and more: prices for the bounds, and CP-SAT on the cheapest moves.
    5. `total`, `share` or `mean`: prices, a local search that moves and swaps rows under penalties
       that rise and fall, and CP-SAT on the cheapest moves.
    6. `Apart` of large sets: a local search for each cluster's set, and CP-SAT.
    7. A dense group: violated statements added in rounds, a descent, and CP-SAT.

    The first and third are always optimal, to 1e-6. The others are so given time, or at a lower
    bound. If OR-Tools cannot be imported, a descent and SciPy's integer
    programming stand in, with a warning, and prove less.

    Where judgements conflict, a file's share of wrong ones is estimated as the share that the model
    and the other judgements contradict, by belief propagation. A poor model makes it somewhat too
    high. A violated one then costs `weight * log((1 - share) / share)`. A trained model has counted
    it once already, so the logits are scaled by the factor from 0.5 to 8 that contradicts the
    fewest.

    Examples
    --------
    >>> import dclk
    >>> best = dclk.decode(dclk.compile("Apart(0, 1)", n_clusters=2), [[0.9, 0.1], [0.6, 0.4]])
    >>> best.labels.tolist(), best.optimal, best.violated
    ([0, 1], True, [])
    """
    require_circuits(circuits, "decode")
    costs = _costs(circuits, S, logits)
    best, trouble = best_labels(circuits, costs, Budget.of_seconds(time_limit))
    if trouble:
        warnings.warn(trouble, ConflictWarning, stacklevel=2)
    return best


def best_labels(
    circuits: Circuits, costs: Floats, budget: Budget, suspects: Suspects | None = None
) -> tuple[Decoding, str]:
    """`costs` is minus log S. The text is a warning, or empty if all hard statements hold.

    `suspects` are those of `find_suspects`, if it has been called already.
    """
    costs = np.minimum(costs - costs.min(1, keepdims=True), _MOST_COST)
    networks = Networks(circuits)
    if suspects is None:
        suspects = find_suspects(circuits)
    suspects = suspects.with_their_opponents(
        costs.argmin(1), Budget(budget.deadline, _OPPOSING_WORK)
    )
    while True:
        trust = estimate_trust(circuits, suspects.flags, costs)
        penalties = violation_penalties(circuits, costs)
        penalties[suspects.flags] = np.minimum(trust.penalties, _MOST_COST**2)
        attempt = _attempt(networks, penalties, costs, budget, descends=bool(suspects))
        labels = attempt.labels
        optimal = attempt.optimal
        if not attempt.failed.any():
            break
        more = None
        if attempt.contradictory:
            more = suspects.extended(attempt.failed, True, budget.share(1 / 2))
        if more is None:
            failed = np.flatnonzero(attempt.failed)
            optimal &= _give_way(networks, failed, penalties, costs, labels, budget)
            # Labels that come near to holding are no evidence that any judgement is wrong.
            hard = attempt.failed & np.isinf(penalties) & is_judgement(circuits)
            misses = np.count_nonzero(hard & ~circuits.satisfied(labels))
            if not attempt.contradictory and misses > _NEAR_MISS * np.count_nonzero(hard):
                more = suspects.extended(attempt.failed, False, budget.share(1 / 2))
        if more is None:
            break
        suspects = more

    violated = ~circuits.satisfied(labels)
    broken = violated & (circuits.confidences == 1)
    best = Decoding(
        labels,
        optimal,
        violated=np.flatnonzero(violated).tolist(),
        overruled=np.flatnonzero(broken & is_judgement(circuits)).tolist(),
        wrong_share=trust.wrong_share,
    )
    troubles = (
        suspects.explain(violated, trust.wrong_share),
        _trouble(circuits, np.flatnonzero(broken & ~suspects.flags), attempt.contradictory),
    )
    return best, "\n".join(filter(None, troubles))


def violation_penalties(circuits: Circuits, costs: Floats) -> Floats:
    """What it costs to violate each statement. That is infinite for a hard one."""
    with np.errstate(divide="ignore", over="ignore"):
        penalties = circuits.weights * np.log(circuits.confidences / (1 - circuits.confidences))
    soft = circuits.confidences < 1
    penalties[soft] = np.minimum(penalties[soft], 1 + costs.sum() + _MOST_COST**2)
    return penalties


def _attempt(
    networks: Networks, penalties: Floats, costs: Floats, budget: Budget, *, descends: bool
) -> _Attempt:
    """If it `descends`, it does so past the deadline too, or suspects would count for nothing."""
    circuits = networks.circuits
    labels = costs.argmin(1)
    network = networks.of(np.arange(len(circuits)), penalties)
    problem = network_problem(network, costs)
    chosen = problem.costs.argmin(1)
    optimal = True
    contradictory = False
    unsolved: list[tuple[Ints, Ints]] = []
    for variables, part, last in problem.parts(troubled(problem, chosen)):
        found = _feasible(part, budget.share(0.8 if last else 0.5))
        optimal &= found.proven
        if found.labels is None:
            unsolved.append((variables, statements_of(list(part.factors))))
            contradictory |= found.proven
        elif descends and not found.proven:
            chosen[variables] = improved(part, found.labels, Budget())
        else:
            chosen[variables] = found.labels
    labels[network.points] = chosen[network.variable_of]

    failed = np.zeros(len(circuits), np.bool_)
    if unsolved:
        variables, statements = map(np.concatenate, zip(*unsolved, strict=True))
        failed[_whole(circuits, network, variables, statements)] = True
    return _Attempt(labels, optimal, failed, contradictory)


def network_problem(network: Network, costs: Floats, dire: float = np.inf) -> Problem:
    summed = np.zeros((len(network), network.k))
    np.add.at(summed, network.variable_of, costs[network.points])
    return Problem(summed, network.factors, dire).within(network.allowed())


def _feasible(problem: Problem, budget: Budget) -> Outcome:
    """The best labels found, or failing that any at all."""
    found = solve_connected(problem, budget.share(0.7))
    if found.labels is not None or found.proven:
        return found
    if (found := satisfy(problem, budget.reserve or budget)).labels is None:
        return found
    return Outcome(improved(problem, found.labels, budget), False)


def _whole(circuits: Circuits, network: Network, variables: Ints, statements: Ints) -> Ints:
    """These variables' statements, and all that share a point with them, however remotely.

    A statement's factors can lie in several parts, and it can only be given up as a whole.
    """
    groups = statement_groups(circuits, np.arange(len(circuits)))
    return np.flatnonzero(
        np.isin(groups, groups[np.union1d(statements, network.behind(variables))])
    )


def _give_way(
    networks: Networks,
    statements: Ints,
    penalties: Floats,
    costs: Floats,
    labels: Ints,
    budget: Budget,
) -> bool:
    """Relabel with hard statements that may be violated, at more than all else together costs.

    A rule in turn costs more than all the judgements, so that none is given up for a pair.
    """
    circuits = networks.circuits
    network = networks.of(statements, np.ones(len(penalties)))
    soft = penalties[statements]
    judgement_cost = 2 * (1 + costs[network.points].max(1).sum() + soft[np.isfinite(soft)].sum())
    judgements = np.isinf(penalties) & is_judgement(circuits)
    rules = np.isinf(penalties) & ~judgements
    rule_cost = judgement_cost * (1 + judgements[statements].sum())
    penalties = np.select([judgements, rules], [judgement_cost, rule_cost], penalties)
    network = networks.of(statements, penalties)

    # A descent tries hardest to meet what is dire, and takes all of that to be alike.
    for dire in sorted({judgement_cost, rule_cost}):
        problem = network_problem(network, costs, dire)
        found = solve(problem, budget)
        earlier = labels[network.points]
        if problem.value(found.labels) <= problem.value(earlier) and found.labels is not None:
            labels[network.points] = found.labels
        if found.proven or circuits.satisfied(labels)[statements[rules[statements]]].all():
            break
    return found.proven


def _trouble(circuits: Circuits, violated: Ints, contradictory: bool) -> str:
    if not len(violated):
        return ""
    cause = cause_of_failure(contradictory)
    return (
        f"{cause}, so the labels violate {counted(len(violated), 'hard statement')}:\n"
        f"{circuits.describe(violated.tolist(), most=5)}\n"
        "help: `dclk.find_conflict` or `dclkc check` looks for statements that cannot all hold"
    )


def _costs(circuits: Circuits, S: Any, logits: Any) -> Floats:
    """Minus the log of the rows, up to a constant in each."""
    if (S is None) == (logits is None):
        raise DclkError("give either S or logits=, and not both")
    name, given = ("logits", logits) if S is None else ("S", S)
    if hasattr(given, "detach"):  # NumPy has no bfloat16, which has the range of float32
        given = given.detach().cpu()
        given = given.float() if str(given.dtype) == "torch.bfloat16" else given
    try:
        x = np.asarray(given)
    except (ValueError, TypeError, RuntimeError) as error:
        raise DclkError(f"{name} must be a dense array of numbers: {error}") from None
    k = circuits.n_clusters
    if x.dtype.kind not in "biuf" or x.ndim != 2 or x.shape[1] != k:
        raise DclkError(
            f"{name} must hold numbers in the shape (n, {k}), for {counted(k, 'cluster')}, "
            f"but it has shape {x.shape} and type {x.dtype}"
        )
    circuits.check_rows(len(x), name)
    tiny = float(np.finfo(x.dtype if x.dtype.kind == "f" else np.float64).tiny)
    x = x.astype(np.float64)
    top = x.max(1, keepdims=True)
    faults = {"holds NaN": np.isnan(top), "holds +inf": top == np.inf}
    if S is None:
        faults["is all -inf, so no cluster is possible"] = top == -np.inf
    else:
        faults["has a negative entry; if these are logits, pass `logits=`"] = x < 0
        faults["is all zero, so no cluster is possible"] = top == 0
    for fault, found in faults.items():
        if found.any():
            raise DclkError(f"row {found.any(1).argmax()} of {name} {fault}")
    costs: Floats = -np.log(np.maximum(x, tiny)) if logits is None else top - x
    highest = costs.max(where=np.isfinite(costs), initial=0)
    return np.where(np.isinf(costs), highest - np.log(tiny), costs)
