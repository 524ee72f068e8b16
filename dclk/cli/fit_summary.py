"""What `dclkc fit` says about a finished fit."""

import warnings
from dataclasses import asdict, dataclass
from itertools import islice
from typing import Any, Self

import numpy as np

from dclk.cli.circuit_summary import statement_facts
from dclk.core.layout import Column, ColumnKind, Layout
from dclk.data.columns.kinds import place_rule_columns
from dclk.data.names import first_few, listed
from dclk.data.reading import Data
from dclk.data.tables import Table
from dclk.estimators.base import Estimator
from dclk.review.doubts.misplaced_rows import Misplaced
from dclk.review.report.findings import Findings, describe_choice, examine, strongly_doubted
from dclk.review.report.satisfaction import satisfaction
from dclk_runtime.errors import DclkWarning, counted

Doubted = dict[int, list[Misplaced]]  # statements, each with its rows at fault

_DOUBTED_SHOWN = 10  # statements, and rows of each
_KINDS = {
    "number": "numbers",
    "list": "lists",
    "category": "categories",
    "date": "dates",
    "text": "sentences",
}


@dataclass(frozen=True)
class ColumnUse:
    name: str
    kind: ColumnKind
    detail: str | None
    empty: int  # cells

    def __str__(self) -> str:
        return listed([self.name]) + (f" ({self.detail})" if self.detail else "")


@dataclass(frozen=True)
class ColumnRoles:
    """The fields are keys of --json."""

    id_column: str | None
    features: list[str] | None  # None for an array
    columns: list[ColumnUse]  # of the features
    left_to_rules: list[str]  # those that the rules read, and that are no features
    left_out: list[str]  # the others that are neither features nor the ids

    @classmethod
    def of(cls, data: Data, fitted: Layout | None = None) -> Self:
        """The `fitted` model's layout may have fewer columns than the data's."""
        layout = fitted or data.layout or Layout()
        uses = [ColumnUse(c.name, c.kind, _detail(c), c.n_empty) for c in layout.columns]
        features = [use.name for use in uses]
        of_rules = []
        if data.origin is not None and isinstance(table := data.origin.source, Table):
            read = place_rule_columns(data.origin.options.rule_columns, table.names)
            of_rules = [table.names[at] for at in sorted(read) if table.names[at] not in features]
        used = {*features, *of_rules, layout.id_column}
        left_out = [name for name in (data.table.names if data.table else ()) if name not in used]
        return cls(layout.id_column, features or None, uses, of_rules, left_out)

    def summary(self) -> list[str]:
        lines = [f"ids: {listed([self.id_column])}"] if self.id_column else []
        for kind, title in _KINDS.items():
            if uses := [str(use) for use in self.columns if use.kind == kind]:
                lines.append(f"{title}: {first_few(uses)}")
        if empty := [f"{use.empty:,} in {use.name!r}" for use in self.columns if use.empty]:
            lines.append(f"empty cells: {first_few(empty)}")
        if self.left_out:
            lines.append(f"left out: {listed(self.left_out)}")
        if self.left_to_rules:
            lines.append(
                f"left to the rules: {listed(self.left_to_rules)}; to cluster on one too, list it "
                "with the others in --columns"
            )
        return lines


def _detail(column: Column) -> str | None:
    if column.categories is not None:
        return "the commonest " * column.has_others + counted(len(column.categories), "value")
    if column.cycles is not None:
        return ", ".join(["days", *column.cycles])
    if column.encoder is not None:
        return column.encoder.name
    return counted(column.length, "number") if column.length else None


def doubted_statements(model: Estimator, data: Data, found: Findings | None) -> Doubted:
    """The enforced statements that the data strongly doubts, the least believable first.

    `found` are the findings of the report, if one was written.
    """
    if model.decoding_ is None:
        return {}
    try:
        return strongly_doubted(found or examine(model, data))
    except Exception as error:  # the rest of the summary must not be lost for this
        message = f"the statements could not be checked against the data: {error!r}"
        warnings.warn(message, DclkWarning, stacklevel=1)
        return {}


