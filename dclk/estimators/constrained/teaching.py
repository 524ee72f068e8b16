"""Trains heads on the statements, for classes that the data alone does not show."""

import math
from dataclasses import replace
from itertools import chain

import numpy as np
import torch
from torch import Tensor

from dclk.estimators.constrained.folds import FOLDS, Folds, clearly_best
from dclk.estimators.constrained.search.cloud import Ints
from dclk.estimators.constrained.search.proposals import FEW_CLUSTERS
from dclk.estimators.constrained.search.searching import Lesson, Record
from dclk.training.heads import Heads, Problem, Recipe
from dclk.training.objectives import lure_of_collapse
from dclk.training.starts.numbering import Numbering
from dclk.training.starts.warm_start import clear_logits

_NONLINEAR = ("whitened", "kernel")
_ALL = (*_NONLINEAR, "graph")

# Few features, much balance and a strong decay, so that the loss has few local optima.
SEARCHES = (
    Recipe(("graph",), smoothness=150, balance=450, decay=0.08),
    Recipe(("plain", "graph"), smoothness=50, balance=150, decay=0.05),
    Recipe(("whitened",), smoothness=30, balance=90, decay=0.04),
)
# Each with the search that it is validated from. They range from trusting the neighbours to
# trusting the statements. The first stands unless another is clearly better.
RECIPES = (
    (Recipe(_ALL, smoothness=60, balance=60, decay=0.04), 1),
    (Recipe(("graph",), smoothness=300, balance=600, decay=0.06), 0),
    (Recipe(_ALL, smoothness=300, balance=450, decay=0.04), 0),
    (Recipe(("plain", "graph"), smoothness=150, balance=150, decay=0.15), 1),
    (Recipe(_ALL, smoothness=10, balance=10, decay=0.01), 1),
    (Recipe(("whitened",), smoothness=20, balance=20, decay=0.02), 2),
    (Recipe(_NONLINEAR, smoothness=20, balance=20, decay=0.01), 2),
    (Recipe(_NONLINEAR, smoothness=3, balance=3, decay=0.002), 2),
)
# Among many clusters, a head is costly, and has too few statements for each to trust them much.
_RECIPES_FOR_MANY = RECIPES[2:4]

_FEW_ROWS = 200  # below this, the rows weigh less against the statements
_MANY_STATEMENTS = 1000  # above this, the searches' prior grows with their number
_MANY_CLUSTERS = 10  # above this, the decay, which is a sum over the clusters, would empty some
_MELT = 4.0


