"""What a model was given, said again for the rows as they are now."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Self, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from dclk.core.classes import Classes
from dclk.data.frames import unpack
from dclk.data.names import listed
from dclk.data.reading import Data
from dclk.estimators.base import Estimator
from dclk.estimators.constraints import Opened, Source, rule_columns, title_of
from dclk.estimators.constraints.given_rules import GivenRules, Pairs
from dclk.estimators.constraints.tables import table_for
from dclk.review.fitted_data import reassign
from dclk.training.starts.warm_start import Start
from dclk.training.thread_limits import limited_threads
from dclk_compiler.pipeline import compile_source
from dclk_compiler.solving.problem import Ints
from dclk_runtime.circuits.circuits import Circuits
from dclk_runtime.errors import DclkError, counted
from dclk_runtime.ids import index_ids
from dclk_runtime.strings import Strings

_Value = TypeVar("_Value", bound=np.generic)

_CHECKED_ROWS = 100  # by which rows without ids are told to be in their order


@dataclass(frozen=True, eq=False)
class EarlierFit:
    model: Estimator
    data: Data
    row_now: Ints  # for each of the model's rows, or -1 if it is gone

    @classmethod
    def read(cls, model: Estimator, X: object, ids: Iterable[object] | None) -> Self:
        """A table is read as the model's was, unless it has been read already."""
        layout = None if isinstance(X, Data) and X.layout else model.layout_
        columns = rule_columns(rules_of(model).parts)
        return cls.of(model, unpack(X, ids, layout, model.ids_, columns, verbose=model.verbose))

    @classmethod
    def of(cls, model: Estimator, data: Data, *, checked: bool = True) -> Self:
        """Rows are matched by id. Without ids they must be as they were, with any new ones last.

        Unless that is to be `checked`, as many rows will do, whatever their columns.
        """
        if model.ids_ is not None and data.ids is not None:
            row_of = index_ids(data.ids)
            row_now = np.array([row_of.get(name, -1) for name in model.ids_], np.int64)
            if (row_now < 0).all():
                raise DclkError(
                    f"the data has none of the model's ids: it starts with {listed(data.ids[:3])}, "
                    f"and the model with {listed(model.ids_[:3])}\nhelp: give the same ids"
                )
            return cls(model, data, row_now)
        if checked or np.shape(data.X)[0] != len(model.labels_):
            _require_same_order(model, data)
        ids = data.ids or model.ids_
        return cls(model, replace(data, ids=ids), np.arange(len(model.labels_)))

    @cached_property
    def n_rows(self) -> int:
        return len(self.data.ids) if self.data.ids else int(np.shape(self.data.X)[0])

    def start(self) -> Start:
        model = self.model
        known = self._carry(np.ones(len(model.labels_), np.bool_), False)
        names = {cluster: name for cluster, name in enumerate(model._given_names) if name}
        return Start(self._carry(model.labels_, -1), known, names, model)

    def arguments(self, edits: Source, given: Mapping[str, object]) -> dict[str, object]:
        """For `fit`: those that are `given` and not None, and else the model's own."""
        own: dict[str, Callable[[], object]] = {
            "constraints": lambda: [*self._constraints(), edits],
            "must_link": partial(self._pairs, rules_of(self.model).must_link),
            "cannot_link": partial(self._pairs, rules_of(self.model).cannot_link),
            "labels": self._classes,
            "init": self.start,
        }
        if rules_of(self.model).weights is not None:
            own["sample_weight"] = self._weights
        present = {name: value for name, value in given.items() if value is not None}
        return {name: find() for name, find in own.items() if name not in present} | present

    def _constraints(self) -> list[Opened]:
        return [
            self._relocate(part) if isinstance(part, Circuits) else self._check_numbers(part)
            for part in rules_of(self.model).parts
        ]

    def _classes(self) -> Classes | None:
        if (classes := rules_of(self.model).classes) is None:
            return None
        names = [*classes.names, ""]
        return Classes.from_names([names[place] for place in self._carry(classes.class_of, -1)])

    def _weights(self) -> NDArray[np.float64]:
        weights = rules_of(self.model).weights
        assert weights is not None
        if self._n_new:
            raise DclkError(
                f"the model has sample weights, but none for {counted(self._n_new, 'new row')}"
                "\nhelp: give sample_weight= or --weight-column"
            )
        return self._carry(weights, 0)

    @property
    def _n_new(self) -> int:
        return self.n_rows - int(np.count_nonzero(self.row_now >= 0))

    def _carry(self, values: NDArray[_Value], fill: int) -> NDArray[_Value]:
        """One for each of the data's rows, from one for each of the model's."""
        carried = np.full(self.n_rows + 1, fill, values.dtype)  # the last is for rows that are gone
        carried[self.row_now] = values
        return carried[:-1]

    def _pairs(self, pairs: Pairs | None) -> ArrayLike | None:
        """A pair that has lost a row says nothing."""
        if pairs is None:
            return None
        rows = self.row_now[pairs]
        rows = rows[(rows >= 0).all(1)]
        return rows if self.data.ids is None else np.array(self.data.ids, object)[rows]

    def _relocate(self, circuits: Circuits) -> Circuits:
        model = self.model
        if circuits.ids is not None and model.ids_ is not None:
            circuits = circuits.match_ids(model.ids_)
        rows = self.row_now[circuits.rows].astype(np.int32)
        is_on_all = (np.diff(circuits.offsets) == len(self.row_now)).any()
        if self._n_new and (circuits.columns or is_on_all):
            raise DclkError(
                f"{title_of(circuits)} were compiled for the model's rows, and would leave out "
                f"{counted(self._n_new, 'new row')}\nhelp: give `fit` their `.dclk` source, with "
                "the edits' file and init="
            )
        if (rows < 0).any():
            assert model.ids_ is not None
            raise DclkError(
                f"the data has no id {model.ids_[circuits.rows[rows.argmin()]]!r}, which "
                f"{title_of(circuits)} use\nhelp: give `fit` rules for these rows, with the edits' "
                "file and init="
            )
        joint = circuits.joint
        if joint is not None:
            joint = replace(joint, rows=self.row_now[joint.rows].astype(np.int32))
        ids = None if self.data.ids is None else Strings.pack(self.data.ids)
        return replace(circuits, rows=rows, ids=ids, n_points=self.n_rows, joint=joint)

    def _check_numbers(self, source: Source) -> Source:
        """A row's number in the source would come to mean another row."""
        if np.array_equal(self.row_now, np.arange(len(self.row_now))):
            return source
        table = table_for([source], self.data)
        refuse = partial(self._refuse_moved_rows, source)
        given = source.text, source.file, 2, self.n_rows, self.data.ids
        compile_source(*given, data=table, outline=True, check_written=refuse)
        return source

    def _refuse_moved_rows(
        self, source: Source, circuits: Circuits, written: NDArray[np.int32]
    ) -> None:
        if not circuits.columns:
            widths = np.diff(circuits.offsets)
            written = circuits.rows[np.repeat(widths < self.n_rows, widths)]
        written = written[written < len(self.row_now)]
        if len(moved := written[self.row_now[written] != written]):
            raise DclkError(
                f"{source.file} names row {moved[0]} by its number, and that row has another place "
                "now\nhelp: give the rows in the model's order, with any new ones last"
            )


def rules_of(model: Estimator) -> GivenRules:
    """An old model file holds only its circuits."""
    return model._rules or GivenRules((model.circuits_,) if model.circuits_ else ())


def _require_same_order(model: Estimator, data: Data) -> None:
    matrix = model._new_rows(data)
    fitted = len(model.labels_)
    if matrix.shape[0] < fitted or (model.ids_ and matrix.shape[0] > fitted):
        raise DclkError(
            f"the data has {counted(matrix.shape[0], 'row')} and the model had {fitted:,}, and "
            "without ids on both sides they cannot be matched\nhelp: give the rows' ids, to the "
            "first fit too; or keep the rows as they were, with any new ones last"
        )
    rows = np.unique(np.linspace(0, fitted - 1, _CHECKED_ROWS).astype(np.int64))
    try:
        with limited_threads():
            reassign(model, matrix, rows)
    except DclkError as error:
        cause = str(error).partition("\nhelp:")[0]
        advice = "give the rows as they were, with any new ones last; or match them by id"
        raise DclkError(f"{cause}\nhelp: {advice}") from None
