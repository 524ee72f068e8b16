"""`dclkc inspect`."""

import argparse
from pathlib import Path
from typing import Any

import dclk
from dclk.cli.output import (
    AddParser,
    Outcome,
    Output,
    add_force,
    check_outputs,
    output_file,
    summary_stream,
    table,
)
from dclk.data.provenance import seal, sealed_kind
from dclk_runtime.errors import DclkError
from dclk_runtime.files import write_atomically

_STATEMENTS_SHOWN = 20
_EXPORTS = {"sdd": "the SDD", "vtree": "its vtree", "dot": "the SDD as a Graphviz graph"}
_OPENINGS = {  # each is a comment in its format
    "sdd": "c An SDD from dclkc inspect.",
    "vtree": "c A vtree from dclkc inspect.",
    "dot": "// A graph from dclkc inspect.",
}


def register(add_parser: AddParser) -> None:
    summary = "show the shapes, sizes and cost of compiled circuits"
    parser = add_parser("inspect", help=summary, description=summary)
    parser.add_argument("circuits", type=Path, metavar="RULES.dclkc")
    which = parser.add_mutually_exclusive_group()
    which.add_argument("--statement", type=int, metavar="I", help="show statement I, from 0")
    which.add_argument("--line", type=int, metavar="L", help="show the statements of source line L")
    for name, what in _EXPORTS.items():
        parser.add_argument(f"--{name}", type=output_file, metavar="FILE", help=f"write {what}")
    add_force(parser)
    parser.set_defaults(run=run, parser=parser)


def run(options: argparse.Namespace) -> Outcome:
    from dclk.cli.circuit_summary import circuit_facts, overview

    exports = {name: path for name in _EXPORTS if (path := getattr(options, name))}
    chosen = options.statement is not None or options.line is not None
    outputs = [
        Output(path, sealed_kind(f"an export of --{name}", _OPENINGS[name]))
        for name, path in exports.items()
    ]
    check_outputs(outputs, [options.circuits], force=options.force)
    circuits = dclk.load(options.circuits)
    if exports and not chosen and len(circuits) != 1:
        options.parser.error("say which statement to export, with --statement or --line")
    if not chosen and not exports:
        return Outcome(f"{options.circuits}: {overview(circuits)}", circuit_facts(circuits))

    index = options.statement or 0
    on_line = []
    if options.line is not None:
        on_line = (circuits.lines == options.line).nonzero()[0].tolist()
        if not on_line:
            raise DclkError(f"no statement of {options.circuits} starts on line {options.line}")
        index = on_line[0]
    facts = _facts(circuits, index)
    if on_line:
        facts["on_line"] = on_line
    if exports:
        from dclk_compiler.form_choice import export_sdd

        shape = circuits.shapes[circuits.shape_of[index]]
        exported = export_sdd(shape, circuits.n_clusters, circuits.shapes)
        for name, path in exports.items():
            content = seal(f"{_OPENINGS[name]}\n{getattr(exported, name)}")
            write_atomically(path, content.encode())
    written = [f"wrote {path}" for path in exports.values()]
    text = "\n".join([_described(facts), *_others(circuits, on_line), *written])
    facts["exports"] = {name: str(path) for name, path in exports.items()}
    return Outcome(text, facts, stream=summary_stream(*exports.values()))


def _facts(circuits: "dclk.Circuits", index: int) -> dict[str, Any]:
    from dclk.cli.circuit_summary import form_facts, statement_facts
    from dclk_runtime.circuits.formula import render
    from dclk_runtime.circuits.summaries.wording import cluster_namer

    facts = statement_facts(circuits, index)
    joint = None
    shape = circuits.shapes[facts["shape"]]
    if circuits.joint and (group := circuits.joint.group_of[index]) >= 0:
        size = circuits.joint.sizes[group]
        cost = circuits.joint.plans.costs[group]
        joint = {"statements": int(size), "steps": int(cost)}
    formula = render(shape.formula, cluster_name=cluster_namer(circuits))
    return {**facts, "formula": formula, **form_facts(shape), "joint": joint}


def _others(circuits: "dclk.Circuits", on_line: list[int]) -> list[str]:
    """The statements of a `for each` line."""
    from dclk_runtime.circuits.summaries.wording import cut

    if len(on_line) < 2:
        return []
    shown = ((number, circuits.statement(number)) for number in on_line[:_STATEMENTS_SHOWN])
    rows = [(number, len(found.points), cut(found.text, 200)) for number, found in shown]
    hidden = len(on_line) - len(rows)
    return [
        f"\nthat is the first of {len(on_line):,} on this line; for another, give --statement",
        table(("statement", "rows", "text"), rows),
        *([f"and {hidden:,} more"] if hidden else []),
    ]


def _described(facts: dict[str, Any]) -> str:
    from dclk_runtime.circuits.formula import slot_name

    slots = [f"{slot_name(slot)}={row}" for slot, row in enumerate(facts["points"][:26])]
    fields = {
        "statement": facts["statement"],
        "line": facts["line"] or "",
        "name": facts["name"],
        "text": facts["text"],
        "weight": f"{facts['weight']:g}",
        "confidence": f"{facts['confidence']:g}",
        "shape": facts["formula"],
        "rows": ", ".join(slots) + (", ..." if len(facts["points"]) > len(slots) else ""),
        "form": facts["form"],
        "unit": f"{facts['unit']:.15g}, in the loss only" if facts["unit"] else "",
        "SDD size": "" if facts["sdd_size"] is None else f"{facts['sdd_size']:,}",
        "steps": f"{facts['steps']:,}",
    }
    if joint := facts["joint"]:
        fields["joint"] = (
            f"scored in a group of {joint['statements']:,} statements, in {joint['steps']:,} steps"
        )
    return "\n".join(f"{name:<11}{value}" for name, value in fields.items() if value != "")
