"""How the default estimator finds its candidates, and chooses among them without labels."""

import math
from dataclasses import asdict, replace
from typing import Any

import numpy as np
import torch
from sklearn.metrics import silhouette_score
from torch import Tensor
from torch.nn.functional import normalize

from dclk.data.lazy_rows import derived
from dclk.metrics import violations
from dclk.training.heads import Heads, Problem, Recipe
from dclk.training.objectives import lure_of_collapse, normalised_cut
from dclk.training.starts.k_means import k_means_logits, mixture_logits
from dclk.training.starts.numbering import Numbering
from dclk.training.starts.warm_start import clear_logits, completed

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
FOLDS = 3

_FEWEST_TO_HOLD_OUT = 30  # statements
_FEW_ROWS = 200  # below this, the rows weigh less against the statements
_MANY_STATEMENTS = 1000  # above this, the searches' prior grows with their number
_MANY_CLUSTERS = 10  # above this, the decay, which is a sum over the clusters, would empty some
_SILHOUETTE_ROWS = 2000
_MELT = 4.0


class Selection:
    def __init__(self, problem: Problem, restarts: int, steps: int) -> None:
        self.problem = problem
        self.restarts = restarts
        self.steps = steps
        self.run = problem.run
        self.k = problem.k
        self.circuits = problem.circuits
        n = len(problem.features)
        m = problem.n_statements
        self.lure = lure_of_collapse(self.circuits, n)
        # A joint group is held out whole.
        units, unit_of = np.unique(
            self.circuits.leaders if self.circuits else [], return_inverse=True
        )
        self.validates = len(units) >= _FEWEST_TO_HOLD_OUT
        # The statements that each group of heads holds out. The last group holds none.
        fold = torch.randperm(len(units), generator=self.run.generator, device="cpu")[unit_of]
        fold = fold.to(self.run.device)
        groups = torch.arange(FOLDS + 1, device=fold.device)[:, None]
        self.held = (fold % FOLDS == groups) & self.validates
        self.seen = (~self.held).float() * m / (~self.held).sum(1, keepdim=True)
        self.numberings = [Numbering(self.circuits, n, self.k, s, problem.init) for s in self.seen]
        shuffled = torch.randperm(n, generator=self.run.generator, device="cpu")
        self.sample = shuffled[:_SILHOUETTE_ROWS]
        self.candidates: list[dict[str, Any]] = []

    def best(self) -> tuple[Heads, int]:
        """The chosen head, and those that it was last trained with."""
        natural = self._natural_clusterings()
        found = self._search()
        recipe = self._validate(found)
        starts = [*(start for groups in found for start in groups), *natural]
        favoured = None
        if self.problem.init is not None:
            # Only now: it has seen the statements that validation holds out.
            labels = completed(self.problem.init, self.problem.view("plain"), self.k)
            earlier = self._renumber(clear_logits(labels, self.k))
            favoured = len(starts)
            starts = [*starts, earlier]
            natural = [earlier, *natural]
        heads = self._heads(starts, [recipe] * len(starts))
        heads.train(self.steps, "comparing", _MELT)
        start = self._heed_sizes(heads.logits(heads.best(favoured)), natural)
        return self._finish(start, recipe, natural)

    def _finish(self, start: Tensor, recipe: Recipe, natural: list[Tensor]) -> tuple[Heads, int]:
        """Train longer. If a cluster ends empty, try again with less pull to the neighbours."""
        heads = self._heads([start], [recipe])
        heads.train(2 * self.steps, "training")
        labels = heads.logits(0).argmax(1)
        if len(labels.unique()) < self.k:
            starts = [start, *natural]
            bolder = Recipe(_ALL, recipe.smoothness / 10, 3 * recipe.balance, recipe.decay / 100)
            again = self._heads(starts, [bolder] * len(starts))
            again.train(2 * self.steps, "filling clusters")
            found = again.logits(best := again.best()).argmax(1)
            fuller = len(found.unique()) > len(labels.unique())
            if fuller and self._count_violations(found) <= self._count_violations(labels):
                return again, best
        return heads, 0

    def _natural_clusterings(self) -> list[Tensor]:
        """The logits of three clusterings that take sizes as they come."""
        plain = self.problem.view("plain")
        k = self.k
        seed = self.run.reseed()
        slowest = derived(self.problem.view("graph", max(k - 1, 1)), normalize)
        found = [k_means_logits(plain, k, seed), k_means_logits(slowest, k, seed)]
        return [self._renumber(logits) for logits in (mixture_logits(plain[:], k, seed), *found)]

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

    def _validate(self, found: list[list[Tensor]]) -> Recipe:
        """Cross-validate the recipes, from starts that never saw the statements held out."""
        best = 0
        errors = [math.nan]
        if self.circuits is not None and self.validates:
            recipes = [recipe for recipe, _ in RECIPES for _ in range(FOLDS)]
            starts = [start for _, search in RECIPES for start in found[search][:FOLDS]]
            heads = self._heads(starts, recipes, self.seen[:FOLDS].repeat(len(RECIPES), 1))
            heads.train(self.steps, "validating")
            losses = heads.statement_losses().view(len(RECIPES), FOLDS, -1) * self.held[:FOLDS]
            weights = losses.new_tensor(self.circuits.weights)
            # Brier's score is bounded, so a few wrong statements cannot decide.
            each = weights / weights.mean() * (-losses.sum(1) / weights).expm1().square()
            gains = each[0] - each
            best = int((gains.mean(1) - gains.std(1) / math.sqrt(len(weights)) / 2).argmax())
            errors = each.mean(1).tolist()
        self.candidates = [
            {**asdict(RECIPES[number][0]), "held_out_error": error, "chosen": number == best}
            for number, error in enumerate(errors)
        ]
        for candidate in self.candidates:
            del candidate["confidence"]
        return RECIPES[best][0]

    def _heed_sizes(self, start: Tensor, natural: list[Tensor]) -> Tensor:
        """Prefer a natural clustering, sizes and all, if the data clearly does.

        The balance term would cut up a large cluster to feed the small ones.
        """
        cut, silhouette, violated = self._marks(start)
        for rival in natural:
            its_cut, its_silhouette, its_violated = self._marks(rival)
            rounder = its_silhouette > silhouette + 0.15 and its_cut <= 3 * cut
            sizes = rival.argmax(1).bincount(minlength=self.k)
            if (its_cut < cut / 3 or rounder) and its_violated <= violated and sizes.all():
                self.problem.shares = (sizes.float() / sizes.sum())[:, None]
                return rival
        return start

    def _marks(self, logits: Tensor) -> tuple[float, float, int]:
        """A clustering's normalised cut, its silhouette, and the statements that it violates."""
        assert self.problem.neighbours is not None
        labels = logits.argmax(1).cpu()
        points = self.problem.view("plain")[self.sample].cpu().numpy()
        found = labels[self.sample].numpy()
        defined = 1 < len(np.unique(found)) < len(found)
        return (
            normalised_cut(labels, self.problem.neighbours, self.k),
            silhouette_score(points, found) if defined else 0.0,
            self._count_violations(labels),
        )

    def _count_violations(self, labels: Tensor) -> int:
        return violations(self.circuits, labels) if self.circuits else 0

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
