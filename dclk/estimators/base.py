"""What the estimators share: `fit`, from the checks before training to the result."""

import math
import os
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from types import SimpleNamespace
from typing import Any, ClassVar, Self

import numpy as np
import pyarrow as pa
import torch
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClusterMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted
from torch import Tensor

from dclk.core.classes import Classes
from dclk.core.fitted_model import as_guessed
from dclk.core.layout import Layout
from dclk.core.matrix import Matrix
from dclk.data.reading import Data
from dclk.estimators import checks, cluster_count, enforcement
from dclk.estimators.arguments import ArgumentReader
from dclk.estimators.cluster_count import Evidence, OpenTask
from dclk.estimators.cluster_names import fill_in_numbers, name_clusters
from dclk.estimators.constraints import (
    Constraints,
)
from dclk.estimators.mixin import ReviewMixin
from dclk.estimators.outliers import Flags, find_outliers, label_probabilities
from dclk.estimators.refitting.changes import explain_fresh_fit, list_changes
from dclk.estimators.refitting.demands import Demands
from dclk.estimators.refitting.job import Job
from dclk.estimators.refitting.refitter import Refitter
from dclk.training.checkpoints.checkpoint_file import Checkpoint
from dclk.training.fingerprint import Task, among_ranks, checksum_of_state, for_checkpoint
from dclk.training.memory import memory_advice
from dclk.training.run import Run, require_finite
from dclk.training.starts.numbering import kept_numbers
from dclk.training.starts.warm_start import Labels, Start
from dclk.training.surrogates.households import split_households
from dclk.training.thread_limits import limited_threads
from dclk_compiler.solving.decoding import Decoding
from dclk_compiler.solving.judgements import Suspects
from dclk_runtime.circuits.circuits import Circuits
from dclk_runtime.circuits.truth import OUTLIER
from dclk_runtime.errors import ConflictWarning, DclkError, DclkWarning
from dclk_runtime.files import PathLike

_CHECKPOINT_RULES: dict[str, checks.Rule] = {
    "checkpoint": (lambda given: isinstance(given, str | os.PathLike | None), "a path or None"),
    "checkpoint_every": checks.real(lambda value: value >= 0, "a number of seconds, at least 0"),
    **dict.fromkeys(("resume", "keep_checkpoint"), checks.BOOLEAN),
}


