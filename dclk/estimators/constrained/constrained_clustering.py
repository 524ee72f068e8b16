"""The recommended estimator."""

from dataclasses import replace
from functools import partial

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from sklearn.base import TransformerMixin
from sklearn.utils import Tags
from torch import Tensor

from dclk.core.matrix import Matrix
from dclk.data.reading import Data
from dclk.estimators import checks
from dclk.estimators.base import Estimator
from dclk.estimators.constrained.assigner import Assigner
from dclk.estimators.constrained.centres import Centres
from dclk.estimators.constrained.fitting import (
    Fitted,
    Settings,
    embed_rows,
    fit_clusters,
    score_rows,
    weigh_cluster_counts,
)
from dclk.estimators.constrained.refitting import GraphTerrain, fit_labels, learn_labels
from dclk.estimators.feature_names import NamedCodes
from dclk.estimators.refitting.refitter import Lesson
from dclk.estimators.refitting.relabelling import FreshFit
from dclk.estimators.refitting.terrain import Terrain
from dclk.features import distances
from dclk.features.coordinates import metric_of
from dclk.features.graph import MOST_NODES
from dclk.features.nearest.hnsw import SmallWorld
from dclk.training.fingerprint import Task
from dclk.training.run import Run
from dclk.training.saved_graph import builder_for
from dclk.training.starts.warm_start import Labels
from dclk.training.thread_limits import limited_threads
from dclk_compiler.solving.decoding import Decoding
from dclk_runtime.circuits.circuits import Circuits
from dclk_runtime.errors import DclkError

_RULES = {"outliers": checks.BOOLEAN, **dict.fromkeys(("n_init", "n_steps"), checks.whole(1))}


