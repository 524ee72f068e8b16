"""Śmieja's discriminative clustering as a scikit-learn estimator."""

import math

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
from dclk.estimators.constrained.mixed_columns import linear_scaling
from dclk.features.graph import MOST_NODES, blend_diffusion, build_graph, diffuse_nodes, node_rows
from dclk.features.joined_views import Features, joined
from dclk.features.kernel import KernelMap
from dclk.features.nearest.neighbours import Index, centres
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
_PRESETS: dict[str, dict[str, object]] = {"laptop": {}, "paper": {"objective": "paper"}}

_GUARDED_ROWS = 30  # all rows together weigh as much as this many statements, at most
_GUARDED_DECAY = {"linear": 0.01, "rbf": 0.03}
_MELT = 10.0
_BLOCK_ROWS = 16_384
_MAPPED_NODES = 20_000  # a graph holds its rows whole


class DiscriminativeClustering(Estimator):
    """A softmax model that maximises the statements' probability and its own confidence (Śmieja).

    The model is affine in the scaled row, or in its kernel features. It takes dense rows.
    `DiscriminativeClustering.preset("paper")` sets `objective="paper"`.

    Parameters
    ----------
    n_clusters : int, optional
        The number of clusters, k. `None` takes the constraints' k, or else that of `fit`'s `init`,
        or else 8.
    kernel : {"linear", "rbf"}, default="linear"
        "rbf" is `exp(-gamma * distance²)` between scaled rows.
    gamma : float or "auto", default="auto"
        "auto" is `1 / (2 * width²)`, where the width is the median distance from one of the m
        landmarks to its √m-th neighbour.
    n_landmarks : int, default=500
        Up to this many rows the kernel is exact. Beyond it, Nyström features are taken at k-means
        centres.
    objective : {"guarded", "paper"}, default="guarded"
        "paper" sums the statements' scores and the rows' confidence. "guarded" sums the scores'
        logarithms, weighs the rows down, and penalises unequal sizes and large weights.
    confidence_weight : float or "auto", default="auto"
        The weight of each row's confidence. Under "guarded", "auto" makes all rows together weigh
        as 30 statements, or n / 5 if that is less. Under "paper" it is 1.
    balance_weight : float or "auto", default="auto"
        The weight of unequal sizes, for each row. Under "guarded", "auto" is the confidence
        weight, plus what the statements would gain from a collapse. Under "paper" it is 0.
    decay : float or "auto", default="auto"
        Multiplies the squared weights, for features whose mean square length is 1. Under
        "guarded", "auto" is 0.01 if linear and 0.03 if not, and less under 150 rows. Under "paper"
        it is 0.
    scale : float or "auto", default="auto"
        "auto" makes the result independent of each column's scale. It drops constant columns,
        divides each other column by its range, centres those whose least value is not 0, and
        brings the mean square to 1. A number multiplies the data instead.
    n_init : int, default=16
        Random starts. The best four go on.
    n_steps : int, default=400
        Training steps: half for those starts, and half afterwards.
    enforce : bool, default=False
        Whether `labels_` is decoded, as by `dclk.decode`, so that it violates no hard statement if
        such labels are found. It may then differ from `predict(X)`.
    device : str or torch.device, default="auto"
        "auto" is CUDA if it works, and otherwise the CPU, with a warning if a card is present but
        unusable. The features or the scaled data are held there; the rows of a memory map go there
        a batch at a time. No estimator has been run on a GPU.
    random_state : int or RandomState, optional
        A seed repeats exactly on one CPU and thread count. torch's global generator is left as it
        was.
    verbose : bool, optional
        Whether to show progress bars on standard error. `None` shows them on a terminal or in a
        notebook. Under `torchrun`, only rank 0 shows them.

    Attributes
    ----------
    labels_ : ndarray of shape (n,)
        Each training row's cluster. Clusters bear the numbers that `In` and `in` use.
    probabilities_ : ndarray of shape (n,)
        The model's probability for that cluster.
    n_clusters_ : int
        The number of clusters, k.
    cluster_names_ : ndarray of shape (k,)
        A text for each cluster: its class in `fit`'s `labels`, or else its number.
    circuits_ : Circuits or None
        The constraints as they were used.
    changes_ : pyarrow.Table or None
        After a fit with `init`, each `row` that changed: `before`, `after` and the `reason`.
    decoding_ : Decoding or None
        The enforced labels, with `optimal`, `violated`, `overruled` and `wrong_share`.
    ids_ : list of str or None
        The rows' ids.
    layout_ : Layout or None
        How a table's columns were read, so that new rows are read alike. `None` for an array.
    n_features_in_ : int
        The number of features, as in scikit-learn.
    k_evidence_, outlier_scores_ : None
        Only `ConstrainedClustering` chooses k and scores outliers.
    history_ : list of dict
        The means over each stretch of the chosen head's last training, in at most 50 entries. The
        keys are `step`, the stretch's last, and `loss`. With statements, `expert` is their part of
        the loss, estimated from the steps' samples.
    gamma_ : float or None
        The kernel's gamma. `None` for a linear model.
    objective_ : float
        The objective's last value, estimated on a sample above 16,384 rows.

    Notes
    -----
    It runs from random starts, k-means, and for "rbf" spectral clustering. With s for a statement's
    score and p for a row's distribution, "paper" maximises `weight * s` over the statements plus `Σ
    p²` over the rows. "guarded" has `weight * log(s)` for the first.

    The paper gives no weights, so its terms have equal ones. Its rows then outweigh its statements,
    and without cannot-links a single cluster is best.

    Examples
    --------
    >>> import dclk
    >>> import numpy as np
    >>> from sklearn.datasets import make_circles
    >>> X, ring = make_circles(200, noise=0.04, factor=0.4, random_state=0)
    >>> model = dclk.DiscriminativeClustering(2, kernel="rbf", n_steps=40, random_state=0)
    >>> labels = model.fit_predict(X, must_link=[np.flatnonzero(ring)[:2]])
    >>> dclk.metrics.accuracy(ring, labels)
    1.0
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
        scaling = linear_scaling(X, self.layout_, self.scale)
        points = scaling.table(X)
        centre = column_means(points)
        points = derived(points, lambda rows: rows.sub_(centre))  # so distances lose no digits
        kernel = self._kernel_map(points, run) if self.kernel == "rbf" else None
        features = points if kernel is None else kernel.apply(points)
        mean = column_means(features)
        size = column_variances(features).sum().sqrt().clamp(min=1e-12)
        table = _standardise(features, mean, size, is_mapped(X))
        problem = Problem(table, circuits, k, run, raw_scores=self.objective == "paper")

        recipe = self._recipe(len(X), circuits)
        spaces = [points]
        if kernel is not None:  # k-means on a diffusion map finds curved clusters
            spaces.append(_diffusion_coordinates(points, k, run))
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

        self.scaling_ = scaling
        self.centre_ = centre
        self.kernel_map_ = kernel
        self.mean_ = mean
        self.size_ = size
        self.weights_ = heads.linear_map(best).cpu()
        self.gamma_ = None if kernel is None else kernel.gamma
        self.objective_ = -float(losses[best])
        self.history_ = heads.history(best)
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


def _standardise(features: Table, mean: Tensor, size: Tensor, mapped: bool) -> Features:
    """For a memory map, the result is never a second copy of the features."""
    source = on_demand(features) if mapped else features
    table = derived(source, lambda rows: joined({"features": (rows - mean) / size}))
    return Features(table, {"features": len(mean)})


def _diffusion_coordinates(points: Table, k: int, run: Run) -> Tensor:
    """The points' k - 1 slowest diffusion coordinates."""
    most = _MAPPED_NODES if isinstance(points, Rows) else MOST_NODES
    sample, others = node_rows(len(points), max(most, 2 * k), run.generator)
    builder = builder_for(run)
    graph, placed = build_graph(points[sample], k, run.generator, builder)
    diffusion = diffuse_nodes(graph, placed, max(k - 1, 1), k, run.generator, builder)
    if not len(others):
        return blend_diffusion(diffusion, placed)
    return collected(
        points, lambda rows: blend_diffusion(diffusion, graph.place(rows)), _BLOCK_ROWS
    )