class Estimator(ArgumentReader, Refitter, ReviewMixin, ClusterMixin, BaseEstimator):  # type: ignore[misc]
    """The base class of the estimators.

    Each is a scikit-learn clusterer, and so also has `fit_predict`, which takes the arguments of
    `fit` and returns `labels_`.

    Notes
    -----
    A training step samples the points of a wide statement, and the others keep their values from
    the last refresh. `IDECLK` and `SCANLK` refresh once an epoch. The others refresh once they have
    sampled that many rows, or less often if scores are costly.

    - For a sum, a step takes up to 256 points of each set, and 1,024 in all. The bounds are scaled
      to match, and shifted by how untypical the sample was at the refresh. It weighs as that
      smaller statement does. A share or mean puts no pressure on a cluster's size.
    - For `Apart` of sets, the refresh gives each cluster an owner, and the samples are as for sums.
    - For others, the sample follows each row's effect on the exact score at the refresh, where the
      mean gradient is exact. A row may gain only twice its share of the loss, or each would make up
      for the whole.

    Where hard sizes on all rows rule out equal clusters, training expects the most equal ones that
    they allow. Under a tight `total` and no `size`, it expects that of the totals.

    The estimators pass scikit-learn's checks, but for `check_estimator_sparse_array` and
    `check_estimator_sparse_matrix`, which take whatever has `predict_proba` for a classifier. Like
    `KMeans`, `ConstrainedKMeans` also fails the two that equate weights with repeated rows.

    Examples
    --------
    >>> import dclk
    >>> X = [[0, 0], [0, 1], [5, 5], [5, 6]]
    >>> model = dclk.DiscriminativeClustering(2, n_init=1, n_steps=10, random_state=0)
    >>> dclk.metrics.accuracy([0, 0, 1, 1], model.fit_predict(X))
    1.0
    """

    # A subclass supplies `_RULES` for its settings, `_train`, `_reorder` and `_logits`.
    _RULES: ClassVar[Mapping[str, checks.Rule]]
    _PRESETS: ClassVar[Mapping[str, Mapping[str, object]]] = {"laptop": {}}

    n_clusters: int | str | tuple[int, int] | None
    enforce: bool
    device: str | torch.device
    random_state: int | np.random.RandomState | None
    verbose: bool | None
    layout_: Layout | None
    ids_: list[str] | None
    n_clusters_: int
    labels_: NDArray[np.int64]
    probabilities_: NDArray[np.float64]
    circuits_: Circuits | None
    decoding_: Decoding | None
    changes_: pa.Table | None = None
    history_: list[dict[str, float]]
    k_evidence_: Evidence | None  # None where k was given
    outlier_scores_: NDArray[np.float64] | None  # `_train` sets them, if it has any

    @classmethod
    def preset(cls, name: str, **settings: Any) -> Self:
        """Make an estimator with a named set of settings.

        Parameters
        ----------
        name : {"laptop", "paper"}
            "laptop" is the defaults. `ConstrainedClustering` has no "paper".
        **settings
            Parameters that replace the preset's.

        Returns
        -------
        Estimator
            An unfitted estimator of this class.

        Examples
        --------
        >>> import dclk
        >>> dclk.IDECLK.preset("paper", n_clusters=10).hidden_dims
        (500, 500, 2000)
        """
        if name not in cls._PRESETS:
            raise DclkError(
                f"{cls.__name__} has no preset {name!r}; choose from {tuple(cls._PRESETS)}"
            )
        if unknown := settings.keys() - cls().get_params().keys():
            raise DclkError(f"{cls.__name__} has no parameter {min(unknown)!r}")
        return cls(**{**cls._PRESETS[name], **settings})

    def fit(
        self,
        X: ArrayLike | Data,
        y: object = None,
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
        X : array-like, sparse matrix, DataFrame, dict of columns or path
            The data, with a row for each point. `ConstrainedClustering` also takes sparse rows.
        y : object, optional
            Ignored.
        labels : array-like of shape (n,), optional
            The class of some rows, as texts or numbers. None, NaN, an empty text or -1 is unknown.
            Rows of one class share a cluster, which takes its name, and rows of two classes do
            not. There may be more clusters than classes. A pandas Series with ids as its index is
            matched by them, and a column of X that is given here is no feature.
        constraints : Circuits, path or list of those, optional
            A path names a `.dclk` or `.dclkc` file. A list is combined in order, then any pairs,
            then `labels`. In cross-validation, give `circuits.by_row()`, which is cut with X,
            or the path of source that names no row. Source reads the columns of X. One that a rule
            groups by, sums or takes a share by is no feature, unless `read_data` had it in
            `columns`.
        must_link, cannot_link : array-like of shape (m, 2), optional
            Pairs that are together, and apart. A number is a row's position, and text is an id.
        ids : iterable, optional
            A name for each row, which is compared as text; or the name of their column in X.
        init : array-like of shape (n,), optional
            An earlier round's cluster for each row, or -1 where that is unknown. The fit starts
            from those clusters and keeps their numbers, but they are no constraint. A pandas
            Series with ids as its index is matched by them. Beside a file of `Edits` among the
            constraints, only the rows change that the edits call for.
        checkpoint : path, optional
            The file to which training is saved as it goes. `None` writes none.
        checkpoint_every : float, default=60.0
            The seconds between writes, or 0 for every step.
        resume : bool, default=False
            Whether to go on from `checkpoint`. If there is no file, it warns and starts afresh.
        keep_checkpoint : bool, default=False
            Whether a finished fit leaves the file, for you to remove once the results are saved.

        Returns
        -------
        Estimator
            This estimator, fitted.

        Raises
        ------
        DclkError
            For bad data, settings or constraints, before training, and for a loss that diverges.
            A fit that fails leaves the earlier one whole.

        Warns
        -----
        ConflictWarning
            If a conflict is cheap to find, or enforced labels violate a hard statement.
        DclkWarning
            If a cluster ends empty, or a large statement kept a chosen k from being higher.

        Notes
        -----
        A fresh start wins over `init` only if it is clearly better. In `ConstrainedClustering`, the
        candidates from `init` have a bonus in the criterion. In `DiscriminativeClustering`, `init`
        starts one more head, which stands unless another's loss is lower by one statement's worth.
        In `SCANLK` it starts the first head, and the margin is 0.02. In `IDECLK` it gives the
        centres, unless a fresh start violates clearly fewer statements.

        Examples
        --------
        >>> import dclk
        >>> X = [[0, 0], [0, 1], [5, 5], [5, 6]]
        >>> circuits = dclk.compile("In(0, 1)", n_clusters=2)
        >>> model = dclk.ConstrainedClustering(n_init=1, n_steps=10, random_state=0)
        >>> model.fit(X, constraints=circuits, must_link=[(0, 1)], cannot_link=[(1, 2)]).labels_
        array([1, 1, 0, 0])
        >>> model.fit(X, labels=["low", None, None, "high"]).cluster_names_[model.labels_].tolist()
        ['low', 'low', 'high', 'high']
        """
        read = partial(self._read, X, y, constraints, must_link, cannot_link, ids, init, labels)
        return self._fit(read, checkpoint, checkpoint_every, resume, keep_checkpoint)

    def _fit(
        self,
        read: Callable[[], Job],
        checkpoint: PathLike | None,
        checkpoint_every: float,
        resume: bool,
        keep_checkpoint: bool,
    ) -> Self:
        self._check_settings()
        _check_checkpointing(checkpoint, checkpoint_every, resume, keep_checkpoint)
        run = Run(self.random_state, self.device, self.verbose, getattr(self, "distributed", False))

        with _unchanged_on_failure(self):
            job = run.team.agreed(read, partial(self._facts_for_ranks, checkpoint is not None))
            if checkpoint is not None:
                self._open_checkpoint(job.task, run, checkpoint, checkpoint_every, resume)
            self.k_evidence_ = None
            self.outlier_scores_ = None
            self.changes_ = None
            if job.start and job.edits:
                trouble = self._refit(job, run)
            else:
                trouble = self._fit_afresh(job, run)
            blank = [row for row in job.blank_rows if self.labels_[row] != OUTLIER]
            self.probabilities_[blank] = as_guessed(self.probabilities_[blank], self.n_clusters_)

        _warn(trouble, ConflictWarning)
        if (found := len(np.setdiff1d(self.labels_, OUTLIER))) < self.n_clusters_:
            _warn(f"only {found} of the {self.n_clusters_} clusters hold any row", DclkWarning)
        if run.checkpoint is not None:
            run.checkpoint.close(keep_checkpoint)
        return self

    def _try_edits(
        self,
        X: Data,
        *,
        constraints: Constraints,
        must_link: ArrayLike | None,
        cannot_link: ArrayLike | None,
        labels: Classes | None,
        init: Start,
    ) -> None:
        """Raise if `fit` would refuse the edits among the constraints."""
        job = self._read(X, None, constraints, must_link, cannot_link, None, init, labels)
        self._relabel(job, Run(self.random_state, "cpu", self.verbose))

    def _fit_afresh(self, job: Job, run: Run) -> str:
        """Returns a warning that may be empty."""
        task = job.task
        if isinstance(task, OpenTask):
            task = self._choose_cluster_count(task, run)
        demands = Demands.of(task.circuits) if job.edits and task.circuits else None
        if demands:
            demands.refuse_conflict(demands.is_hard)
        suspects, conflict = enforcement.find_conflicts((demands or task).circuits)
        _warn(conflict, ConflictWarning, depth=2)
        logits, decoding, trouble = self._cluster(task, suspects, run)
        if demands and suspects is not None:  # edits hold whatever `enforce` is
            if decoding is None:
                outliers = self._fitted_outliers(task)
                decoding, trouble = enforcement.decode(
                    suspects, logits, outliers, run, enforce=True
                )
            demands.require_edits(decoding.labels if decoding else logits.argmax(1).numpy())
        if decoding and suspects and task.circuits and suspects.circuits is not task.circuits:
            decoding = enforcement.restate(decoding, task.circuits)

        earlier = job.start.names if job.start else {}
        self._keep_result(task, logits, decoding, [earlier.get(j, "") for j in range(task.k)])
        if job.start:
            reasons = explain_fresh_fit(job.start, self.labels_, task.circuits)
            self.changes_ = list_changes(job.start, self.labels_, reasons, self.ids_)
        return trouble if not conflict or (decoding and decoding.overruled) else ""

    @property
    def cluster_names_(self) -> NDArray[np.object_]:
        """A text for each cluster: its name in the rules or the labels, or else its number.

        Outliers have none. Leave their label, -1, out of an index, where it would mean the last.
        """
        check_is_fitted(self, "labels_")
        names = np.array(fill_in_numbers(self._given_names), object)
        names.flags.writeable = False  # a change to this copy would be lost
        return names

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = self._TAKES_SPARSE
        return tags

    def _check_settings(self) -> None:
        cluster_count.check_setting(self, self.n_clusters, chooses=self._CHOOSES_K)
        checks.check_settings(self, {"enforce": checks.BOOLEAN, **self._RULES})

    def _facts_for_ranks(self, has_checkpoint: bool, job: Job) -> dict[str, object]:
        """What the ranks that share a fit must agree on."""
        return {
            **among_ranks(self, job.task),
            "whether a fit goes on": self._resumes(),
            "whether there is a checkpoint": has_checkpoint,
        }

    def _open_checkpoint(
        self, task: Task, run: Run, path: PathLike, seconds: float, resume: bool
    ) -> None:
        file = Checkpoint(path, seconds, self._describe_for_checkpoint(task, run), run.team)
        file.open(resume)
        run.keep_in(file)

    def _choose_cluster_count(self, task: OpenTask, run: Run) -> Task:
        circuits, high = task.for_ranking()
        with self._training(task, run):
            ranked = self._rank_cluster_counts(task.X, circuits, task.bounds.low, high, run)
        chosen = task.choose(ranked, high)
        self.k_evidence_ = cluster_count.mark_chosen(self.k_evidence_ or [], chosen.k)
        return chosen

    def _rank_cluster_counts(
        self, X: Matrix, circuits: Circuits | None, low: int, high: int, run: Run
    ) -> list[int]:
        """Set `k_evidence_`, and return the values of k that were tried, best first.

        The circuits are for `high` clusters, and mean the same for labels that use fewer. `_train`
        gets a k outside this list only if the statements suit none in it.
        """
        raise NotImplementedError

    def _cluster(
        self, task: Task, suspects: Suspects | None, run: Run
    ) -> tuple[Tensor, Decoding | None, str]:
        """The logits, the enforced labels if any are wanted, and a warning that may be empty."""
        logits = self._run_training(task, split_households(enforcement.soften(suspects)), run)
        outliers = self._fitted_outliers(task)
        return logits, *enforcement.decode(suspects, logits, outliers, run, enforce=self.enforce)

    def _fitted_outliers(self, task: Task) -> Flags:
        if self.outlier_scores_ is None or not self._sets_outliers_aside():
            return np.zeros(task.X.shape[0], np.bool_)
        return find_outliers(self.outlier_scores_, task.circuits, task.classes)

    @contextmanager
    def _training(self, task: Task, run: Run) -> Iterator[None]:
        with run.training(), limited_threads(self._is_small(task)), memory_advice(self, task):
            yield

    def _run_training(self, task: Task, circuits: Circuits | None, run: Run) -> Tensor:
        """(n, k), in float64 on the CPU."""
        with self._training(task, run):
            logits = self._train(task.X, circuits, task.k, task.init, run)
        logits = logits.detach().cpu().double()
        require_finite(logits, "training")
        return logits

    def _keep_result(
        self, task: Task, logits: Tensor, decoding: Decoding | None, names: list[str]
    ) -> None:
        """`names` are those of the clusters of `init`, or empty texts."""
        if decoding is None:
            labels = np.where(self._fitted_outliers(task), OUTLIER, logits.argmax(1).numpy())
        else:
            labels = decoding.labels.copy()
        placed = labels != OUTLIER
        self.probabilities_ = label_probabilities(logits.softmax(1).numpy(), labels)
        order = np.arange(task.k)
        if task.init is not None:
            renumbered = kept_numbers(labels[placed], task.init[placed], task.circuits, task.k)
            order = np.argsort(renumbered)
            self._reorder(torch.from_numpy(order))
            labels[placed] = renumbered[labels[placed]]
        if self._resumes() and not any(names):
            names = [self._given_names[cluster] for cluster in order]
        self._given_names = name_clusters(task.circuits, labels, names)
        self.labels_ = labels
        self.decoding_ = decoding and replace(decoding, labels=labels)
        self.circuits_ = task.circuits
        self.n_clusters_ = task.k

    def _train(
        self, X: Matrix, circuits: Circuits | None, k: int, init: Labels | None, run: Run
    ) -> Tensor:
        """Set the fitted attributes, and return the logits of X's rows."""
        raise NotImplementedError

    def _is_small(self, task: Task) -> bool:
        """Whether a second thread would cost a training step more than it saves."""
        return task.X.shape[0] * task.k <= 1000 and math.prod(task.X.shape) <= 50_000

    def _reorder(self, order: Tensor) -> None:
        """Give the fitted model's cluster `order[j]` the number j."""
        raise NotImplementedError

    def _describe_for_checkpoint(self, task: Task, run: Run) -> Callable[[], dict[str, str]]:
        """For the checkpoint. A warm start replaces the earlier network, so that is read now."""
        network = vars(self)["network_"] if self._resumes() else None
        earlier = "none" if network is None else checksum_of_state(network.state_dict())
        return lambda: {
            **for_checkpoint(self, task, run.device, run.team.size),
            "the warm start's checksum": earlier,
        }


def _warn(message: str, category: type[Warning], depth: int = 1) -> None:
    """At the line that called `fit`, from `depth` calls below that. An empty message is none."""
    if message:
        warnings.warn(message, category, stacklevel=3 + depth)


def _check_checkpointing(path: object, seconds: object, resume: object, keep: object) -> None:
    given = SimpleNamespace(
        checkpoint=path, checkpoint_every=seconds, resume=resume, keep_checkpoint=keep
    )
    checks.check_settings(given, _CHECKPOINT_RULES)
    if resume and path is None:
        raise DclkError("resume=True needs checkpoint=, the path that the earlier fit was given")


@contextmanager
def _unchanged_on_failure(estimator: object) -> Iterator[None]:
    """A fit that fails leaves the earlier one whole."""
    earlier = dict(vars(estimator))
    try:
        yield
    except BaseException:
        vars(estimator).clear()
        vars(estimator).update(earlier)
        raise
