"""`changes_`: the rows whose cluster is not what it was, and why."""

from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa

from dclk.estimators.refitting.row_checks import RowChecks
from dclk.training.starts.warm_start import Start
from dclk_compiler.solving.problem import Ints
from dclk_runtime.circuits.circuits import Circuits
from dclk_runtime.circuits.truth import OUTLIER

_LONGEST = 100  # characters of a statement
_CHECKED_SLOTS = 20_000_000  # for all rows together
_OVERHEAD = 200  # the time that any check takes, in slots


def changes_table(
    rows: Ints, before: Ints, after: Ints, reasons: Sequence[str], ids: Sequence[str] | None
) -> pa.Table:
    """`before`, `after` and `reasons` have an entry for each of `rows`."""
    table = pa.table(
        {"row": rows, "before": before, "after": after, "reason": pa.array(reasons, pa.string())}
    )
    if ids is None:
        return table
    return table.append_column("id", pa.array([ids[row] for row in rows], pa.string()))


def list_changes(
    start: Start, labels: Ints, reasons: Mapping[int, str], ids: Sequence[str] | None
) -> pa.Table:
    """Of the rows that have a reason. A new row had no cluster, and so has not changed."""
    rows = np.array(sorted(reasons), np.int64)
    rows = rows[start.known[rows]]
    return changes_table(rows, start.labels[rows], labels[rows], [reasons[r] for r in rows], ids)


def explain_fresh_fit(start: Start, labels: Ints, circuits: Circuits | None) -> dict[int, str]:
    """Why each row changed in a fit that was free to leave its start."""
    changed = np.flatnonzero(start.known & (start.labels != labels))
    reasons = dict.fromkeys(changed.tolist(), "the new fit prefers this cluster")
    if circuits:
        earlier = np.where(start.known, start.labels, labels)
        now_held = circuits.take(np.flatnonzero(circuits.satisfied(labels)))
        reasons |= blame_statements(now_held, earlier, labels)
    for row in changed[(labels[changed] == OUTLIER) | (start.labels[changed] == OUTLIER)].tolist():
        reasons[row] = "now an outlier" if labels[row] == OUTLIER else "no longer an outlier"
    return reasons


def blame_statements(
    circuits: Circuits, wanted: Ints, labels: Ints, *, are_the_cause: bool = False
) -> dict[int, str]:
    """For each row without its `wanted` label, a statement that would break if it had that.

    If statements `are_the_cause` of all changes, a row that only gave way to another, as in a swap,
    gets the likeliest too.
    """
    changed = np.flatnonzero(wanted != labels)
    if not len(changed) or not len(circuits):
        return {}
    checks = RowChecks(circuits, changed, first=~circuits.satisfied(wanted))
    widths = np.diff(circuits.offsets)
    work = 0
    reasons = {}
    for row in changed.tolist():
        own = checks.statements_of[row]
        blamed = own[0] if own and are_the_cause else None
        if (work := work + int(widths[own].sum()) + _OVERHEAD * len(own)) <= _CHECKED_SLOTS:
            blamed = next(checks.broken(labels, row, wanted[row]), blamed)
        if blamed is not None:
            text = circuits.statement(blamed).text
            reasons[row] = f"to keep {text if len(text) <= _LONGEST else text[:_LONGEST] + '...'}"
    return reasons
