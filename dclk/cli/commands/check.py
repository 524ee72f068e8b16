"""`dclkc check`."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

import dclk
from dclk.cli.output import AddParser, Outcome, seconds
from dclk.cli.source_options import add_source_options, read_rows
from dclk_runtime.errors import DclkError, counted

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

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
    from dclk.cli.circuit_summary import statement_facts
    from dclk.cli.label_matching import match_rules
    from dclk.estimators.constraints import opened

    if options.id_column and not (options.ids or options.data or options.labels):
        options.parser.error(
            "--id-column names a column of the file that --ids, --data or --labels gives"
        )
    given = [opened(path, options.encoding) for path in options.rules]
    compiled = all(isinstance(each, dclk.Circuits) for each in given)
    if compiled and (options.clusters or options.points):
        options.parser.error("--clusters and --points are for .dclk source")
    circuits, labels = match_rules(given, read_rows(options, given), options)
    title = ", ".join(map(str, options.rules))
    broken = [] if labels is None else _violated(circuits, labels, options.labels)
    lines = [] if labels is None else _violations(circuits, broken, options.labels)
    passed = labels is not None and not (circuits.confidences[broken] == 1).any()
    # Labels with outliers do not show that every row can have a cluster.
    if passed and labels is not None and (labels >= 0).all():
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
        "violated": None if labels is None else [statement_facts(circuits, i) for i in broken],
    }
    status = _STATUS[found.status] if labels is None else int(not passed)
    return Outcome("\n".join(lines), facts, status)


def _violated(circuits: "dclk.Circuits", clusters: "NDArray[np.float64]", path: Path) -> list[int]:
    try:
        broken: list[int] = (~circuits.satisfied(clusters)).nonzero()[0].tolist()
    except DclkError as error:
        raise DclkError(f"{path}: {error}") from None
    return broken


def _violations(circuits: "dclk.Circuits", broken: list[int], path: Path) -> list[str]:
    if not broken:
        return [f"{path} violates none of {counted(len(circuits), 'statement')}"]
    hard = circuits.confidences == 1
    lines = []
    for kind, own in (("hard", hard), ("soft", ~hard)):
        if violated := [index for index in broken if own[index]]:
            total = counted(int(own.sum()), f"{kind} statement")
            lines += [f"{path} violates {len(violated):,} of {total}:", circuits.describe(violated)]
    return lines
