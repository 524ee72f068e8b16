"""The steps of a refit, and those that an estimator may take in its own way."""

import warnings
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pyarrow as pa
from torch import Tensor

from dclk.core.fitted_model import FittedModel
from dclk.estimators import enforcement
from dclk.estimators.refitting.changes import list_changes
from dclk.estimators.refitting.demands import Demands
from dclk.estimators.refitting.edit_statements import EditStatements
from dclk.estimators.refitting.job import Job
from dclk.estimators.refitting.relabelling import FreshFit, Relabelled, Relabelling
from dclk.estimators.refitting.terrain import Terrain
from dclk.features.embedding import embed
from dclk.training.fingerprint import Task
from dclk.training.run import Run
from dclk.training.saved_graph import builder_for
from dclk_compiler.solving.decoding import Decoding
from dclk_compiler.solving.problem import Ints
from dclk_runtime.circuits.circuits import Circuits
from dclk_runtime.circuits.formula import In
from dclk_runtime.circuits.merging.splicing import plain_shape
from dclk_runtime.errors import DclkWarning
from dclk_runtime.strings import Strings

_TAUGHT_ROWS = 4096  # beside the moved ones


@dataclass(frozen=True, eq=False)
class Lesson:
    """What the new model is to learn."""

    labels: Ints
    moved: Ints  # the rows that someone put in their clusters
    terrain: Terrain
    earlier: FittedModel | None  # unless the start was only labels


class Refitter:
    """The part of `Estimator` that applies edits to a start."""

    enforce: bool
    ids_: list[str] | None
    decoding_: Decoding | None
    changes_: pa.Table | None

    def _refit(self, job: Job, run: Run) -> str:
        """Returns a warning that may be empty."""
        assert job.edits is not None
        _warn_of_lost_rules(job.edits, job.task)
        relabelling, result = self._relabel(job, run, self._fresh_fit(job.task, run))
        task = job.task
        start = relabelling.start
        edits = relabelling.edits
        lesson = Lesson(result.labels, edits.moved_rows, relabelling.terrain, start.model)
        logits = self._learn(task, lesson, run)

        assert task.circuits is not None
        unproven = Decoding(result.labels, optimal=False, violated=[])
        decoding = enforcement.restate(unproven, task.circuits)
        names = relabelling.lineage.names(start, edits)
        self._keep_result(replace(task, init=None), logits, decoding, names)
        self.changes_ = list_changes(start, result.labels, result.reasons, self.ids_)
        return result.warning

    def _relabel(
        self, job: Job, run: Run, fresh_fit: FreshFit | None = None
    ) -> tuple[Relabelling, Relabelled]:
        assert job.start is not None
        assert job.edits is not None
        assert job.lineage is not None
        assert job.task.circuits is not None
        demands = Demands.of(job.task.circuits)
        with self._training(job.task, run):
            relabelling = Relabelling(
                *(job.start, job.edits, job.lineage, demands),
                terrain=self._survey(job.task, demands.rules, run),
                ids=self.ids_,
                enforces=self.enforce,
                sets_outliers_aside=bool(getattr(self, "outliers", False)),
                fresh_fit=fresh_fit,
            )
            return relabelling, run.team.decided(relabelling.run)

    def _survey(self, task: Task, rules: Circuits | None, run: Run) -> Terrain:
        X = task.X
        seed = run.reseed()
        vectors = X.reshape(len(X), -1) if X.ndim > 2 else X
        rows = embed(vectors, task.k, seed, builder_for(run))
        return Terrain(rows, task.k, seed, shows_likeness=X.ndim == 2)

    def _fresh_fit(self, task: Task, run: Run) -> FreshFit | None:
        """None where the refit trains anyway, and a second training would cost too much."""
        return None

    def _learn(self, task: Task, lesson: Lesson, run: Run) -> Tensor:
        """Set the fitted attributes, and return the logits. By default it trains on the labels."""
        borrowed = self._learning_settings(lesson.earlier)
        own = {name: getattr(self, name) for name in borrowed}
        vars(self).update(borrowed)
        logits = self._run_training(replace(task, init=lesson.labels), _pins(lesson, task.k), run)
        vars(self).update(own)
        return logits

    def _learning_settings(self, earlier: FittedModel | None) -> dict[str, object]:
        """Those that differ in a refit, which knows the sizes and may have a trained network."""
        return {}

    def _training(self, task: Task, run: Run) -> AbstractContextManager[None]:
        raise NotImplementedError

    def _run_training(self, task: Task, circuits: Circuits | None, run: Run) -> Tensor:
        raise NotImplementedError

    def _keep_result(
        self, task: Task, logits: Tensor, decoding: Decoding | None, names: list[str]
    ) -> None:
        raise NotImplementedError


def _warn_of_lost_rules(edits: EditStatements, task: Task) -> None:
    assert task.circuits is not None
    if edits.n_earlier_rules and len(task.circuits) == len(edits.circuits):
        warnings.warn(
            f"{edits.file} was made under rules, but this fit is given none, and may break them"
            "\nhelp: give them again beside the edits; or start from the model, which holds them",
            DclkWarning,
            stacklevel=5,
        )


def _pins(lesson: Lesson, k: int) -> Circuits:
    """`In(row, its cluster)`, for a sample and for the moved rows."""
    labels = lesson.labels
    drawn = np.random.default_rng(0).permutation(len(labels))[:_TAUGHT_ROWS]
    rows = np.union1d(drawn, lesson.moved)
    clusters, shape_of = np.unique(labels[rows], return_inverse=True)
    shapes = map(partial(plain_shape, k=k), (In((0,), (j,)) for j in clusters.tolist()))
    return Circuits(
        n_clusters=k,
        n_points=len(labels),
        ids=None,
        shapes=tuple(filter(None, shapes)),
        rows=rows.astype(np.int32),
        shape_of=shape_of.astype(np.int32),
        weights=np.ones(len(rows)),
        confidences=np.ones(len(rows)),
        lines=np.zeros(len(rows), np.int32),
        names=Strings.blank(len(rows)),
        texts=Strings.blank(len(rows)),
    )
