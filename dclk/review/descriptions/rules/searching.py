"""Searches for the few conditions that together pick out a cluster best, by their F1 score.

It adds one condition at a time, and then chooses each again in the light of the others. That
undoes the greed of the first choice, which had to keep out all other rows alone.
"""

import math
from collections.abc import Iterator, Sequence
from functools import reduce

import numpy as np

from dclk.review.descriptions.evidence import Partition, is_real
from dclk.review.descriptions.rules.conditions import Among, Bound, Condition, Missing
from dclk.review.descriptions.rules.thresholds import rounded
from dclk.review.descriptions.variables import MISSING, Coded, Flags, Measure, Values
from dclk.review.sample import Floats, Ints

FAITHFUL = 0.8  # the least precision, and the least recall

_MOST_LEVELS = 3  # in one condition
_GAIN = 0.03  # of the F1 score, that a further condition must bring
_LEVEL_GAIN = 0.005  # and that a further level must
_COLUMNS = 10  # that are tried for a cluster
_COUNTED_ROWS = 3000  # of a cluster, and of the others, in the choice of one condition
_FEWEST_ROWS = 4
_HOPEFUL = (0.0, 0.3, FAITHFUL - 0.05)  # the least score with one, two and three conditions
_CUTS = 5  # about as many independent tests as a search over a column's cuts amounts to

_Choice = tuple[float, Condition]  # with its score


def search_rules(columns: Sequence[Coded], partition: Partition) -> list[list[Condition]]:
    """For each cluster, its conditions. There are none where no rule comes near being faithful."""
    if not columns:
        return [[] for _ in range(partition.k)]
    scores = np.array([_separation(column, partition) for column in columns])
    found = []
    for cluster, size in enumerate(partition.sizes.tolist()):
        best = np.argsort(-scores[:, cluster], kind="stable")[:_COLUMNS]
        search = _Search([columns[place] for place in best], partition.labels == cluster)
        is_worthwhile = _FEWEST_ROWS <= size < len(partition.labels)
        found.append(search.run(len(columns) * _CUTS) if is_worthwhile else [])
    return found


def _separation(column: Coded, partition: Partition) -> Floats:
    """For each cluster, how far its codes are from the other rows', from 0 to 1."""
    own, others = (
        counts / np.maximum(counts.sum(1, keepdims=True), 1) for counts in partition.count(column)
    )
    if isinstance(column, Measure):
        return np.asarray(np.ptp(np.cumsum(own - others, 1), axis=1))
    return np.asarray(np.abs(own - others).sum(1) / 2)


