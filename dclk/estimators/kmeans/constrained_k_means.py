"""k-means and k-medoids under any statements."""

import warnings
from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from sklearn.base import TransformerMixin
from sklearn.utils import Tags
from torch import Tensor
from tqdm.auto import tqdm

from dclk.core.classes import Classes
from dclk.core.matrix import Matrix
from dclk.data.reading import Data
from dclk.estimators import checks
from dclk.estimators.base import Estimator
from dclk.estimators.constrained.fitting import Settings, embed_rows
from dclk.estimators.constraints import Constraints
from dclk.estimators.feature_names import NamedCodes
from dclk.estimators.kmeans import inputs
from dclk.estimators.kmeans.centres import Centres
from dclk.estimators.kmeans.costs import Costs, temperature
from dclk.estimators.kmeans.geometry import Geometry, terms_of
from dclk.estimators.kmeans.refitting import CentreTerrain
from dclk.estimators.kmeans.stages import Stages
from dclk.estimators.refitting.job import Job
from dclk.estimators.refitting.refitter import Lesson
from dclk.estimators.refitting.terrain import Terrain
from dclk.features import distances
from dclk.training.fingerprint import Task
from dclk.training.memory import memory_advice
from dclk.training.run import Run
from dclk.training.saved_graph import builder_for
from dclk.training.starts.warm_start import Start
from dclk.training.thread_limits import limited_threads
from dclk_compiler.solving.decoding import Decoding
from dclk_compiler.solving.judgements import Suspects
from dclk_runtime.circuits.circuits import Circuits
from dclk_runtime.errors import ConflictWarning, counted
from dclk_runtime.files import PathLike

Floats = NDArray[np.float64]
History = list[dict[str, float]]

_RULES = {
    "centers": checks.one_of("mean", "medoid"),
    "max_radius": checks.either(checks.POSITIVE, checks.one_of(None)),
    "n_init": checks.whole(1),
    "n_swaps": checks.whole(0),
    "max_iter": checks.whole(1),
}
_ROUNDING = 1e-9  # the share by which a distance may pass the radius
_EMPTY_LOGIT = -1000.0  # of an empty cluster, beside that of the nearest


