"""Reads the rows and the clusters that a caller of `Edits` speaks of."""

import numbers
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TypeGuard

import numpy as np

from dclk.estimators.base import Estimator
from dclk_grammar.diagnostics import closest
from dclk_runtime.circuits.merging.classes import quote
from dclk_runtime.errors import DclkError
from dclk_runtime.ids import Suggestions, clash_with_ids, index_ids

Row = int | str
Cluster = int | str


def is_whole(value: object) -> TypeGuard[int]:
    return isinstance(value, numbers.Integral) and not isinstance(value, bool)


@dataclass(frozen=True, eq=False)
class References:
    model: Estimator

    def rows(self, rows: Row | Iterable[Row]) -> list[int]:
        rows = rows.tolist() if hasattr(rows, "tolist") else rows
        given = [rows] if isinstance(rows, str) or not isinstance(rows, Iterable) else list(rows)
        is_mask = all(isinstance(each, bool | np.bool_) for each in given)
        if is_mask and len(given) == len(self.model.labels_):
            return [row for row, chosen in enumerate(given) if chosen]
        positions = np.array(list(filter(is_whole, given)))
        if self._row_of and (clash := clash_with_ids(positions, self._row_of)):
            raise DclkError(
                f"{clash[0]} could be row {clash[0]}, or the id of row {clash[1]}"
                f'\nhelp: give an id as text, such as "{clash[0]}" or model.ids_[{clash[0]}]'
            )
        return list(map(self._row, given))

    def cluster(self, cluster: Cluster, new_names: Sequence[str]) -> int:
        k = self.model.n_clusters_
        if is_whole(cluster) and 0 <= cluster < k:
            return int(cluster)
        advice = f"its clusters are 0 to {k - 1}"
        if not isinstance(cluster, str):
            raise DclkError(f"the model has no cluster {cluster}\nhelp: {advice}")
        named = [*enumerate(self.model.cluster_names_), *enumerate(new_names)]
        numbers = {name: number for number, name in named if name}
        if cluster not in numbers:
            if not cluster.isdecimal() and (guess := closest(cluster, numbers)):
                advice = f"did you mean {quote(guess)}?"
            raise DclkError(f"the model has no cluster {quote(cluster)}\nhelp: {advice}")
        return numbers[cluster]

    @cached_property
    def _row_of(self) -> dict[str, int]:
        return {} if self.model.ids_ is None else index_ids(self.model.ids_)

    def _row(self, row: object) -> int:
        n_rows = len(self.model.labels_)
        if is_whole(row) and 0 <= row < n_rows:
            return int(row)
        if not isinstance(row, str):
            raise DclkError(f"the model has no row {row}\nhelp: its rows are 0 to {n_rows - 1}")
        if row in self._row_of:
            return self._row_of[row]
        advice = "it was fitted without ids, so give the row's number"
        if self._row_of:
            advice = Suggestions(self._row_of).advice(row)
        raise DclkError(f"the model has no row with the id {quote(row)}\nhelp: {advice}")
