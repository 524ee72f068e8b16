"""Which of the new clusters each earlier one becomes. The edits' ties say so."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from dclk.estimators.refitting.edit_statements import EditStatements
from dclk.training.starts.warm_start import Start
from dclk_compiler.solving.problem import Flags, Ints
from dclk_runtime.errors import DclkError, counted


@dataclass(frozen=True, eq=False)
class Lineage:
    heirs: dict[int, list[int]]  # several for one that is split, of which the first succeeds it

    @classmethod
    def of(cls, start: Start, edits: EditStatements) -> Self:
        tied: dict[int, set[int]] = {}
        for tie in edits.ties:
            for cluster in _clusters_meant(start.labels[tie.rows], len(tie.clusters)):
                tied.setdefault(cluster, set()).update(tie.clusters)
        heirs = {old: sorted(new, key=lambda j: (j != old, j)) for old, new in tied.items()}
        taken = {j for new in tied.values() for j in new}
        heirs |= {j: [j] for j in range(edits.k) if j not in taken and j not in tied}

        unmoved = np.ones(len(start.labels), np.bool_)
        unmoved[edits.moved_rows] = False
        clusters = np.unique(start.labels[unmoved & (start.labels >= 0)]).tolist()
        homeless = [cluster for cluster in clusters if cluster not in heirs]
        taken = {j for old in (*clusters, *tied) for j in heirs.get(old, ())}
        free = [j for j in range(edits.k) if j not in taken]
        if len(free) < len(homeless):
            raise DclkError(
                f"{edits.file} is for {counted(edits.k, 'cluster')}, and leaves none for cluster "
                f"{homeless[len(free)]} of the earlier labels"
                "\nhelp: start from the labels or the model on which the edits were made"
            )
        return cls(heirs | {old: [new] for old, new in zip(homeless, free, strict=False)})

    @property
    def splits(self) -> dict[int, list[int]]:
        return {old: new for old, new in self.heirs.items() if len(new) > 1}

    @property
    def renumbered(self) -> dict[int, int]:
        """The clusters whose number changes, by a merge or to fill the gap that one leaves."""
        return {old: new[0] for old, new in sorted(self.heirs.items()) if new[0] != old}

    @cached_property
    def absorbed(self) -> dict[int, int]:
        """Each cluster that is merged into an earlier one of a lower number, with that."""
        first_for: dict[int, int] = {}
        firsts = {j: first_for.setdefault(self.heirs[j][0], j) for j in sorted(self.heirs)}
        return {cluster: first for cluster, first in firsts.items() if first != cluster}

    def renumber(self, labels: Ints) -> Ints:
        """An outlier stays -1, and so does a row of a cluster that is gone."""
        numbers = np.full(max([labels.max(), *self.heirs]) + 2, -1)
        numbers[list(self.heirs)] = [new[0] for new in self.heirs.values()]
        return numbers[labels]

    def is_absorbed(self, labels: Ints) -> Flags:
        return np.isin(labels, list(self.absorbed))

    def names(self, start: Start, edits: EditStatements) -> list[str]:
        """A cluster keeps its name, unless the edits give it another, or give that to another."""
        given = edits.circuits.named_clusters
        names = [""] * edits.k
        for old, name in reversed(start.names.items()):
            if old in self.heirs and name not in given:
                names[self.heirs[old][0]] = name
        for name, number in given.items():
            names[number] = name
        return names


def _clusters_meant(labels: Ints, n_targets: int) -> list[int]:
    """That of most of a tie's rows. The labels may be those after a split, and show its parts."""
    counts = Counter(labels[labels >= 0].tolist())
    if n_targets > 1 and len(counts) >= n_targets:
        return []
    return [cluster for cluster, _ in counts.most_common(1)]
