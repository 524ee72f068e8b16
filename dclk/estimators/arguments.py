"""Reads the arguments of `fit`: the data, the constraints, and the number of clusters."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import ClassVar

from numpy.typing import ArrayLike

from dclk.core.classes import Classes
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
from dclk.estimators.constraints.tables import source_errors_first, table_for
from dclk.estimators.prediction import Predictor
from dclk.training.fingerprint import Task
from dclk.training.starts.warm_start import check_room, checked_init
from dclk_compiler.combining import with_loose_classes, with_numbers
from dclk_runtime.circuits.circuits import Circuits
from dclk_runtime.circuits.statement_table import MAX_CLUSTERS
from dclk_runtime.errors import DclkError, counted

DEFAULT_CLUSTERS = 8  # as in scikit-learn's KMeans


class ArgumentReader(Predictor):
    """The part of `Estimator` that turns the arguments of `fit` into a `Task`."""

    _CHOOSES_K: ClassVar[bool] = False  # whether it has `_rank_cluster_counts`

    n_clusters: int | str | tuple[int, int] | None
    ids_: list[str] | None

    def _read(
        self,
        X: ArrayLike,
        y: object,
        constraints: Constraints | None,
        must_link: ArrayLike | None,
        cannot_link: ArrayLike | None,
        ids: Iterable[object] | None,
        init: ArrayLike | None,
        labels: ArrayLike | Classes | None,
    ) -> Task:
        """From the arguments of `fit` to a checked matrix, circuits for its rows, and any k."""
        opened = open_all(constraints)
        asked = self._asked_clusters(opened)
        given = self._unpack(X, ids, labels, opened)
        matrix = self._check_data(given, reset=not self._resumes())
        self.layout_ = given.layout
        self.ids_ = given.ids
        n_rows = matrix.shape[0]
        checks.check_ignored(y, n_rows)

        earlier = None if init is None else checked_init(init, given, n_rows)
        implied = None if earlier is None or self._resumes() else int(earlier.max()) + 1
        classes = None if labels is None else partial_labels.read_classes(labels, given, n_rows)
        gather_at = partial(
            gather,
            *(opened, must_link, cannot_link, given.ids, n_rows),
            index=given.index,
            classes=classes,
            rename=partial(self._with_earlier_numbers, earlier is not None),
            table=table_for(opened, given),
        )
        unknown = self._CHOOSES_K and (asked or shared_clusters(opened) or implied) is None
        if unknown or isinstance(asked, str | tuple | list):
            cluster_count.require_source(opened)
            most = int(asked[1]) if isinstance(asked, tuple | list) else MAX_CLUSTERS
            outline = gather_at(2, open_up_to=most)  # 2 is the least k at which any pairs compile
            bounds = cluster_count.find_bounds(asked, n_rows, outline, classes, earlier)
            return OpenTask(
                *(matrix, outline, bounds.high, earlier, classes),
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
        with source_errors_first(opened, ids, whole):
            given = unpack(features, ids, layout, known_ids(opened), rules)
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
