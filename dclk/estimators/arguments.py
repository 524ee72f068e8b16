"""Reads the arguments of `fit`: the data, the constraints, and the number of clusters."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from dclk.core.classes import Classes
from dclk.core.matrix import Matrix
from dclk.data.frames import unpack
from dclk.data.options import Options
from dclk.data.reading import Data, Origin
from dclk.estimators import checks, cluster_count, partial_labels
from dclk.estimators.cluster_count import OpenTask
from dclk.estimators.constraints import (
    Constraints,
    Opened,
    Source,
    gather,
    known_ids,
    left_open,
    open_all,
    rule_columns,
    shared_clusters,
    spell_count,
    wants_joint,
)
from dclk.estimators.constraints.given_rules import GivenRules, Pairs, separate_edits
from dclk.estimators.constraints.tables import source_errors_first, table_for
from dclk.estimators.prediction import Predictor
from dclk.estimators.refitting.edit_statements import EditStatements
from dclk.estimators.refitting.job import Gather, Job, check_asked_clusters, edited_job, outline
from dclk.training.fingerprint import Task
from dclk.training.starts.warm_start import Start, check_room, read_start
from dclk_compiler.combining import with_loose_classes, with_numbers
from dclk_compiler.point_arrays import as_array
from dclk_runtime.circuits.circuits import Circuits
from dclk_runtime.circuits.statement_table import MAX_CLUSTERS
from dclk_runtime.errors import DclkError, counted
from dclk_runtime.ids import index_ids

DEFAULT_CLUSTERS = 8  # as in scikit-learn's KMeans


class ArgumentReader(Predictor):
    """The part of `Estimator` that turns the arguments of `fit` into a `Job`."""

    _CHOOSES_K: ClassVar[bool] = False  # whether it has `_rank_cluster_counts`

    n_clusters: int | str | tuple[int, int] | None
    ids_: list[str] | None
    _rules: GivenRules | None = None  # None where only `circuits_` is known

    def _read(
        self,
        X: ArrayLike | Data,
        y: object,
        constraints: Constraints | None,
        must_link: ArrayLike | None,
        cannot_link: ArrayLike | None,
        ids: Iterable[object] | None,
        init: ArrayLike | Start | None,
        labels: ArrayLike | Classes | None,
    ) -> Job:
        """From the arguments of `fit` to a checked matrix, circuits for its rows, and any k."""
        opened, edits = separate_edits(open_all(constraints))
        asked = self._asked_clusters(opened) if edits is None else self.n_clusters
        given = self._unpack(X, ids, labels, opened)
        matrix = self._check_data(given, reset=not self._resumes())
        self.layout_ = given.layout
        self.ids_ = given.ids
        n_rows = matrix.shape[0]
        checks.check_ignored(y, n_rows)

        start = None if init is None else read_start(init, given, n_rows)
        classes = None if labels is None else partial_labels.read_classes(labels, given, n_rows)
        links = [
            None if pairs is None else as_array(pairs, name, 2)
            for name, pairs in {"must_link": must_link, "cannot_link": cannot_link}.items()
        ]
        table = table_for(opened, given)
        gather_from = partial(
            gather,
            must_link=links[0],
            cannot_link=links[1],
            ids=given.ids,
            n_rows=n_rows,
            index=given.index,
            classes=classes,
            rename=partial(self._with_earlier_numbers, start is not None),
            table=table,
        )
        if edits is None:
            task = self._task(matrix, opened, gather_from, asked, start, classes)
            job = Job(task, start)
        else:
            statements = EditStatements.read(edits, given.ids, n_rows)
            edits = statements.source.without_comments()
            check_asked_clusters(asked, statements, start)
            self._cluster_count(statements.k)  # which a warm start cannot change
            outline_of = partial(outline, ids=given.ids, n_rows=n_rows, table=table)
            job = edited_job(matrix, opened, gather_from, outline_of, statements, start, classes)
        # A model is passed on, and what people remarked in their files need not be.
        kept = (each.without_comments() if isinstance(each, Source) else each for each in opened)
        parts = tuple(each for each in kept if isinstance(each, Source | Circuits))
        together, apart = (_rows_of(pairs, given.ids) for pairs in links)
        rules = GivenRules(parts, together, apart, classes, edits=edits)
        self._rules = rules if len(parts) == len(opened) else None
        return replace(job, blank_rows=given.blank_rows)

    def _task(
        self,
        matrix: Matrix,
        opened: Sequence[Opened],
        gather_from: Gather,
        asked: int | str | tuple[int, int] | None,
        start: Start | None,
        classes: Classes | None,
    ) -> Task:
        def gather_at(
            k: int | None, default: int | None = None, open_up_to: int | None = None
        ) -> Circuits | None:
            return gather_from(
                opened, n_clusters=k, default_clusters=default, open_up_to=open_up_to
            )

        n_rows = matrix.shape[0]
        earlier = start.labels if start else None
        implied = None if start is None or self._resumes() else start.k
        unknown = self._CHOOSES_K and (asked or shared_clusters(opened) or implied) is None
        if unknown or isinstance(asked, str | tuple | list):
            cluster_count.require_source(opened)
            most = int(asked[1]) if isinstance(asked, tuple | list) else MAX_CLUSTERS
            # 2 is the least k at which any pairs compile.
            statements = gather_at(2, open_up_to=most)
            bounds = cluster_count.find_bounds(asked, n_rows, statements, classes, earlier)
            return OpenTask(
                *(matrix, statements, bounds.high, earlier, classes),
                bounds=bounds,
                joint=wants_joint(opened),
                compile_at=gather_at,
            )

        asked = asked and int(asked)  # a NumPy integer cannot go to the compiler
        default = implied
        if classes is not None:
            default = self._clusters_for_classes(classes, asked or shared_clusters(opened), implied)
        circuits = gather_at(asked, default)

        k = self._cluster_count((asked or default) if circuits is None else circuits.n_clusters)
        if n_rows < k:
            raise DclkError(f"the data has {counted(n_rows, 'row')}, too few for {k} clusters")
        if earlier is not None:
            check_room(earlier, k, inferred=asked is None and k == implied)
        return Task(matrix, circuits, k, earlier, classes)

    def _asked_clusters(self, opened: Sequence[Opened]) -> int | str | tuple[int, int] | None:
        """`n_clusters`, or else what the source leaves open."""
        if self.n_clusters is not None or (found := left_open(opened)) is None:
            return self.n_clusters
        if self._resumes():
            return self.n_clusters_
        count, file = found
        if not self._CHOOSES_K:
            raise DclkError(
                f"{file} has `clusters {spell_count(count)}`, but {type(self).__name__} cannot "
                "choose the number of clusters\nhelp: give one with --clusters or n_clusters=; or "
                "use ConstrainedClustering, which is --method default"
            )
        return count

    def _unpack(
        self, X: object, ids: Iterable[object] | None, labels: object, opened: Sequence[Opened]
    ) -> Data:
        """The labels' column is no feature, but a rule may read it."""
        rules = rule_columns(opened)
        layout = self.layout_ if self._resumes() else None
        features = partial_labels.without_label_column(X, labels)
        whole = None if features is X else X
        metric = getattr(self, "metric", "auto")
        with source_errors_first(opened, ids, whole):
            given = unpack(
                features, ids, layout, known_ids(opened), rules, metric=metric, verbose=self.verbose
            )
        return given if whole is None else replace(given, origin=Origin(whole, Options()))

    def _with_earlier_numbers(self, has_init: bool, part: Circuits, given: Opened) -> Circuits:
        """Imported classes leave the numbers to an `init`, as those of `labels=` do.

        In a warm start, a name stays with its cluster, unless the rules number either otherwise.
        """
        if has_init and isinstance(given, Source) and given.is_import:
            return with_loose_classes(part)
        if not self._resumes() or part.n_clusters != self.n_clusters_:
            return part
        fixed = [each for each in part.cluster_names if each.is_fixed]
        taken = {key for each in fixed for key in (each.name, each.number)}
        earlier = {n: j for j, n in enumerate(self._given_names) if n and taken.isdisjoint((n, j))}
        return with_numbers(part, earlier, "the earlier fit")

    def _clusters_for_classes(self, classes: Classes, given: int | None, least: int | None) -> int:
        """k beside `labels=`. `given` is that of `n_clusters` or the constraints."""
        if given is not None or self._resumes():
            k = self._cluster_count(given)
        else:
            k = partial_labels.clusters_for(classes, least)
        partial_labels.check_enough_clusters(classes, k)
        partial_labels.warn_of_slips(classes)
        return k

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


def _rows_of(pairs: NDArray[np.generic] | None, ids: list[str] | None) -> Pairs | None:
    """Of pairs that have been checked."""
    if pairs is None or ids is None or pairs.dtype != object:
        return None if pairs is None else pairs.astype(np.int64)
    row_of = index_ids(ids)
    return np.array([row_of[str(name)] for name in pairs.flat], np.int64).reshape(-1, 2)
