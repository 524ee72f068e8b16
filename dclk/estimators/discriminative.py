"""Śmieja's discriminative clustering as a scikit-learn estimator."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor

from dclk.core.matrix import Matrix
from dclk.data.lazy_rows import (
    Rows,
    Table,
    collected,
    column_means,
    column_variances,
    derived,
    on_demand,
)
from dclk.data.memory_maps import is_mapped
from dclk.estimators import checks
from dclk.estimators.base import Estimator
from dclk.features.graph import MOST_NODES, Graph, node_rows
from dclk.features.joined_views import Features, joined
from dclk.features.kernel import KernelMap
from dclk.features.neighbours import Index, centres
from dclk.features.scaling import Scaling
from dclk.training.heads import Heads, Problem, Recipe, favouring
from dclk.training.objectives import lure_of_collapse
from dclk.training.run import Run
from dclk.training.saved_graph import builder_for
from dclk.training.starts.k_means import k_means_logits
from dclk.training.starts.numbering import Numbering
from dclk.training.starts.warm_start import Labels, clear_logits, completed
from dclk_runtime.circuits.circuits import Circuits

_AUTO_WEIGHT = checks.either(checks.NOT_NEGATIVE, checks.one_of("auto"))
_RULES: dict[str, checks.Rule] = {
    "kernel": checks.one_of("linear", "rbf"),
    "objective": checks.one_of("guarded", "paper"),
    **dict.fromkeys(("gamma", "scale"), checks.SCALE),
    **dict.fromkeys(("confidence_weight", "balance_weight", "decay"), _AUTO_WEIGHT),
    **dict.fromkeys(("n_landmarks", "n_init", "n_steps"), checks.whole(1)),
}
_PRESETS: dict[str, dict[str, Any]] = {"laptop": {}, "paper": {"objective": "paper"}}

_GUARDED_ROWS = 30  # all rows together weigh as much as this many statements, at most
_GUARDED_DECAY = {"linear": 0.01, "rbf": 0.03}
_MELT = 10.0
_BLOCK_ROWS = 16_384
_MAPPED_NODES = 20_000  # a graph holds its rows whole


class DiscriminativeClustering(Estimator):
    """A softmax model that maximises the statements' probability and its own confidence (Śmieja).

    >>> from sklearn.datasets import make_circles
    >>> X, ring = make_circles(200, noise=0.04, factor=0.4, random_state=0)
    >>> model = DiscriminativeClustering(2, kernel="rbf", random_state=0)
    >>> labels = model.fit_predict(X, must_link=[np.flatnonzero(ring)[:2]])
    >>> bool((labels == ring).all() or (labels != ring).all())
    True

    docs/estimators.md gives both objectives, the parameters and the fitted attributes.
    """

    _RULES = _RULES
    _PRESETS = _PRESETS
    _TAKES_SPARSE = False

    def __init__(
        self,
        n_clusters: int | None = None,
        *,
        kernel: str = "linear",
        gamma: float | str = "auto",
        n_landmarks: int = 500,
        objective: str = "guarded",
        confidence_weight: float | str = "auto",
        balance_weight: float | str = "auto",
        decay: float | str = "auto",
        scale: float | str = "auto",
        n_init: int = 16,
        n_steps: int = 400,
        enforce: bool = False,
        device: str | torch.device = "auto",
        random_state: int | np.random.RandomState | None = None,
        verbose: bool | None = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.kernel = kernel
        self.gamma = gamma
        self.n_landmarks = n_landmarks
        self.objective = objective
        self.confidence_weight = confidence_weight
        self.balance_weight = balance_weight
        self.decay = decay
        self.scale = scale
        self.n_init = n_init
        self.n_steps = n_steps
        self.enforce = enforce
        self.device = device
        self.random_state = random_state
        self.verbose = verbose

    def _train(
        self, X: Matrix, circuits: Circuits | None, k: int, init: Labels | None, run: Run
    ) -> Tensor:
        run.reseed()
        scaling = Scaling.fit(X, self.scale)
        points = scaling.table(X)
        centre = column_means(points)
        points = derived(points, lambda rows: rows.sub_(centre))  # so distances lose no digits
        kernel = self._kernel_map(points, run) if self.kernel == "rbf" else None
        features = points if kernel is None else kernel.apply(points)
        mean = column_means(features)
        size = column_variances(features).sum().sqrt().clamp(min=1e-12)
        table = _standard(features, mean, size, is_mapped(X))
        problem = Problem(table, circuits, k, run, raw_scores=self.objective == "paper")

        recipe = self._recipe(len(X), circuits)
        spaces = [points]
        if kernel is not None:  # k-means on a diffusion map finds curved clusters
            spaces.append(_diffused(points, k, run))
        starts = [k_means_logits(space, k, run.reseed()).to(run.device) for space in spaces]
        search = Heads(problem, [recipe] * self.n_init, problem.random_weights(self.n_init))
        search.train(math.ceil(self.n_steps / 2), "searching", _MELT)
        starts += [search.logits(head) for head in search.losses().argsort()[:4].tolist()]
        favoured = None if init is None else len(starts)
        if init is not None:
            starts.append(clear_logits(completed(init, points, k), k).to(run.device))
        numbering = Numbering(circuits, len(X), k, init=init)
        starts = [start[:, numbering.order(start)] for start in starts]
        recipes = [recipe] * len(starts)
        heads = Heads(problem, recipes, problem.imitate(starts, recipes))
        heads.train(math.ceil(self.n_steps / 2), "training")
        losses = heads.losses()
        least = int(favouring(losses, favoured).argmin())
        best = least if self.objective == "paper" else heads.best(favoured)

        self.scaling_, self.centre_, self.kernel_map_ = scaling, centre, kernel
        self.mean_, self.size_, self.weights_ = mean, size, heads.linear_map(best).cpu()
        self.gamma_ = None if kernel is None else kernel.gamma
        self.objective_, self.history_ = -float(losses[best]), heads.history(best)
        return heads.logits(best)

    def _reorder(self, order: Tensor) -> None:
        self.weights_ = self.weights_[:, order]

    def _logits(self, X: Matrix) -> Tensor:
        def logits(scaled: Tensor) -> Tensor:
            points = scaled - self.centre_
            features = points if self.kernel_map_ is None else self.kernel_map_.apply(points)
            return joined({"features": (features - self.mean_) / self.size_}) @ self.weights_

        return collected(self.scaling_.table(X), logits, _BLOCK_ROWS)

    def _recipe(self, n_rows: int, circuits: Circuits | None) -> Recipe:
        def chosen(setting: float | str, guarded: float, paper: float) -> float:
            if not isinstance(setting, str):
                return setting
            return paper if self.objective == "paper" else guarded

        rows = min(_GUARDED_ROWS, n_rows / 5)
        confidence = n_rows * chosen(self.confidence_weight, rows / n_rows, 1)
        guard = (confidence + lure_of_collapse(circuits, n_rows)) / n_rows
        balance = n_rows * chosen(self.balance_weight, guard, 0)
        decay = chosen(self.decay, _GUARDED_DECAY[self.kernel] * rows / _GUARDED_ROWS, 0)
        return Recipe(("features",), balance=balance, decay=decay, confidence=confidence)

    def _kernel_map(self, points: Table, run: Run) -> KernelMap:
        exact = len(points) <= self.n_landmarks
        landmarks = points[:] if exact else centres(points, self.n_landmarks, run.generator)
        if not isinstance(self.gamma, str):
            return KernelMap(landmarks, float(self.gamma))
        # A width that reaches the √m-th of m landmarks is narrow enough to follow curved clusters.
        distinct = landmarks.unique(dim=0)
        reach = min(math.isqrt(len(distinct)) + 1, len(distinct))
        squares = Index(distinct, run.generator).query(distinct, reach)[0][:, -1]
        width = float(squares.median()) or float(column_variances(points).sum()) or 1.0
        return KernelMap(landmarks, 0.5 / width)


def _standard(features: Table, mean: Tensor, size: Tensor, mapped: bool) -> Features:
    """For a memory map, the result is never a second copy of the features."""
    source = on_demand(features) if mapped else features
    table = derived(source, lambda rows: joined({"features": (rows - mean) / size}))
    return Features(table, {"features": len(mean)})


def _diffused(points: Table, k: int, run: Run) -> Tensor:
    """The points' k - 1 slowest diffusion coordinates."""
    most = _MAPPED_NODES if isinstance(points, Rows) else MOST_NODES
    sample, others = node_rows(len(points), max(most, 2 * k), run.generator)
    graph = Graph()
    coordinates = graph.fit(points[sample], max(k - 1, 1), k, run.generator, builder_for(run))[0]
    return collected(points, graph.apply, _BLOCK_ROWS) if len(others) else coordinates