class _Search:
    def __init__(self, columns: list[Coded], is_member: Flags) -> None:
        self.columns = columns
        self.is_member = is_member
        self.size = int(np.count_nonzero(is_member))

    def run(self, tests: int) -> list[Condition]:
        rules: list[list[Condition]] = [[]]
        for hopeful in _HOPEFUL:
            rules.append(self._revised([*rules[-1], self._best_beside(rules[-1])]))
            if not hopeful <= self._score(rules[-1]) <= 1 - _GAIN:
                break
        sound = (rule for rule in rules[1:] if self._score(rule) >= _HOPEFUL[-1])
        polished = [rule for rule in map(self._rounded, sound) if self._is_sound(rule, tests)]
        rule = max(polished, key=lambda each: self._score(each) - _GAIN * len(each), default=[])
        return sorted(rule, key=self._reading_order)

    def _revised(self, rule: list[Condition]) -> list[Condition]:
        score = self._score(rule)
        for _ in range(2 * (len(rule) - 1)):
            others = rule[1:]
            changed = [*others, self._best_beside(others)]
            if (changed_score := self._score(changed)) > score:
                rule, score = changed, changed_score
            else:
                rule = [*others, rule[0]]
        return rule

    def _rounded(self, rule: list[Condition]) -> list[Condition]:
        for _ in range(len(rule)):
            first, *others = rule
            if isinstance(first, Bound):
                first = rounded(first, self._rows(others), self.is_member)
            rule = [*others, first]
        return rule

    def _is_sound(self, rule: list[Condition], tests: int) -> bool:
        """Whether it is faithful, and each condition keeps out more rows than chance would."""
        hits, strays = self._count(rule)
        if hits < FAITHFUL * max(self.size, hits + strays):
            return False
        if 2 * strays > len(self.is_member) - self.size:  # any rule suits a cluster of most rows
            return False
        for condition in rule:
            own, others = self._count([each for each in rule if each is not condition])
            if not is_real(hits, own, strays, others, tests):
                return False
        return True

    def _reading_order(self, condition: Condition) -> tuple[int, bool]:
        is_upper = isinstance(condition, Bound) and not condition.is_lower
        return self.columns.index(condition.column), is_upper

    def _rows(self, rule: Sequence[Condition]) -> Flags:
        return reduce(np.logical_and, (each.rows for each in rule), np.ones_like(self.is_member))

    def _count(self, rule: Sequence[Condition]) -> tuple[int, int]:
        """The cluster's rows that meet it, and the others that do."""
        rows = self._rows(rule)
        hits = int(np.count_nonzero(rows & self.is_member))
        return hits, int(np.count_nonzero(rows)) - hits

    def _score(self, rule: Sequence[Condition]) -> float:
        hits, strays = self._count(rule)
        return float(2 * hits / (hits + strays + self.size))

    def _best_beside(self, rule: Sequence[Condition]) -> Condition:
        rows = self._rows(rule)
        parts = [_thinned(rows & self.is_member), _thinned(rows & ~self.is_member)]
        choices: list[_Choice] = []
        for column in self.columns:
            own, others = (
                weight * np.bincount(column.codes[places], minlength=column.n_codes)
                for places, weight in parts
            )
            choices += self._choices(column, own, others)
        return max(choices, key=lambda choice: choice[0])[1]

    def _choices(self, column: Coded, own: Values, others: Values) -> Iterator[_Choice]:
        """The best of each kind of condition. `own` and `others` count the rows with each code."""
        counts = np.stack([own, others])
        filled = counts[:, 1:]
        total = filled.sum(1, keepdims=True)
        yield self._scores(counts)[MISSING], Missing(column)
        yield self._scores(total)[0], Missing(column, is_negated=True)
        if filled.shape[1] < 2:
            return
        if isinstance(column, Measure):
            below = np.cumsum(filled[:, :-1], 1)
            for is_lower, scores in enumerate(map(self._scores, (below, total - below))):
                edge = float(column.edges[scores.argmax() + 1])
                yield scores.max(), Bound(column, edge, bool(is_lower))
        else:
            purest = np.argsort(-filled[0] / (filled.sum(0) + 1), kind="stable")[:_MOST_LEVELS]
            scores = self._scores(np.cumsum(filled[:, purest], 1))
            scores = scores - _LEVEL_GAIN * np.arange(len(scores))
            yield scores.max(), Among(column, tuple((purest[: scores.argmax() + 1] + 1).tolist()))
            scores = self._scores(total - filled) - _LEVEL_GAIN / 2
            yield scores.max(), Among(column, (int(scores.argmax()) + 1,), is_negated=True)

    def _scores(self, counts: Values) -> Values:
        """From (2, conditions): the cluster's rows that meet each, and the others that do."""
        return np.asarray(2 * counts[0] / (counts.sum(0) + self.size))


def _thinned(is_counted: Flags) -> tuple[Ints, float]:
    """Some of these rows, and how many each stands for."""
    rows = np.flatnonzero(is_counted)
    if len(rows) <= _COUNTED_ROWS:
        return rows, 1.0
    # Steps of the golden ratio fall in with no period of the table.
    spread = np.arange(_COUNTED_ROWS) * (math.sqrt(5) - 1) / 2 % 1
    return rows[(spread * len(rows)).astype(np.int64)], len(rows) / _COUNTED_ROWS
