"""`dclkc check`."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

import dclk
from dclk.cli.compiling import add_source_options
from dclk.cli.output import AddParser, Outcome, seconds
from dclk_runtime.errors import DclkError, counted

if TYPE_CHECKING:
    from dclk.data.labels import Labels

_STATUS = {"consistent": 0, "conflict": 1, "unknown": 3}


def register(add_parser: AddParser) -> None:
    summary = "find errors and contradictions, and the statements that some labels violate"
    parser = add_parser("check", help=summary, description=summary)
    add = parser.add_argument
    add("rules", type=Path, metavar="RULES", nargs="+", help=".dclk or .dclkc files")
    add(
        "--labels",
        type=Path,
        metavar="FILE",
        help="the output of `dclkc fit`, or a column of clusters",
    )
    add("--time-limit", type=seconds, metavar="SECONDS", default=60.0, help="default: 60; or inf")
    add_source_options(parser)
    parser.set_defaults(run=run, parser=parser)


def run(options: argparse.Namespace) -> Outcome:
    from dclk.cli.summary import statement_facts
    from dclk.data.ids import read_ids
    from dclk.data.labels import read_labels

    if options.id_column and not (options.ids or options.labels):
        options.parser.error("--id-column names a column of the file that --ids or --labels gives")
    ids = read_ids(options.ids, options.id_column) if options.ids else None
    labels = read_labels(options.labels, options.id_column) if options.labels else None
    if options.id_column and ids is None and labels and labels.ids is None:
        raise DclkError(f"{options.labels} has no column {options.id_column!r}")
    circuits, title = _circuits(options, ids, labels), ", ".join(map(str, options.rules))
    if labels is not None and labels.unused and circuits.ids is not None:
        raise DclkError(
            f"the points have ids, but {options.labels} does not start with a column of them"
            f"\nhelp: if {labels.unused[0]!r} holds the ids, give it as --id-column"
        )
    broken = [] if labels is None else _violated(circuits, labels, options.labels)
    lines = [] if labels is None else _violations(circuits, broken, options.labels)
    if passed := labels is not None and not (circuits.confidences[broken] == 1).any():
        found = dclk.Conflict("consistent", [], True, circuits)
        lines.append(f"{title}: the labels show that the hard statements can all hold")
    else:
        found = dclk.find_conflict(circuits, options.time_limit)
        lines.append(f"{title}: {found}")
    if found.status == "unknown" or (found.statements and not found.minimal):
        lines.append("help: allow more time with --time-limit")
    facts = {
        "statements": len(circuits),
        "verdict": found.status,
        "conflict": [statement_facts(circuits, index) for index in found.statements],
        "minimal": bool(found.minimal) if found.statements else None,
        "violated": labels and [statement_facts(circuits, index) for index in broken],
    }
    status = _STATUS[found.status] if labels is None or passed else 1
    return Outcome("\n".join(lines), facts, status)


def _circuits(
    options: argparse.Namespace, ids: list[str] | None, labels: "Labels | None"
) -> "dclk.Circuits":
    from dclk.training.constraints import opened, shared_clusters
    from dclk_compiler.pipeline import compile_source

    given, listed = list(map(opened, options.rules)), labels.ids if labels else None
    compiled = all(isinstance(each, dclk.Circuits) for each in given)
    if compiled and (options.clusters or options.points or ids):
        options.parser.error("--clusters, --points and --ids are for .dclk source")
    k = shared_clusters(given) if options.clusters is None else options.clusters
    counts_rows = labels is not None and options.points is None and ids is None
    n = len(labels.clusters) if labels and counts_rows else options.points
    parts = [
        each
        if isinstance(each, dclk.Circuits)
        else compile_source(each.text, each.file, k, n, ids or listed, exact_points=counts_rows)
        for each in given
    ]
    circuits = dclk.combine(*parts) if len(parts) > 1 else parts[0]
    return circuits.match_ids(listed) if listed and circuits.ids is not None else circuits


def _violated(circuits: "dclk.Circuits", labels: "Labels", path: Path) -> list[int]:
    try:
        broken: list[int] = (~circuits.satisfied(labels.clusters)).nonzero()[0].tolist()
    except DclkError as error:
        raise DclkError(f"{path}: {error}") from None
    return broken


def _violations(circuits: "dclk.Circuits", broken: list[int], path: Path) -> list[str]:
    if not broken:
        return [f"{path} violates none of {counted(len(circuits), 'statement')}"]
    hard, lines = circuits.confidences == 1, []
    for kind, own in (("hard", hard), ("soft", ~hard)):
        if violated := [index for index in broken if own[index]]:
            total = counted(int(own.sum()), f"{kind} statement")
            lines += [f"{path} violates {len(violated):,} of {total}:", circuits.describe(violated)]
    return lines
