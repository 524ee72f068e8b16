"""What a refit changed, in counts."""

from collections import Counter
from dataclasses import dataclass

import pyarrow as pa

_MOST_FLOWS = 60
_MOST_LISTED = 12  # rows; the page's script lists them all


@dataclass(frozen=True)
class Change:
    row: int
    id: str | None
    before: int
    after: int
    reason: str


@dataclass(frozen=True)
class Flow:
    before: int
    after: int
    n_rows: int


@dataclass(frozen=True)
class Changes:
    n_rows: int
    n_flows: int
    flows: tuple[Flow, ...]  # the largest first
    reasons: tuple[tuple[str, int], ...]  # each with its rows, the commonest first
    listed: tuple[Change, ...]  # the rarest reasons first, since the reader's own moves are such


def count_changes(changes: pa.Table, ids: list[str] | None) -> Changes:
    rows, before, after, reasons = (
        changes[name].to_pylist() for name in ("row", "before", "after", "reason")
    )
    flows = Counter(zip(before, after, strict=True))
    by_reason = Counter(reasons)
    first = sorted(range(len(rows)), key=lambda place: by_reason[reasons[place]])[:_MOST_LISTED]
    return Changes(
        len(rows),
        len(flows),
        tuple(Flow(*ends, count) for ends, count in flows.most_common(_MOST_FLOWS)),
        tuple(by_reason.most_common()),
        tuple(
            Change(rows[at], ids[rows[at]] if ids else None, before[at], after[at], reasons[at])
            for at in first
        ),
    )
