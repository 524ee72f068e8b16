"""The recommended estimator."""

import numpy as np
import torch
from torch import Tensor

from dclk.core.matrix import Matrix
from dclk.estimators import checks
from dclk.estimators.base import Estimator
from dclk.estimators.constrained.selection import Selection
from dclk.features.views import Views
from dclk.training.heads import Problem
from dclk.training.run import Run
from dclk.training.saved_graph import builder_for
from dclk.training.starts.warm_start import Labels
from dclk_runtime.circuits.circuits import Circuits

_RULES = dict.fromkeys(("n_init", "n_steps"), checks.whole(1))


class ConstrainedClustering(Estimator):
    """Clustering under logical constraints, for dense or sparse data, with nothing to tune.

    >>> from sklearn.datasets import make_moons
    >>> X, moon = make_moons(200, noise=0.05, random_state=0)
    >>> model = ConstrainedClustering(n_clusters=2, random_state=0).fit(X, cannot_link=[(0, 1)])
    >>> bool((model.labels_ == moon).all() or (model.labels_ != moon).all())
    True

    Softmax heads on linear, kernel and graph features are trained on the expert loss and on
    agreement between neighbours. Held-out statements choose how much to trust each.
    docs/estimators.md has the method and the fitted attributes.
    """

    _RULES = _RULES

    def __init__(
        self,
        n_clusters: int | None = None,
        *,
        n_init: int = 4,
        n_steps: int = 200,
        enforce: bool = True,
        device: str | torch.device = "auto",
        random_state: int | np.random.RandomState | None = None,
        verbose: bool | None = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.n_init = n_init
        self.n_steps = n_steps
        self.enforce = enforce
        self.device = device
        self.random_state = random_state
        self.verbose = verbose

    def _train(
        self, X: Matrix, circuits: Circuits | None, k: int, init: Labels | None, run: Run
    ) -> Tensor:
        views = Views()
        features, neighbours = views.fit(X, k, run.reseed(), builder_for(run))
        problem = Problem(features, circuits, k, run, neighbours=neighbours, init=init)
        del features  # on a GPU, the problem has its own copy
        selection = Selection(problem, self.n_init, self.n_steps)
        heads, best = selection.best()
        weights, self.history_ = heads.linear_map(best), heads.history(best)
        self.views_, self.weights_, self.candidates_ = views, weights.cpu(), selection.candidates
        return problem.logits(weights)

    def _reorder(self, order: Tensor) -> None:
        self.weights_ = self.weights_[:, order]

    def _logits(self, X: Matrix) -> Tensor:
        return torch.cat([features @ self.weights_ for features in self.views_.apply(X)])
