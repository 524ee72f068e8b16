"""Writes a ledger as `.dclk` source. templates/edits.js writes the same text."""

import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice

import numpy as np

from dclk.estimators.constraints.opening import EDITS_OPENING
from dclk.estimators.refitting.edit_statements import TALLY
from dclk.estimators.refitting.gone_rows import HOLDS
from dclk.review.edits.ground import Ground
from dclk.review.edits.ledger import Ledger
from dclk_runtime.circuits.merging.classes import quote

_HEADING = (
    f"{EDITS_OPENING}, for `dclkc fit DATA [RULES] THIS_FILE --init LABELS`.\n"
    "# Clusters have the numbers that they will have afterwards. `keep`, `merge` and `split` tie\n"
    "# each number to typical rows, and the rest of those rows' cluster goes with them."
)
_EXEMPLARS = 3
_UNSEEN = re.compile("[\x7f-\xa0\u200b-\u200f\u2028-\u202f\u2060-\u206f\ufeff]")


def heading(ground: Ground) -> str:
    if not len(held := ground.rules_held):
        return _HEADING
    return f"{_HEADING}\n{TALLY.format(len(held), np.count_nonzero(~held))}"


def write_source(ledger: Ledger) -> str:
    return _Writer(ledger).source()


class _Writer:
    def __init__(self, ledger: Ledger) -> None:
        self.ledger = ledger
        self.ground = ledger.ground
        self.model = ledger.ground.model
        self.labels = ledger.labels()
        self.numbers = _new_numbers(ledger)
        judged = {*ledger.moves, *chain.from_iterable(ledger.answers)}
        self.unsettled = set(map(self._household, judged))

    def source(self) -> str:
        ledger = self.ledger
        names = [
            f"names {_quote(name)} = {self.numbers[cluster][0]}"
            for cluster, name in enumerate(ledger.names)
            if name
        ]
        moves = [self._move(row, to) for row, to in ledger.moves.items()]
        answers = [self._answer(*pair, same) for pair, same in ledger.answers.items()]
        opening = [heading(self.ground), f"clusters {ledger.k}"]
        blocks = opening, names, moves, answers, ledger.others, [*self._ties()], [*self._locks()]
        return "\n\n".join("\n".join(block) for block in blocks if block) + "\n"

    def _move(self, row: int, to: int) -> str:
        holds = self.model.labels_[row] == to
        return f"move: {self._pin([row], self._targets(to))}{HOLDS if holds else ''}"

    def _answer(self, first: int, second: int, same: bool) -> str:
        holds = (self.model.labels_[first] == self.model.labels_[second]) == same
        verdict = f"{'Together' if same else 'Apart'}({self._point(first)}, {self._point(second)})"
        return f"answer: {verdict}{HOLDS if holds else ''}"

    def _ties(self) -> Iterator[str]:
        ledger = self.ledger
        labels = self.model.labels_
        touched = {*ledger.locked, *ledger.moves.values(), *labels[list(ledger.moves)].tolist()}
        for cluster, root in enumerate(ledger.roots):
            targets = self._targets(cluster)
            if cluster in ledger.splits:
                yield from self._split(cluster, targets)
                continue
            role = "merge" if ledger.roots.count(root) > 1 else "keep"
            is_needed = role == "merge" or targets != [cluster]
            is_renamed = ledger.names[cluster] != self.model._given_names[cluster]
            earlier = (tie for tie in ledger.ties if labels[tie[0]] == cluster)
            ties = [rows for tie in earlier if (rows := list(filter(self._is_settled, tie)))]
            if not ties and (is_needed or is_renamed or cluster in touched):
                ties = [self._exemplars(cluster, is_needed)]
            remark = "" if targets == [cluster] else f"  # was {cluster}"
            yield from (f"{role}: {self._pin(rows, targets)}{remark}" for rows in ties if rows)

    def _exemplars(self, cluster: int, is_needed: bool) -> list[int]:
        unmoved = self.ledger.unmoved(cluster)
        rows = dict.fromkeys([*self.ground.typical[cluster], *unmoved])
        settled = list(islice(filter(self._is_settled, rows), _EXEMPLARS))
        return settled or (unmoved[:1] if is_needed else [])

    def _split(self, cluster: int, targets: list[int]) -> Iterator[str]:
        exemplars = self.ground.parts(cluster).get(len(targets))
        if exemplars and all(map(self._is_settled, exemplars)):
            for row, target in zip(exemplars, targets, strict=True):
                yield f"split: {self._pin([row], [target])}  # a part of {cluster}"
            return
        group = f"cluster{cluster}"
        yield f"group {group} = {self._set(self.ledger.unmoved(cluster))}"
        yield f"split: In({group}, {_braces(map(str, targets))})"
        yield from (f"split: size(1..) {group} in {target}" for target in targets)

    def _locks(self) -> Iterator[str]:
        if self.ledger.locked:
            everyone = range(len(self.labels))
            present = f"{{0..{everyone[-1]}}}" if self.model.ids_ is None else self._set(everyone)
            yield "# All of the model's rows. Only a newer one may join a locked cluster."
            yield f"group present = {present}"
        for cluster in sorted(self.ledger.locked):
            [number] = self.numbers[cluster]
            if rows := np.flatnonzero(self.labels == cluster).tolist():
                yield f"lock: {self._pin(rows, [number])}"
            yield f"lock: size({len(rows)}) present in {number}"

    def _targets(self, cluster: int) -> list[int]:
        return self.numbers[self.ledger.roots[cluster]]

    def _household(self, row: int) -> int:
        households = self.ground.households
        return row if households is None else int(households[row])

    def _is_settled(self, row: int) -> bool:
        """Whether no edit may move it, so that it can stand for its cluster."""
        return self._household(row) not in self.unsettled

    def _pin(self, rows: list[int], clusters: list[int]) -> str:
        points = self._point(rows[0]) if len(rows) == 1 else self._set(rows)
        where = clusters[0] if len(clusters) == 1 else _braces(map(str, clusters))
        return f"In({points}, {where})"

    def _set(self, rows: Iterable[int]) -> str:
        return _braces(map(self._point, rows))

    def _point(self, row: int) -> str:
        return str(row) if self.model.ids_ is None else _quote(self.model.ids_[row])


def _new_numbers(ledger: Ledger) -> dict[int, list[int]]:
    """For each cluster that is left. It keeps its own, if that is below the new k."""
    roots = sorted(set(ledger.roots))
    free = iter(sorted(set(range(ledger.k)).difference(roots)))
    numbers = {root: [root if root < ledger.k else next(free)] for root in roots}
    for root in roots:
        numbers[root] += islice(free, ledger.splits.get(root, 1) - 1)
    return numbers


def _braces(items: Iterable[str]) -> str:
    return f"{{{', '.join(items)}}}"


def _quote(text: str) -> str:
    """With escapes for what an editor would hide, or take for a line's end."""
    return _UNSEEN.sub(lambda found: f"\\u{ord(found[0]):04x}", quote(text))
