"""What the four estimators share: the checks before training, the result, and prediction."""

import math
import os
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from sklearn import config_context
from sklearn.base import BaseEstimator, ClusterMixin
from sklearn.utils.validation import check_is_fitted
from torch import Tensor

from dclk.data.frames import unpack
from dclk.data.layout import Layout
from dclk.data.reading import Data
from dclk.training import checks, enforcement
from dclk.training.checkpoints import Checkpoint
from dclk.training.checks import Matrix
from dclk.training.constraints import Constraints, gather, known_ids, open_all
from dclk.training.description import Task, among_ranks, checksum_of_state, for_checkpoint
from dclk.training.earlier import Labels, check_room, checked_init
from dclk.training.memory import memory_advice
from dclk.training.numbering import kept_numbers
from dclk.training.run import Run, require_finite
from dclk.training.thread_limits import limited_threads
from dclk_compiler.solving.conflicts import glance
from dclk_runtime.circuits import Circuits
from dclk_runtime.errors import ConflictWarning, DclkError, DclkWarning, counted
from dclk_runtime.files import PathLike

if TYPE_CHECKING:
    from dclk.questions.choosing import Questions

DEFAULT_CLUSTERS = 8  # as in scikit-learn's KMeans

_CHECKPOINT_RULES: dict[str, checks.Rule] = {
    "checkpoint": (lambda given: isinstance(given, str | os.PathLike | None), "a path or None"),
    "checkpoint_every": checks.real(lambda value: value >= 0, "a number of seconds, at least 0"),
    **dict.fromkeys(("resume", "keep_checkpoint"), checks.BOOLEAN),
}


