"""`dclkc fit --changes`, and what the summary says of the changes."""

import csv
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING

from dclk.cli.output import Outcome
from dclk.data.provenance import FileKind
from dclk_runtime.errors import counted

if TYPE_CHECKING:
    from dclk.estimators.base import Estimator
    from dclk.training.starts.warm_start import Start

_COLUMNS = ["id", "row", "before", "after", "reason"]
# By how a reason starts.
_KINDS = {
    "moved": "moved",
    "follows": "followed them",
    "merged": "merged",
    "split": "split off",
    "regrouped": "regrouped",
    "to keep": "to keep a statement",
}
_RENUMBERED_SHOWN = 5


def _is_untouched(path: Path) -> bool:
    """A spreadsheet would have ended its lines otherwise, and a remark needs another column."""
    with path.open(encoding="utf-8", errors="replace", newline="") as file:
        header = file.readline(len(",".join(_COLUMNS)) + 1).removesuffix("\n").split(",")
        is_ours = header in (_COLUMNS, _COLUMNS[1:])
        return is_ours and all(len(record) == len(header) for record in csv.reader(file))


CHANGES = FileKind("a list of changes", _is_untouched, "Changes")


def write_changes(model: "Estimator", path: Path) -> None:
    from dclk.data.results.saving import write_table

    assert model.changes_ is not None
    columns = _COLUMNS if "id" in model.changes_.column_names else _COLUMNS[1:]
    write_table(path, model.changes_.select(columns), CHANGES)


def summarise_changes(model: "Estimator", start: "Start") -> Outcome:
    assert model.changes_ is not None
    reasons = model.changes_["reason"].to_pylist()
    kinds = Counter(next((k for k in _KINDS if each.startswith(k)), "other") for each in reasons)
    parts = [f"{kinds[kind]:,} {words}" for kind, words in _KINDS.items() if kinds[kind]]
    if parts and kinds["other"]:
        parts.append(f"{kinds['other']:,} for other reasons")
    text = f"{counted(len(reasons), 'row')} changed cluster"
    text += f": {', '.join(parts)}" if parts else ""
    if new := int((~start.known).sum()):
        text += f"; {counted(new, 'row')} had none before"

    unchanged = start.known.copy()
    unchanged[model.changes_["row"].to_numpy()] = False
    differs = unchanged & (start.labels != model.labels_)
    renumbered = dict(
        zip(start.labels[differs].tolist(), model.labels_[differs].tolist(), strict=True)
    )
    notes = [f"cluster {old} is now {new}" for old, new in sorted(renumbered.items())]
    if len(notes) > _RENUMBERED_SHOWN:
        notes[_RENUMBERED_SHOWN:] = [f"{len(notes) - _RENUMBERED_SHOWN:,} more are renumbered"]
    facts = {"changed": len(reasons), "reasons": dict(kinds), "renumbered": renumbered}
    return Outcome("; ".join([text, *notes]), facts)