class Teaching:
    def __init__(
        self,
        problem: Problem,
        folds: Folds,
        lesson: Lesson,
        point_of: Ints,
        restarts: int,
        steps: int,
    ) -> None:
        self.problem = problem
        self.folds = folds
        self.lesson = lesson
        self.point_of = point_of
        self.restarts = restarts
        self.steps = steps
        self.k = problem.k
        self.recipes = RECIPES if self.k <= FEW_CLUSTERS else _RECIPES_FOR_MANY
        circuits = folds.circuits
        n = len(problem.features)
        self.lure = lure_of_collapse(circuits, n)
        # A group of heads for each fold, and a last one that sees every statement.
        shown = np.vstack([~folds.held, np.ones(len(circuits), np.bool_)])
        shown[~shown.any(1)] = True  # a lone statement cannot be held out
        self.seen = torch.tensor(
            shown / shown.mean(1, keepdims=True), dtype=torch.float32, device=problem.run.device
        )
        self.numberings = [Numbering(circuits, n, self.k, s, problem.init) for s in self.seen]
        self.candidates: list[Record] = []

    def train(self) -> Heads | None:
        """One head, unless the plain clustering predicts held-out statements as well."""
        searched = self._search() if self.k <= FEW_CLUSTERS else []
        if (recipe := self._validate(searched)) is None:
            return None
        # Only now: these have seen the statements that validation holds out.
        starts = [*map(self._start, self.lesson.starts), *chain.from_iterable(searched)]
        heads = self._heads(starts, [recipe] * len(starts))
        heads.train(self.steps, "comparing", _MELT)
        heads = self._heads([heads.logits(heads.best(favoured=0))], [recipe])
        heads.train(2 * self.steps, "training")
        return heads

    def _search(self) -> list[list[Tensor]]:
        """For each search and group, the logits of the best head from several random starts."""
        search, group, _ = np.indices((len(SEARCHES), FOLDS + 1, self.restarts)).reshape(3, -1)
        strength = math.sqrt(max(self.problem.n_statements / _MANY_STATEMENTS, 1))
        recipes = [self._scale_recipe(SEARCHES[number], strength) for number in search]
        weights = self.problem.random_weights(len(recipes))
        heads = Heads(self.problem, recipes, weights, self.seen[group])
        heads.train(self.steps, "searching", _MELT)
        best = heads.losses().view(-1, self.restarts).argmin(1).tolist()
        winners = [number * self.restarts + restart for number, restart in enumerate(best)]
        starts = [self._renumber(heads.logits(head), group[head]) for head in winners]
        return [starts[first : first + FOLDS + 1] for first in range(0, len(starts), FOLDS + 1)]

    def _validate(self, searched: list[list[Tensor]]) -> Recipe | None:
        """Cross-validate the recipes, from starts that never saw the statements held out."""
        if self.lesson.errors is None:
            self.candidates = [_record(self.recipes[0][0], math.nan, chosen=True)]
            return self.recipes[0][0]
        starts = self._fold_starts(searched)
        recipes = [recipe for recipe, _ in self.recipes for _ in range(FOLDS)]
        heads = self._heads(
            [start for _, search in self.recipes for start in starts[search]],
            recipes,
            self.seen[:FOLDS].repeat(len(self.recipes), 1),
        )
        heads.train(self.steps, "validating")
        losses = heads.statement_losses().cpu().numpy() / self.folds.circuits.weights
        errors = [self.folds.errors(own) for own in np.split(losses, len(self.recipes))]
        best = clearly_best(errors)
        wins = errors[best].mean() < self.lesson.errors.mean()
        self.candidates = [
            _record(recipe, float(own.mean()), chosen=wins and place == best)
            for place, ((recipe, _), own) in enumerate(zip(self.recipes, errors, strict=True))
        ]
        return self.recipes[best][0] if wins else None

    def _fold_starts(self, searched: list[list[Tensor]]) -> list[list[Tensor]]:
        """For each search, its folds' logits, or the plain ones if those predict better."""
        plain = [self._start(labels) for labels in self.lesson.fold_starts]
        if not searched:
            return [plain] * len(SEARCHES)
        rivals = ((groups[:FOLDS], plain) for groups in searched)
        return [min(pair, key=self._count_mispredicted) for pair in rivals]

    def _count_mispredicted(self, starts: list[Tensor]) -> float:
        circuits = self.folds.circuits
        violated = [~circuits.satisfied(start.argmax(1).cpu().numpy()) for start in starts]
        return float(circuits.weights @ self.folds.held_out(np.array(violated)))

    def _start(self, labels: Ints) -> Tensor:
        of_rows = torch.from_numpy(labels[self.point_of]).to(self.problem.run.device)
        return clear_logits(of_rows, self.k)

    def _heads(
        self, starts: list[Tensor], recipes: list[Recipe], seen: Tensor | None = None
    ) -> Heads:
        recipes = [self._scale_recipe(recipe) for recipe in recipes]
        return Heads(self.problem, recipes, self.problem.imitate(starts, recipes), seen)

    def _scale_recipe(self, recipe: Recipe, strength: float = 1.0) -> Recipe:
        """The recipe with its weights fitted to this problem."""
        strength *= min(len(self.problem.features) / _FEW_ROWS, 1)
        crowd = math.sqrt(max(self.k / _MANY_CLUSTERS, 1))
        return replace(
            recipe,
            smoothness=strength * recipe.smoothness,
            balance=strength * crowd * recipe.balance + self.lure,
            decay=strength * recipe.decay / crowd**3,
        )

    def _renumber(self, logits: Tensor, group: int = FOLDS) -> Tensor:
        return logits[:, self.numberings[group].order(logits)]


def _record(recipe: Recipe, error: float, *, chosen: bool) -> Record:
    terms = {name: getattr(recipe, name) for name in ("views", "smoothness", "balance", "decay")}
    return {"method": "head", **terms, "held_out_error": error, "chosen": bool(chosen)}