class Estimator(ClusterMixin, BaseEstimator):  # type: ignore[misc]
    """A subclass supplies `_RULES` for its settings, `_train`, `_reorder` and `_logits`."""

    _RULES: ClassVar[Mapping[str, checks.Rule]]
    _PRESETS: ClassVar[Mapping[str, Mapping[str, Any]]] = {"laptop": {}}
    _TAKES_SPARSE: ClassVar[bool] = True

    n_clusters: int | None
    enforce: bool
    device: str | torch.device
    random_state: int | np.random.RandomState | None
    verbose: bool | None
    layout_: Layout | None
    ids_: list[str] | None
    history_: list[dict[str, float]]

    @classmethod
    def preset(cls, name: str, **settings: Any) -> Self:
        """An estimator with the "laptop" (default) or "paper" settings, and `settings` on top."""
        if name not in cls._PRESETS:
            raise DclkError(
                f"{cls.__name__} has no preset {name!r}; choose from {tuple(cls._PRESETS)}"
            )
        if unknown := settings.keys() - cls().get_params().keys():
            raise DclkError(f"{cls.__name__} has no parameter {min(unknown)!r}")
        return cls(**{**cls._PRESETS[name], **settings})

    def fit(
        self,
        X: ArrayLike,
        y: object = None,
        *,
        constraints: Constraints | None = None,
        must_link: ArrayLike | None = None,
        cannot_link: ArrayLike | None = None,
        ids: Iterable[object] | None = None,
        init: ArrayLike | None = None,
        checkpoint: PathLike | None = None,
        checkpoint_every: float = 60.0,
        resume: bool = False,
        keep_checkpoint: bool = False,
    ) -> Self:
        """Cluster X. `constraints` is circuits, a path, or a list of those. `y` is ignored.

        In cross-validation, give `circuits.by_row()`, which is cut together with X.

        `init` holds an earlier round's cluster for each row, or -1. Training starts from those
        clusters, and keeps their numbers.

        Training is saved to `checkpoint` every `checkpoint_every` seconds, and `resume` goes on
        from there. A finished fit removes the file, unless `keep_checkpoint`.
        """
        rules = {"n_clusters": checks.either(checks.whole(1), checks.one_of(None)), **self._RULES}
        checks.check_settings(self, {"enforce": checks.BOOLEAN, **rules})
        _check_checkpointing(checkpoint, checkpoint_every, resume, keep_checkpoint)
        run = Run(self.random_state, self.device, self.verbose, getattr(self, "distributed", False))

        def prepare() -> Task:
            opened = open_all(constraints)
            given = unpack(X, ids, self.layout_ if self._resumes() else None, known_ids(opened))
            data = self._checked(given, reset=not self._resumes())
            self.layout_, self.ids_ = given.layout, given.ids
            n_rows = data.shape[0]
            checks.check_ignored(y, n_rows)
            earlier = None if init is None else checked_init(init, given, n_rows)
            asked = self.n_clusters
            hint = None if earlier is None or self._resumes() else int(earlier.max()) + 1
            circuits = gather(
                opened, must_link, cannot_link, given.ids, n_rows, asked, hint, given.index
            )
            k = self._cluster_count((asked or hint) if circuits is None else circuits.n_clusters)
            if n_rows < k:
                raise DclkError(f"the data has {counted(n_rows, 'row')}, too few for {k} clusters")
            if earlier is not None:
                check_room(earlier, k, inferred=asked is None and k == hint)
            return Task(data, circuits, k, earlier)

        modes = {
            "whether a fit goes on": self._resumes(),
            "whether there is a checkpoint": checkpoint is not None,
        }
        with _unchanged_on_failure(self):
            task = run.team.agreed(prepare, lambda task: {**among_ranks(self, task), **modes})
            data, circuits, k, earlier = task.X, task.circuits, task.k, task.init
            if checkpoint is not None:
                file = Checkpoint(
                    checkpoint, checkpoint_every, self._described(task, run), run.team
                )
                file.open(resume)
                run.keep_in(file)
            suspects = enforcement.suspects_before_training(circuits) if circuits else None
            # A conflict among rules is said at once, since it may be worth ending a long fit for.
            conflict = glance(circuits) if circuits and not suspects else ""
            if conflict:
                warnings.warn(conflict, ConflictWarning, stacklevel=2)
            trained_on = None if suspects is None else enforcement.soften(suspects)

            with run.training(), limited_threads(self._is_small(task)), memory_advice(self, task):
                logits = self._train(data, trained_on, k, earlier, run)
            logits = logits.detach().cpu().double()
            require_finite(logits, "training")
            decoding, trouble = None, ""
            if suspects is not None and self.enforce:
                decoding, trouble = enforcement.enforce(suspects, logits, run)
            elif suspects is not None:
                trouble = enforcement.explain_unenforced(suspects, logits)
        labels = logits.argmax(1).numpy() if decoding is None else decoding.labels
        chances = logits.softmax(1).numpy()[np.arange(len(labels)), labels]
        if earlier is not None:
            renumbered = kept_numbers(labels, earlier, circuits, k)
            self._reorder(torch.from_numpy(np.argsort(renumbered)))
            labels = renumbered[labels]
            decoding = decoding and replace(decoding, labels=labels)
        self.labels_: NDArray[np.int64] = labels
        self.probabilities_: NDArray[np.float64] = chances
        self.circuits_, self.n_clusters_, self.decoding_ = circuits, k, decoding
        if trouble and (not conflict or (decoding and decoding.overruled)):
            warnings.warn(trouble, ConflictWarning, stacklevel=2)
        if (found := len(np.unique(self.labels_))) < k:
            message = f"only {found} of the {k} clusters hold any row"
            warnings.warn(message, DclkWarning, stacklevel=2)
        if run.checkpoint is not None:
            run.checkpoint.close(keep_checkpoint)
        return self

    def predict_proba(self, X: ArrayLike) -> NDArray[np.float64]:
        """The soft assignment S, (n, k)."""
        return self._new_logits(X).softmax(1).numpy()

    def predict(self, X: ArrayLike) -> NDArray[np.int64]:
        return self._new_logits(X).argmax(1).numpy()

    def suggest(
        self, X: ArrayLike, n_questions: int = 50, *, asked: ArrayLike | None = None
    ) -> "Questions":
        """The pairs of X's rows that are most worth asking about, besides those in `asked`."""
        from dclk.questions.choosing import suggest

        check_is_fitted(self, "labels_")
        return suggest(self, X, n_questions, asked)

    def report(self, X: ArrayLike, path: PathLike, *, title: str | None = None) -> None:
        """Write one HTML page about this fit. X is the data that it was fitted on."""
        from dclk.report.page import write_report

        check_is_fitted(self, "labels_")
        with limited_threads(), config_context(transform_output="default"):
            write_report(self, X, path, title)

    def save(self, path: PathLike) -> None:
        """Write the fitted model, without pickle, for `dclk.load_model` and `dclkc predict`."""
        from dclk.models.saving import save_model

        check_is_fitted(self, "labels_")
        save_model(self, path)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = self._TAKES_SPARSE
        return tags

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

    def _logits(self, X: Matrix) -> Tensor:
        """(n, k), on the CPU."""
        raise NotImplementedError

    def _checked(self, X: Data, *, reset: bool) -> Matrix:
        return checks.check_data(self, X, reset=reset, sparse=self._TAKES_SPARSE)

    def _new_rows(self, X: ArrayLike) -> Matrix:
        check_is_fitted(self, "labels_")
        return self._checked(unpack(X, None, self.layout_), reset=False)

    def _new_logits(self, X: ArrayLike) -> Tensor:
        rows = self._new_rows(X)
        with limited_threads(), torch.no_grad(), torch.autocast("cpu", enabled=False):
            logits = self._logits(rows).double()
        if not (finite := logits.isfinite().all(1)).all():
            row = int(finite.byte().argmin())
            raise DclkError(f"row {row} is too far from the training data to be assigned")
        return logits

    def _described(self, task: Task, run: Run) -> Callable[[], dict[str, str]]:
        """For the checkpoint. A warm start replaces the earlier network, so that is read now."""
        network = vars(self)["network_"] if self._resumes() else None
        earlier = "none" if network is None else checksum_of_state(network.state_dict())
        return lambda: {
            **for_checkpoint(self, task, run.device, run.team.size),
            "the warm start's checksum": earlier,
        }

    def _resumes(self) -> bool:
        """Whether this `fit` goes on from the last one."""
        return bool(getattr(self, "warm_start", False)) and hasattr(self, "labels_")

    def _cluster_count(self, asked: int | None) -> int:
        if not self._resumes():
            return int(asked or DEFAULT_CLUSTERS)
        if asked not in (None, self.n_clusters_):
            raise DclkError(
                f"warm_start goes on from a fit with {self.n_clusters_} clusters, "
                f"but {asked} were asked for"
            )
        return self.n_clusters_


def _check_checkpointing(path: object, seconds: object, resume: object, keep: object) -> None:
    given = SimpleNamespace(
        checkpoint=path, checkpoint_every=seconds, resume=resume, keep_checkpoint=keep
    )
    checks.check_settings(given, _CHECKPOINT_RULES)
    if resume and path is None:
        raise DclkError("resume=True needs checkpoint=, the path that the earlier fit was given")


@contextmanager
def _unchanged_on_failure(estimator: Any) -> Iterator[None]:
    """A fit that fails leaves the earlier one whole."""
    earlier = dict(vars(estimator))
    try:
        yield
    except BaseException:
        vars(estimator).clear()
        vars(estimator).update(earlier)
        raise
