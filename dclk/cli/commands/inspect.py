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
)
from dclk.data.provenance import seal, sealed_kind
from dclk_runtime.errors import DclkError
from dclk_runtime.files import write_atomically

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
    which.add_argument("--line", type=int, metavar="L", help="show the statement on source line L")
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
    if options.line is not None:
        lines = circuits.lines.tolist()
        if options.line not in lines:
            raise DclkError(f"no statement of {options.circuits} starts on line {options.line}")
        index = lines.index(options.line)
    facts = _facts(circuits, index)
    if exports:
        from dclk_compiler.form_choice import export_sdd

        shape = circuits.shapes[circuits.shape_of[index]]
        exported = export_sdd(shape, circuits.n_clusters, circuits.shapes)
        for name, path in exports.items():
            content = seal(f"{_OPENINGS[name]}\n{getattr(exported, name)}")
            write_atomically(path, content.encode())
    text = "\n".join([_described(facts), *(f"wrote {path}" for path in exports.values())])
    facts["exports"] = {name: str(path) for name, path in exports.items()}
    return Outcome(text, facts, stream=summary_stream(*exports.values()))


def _facts(circuits: "dclk.Circuits", index: int) -> dict[str, Any]:
    from dclk.cli.circuit_summary import form_facts, statement_facts
    from dclk_runtime.circuits.formula import render

    facts = statement_facts(circuits, index)
    joint = None
    shape = circuits.shapes[facts["shape"]]
    if circuits.joint and (group := circuits.joint.group_of[index]) >= 0:
        size = circuits.joint.sizes[group]
        cost = circuits.joint.plans.costs[group]
        joint = {"statements": int(size), "steps": int(cost)}
    return {**facts, "formula": render(shape.formula), **form_facts(shape), "joint": joint}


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
        "SDD size": "" if facts["sdd_size"] is None else f"{facts['sdd_size']:,}",
        "steps": f"{facts['steps']:,}",
    }
    if joint := facts["joint"]:
        fields["joint"] = (
            f"scored in a group of {joint['statements']:,} statements, in {joint['steps']:,} steps"
        )
    return "\n".join(f"{name:<11}{value}" for name, value in fields.items() if value != "")
