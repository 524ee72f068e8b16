"""Lloyd's descent from several starts, and then from small changes to the best clustering."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from dclk.estimators.kmeans.assignment import Assigned, Assignment
from dclk.estimators.kmeans.costs import Costs
from dclk_compiler.solving.budget import Budget
from dclk_compiler.solving.problem import Floats, Ints

Listener = Callable[[int, float], None]  # is told the steps of a descent, and the best value

# Among so few, each row moves its centre far, so descents end early and cost next to nothing.
FEW_ROWS = 50

_TOLERANCE = 1e-5  # the share of the value that a step must save, until the last descent
_HOPE = 30  # a descent ends if so many steps like its last would not reach the best
_KEPT = 4  # solutions
_MOMENTUM = 0.8
_PATIENCE = 12  # changes in a row that gain nothing, and one more for every two clusters
_PATIENT_ENTRIES = 50_000_000  # rows x clusters, over those further changes
_GAIN = 1e-4  # the least share of the value that counts as a gain
_BLIND_SHARE = 0.2  # of the relocations, which move any centre and not the most promising
_SWAPPED_ROWS = 100_000  # over all the swaps of one change
_SWAPPING_PATIENCE = 4
_LOOSE_STEPS = 3
_LOOSENESS = 8.0
_PULLING_RATE = 0.7  # the share of a far row's excess by which its centre comes nearer
_PULLING_STEPS = 40
_PULLING_PATIENCE = 10


@dataclass(frozen=True, eq=False)
class Solution:
    assigned: Assigned
    value: float  # the inertia at the labels' own centres, and all fines
    is_too_wide: bool  # whether a row lies beyond the radius

    @property
    def labels(self) -> Ints:
        return self.assigned.labels

    @property
    def rank(self) -> tuple[int, bool, float]:
        return self.assigned.broken_rules, self.is_too_wide, self.value


class Search:
    """`found` holds the best ends of the descents, in order. Centres are given as their costs."""

    def __init__(
        self,
        costs: Costs,
        assignment: Assignment,
        max_iter: int,
        rng: np.random.Generator,
        on_descent: Listener = lambda steps, value: None,
    ) -> None:
        self.costs = costs
        self.assignment = assignment
        self.max_iter = max_iter
        self.rng = rng
        self.on_descent = on_descent
        self.found: list[Solution] = []
        self.n_steps = 0
        self._n_returns = 0  # descents that ended at the best solution again
        self._everyone = np.arange(len(costs.weights))

    @property
    def best(self) -> Solution:
        return self.found[0]

    def random_centres(self) -> Floats:
        centres = np.full((len(self._everyone), self.costs.k), np.inf)
        centres[:, :1] = self.costs.at_rows(self._draw(self.costs.weights, 1))
        self._seed(centres, range(1, self.costs.k))
        return self._swap_medoids(centres)

    def centres_of(self, labels: Ints) -> Floats:
        """A label may be -1. An empty cluster gets a new centre."""
        return self._evaluate(Assigned(labels))[1]

    def descend(self, centres: Floats, tolerance: float = _TOLERANCE) -> None:
        earlier_steps = self.n_steps
        solution = self._lloyd(centres, tolerance)
        if solution.is_too_wide and self.costs.limit is not None:
            solution = self._pull_in(solution, self.costs.limit)
        self._keep(solution)
        self.on_descent(self.n_steps - earlier_steps, self.best.value)

    def keep(self, assigned: Assigned) -> None:
        """Labels that were found in another way."""
        self._keep(self._evaluate(assigned)[0])

    def count(self, steps: int) -> None:
        """Steps that were taken in another search."""
        self.n_steps += steps
        self.on_descent(steps, self.best.value)

    def improve(
        self,
        most_changes: int,
        *,
        renumbers: bool,
        most_steps: float = math.inf,
        budget: Budget | None = None,
    ) -> None:
        """Descend from changes to the best solution, until they stop helping."""
        changes = [self._swapped, self._loosened, self._relocated]
        if renumbers:
            changes.append(self._renumbered)
        k = self.costs.k
        patience = _PATIENCE + min(k // 2, _PATIENT_ENTRIES // (len(self._everyone) * k))
        # Starts that agree have most likely found the optimum.
        patience = max(patience - 2 * self._n_returns, len(changes))
        if len(self._everyone) <= FEW_ROWS:
            changes += [self._evicted, self._scattered] * 2
            patience = most_changes
        failures = 0
        for number in range(most_changes if k > 1 else 0):
            if failures >= patience or self.n_steps >= most_steps or (budget and not budget.left):
                break
            earlier = self.best.value
            self.descend(changes[number % len(changes)](self.best.labels))
            gained = self.best.value < (1 - _GAIN) * earlier
            failures = 0 if gained or self.best.is_too_wide else failures + 1

    def shake(self, n_changes: int) -> None:
        """Descend from centres moved to other rows, where only the statements may want them."""
        for number in range(n_changes):
            change = self._relocated if number % 3 == 0 else self._displaced
            self.descend(change(self.best.labels))

    def finish(self) -> None:
        """Descend until nothing moves."""
        self.descend(self.centres_of(self.best.labels), tolerance=0)

    def _keep(self, solution: Solution) -> None:
        if self.found and solution.rank <= self.best.rank:
            self._n_returns = self._n_returns + 1 if solution.rank == self.best.rank else 0
        if all(solution.rank != other.rank for other in self.found):
            self.found = sorted([*self.found, solution], key=lambda each: each.rank)[:_KEPT]

    def _lloyd(self, centres: Floats, tolerance: float) -> Solution:
        """Means are pushed on past their last move, which saves steps and skips shallow minima."""
        has_momentum = self.costs.objective.is_smooth and self.costs.limit is None
        rival = self.best.value if self.found and self.best.rank[:2] == (0, False) else math.inf
        best, centres = self._step(centres)
        pushed = None
        for _ in range(self.max_iter - 1):
            found, moved = self._step(centres if pushed is None else pushed)
            saved = best.value - found.value
            is_better = found.rank < best.rank
            is_slow = saved <= tolerance * best.value or found.value - _HOPE * saved > rival
            goes_on = is_better and (found.rank[:2] < best.rank[:2] or not is_slow)
            was_pushed = pushed is not None
            pushed = _push(centres, moved) if goes_on and has_momentum else None
            if is_better:
                best = found
                centres = moved
            if not goes_on and not was_pushed:
                break
        return best

    def _step(self, centres: Floats) -> tuple[Solution, Floats]:
        self.n_steps += 1
        return self._evaluate(self.assignment.assign(centres))

    def _evaluate(self, assigned: Assigned) -> tuple[Solution, Floats]:
        labels = assigned.labels
        terms = self.costs.terms(labels)
        limit = self.costs.limit
        is_too_wide = limit is not None and terms[self._everyone, labels].max() > limit
        centres = self.costs.of(terms)
        value = float(centres[self._everyone, labels].sum() + assigned.fines)
        sizes = np.bincount(labels + 1, minlength=self.costs.k + 1)[1:]
        if not sizes.all():
            centres[:, sizes == 0] = np.inf
            self._seed(centres, np.flatnonzero(sizes == 0))
        return Solution(assigned, value, bool(is_too_wide)), centres

    def _pull_in(self, best: Solution, limit: float) -> Solution:
        """Bring the rows within the radius, by a Lagrange multiplier for each.

        A mean comes nearer to a far row only as rows on its other side leave. So the next labels
        are chosen for centres in which the far rows weigh more, and judged by their true ones.
        """
        costs = self.costs
        pulls = np.zeros(len(self._everyone))
        labels = best.labels
        failures = 0
        for _ in range(_PULLING_STEPS):
            if not best.is_too_wide or failures >= _PULLING_PATIENCE:
                break
            terms = costs.terms(labels)
            excess = np.sqrt(terms[self._everyone, labels] / limit) - 0.99
            masses = np.bincount(labels, costs.weights)[labels]
            pulls = np.maximum(pulls + _PULLING_RATE * masses * np.minimum(excess, 1), 0)
            pulled = costs.objective.to_centres(labels, costs.weights + pulls, costs.k)
            found = self._step(costs.weights[:, None] * pulled + costs.fines(terms, limit))[0]
            labels = found.labels
            failures = 0 if found.rank < best.rank else failures + 1
            best = min(best, found, key=lambda each: each.rank)
        return best

    def _seed(self, centres: Floats, clusters: Iterable[int]) -> None:
        """Greedy k-means++: each of these clusters starts at the best of a few costly rows."""
        least = centres.min(1)
        for cluster in clusters:
            columns = self.costs.at_rows(self._draw(least, 2 + int(math.log(self.costs.k))))
            best = np.minimum(columns, least[:, None]).sum(0).argmin()
            centres[:, cluster] = columns[:, best]
            least = np.minimum(least, columns[:, best])

    def _draw(self, chances: Floats, count: int) -> Ints:
        totals = chances.cumsum()
        return np.asarray(totals.searchsorted(totals[-1] * self.rng.random(count)))

    def _relocated(self, labels: Ints) -> Floats:
        """With one centre moved to a row: the most promising of a few such swaps, or any."""
        centres = self.centres_of(labels)
        columns, gains = self._weigh_swaps(centres, labels)
        if self.rng.random() < _BLIND_SHARE:
            gains = self.rng.random(gains.shape)
        cluster, candidate = np.unravel_index(gains.argmax(), gains.shape)
        centres[:, cluster] = columns[:, candidate]
        return centres

    def _displaced(self, labels: Ints) -> Floats:
        """With any one centre moved to a costly row."""
        centres = self.centres_of(labels)
        row = self._draw(centres[self._everyone, labels], 1)
        centres[:, [self.rng.integers(self.costs.k)]] = self.costs.at_rows(row)
        return centres

    def _swapped(self, labels: Ints) -> Floats:
        return self._swap_medoids(self._relocated(labels))

    def _swap_medoids(self, centres: Floats) -> Floats:
        """PAM's swaps, while they gain. They ignore the statements.

        Lloyd's steps are weak for the medoids of small clusters, which seldom move for a few rows.
        """
        misses = 0
        for _ in range(0 if self.costs.objective.is_smooth else _SWAPPED_ROWS // len(centres)):
            columns, gains = self._weigh_swaps(centres, centres.argmin(1))
            cluster, candidate = np.unravel_index(gains.argmax(), gains.shape)
            if gains.max() > _GAIN * centres.min(1).sum():
                centres[:, cluster] = columns[:, candidate]
            elif (misses := misses + 1) == _SWAPPING_PATIENCE:
                break
        return centres

    def _weigh_swaps(self, centres: Floats, labels: Ints) -> tuple[Floats, Floats]:
        """A few rows' costs as centres, (n, rows), and each swap's gain, (k, rows)."""
        own = centres[self._everyone, labels]
        centres[self._everyone, labels] = np.inf
        second = np.maximum(centres.min(1), own)
        centres[self._everyone, labels] = own

        count = self.costs.objective.n_candidates
        rows = np.union1d(self._draw(own, count), self._draw(self.costs.weights, count // 2))
        columns = self.costs.at_rows(rows)
        staying = np.minimum(columns, own[:, None])
        losses = np.minimum(columns, second[:, None]) - staying
        entries = np.ones(len(labels)), labels, np.arange(len(labels) + 1)
        gains = own.sum() - staying.sum(0) - sparse.csc_array(entries, centres.shape[::-1]) @ losses
        gains[np.abs(gains) <= 1e-9 * own.sum()] = -np.inf  # the row is that centre already
        return columns, gains

    def _loosened(self, labels: Ints) -> Floats:
        """After steps in which staying costs more.

        A row draws its own centre to itself, and so seems nearer than it is. That traps Lloyd's
        descent where clusters are small or dimensions many.
        """
        centres = self.centres_of(labels)
        for _ in range(_LOOSE_STEPS):
            sizes = np.bincount(labels)[labels]
            centres[self._everyone, labels] *= 1 + _LOOSENESS * self.rng.random(len(labels)) / sizes
            found, centres = self._step(centres)
            labels = found.labels
        return centres

    def _evicted(self, labels: Ints) -> Floats:
        """After a step in which one or two rows must leave their clusters."""
        centres = self.centres_of(labels)
        rows = self.rng.integers(len(labels), size=self.rng.integers(1, 3))
        centres[rows, labels[rows]] += centres.sum()
        return self.centres_of(self.assignment.assign(centres).labels)

    def _scattered(self, labels: Ints) -> Floats:
        """At any rows. The statements may want centres where k-means++ would put none."""
        return self.costs.at_rows(self.rng.choice(len(labels), self.costs.k, replace=False))

    def _renumbered(self, labels: Ints) -> Floats:
        """With two centres exchanged, for statements that name clusters."""
        centres = self.centres_of(labels)
        pair = self.rng.choice(self.costs.k, 2, replace=False)
        centres[:, pair] = centres[:, pair[::-1]]
        return centres


def _push(earlier: Floats, later: Floats) -> Floats:
    """Squared distances are linear in the centre, but for a constant. It overwrites `earlier`."""
    earlier -= later
    earlier *= -_MOMENTUM
    earlier += later
    return earlier