def summary_lines(model: Estimator, doubted: Doubted, spent: float) -> list[str]:
    lines = [*_choice(model), *_times(model, spent)]
    if (inertia := getattr(model, "inertia_", None)) is not None:
        lines.append(f"inertia: {inertia:.7g}")
    circuits = model.circuits_
    decoding = model.decoding_
    if not circuits:
        return lines
    if circuits.joint is not None:
        lines.append(f"joint: {circuits.joint}")
    if decoding is not None:
        quality = "the most probable" if decoding.optimal else "the best found"
        lines.append(f"enforced: the labels are {quality} under the statements")
    violated = np.count_nonzero(~circuits.satisfied(model.labels_))
    lines.append(f"violated: {violated:,} of {counted(len(circuits), 'statement')}")
    if decoding is not None and decoding.overruled:
        lines.append(
            f"overruled: {counted(len(decoding.overruled), 'hard judgement')} among those; "
            "--report and --json list them"
        )
    if doubted:
        lines.append("doubted: the labels obey these, but the data speaks strongly against them:")
        for statement, rows in islice(doubted.items(), _DOUBTED_SHOWN):
            lines += [circuits.describe([statement]), *_rows_at_fault(model, rows)]
        if len(doubted) > _DOUBTED_SHOWN:
            lines.append(f"  and {len(doubted) - _DOUBTED_SHOWN:,} more")
    return lines


def summary_facts(model: Estimator, doubted: Doubted, spent: float) -> dict[str, Any]:
    circuits = model.circuits_
    decoding = model.decoding_
    held = circuits.satisfied(model.labels_) if circuits else np.ones(0, bool)

    def described(statements: list[int]) -> list[dict[str, Any]]:
        return [statement_facts(circuits, index) for index in statements] if circuits else []

    return {
        "estimator": type(model).__name__,
        "clusters_chosen": model.k_evidence_ is not None,
        "seconds": spent,
        "inertia": getattr(model, "inertia_", None),
        "statements": len(held),
        "violated": int((~held).sum()),
        "kinds": [asdict(kind) for kind in satisfaction(circuits, held)] if circuits else [],
        "enforced": decoding is not None,
        "optimal": None if decoding is None else bool(decoding.optimal),
        "overruled": described(decoding.overruled if decoding else []),
        "wrong_share": decoding.wrong_share if decoding else None,
        "doubted": [
            {**facts, "at_fault": [each.row for each in doubted[facts["statement"]]]}
            for facts in described(list(doubted))
        ],
    }


def _rows_at_fault(model: Estimator, rows: list[Misplaced]) -> list[str]:
    lines = []
    for each in rows[:_DOUBTED_SHOWN]:
        who = f"row {each.row}" + ("" if each.id is None else f" ({listed([each.id])})")
        name = model._given_names[each.looks_like]
        lines.append(
            f"    {who} looks like {listed([name]) if name else f'cluster {each.looks_like}'}"
        )
    if len(rows) > _DOUBTED_SHOWN:
        lines.append(f"    and {counted(len(rows) - _DOUBTED_SHOWN, 'more row')}")
    return lines


def _choice(model: Estimator) -> list[str]:
    if (choice := describe_choice(model)) is None:
        return []
    among = f" from {choice.lowest:,} to {choice.highest:,}" if choice.n_tried > 1 else ""
    return [f"clusters: chose {model.n_clusters_:,}{among}; to set the number, give --clusters K"]


def _times(model: Estimator, spent: float) -> list[str]:
    if not (stages := getattr(model, "seconds_", None)):
        return [f"clustering: {spent:.1f} s"]
    clustering = stages["clustering"]
    expert = stages["expert_loss"]
    lines = [
        f"pretraining: {stages['pretraining']:.1f} s",
        f"clustering: {clustering:.1f} s for {counted(model.n_iter_, 'epoch')}",
    ]
    if model.circuits_:
        lines.append(f"expert loss: {expert:.2f} s, {expert / clustering:.2%} of clustering")
    return lines
