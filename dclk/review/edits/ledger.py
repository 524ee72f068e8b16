"""The edits so far, and the reasons for which one more is refused.

templates/edits.js does the same in the report, and a test keeps the two alike.
"""

import re
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from dclk.review.edits.ground import Ground
from dclk_compiler.solving.problem import Ints
from dclk_runtime.circuits.merging.classes import quote
from dclk_runtime.circuits.statement_table import MAX_CLUSTERS
from dclk_runtime.circuits.truth import OUTLIER
from dclk_runtime.errors import DclkError, counted

_BLANK = " \t\n\r\xa0\u3000"
_UNPRINTABLE = re.compile("[\0-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff]")


@dataclass(eq=False)
class Ledger:
    """Clusters have the model's numbers. A merged one goes by the lowest of its members'."""

    ground: Ground
    roots: list[int]  # for each cluster, the one that it is merged into, or itself
    names: list[str]
    moves: dict[int, int] = field(default_factory=dict)  # each row's cluster
    splits: dict[int, int] = field(default_factory=dict)  # each cluster's number of parts
    locked: set[int] = field(default_factory=set)
    answers: dict[tuple[int, int], bool] = field(default_factory=dict)
    ties: list[list[int]] = field(default_factory=list)  # of earlier rounds
    others: list[str] = field(default_factory=list)

    @classmethod
    def blank(cls, ground: Ground) -> Self:
        model = ground.model
        return cls(ground, list(range(model.n_clusters_)), list(model._given_names))

    @classmethod
    def carrying(cls, ground: Ground) -> Self:
        """With what the earlier rounds said."""
        carried = ground.carried
        return replace(
            cls.blank(ground),
            moves={row: int(ground.model.labels_[row]) for row in carried.moved},
            locked=set(carried.locked),
            answers={(first, second): same for first, second, same in carried.answers},
            ties=carried.ties,
            others=carried.others,
        )

    def copy(self) -> Self:
        changing = ("roots", "names", "moves", "splits", "locked", "answers")
        return replace(self, **{name: getattr(self, name).copy() for name in changing})

    def cluster_of(self, row: int) -> int:
        label = self.moves.get(row, int(self.ground.model.labels_[row]))
        return OUTLIER if label == OUTLIER else self.roots[label]

    def labels(self) -> Ints:
        labels = self.ground.model.labels_.copy()
        labels[list(self.moves)] = list(self.moves.values())
        return np.append(self.roots, OUTLIER)[labels]

    def unmoved(self, cluster: int) -> list[int]:
        rows = np.flatnonzero(self.ground.model.labels_ == cluster).tolist()
        return [row for row in rows if row not in self.moves]

    def title(self, row: int) -> str:
        ids = self.ground.model.ids_
        return f"row {row}" if ids is None else quote(ids[row])

    def move(self, rows: list[int], to: int) -> None:
        to = self.roots[to]
        for row in rows:
            if (now := self.cluster_of(row)) != to:
                self._require_unlocked(now, f"{self.title(row)} cannot leave it")
                self._require_unlocked(to, f"{self.title(row)} cannot join it")
            self.moves.pop(row, None)
            self.moves[row] = to
        for cluster in self.splits.keys() & self.ground.model.labels_[rows].tolist():
            self._require_rows_to_split(cluster)

    def merge(self, first: int, second: int) -> None:
        low, high = sorted((self.roots[first], self.roots[second]))
        if first == second:
            raise _refusal(f"cluster {first} cannot be merged with itself", "give two clusters")
        if low == high:
            return
        for cluster in (low, high):
            self._require_unlocked(cluster, "it cannot be merged")
            self._require_whole(cluster, "merged")
        self._require_free_name(high, f"merged into {low}")
        self.roots = [low if root == high else root for root in self.roots]
        self.names[low] = self.names[low] or self.names[high]
        self.names[high] = ""

    def split(self, cluster: int, into: int) -> None:
        cluster = self.roots[cluster]
        self._require_unlocked(cluster, "it cannot be split")
        if self.roots.count(cluster) > 1:
            raise _refusal(
                f"cluster {cluster} is merged by these edits, so it cannot be split too",
                "refit first, and split it in the next round",
            )
        if into < 2:
            raise _refusal(f"a cluster cannot be split into {into}", "ask for 2 parts or more")
        self.splits[cluster] = into
        self._require_rows_to_split(cluster)
        if self.k > MAX_CLUSTERS:
            raise _refusal(f"there can be at most {MAX_CLUSTERS:,} clusters", "ask for fewer parts")

    def lock(self, cluster: int) -> None:
        self._require_whole(self.roots[cluster], "locked")
        self.locked.add(self.roots[cluster])

    def unlock(self, cluster: int) -> None:
        if self.roots[cluster] not in self.locked:
            raise _refusal(f"cluster {cluster} is not locked", "check its number")
        self.locked.remove(self.roots[cluster])

    def rename(self, cluster: int, name: str) -> None:
        cluster = self.roots[cluster]
        if not (name := name.strip(_BLANK)).strip() or _UNPRINTABLE.search(name):
            raise _refusal("a cluster's name must be one line of text", "write a word or a phrase")
        if name == self.names[cluster]:
            return
        if name in self.names:
            raise _refusal(
                f"cluster {self.names.index(name)} is already called {quote(name)}",
                "choose another name, or merge the two",
            )
        self._require_free_name(cluster, "renamed")
        self.names[cluster] = name

    def answer(self, first: int, second: int, same: bool) -> None:
        if first == second:
            raise _refusal(f"{self.title(first)} is both rows of the pair", "give two rows")
        pair = min(first, second), max(first, second)
        self.answers.pop(pair, None)
        self.answers[pair] = same

    @property
    def k(self) -> int:
        return len(set(self.roots)) + sum(self.splits.values()) - len(self.splits)

    def counts(self) -> dict[str, int]:
        return {
            "move": len(self.moves),
            "merge": len(self.roots) - len(set(self.roots)),
            "split": len(self.splits),
            "lock": len(self.locked),
            "rename": len(set(self.names) - {"", *self.ground.model._given_names}),
            "answer": len(self.answers),
        }

    def summary(self) -> str:
        parts = (counted(count, noun) for noun, count in self.counts().items() if count)
        return ", ".join(parts) or "none"

    def check_answers(self) -> None:
        """Against what the other edits settle directly. The refit finds any longer conflict."""
        for pair, same in self.answers.items():
            if not same:
                self._require_unmerged(*pair)
            clusters = [self.cluster_of(row) for row in pair]
            is_locked = [cluster in self.locked for cluster in clusters]
            is_moved = [row in self.moves for row in pair]
            are_fixed = all(map(max, is_locked, is_moved))
            if clusters[0] != clusters[1]:
                clashes = same and (are_fixed or any(is_locked))
            else:
                clashes = not same and are_fixed and clusters[0] not in self.splits
            if clashes:
                causes = [
                    f"{self.title(row)} is {'locked in' if lock else 'moved to'} cluster {cluster}"
                    for row, cluster, lock, moved in zip(
                        pair, clusters, is_locked, is_moved, strict=True
                    )
                    if lock or moved
                ]
                raise _refusal(
                    f"{' and '.join(map(self.title, pair))} are answered to be "
                    f"{'together' if same else 'apart'}, but {', and '.join(causes)}",
                    "change the answer, move both rows, or unlock",
                )

    def _require_unmerged(self, first: int, second: int) -> None:
        one, other = self.ground.model.labels_[[first, second]].tolist()
        if one == other or OUTLIER in (one, other) or self.roots[one] != self.roots[other]:
            return
        if self.cluster_of(first) == self.cluster_of(second):
            raise _refusal(
                f"{self.title(first)} and {self.title(second)} are answered to be apart, but their "
                f"clusters, {one} and {other}, are merged",
                "change the answer, or first move one of the two rows to another cluster",
            )

    def _require_unlocked(self, cluster: int, consequence: str) -> None:
        if cluster in self.locked:
            raise _refusal(f"cluster {cluster} is locked, so {consequence}", "unlock it first")

    def _require_whole(self, cluster: int, verb: str) -> None:
        if cluster in self.splits:
            raise _refusal(
                f"cluster {cluster} is split by these edits, so it cannot be {verb} too",
                "refit first, and edit its parts in the next round",
            )

    def _require_rows_to_split(self, cluster: int) -> None:
        if (size := len(self.unmoved(cluster))) < self.splits[cluster]:
            raise _refusal(
                f"cluster {cluster} has {counted(size, 'row')} that no edit places, too few to "
                f"split into {self.splits[cluster]}",
                "ask for fewer parts",
            )

    def _require_free_name(self, cluster: int, verb: str) -> None:
        name = self.names[cluster]
        if (file := self.ground.rule_names.get(name)) is not None:
            raise _refusal(
                f"cluster {cluster} is {quote(name)} in {file}, so it cannot be {verb}",
                "change the name in the rules, and fit again",
            )


def _refusal(message: str, advice: str) -> DclkError:
    return DclkError(f"{message}\nhelp: {advice}")
