"""The stages of a fit: a wide search under a relaxation, and a narrow one under all statements."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from dclk.estimators import enforcement
from dclk.estimators.kmeans.assignment import Assignment, Decoder, Nearest, Relaxation
from dclk.estimators.kmeans.costs import Costs, temperature
from dclk.estimators.kmeans.packing import Packed, needs_packing
from dclk.estimators.kmeans.regions import improve_regions
from dclk.estimators.kmeans.search import FEW_ROWS, Listener, Search, Solution
from dclk.training.starts.numbering import Numbering
from dclk_compiler.solving.budget import Budget
from dclk_compiler.solving.judgements import Suspects
from dclk_compiler.solving.problem import Floats, Ints
from dclk_runtime.circuits.circuits import Circuits
from dclk_runtime.circuits.formula import Whole

_PILOT_STEPS = 5
# The decoder takes this many steps, or fewer where rows x clusters is large.
_MOST_DECODINGS = 60
_DECODED_ENTRIES = 500_000
_MOST_DECODINGS_IN_A_DESCENT = 20
# What packing may take, for each of `n_swaps`: in all clusters at once, and then in regions.
_WIDE_WORK = 0.02
_REGIONAL_WORK = 0.06


@dataclass(frozen=True, eq=False)
class Stages:
    costs: Costs
    init: Ints | None
    n_init: int
    n_swaps: int
    max_iter: int
    rng: np.random.Generator
    on_descent: Listener

    def solve(self, suspects: Suspects | None) -> Solution:
        """A solution that has no decoding violates nothing."""
        if suspects is None:
            return self._explore(Nearest(), None)[0]
        circuits = enforcement.soften(suspects)
        assert circuits is not None
        numbering = Numbering(circuits, len(self.costs.weights), self.costs.k, init=self.init)
        pilot = self._pilot(self.init).best.labels
        costs = self.costs.of(self.costs.terms(pilot))
        variants = _with_sums_soft_and_hard(circuits)
        found = [
            self._explore(_relax(each, costs, self._temperature(pilot)), numbering)
            for each in variants
        ]
        best = found[0][0]
        is_unfined = abs(best.assigned.fines) <= 1e-9 * best.value
        if is_unfined and not suspects and circuits.satisfied(best.labels).all():
            return best
        return self._decode(suspects, found, numbering, packs=needs_packing(variants[-1]))

    def _pilot(self, init: Ints | None) -> Search:
        """A few steps without the statements."""
        search = Search(self.costs, Nearest(), _PILOT_STEPS, self.rng)
        search.descend(search.random_centres() if init is None else search.centres_of(init))
        return search

    def _temperature(self, labels: Ints) -> float:
        own = self.costs.terms(labels)[np.arange(len(labels)), labels]
        return temperature(own, self.costs.weights)

    def _explore(self, assignment: Assignment, numbering: Numbering | None) -> list[Solution]:
        search = Search(self.costs, assignment, self.max_iter, self.rng, self.on_descent)
        if isinstance(assignment, Packed):
            self._pack(search, assignment, numbering)
        else:
            for centres in self._starts(search, numbering):
                search.descend(centres)
            if self.init is None or search.best.is_too_wide:
                search.improve(self.n_swaps, renumbers=bool(numbering and numbering.matters))
        search.finish()
        return search.found

    def _pack(self, search: Search, packed: Packed, numbering: Numbering | None) -> None:
        """A step may cost a hundred times a plain one here, so work limits the search too."""
        packed.account = Budget(work=_WIDE_WORK * max(self.n_swaps, 10 * self.n_init))
        for centres in self._starts(search, numbering):
            search.descend(centres)
            if not packed.account.left:
                break
        if self.init is None or search.best.is_too_wide:
            renumbers = bool(numbering and numbering.matters)
            search.improve(self.n_swaps, renumbers=renumbers, budget=packed.account)
            improve_regions(search, packed, Budget(work=_REGIONAL_WORK * self.n_swaps))
        packed.take_care()

    def _starts(self, search: Search, numbering: Numbering | None) -> Iterator[Floats]:
        for _ in range(self.n_init if self.init is None else 1):
            if numbering is None or not numbering.matters:
                yield search.random_centres() if self.init is None else search.centres_of(self.init)
            else:
                labels = self._pilot(self.init).best.labels
                yield search.centres_of(numbering.numbers(labels)[labels])

    def _decode(
        self, suspects: Suspects, found: list[list[Solution]], numbering: Numbering, *, packs: bool
    ) -> Solution:
        """Descend again from the best of each relaxation, and as work allows, from other starts."""
        decoder = Decoder(suspects, self._temperature(found[0][0].labels))
        max_iter = min(self.max_iter, _MOST_DECODINGS_IN_A_DESCENT)
        search = Search(self.costs, decoder, max_iter, self.rng, self.on_descent)
        if packs:
            holds = [_first_step_holds(search, decoder, solutions[0]) for solutions in found]
            # Bounds that are out of reach, hard or soft, fail slowly at any other centres too.
            if not any(holds) or decoder.has_struggled:
                return search.best
        for solutions in found:
            search.descend(search.centres_of(solutions[0].labels))

        most_steps = min(_MOST_DECODINGS, _DECODED_ENTRIES / self.costs.weights.size / self.costs.k)
        if len(self.costs.weights) <= FEW_ROWS:
            most_steps *= 4
        for other in found[0][1:]:
            if search.n_steps < most_steps / 2:
                search.descend(search.centres_of(other.labels))
        if self.init is None or search.best.is_too_wide:
            search.improve(self.n_swaps, renumbers=numbering.matters, most_steps=most_steps)
        return search.best


def _first_step_holds(search: Search, decoder: Decoder, packed: Solution) -> bool:
    """Whether the decoder keeps every rule. It may miss tight labels, so those packed stay too."""
    centres = search.centres_of(packed.labels)
    fits = not packed.assigned.broken_rules
    if fits and (adopted := decoder.adopt(packed.labels, centres)) is not None:
        search.keep(adopted)
    decoded = decoder.assign(centres)
    search.keep(decoded)
    search.count(1)
    fills_all = len(np.unique(decoded.labels)) == search.costs.k
    return not decoded.broken_rules and (fits or fills_all)


def _relax(circuits: Circuits, costs: Floats, temperature: float) -> Assignment:
    return (Packed.of if needs_packing(circuits) else Relaxation)(circuits, costs, temperature)


def _with_sums_soft_and_hard(circuits: Circuits) -> list[Circuits]:
    """The centres that suit a soft bound may be far from those that do without it."""
    is_whole = np.array([isinstance(shape.formula, Whole) for shape in circuits.shapes])
    confidences = np.where(is_whole[circuits.shape_of], 1.0, circuits.confidences)
    if np.array_equal(confidences, circuits.confidences):
        return [circuits]
    return [circuits, replace(circuits, confidences=confidences, joint=None)]