class ConstrainedKMeans(NamedCodes, TransformerMixin, Estimator):  # type: ignore[misc]
    """Compact clusters under any statements: k-means and k-medoids, on the CPU.

    It alternates the cheapest labels under the statements with new centres, from several starts,
    and then moves one centre at a time. The result is the best that it finds, and is not proven.

    Parameters
    ----------
    n_clusters : int, optional
        The number of clusters, k. `None` takes the constraints' k, or else that of `fit`'s `labels`
        or `init`, or else 8.
    metric : {"euclidean", "auto", "cosine", "haversine", "precomputed"}, default="euclidean"
        "auto" is Euclidean once the columns are freed of their units. "haversine" takes latitude
        and longitude in degrees, and measures in km. "precomputed" takes a square matrix of
        distances, and for new rows their distances to the fitted ones. If that is sparse, an absent
        distance is the length of the shortest path over those stored.
    centers : {"mean", "medoid"}, default="mean"
        "mean" minimises the sum of squared distances to the means; for "cosine", those between
        unit vectors. "medoid" minimises the sum of distances to each cluster's best row.
    max_radius : float, optional
        The greatest distance from a row to its centre, as `transform` measures it. If no such
        clusters are found, `fit` gives a `ConflictWarning` and the nearest that it came.
    n_init : int, default=10
        Starts, each by k-means++. With `fit`'s `init` there is one descent, from those labels.
    n_swaps : int, default=100
        The most changes to the best start, each with a new descent. They end sooner when they
        stop helping.
    max_iter : int, default=300
        The most steps in one descent.
    random_state : int or RandomState, optional
        A seed repeats exactly on one CPU.
    verbose : bool, optional
        Whether to show progress on standard error. `None` shows it on a terminal or in a notebook.

    Attributes
    ----------
    labels_ : ndarray of shape (n,)
        Each training row's cluster, under the statements. `predict` gives the nearest centre's.
    inertia_ : float
        The weighted sum that is minimised, for `labels_`.
    cluster_centers_ : ndarray of shape (k, n_features) or None
        The means or medoids, in the data's own units. A mean for "cosine" is a unit vector.
        "precomputed" has none.
    exemplars_ : ndarray of shape (k,)
        Each cluster's medoid, or its row that is nearest to the mean. An empty cluster has -1.
    cluster_names_ : ndarray of shape (k,)
        Each cluster's class in `fit`'s `labels`, or else its number, as text.
    probabilities_ : ndarray of shape (n,)
        The model's probability for each row's cluster.
    temperature_ : float
        Probabilities fall as `exp(-term / temperature_)`, where a term is what a row would add to
        the inertia. It is the variance of the fitted rows' terms over their mean.
    n_iter_ : int
        The steps of all descents.
    n_clusters_ : int
        The number of clusters, k.
    circuits_ : Circuits or None
        The constraints as they were used.
    changes_ : pyarrow.Table or None
        After a fit with `init`, each `row` that changed: `before`, `after` and the `reason`.
    decoding_ : Decoding or None
        The labels, with the statements that they violate.
    ids_ : list of str or None
        The rows' ids.
    layout_ : Layout or None
        How a table's columns were read, so that new rows are read alike. `None` for an array.
    n_features_in_ : int
        The number of features, as in scikit-learn.
    k_evidence_, outlier_scores_ : None
        Only `ConstrainedClustering` chooses k and scores outliers.
    history_ : list of dict
        After each descent, the `step` and the least `loss` of its stage: the inertia with fines for
        what is violated.

    Examples
    --------
    >>> import dclk
    >>> from sklearn.datasets import load_iris
    >>> equal = dclk.compile("size(50..50) all", n_clusters=3, n_points=150)
    >>> model = dclk.ConstrainedKMeans(random_state=0).fit(load_iris().data, constraints=equal)
    >>> round(model.inertia_, 4)
    81.2778
    """

    _RULES = _RULES
    enforce = True
    device = "cpu"

    centres_: Centres
    cluster_centers_: Floats | None
    exemplars_: NDArray[np.int64]
    inertia_: float
    temperature_: float
    n_iter_: int

    def __init__(
        self,
        n_clusters: int | None = None,
        *,
        metric: str = "euclidean",
        centers: str = "mean",
        max_radius: float | None = None,
        n_init: int = 10,
        n_swaps: int = 100,
        max_iter: int = 300,
        random_state: int | np.random.RandomState | None = None,
        verbose: bool | None = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.metric = metric
        self.centers = centers
        self.max_radius = max_radius
        self.n_init = n_init
        self.n_swaps = n_swaps
        self.max_iter = max_iter
        self.random_state = random_state
        self.verbose = verbose

    def fit(
        self,
        X: ArrayLike | Data,
        y: object = None,
        sample_weight: ArrayLike | None = None,
        *,
        labels: ArrayLike | Classes | None = None,
        constraints: Constraints | None = None,
        must_link: ArrayLike | None = None,
        cannot_link: ArrayLike | None = None,
        ids: Iterable[object] | None = None,
        init: ArrayLike | Start | None = None,
        checkpoint: PathLike | None = None,
        checkpoint_every: float = 60.0,
        resume: bool = False,
        keep_checkpoint: bool = False,
    ) -> Self:
        """Cluster the rows of X under the constraints.

        Parameters
        ----------
        X : array-like, sparse matrix or DataFrame
            The data, with a row for each point.
        y : object, optional
            Ignored.
        sample_weight : array-like of shape (n,), optional
            Multiplies each row's term in the inertia. A row still counts once in a `size`. A pandas
            Series with ids as its index is matched by them.
        labels, constraints, must_link, cannot_link, ids, init : optional
            As in `Estimator.fit`.
        checkpoint, checkpoint_every, resume, keep_checkpoint : optional
            As in `Estimator.fit`, but only a finished search is saved.

        Returns
        -------
        ConstrainedKMeans
            This estimator, fitted.
        """

        def read() -> Job:
            job = self._read(X, y, constraints, must_link, cannot_link, ids, init, labels)
            if sample_weight is None:
                return job
            id_column = self.layout_.id_column if self.layout_ else None
            weights = inputs.checked_weights(
                sample_weight, job.task.X.shape[0], self.ids_, id_column
            )
            self._rules = self._rules and replace(self._rules, weights=weights)
            return replace(job, task=replace(job.task, weights=weights))

        return self._fit(read, checkpoint, checkpoint_every, resume, keep_checkpoint)

    def transform(self, X: ArrayLike) -> Floats:
        """Each row's distance to each centre, in the metric. For "cosine" it is 1 minus the cosine.

        Parameters
        ----------
        X : array-like, sparse matrix or DataFrame
            Any rows, in the form that `fit` was given. A table's columns are matched by name.

        Returns
        -------
        ndarray of shape (n, k)
            The distances.
        """
        rows = self._new_rows(X)
        with limited_threads():
            return self.centres_.distances(rows)

    @property
    def _n_features_out(self) -> int:
        return self.n_clusters_

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.metric == "precomputed"
        tags.input_tags.positive_only = self.metric == "precomputed"
        return tags

    def _check_settings(self) -> None:
        distances.check_metric(self.metric)
        super()._check_settings()

    def _check_data(self, X: Data, *, reset: bool) -> Matrix:
        metric = self.metric if reset else self.centres_.metric
        if metric == "precomputed":
            X = replace(X, X=distances.keep_stored_zeros(X.X))
        matrix = super()._check_data(X, reset=reset)
        distances.check_rows(matrix, metric, fitting=reset)
        if reset and metric == "precomputed" and self.centers == "mean":
            inputs.check_means_of_distances(matrix)
        return matrix

    def _cluster(
        self, task: Task, suspects: Suspects | None, run: Run
    ) -> tuple[Tensor, Decoding | None, str]:
        with run.training(), limited_threads(small=True), memory_advice(self, task):
            geometry, costs = self._objective(task)
            search = partial(self._search, task, costs, _weights(task).mean(), suspects, run)
            fields, trouble, self.history_ = run.kept("searching", search)
            decoding = Decoding(**fields)
            too_wide = self._place_centres(task, geometry, costs, decoding.labels)
            self.n_iter_ = int(self.history_[-1]["step"])
            logits = self._logits(task.X)
        return logits, decoding, "\n".join(filter(None, (trouble, too_wide)))

    def _survey(self, task: Task, rules: Circuits | None, run: Run) -> Terrain:
        seed = run.reseed()
        settings = Settings(self.metric, False, self.n_init, self.max_iter, self.layout_)
        rows = embed_rows(task.X, rules, task.k, settings, seed, builder_for(run))
        geometry, costs = self._objective(task)
        return CentreTerrain(rows, task.k, seed, geometry=geometry, objective=costs)

    def _learn(self, task: Task, lesson: Lesson, run: Run) -> Tensor:
        terrain = lesson.terrain
        assert isinstance(terrain, CentreTerrain)
        with limited_threads(small=True):
            too_wide = self._place_centres(task, terrain.geometry, terrain.objective, lesson.labels)
            logits = self._logits(task.X)
        if too_wide:
            warnings.warn(too_wide, ConflictWarning, stacklevel=5)
        self.n_iter_ = 1
        self.history_ = [{"step": 1, "loss": self.inertia_}]
        return logits

    @property
    def _radius(self) -> float | None:
        return None if self.max_radius is None else self.max_radius * (1 + _ROUNDING)

    def _objective(self, task: Task) -> tuple[Geometry, Costs]:
        radius = self._radius
        geometry = Geometry(task.X, self.metric, self.centers, radius, self.layout_)
        limit = None if radius is None else float(geometry.terms(np.array(radius)))
        relative = inputs.relative_weights(_weights(task))
        return geometry, Costs(geometry.objective, relative, task.k, limit)

    def _place_centres(
        self, task: Task, geometry: Geometry, costs: Costs, labels: NDArray[np.int64]
    ) -> str:
        """Set the fitted attributes, and return a warning about the radius that may be empty."""
        summary = geometry.summarise(labels, costs.weights, task.k)
        terms = geometry.terms(summary.distances)
        self.centres_ = summary.centres
        self.cluster_centers_ = summary.in_data_units
        self.exemplars_ = summary.exemplars
        self.inertia_ = float(_weights(task) @ terms)
        self.temperature_ = temperature(terms, costs.weights)
        return _explain_radius(summary.distances, self._radius)

    def _search(
        self, task: Task, costs: Costs, mean_weight: float, suspects: Suspects | None, run: Run
    ) -> tuple[dict[str, Any], str, History]:
        """As plain values, for a checkpoint: a decoding's fields, a warning and the history."""
        history: History = []

        def record(steps: int, value: float) -> None:
            earlier = history[-1]["step"] if history else 0
            history.append({"step": earlier + steps, "loss": float(value * mean_weight)})
            bar.update(steps)

        rng = np.random.default_rng(run.reseed())
        stages = Stages(costs, task.init, self.n_init, self.n_swaps, self.max_iter, rng, record)
        hide = None if run.verbose is None else not run.verbose
        with tqdm(desc="searching", unit="step", disable=hide, mininterval=0.5) as bar:
            best = stages.solve(suspects).assigned
        decoding = best.decoding or Decoding(best.labels, optimal=False, violated=[])
        return vars(decoding), best.warning, history

    def _keep_result(
        self, task: Task, logits: Tensor, decoding: Decoding | None, names: list[str]
    ) -> None:
        super()._keep_result(task, logits, decoding, names)
        if not task.circuits:
            self.decoding_ = None

    def _reorder(self, order: Tensor) -> None:
        clusters = order.numpy()
        self.centres_ = self.centres_.take(clusters)
        self.exemplars_ = self.exemplars_[clusters]
        if self.cluster_centers_ is not None:
            self.cluster_centers_ = self.cluster_centers_[clusters]

    def _logits(self, X: Matrix) -> Tensor:
        logits = -self._terms(X) / self.temperature_
        logits[:, self.exemplars_ < 0] = logits.max(axis=1, keepdims=True) + _EMPTY_LOGIT
        return torch.from_numpy(logits)

    def _own_score(self, X: Matrix) -> float:
        """Minus the inertia of these rows at their nearest centres."""
        return -float(self._terms(X).min(axis=1).sum())

    def _terms(self, X: Matrix) -> Floats:
        centres = self.centres_
        return terms_of(centres.distances(X), centres.metric, centres.are_medoids)


def _weights(task: Task) -> Floats:
    return np.ones(task.X.shape[0]) if task.weights is None else task.weights


def _explain_radius(own: Floats, radius: float | None) -> str:
    """A warning about the rows' distances to their centres. It may be empty."""
    if radius is None or own.max() <= radius:
        return ""
    return (
        f"no clusters were found within the radius {radius:.6g}, so they leave "
        f"{counted(int((own > radius).sum()), 'row')} beyond it; "
        f"the farthest is row {own.argmax()}, at {own.max():.6g}"
        "\nhelp: ask for more clusters, or raise max_radius (--max-radius)"
    )