class ConstrainedClustering(NamedCodes, TransformerMixin, Estimator):  # type: ignore[misc]
    """Clustering under logical constraints, for dense or sparse data, with nothing to tune.

    It tries hierarchies, graph cuts and mixtures, with sizes as they come, and takes the one that
    suits the data and the statements best. Where the statements ask for more than those give, it
    trains softmax heads on them, and held-out statements decide.

    Parameters
    ----------
    n_clusters : int, "auto" or (int, int), optional
        The number of clusters, k, or a range to choose it from. `None` takes the constraints' k,
        or else that of `fit`'s `init`, or else is "auto". Compiled circuits fix k.
    metric : {"auto", "euclidean", "cosine", "haversine", "precomputed"}, default="auto"
        "auto" is free of the columns' units, and weighs down categories and columns that the data
        or the must-links show to carry no structure. "euclidean" and "cosine" take the columns as
        given. "haversine" takes latitude and longitude in degrees. "precomputed" takes a square
        matrix of distances, dense or sparse, and for new rows their distances to the fitted ones.
    outliers : bool, default=False
        Whether a row with an outlier score above a half gets the label -1. It then counts in no
        `size`, `total`, `share` or `mean`. A row that has a class, or that any other hard statement
        names, is no outlier.
    n_init : int, default=4
        Random starts for each k-means, and for each search among heads.
    n_steps : int, default=200
        Steps in each stage of the heads' training, if there is any, and twice that in the last. A
        step takes up to 512 rows and 512 statements.
    enforce : bool, default=True
        Whether `labels_` is decoded, as by `dclk.decode`, so that it violates no hard statement if
        such labels are found. It may then differ from `predict(X)`.
    device : str or torch.device, default="auto"
        "auto" is CUDA if it works, and otherwise the CPU, with a warning if a card is present but
        unusable. Heads are trained there, and all else runs on the CPU. No estimator has been run
        on a GPU.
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
        The model's probability for that cluster, and 0 for an outlier.
    n_clusters_ : int
        The number of clusters, k.
    k_evidence_ : list of dict or None
        If k was chosen, a record for each `k` that was tried: the `structure` that the data shows
        there, the weight of the statements `violated`, their joint `score`, and whether it was
        `chosen`.
    cluster_names_ : ndarray of shape (k,)
        Each cluster's class in `fit`'s `labels`, or else its number, as text.
    cluster_centers_ : ndarray of shape (k, n_features) or None
        The means, in the data's own units. "precomputed" has none.
    exemplars_ : ndarray of shape (k,)
        Each cluster's row that is nearest to its centre, in a sample of 20,000 if there are more.
        An empty cluster has -1.
    outlier_scores_ : ndarray of shape (n,)
        How far each row is from its nearest rows, beside what is usual, from 0 to 1.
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
    history_ : list of dict
        At most 50 records of `step` and `loss`, and with statements `expert`, their part of it.
        A step is a candidate, with the least loss so far, or a stretch of a chosen head's training.
    candidates_ : list of dict
        Each clustering that was tried: its `method`, whether it was `chosen`, and its
        `held_out_error`, the Brier score on statements that it never saw, or else NaN. A plain one
        has its `loss`. A "head" has its `views`, `smoothness`, `balance` and `decay`.

    Notes
    -----
    With neither `y` nor constraints, `score` is the criterion of the search on the given rows: it
    rewards gaps between the clusters, and compact ones.

    The terms of a head's loss are weighed in units of one statement, so more statements count for
    more. Must-links, triplets and spans all hold in a single cluster, so `balance` grows by what
    that collapse would gain. Above 10 clusters, `balance` grows and `decay` falls, or some would
    end empty. Among the recipes, the first stands unless another wins by half a standard error. A
    joint group is held out whole.

    Examples
    --------
    >>> import dclk
    >>> from sklearn.datasets import make_moons
    >>> X, moon = make_moons(200, noise=0.05, random_state=0)
    >>> model = dclk.ConstrainedClustering(random_state=0)
    >>> labels = model.fit_predict(X, cannot_link=[(0, 1)])
    >>> model.n_clusters_
    2
    >>> dclk.metrics.accuracy(moon, labels)
    1.0
    """

    _RULES = _RULES
    _CHOOSES_K = True

    assigner_: Assigner
    centres_: Centres | None  # a model file of version 1 has none
    candidates_: list[dict[str, object]]

    def __init__(
        self,
        n_clusters: int | str | tuple[int, int] | None = None,
        *,
        metric: str = "auto",
        outliers: bool = False,
        n_init: int = 4,
        n_steps: int = 200,
        enforce: bool = True,
        device: str | torch.device = "auto",
        random_state: int | np.random.RandomState | None = None,
        verbose: bool | None = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.metric = metric
        self.outliers = outliers
        self.n_init = n_init
        self.n_steps = n_steps
        self.enforce = enforce
        self.device = device
        self.random_state = random_state
        self.verbose = verbose

    @property
    def cluster_centers_(self) -> NDArray[np.float64] | None:
        """Each cluster's mean, in the data's own units."""
        return None if self.centres_ is None else self.centres_.in_data_units

    @property
    def exemplars_(self) -> NDArray[np.int64] | None:
        """Each cluster's most typical row."""
        return None if self.centres_ is None else self.centres_.exemplars

    def transform(self, X: ArrayLike) -> NDArray[np.float64]:
        """Each row's distance to each cluster's centre, within the leading principal components.

        A cluster may have any shape, so the nearest centre need not be that of `predict`.

        Parameters
        ----------
        X : array-like, sparse matrix or DataFrame
            Any rows, in the form that `fit` was given. A table's columns are matched by name.

        Returns
        -------
        ndarray of shape (n, k)
            The distances, in the metric. For "auto" they have no unit.
        """
        rows = self._new_rows(X)
        if self.centres_ is None:
            raise DclkError(
                "this model was saved in format version 1, which holds no centres"
                "\nhelp: fit it again, with init=model.labels_ to keep its clusters"
            )
        with limited_threads():
            return self.centres_.distances(rows, self.assigner_.embedding)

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
        metric = (
            self.metric if reset else metric_of(self.assigner_.embedding.projection.coordinates)
        )
        if metric == "precomputed":
            X = replace(X, X=distances.keep_stored_zeros(X.X))
        matrix = super()._check_data(X, reset=reset)
        distances.check_rows(matrix, metric, fitting=reset)
        return matrix

    def _settings(self) -> Settings:
        return Settings(self.metric, self.outliers, self.n_init, self.n_steps, self.layout_)

    def _rank_cluster_counts(
        self, X: Matrix, circuits: Circuits | None, low: int, high: int, run: Run
    ) -> list[int]:
        evidence = weigh_cluster_counts(X, circuits, low, high, self._settings(), run)
        self.k_evidence_ = [dict(record) for record in evidence]
        return [int(record["k"]) for record in sorted(evidence, key=lambda each: -each["score"])]

    def _train(
        self, X: Matrix, circuits: Circuits | None, k: int, init: Labels | None, run: Run
    ) -> Tensor:
        return self._adopt(fit_clusters(X, circuits, k, init, self._settings(), run))

    def _survey(self, task: Task, rules: Circuits | None, run: Run) -> Terrain:
        seed = run.reseed()
        rows = embed_rows(task.X, rules, task.k, self._settings(), seed, builder_for(run))
        return GraphTerrain(rows, task.k, seed)

    def _fresh_fit(self, task: Task, run: Run) -> FreshFit:
        return partial(fit_labels, task.X, self._settings(), run)

    def _learn(self, task: Task, lesson: Lesson, run: Run) -> Tensor:
        with self._training(task, run):
            return self._adopt(learn_labels(lesson.terrain, lesson.labels, lesson.moved)).double()

    def _adopt(self, fitted: Fitted) -> Tensor:
        self.assigner_ = fitted.assigner
        self.outlier_scores_ = fitted.outlier_scores.numpy()
        self.history_ = fitted.history
        self.candidates_ = fitted.candidates
        return fitted.logits

    def _keep_result(
        self, task: Task, logits: Tensor, decoding: Decoding | None, names: list[str]
    ) -> None:
        super()._keep_result(task, logits, decoding, names)
        with limited_threads(self._is_small(task)):
            self.centres_ = Centres.fit(task.X, self.labels_, task.k, self.assigner_.embedding)

    def _reorder(self, order: Tensor) -> None:
        self.assigner_ = self.assigner_.take(order)

    def _logits(self, X: Matrix) -> Tensor:
        return self.assigner_.assign(X)[0]

    def _points(self, X: Matrix) -> Tensor:
        return self.assigner_.embedding.points(X)

    def _kept_points(self) -> tuple[NDArray[np.int64], NDArray[np.float32]] | None:
        if len(self.labels_) > MOST_NODES:  # it does not keep which rows were sampled
            return None
        graph = self.assigner_.embedding.graph
        index = graph.index
        points = index.parts()[0] if isinstance(index, SmallWorld) else index.points[:].numpy()
        return graph.firsts.numpy(), points

    def _own_score(self, X: Matrix) -> float:
        return score_rows(X, self.assigner_, self.n_clusters_)

    def _outlier_scores(self, X: Matrix) -> NDArray[np.float64]:
        return self.assigner_.assign(X)[1].numpy()
