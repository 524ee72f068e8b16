"""`dclkc inspect`."""

import argparse
from pathlib import Path

import dclk
from dclk.cli.output import AddParser, check_outputs
from dclk_runtime.errors import DclkError
from dclk_runtime.files import write_atomically

_EXPORTS = {"sdd": "the SDD", "vtree": "its vtree", "dot": "the SDD as a Graphviz graph"}


def register(add_parser: AddParser) -> None:
    summary = "show the shapes, sizes and cost of compiled circuits"
    parser = add_parser("inspect", help=summary, description=summary)
    parser.add_argument("circuits", type=Path, metavar="RULES.dclkc")
    which = parser.add_mutually_exclusive_group()
    which.add_argument("--statement", type=int, metavar="I", help="show statement I, from 0")
    which.add_argument("--line", type=int, metavar="L", help="show the statement on source line L")
    for name, what in _EXPORTS.items():
        parser.add_argument(f"--{name}", type=Path, metavar="FILE", help=f"write {what}")
    parser.set_defaults(run=run, parser=parser)


def run(options: argparse.Namespace) -> None:
    from dclk.cli.summary import headline, shape_table

    exports = {name: path for name in _EXPORTS if (path := getattr(options, name))}
    chosen = options.statement is not None or options.line is not None
    check_outputs(list(exports.values()), [options.circuits])
    circuits = dclk.load(options.circuits)
    if exports and not chosen and len(circuits) != 1:
        options.parser.error("say which statement to export, with --statement or --line")
    if not chosen and not exports:
        print(f"{options.circuits}: {headline(circuits)}")
        if len(circuits):
            print(shape_table(circuits))
        return

    index = options.statement or 0
    if options.line is not None:
        lines = circuits.lines.tolist()
        if options.line not in lines:
            raise DclkError(f"no statement of {options.circuits} starts on line {options.line}")
        index = lines.index(options.line)
    print(_described(circuits, index))
    if exports:
        from dclk_compiler.shapes import export_sdd

        shape = circuits.shapes[circuits.shape_of[index]]
        exported = export_sdd(shape, circuits.n_clusters, circuits.shapes)
        for name, path in exports.items():
            write_atomically(path, getattr(exported, name).encode())
            print(f"wrote {path}")


def _described(circuits: "dclk.Circuits", index: int) -> str:
    from dclk.cli.summary import form_of
    from dclk_runtime.formula import render, slot_name

    statement = circuits.statement(index)
    shape = circuits.shapes[statement.shape]
    slots = [f"{slot_name(slot)}={row}" for slot, row in enumerate(statement.points[:26])]
    fields = {
        "statement": index % len(circuits),
        "line": statement.line or "",
        "name": statement.name,
        "text": statement.text,
        "weight": f"{statement.weight:g}",
        "confidence": f"{statement.confidence:g}",
        "shape": render(shape.formula),
        "rows": ", ".join(slots) + (", ..." if shape.n_slots > len(slots) else ""),
        "form": form_of(shape),
        "SDD size": f"{shape.sdd_size:,}" if shape.order else "",
        "steps": f"{shape.cost:,}",
    }
    if circuits.joint and (group := circuits.joint.group_of[index]) >= 0:
        size, cost = circuits.joint.sizes[group], circuits.joint.plans.costs[group]
        fields["joint"] = f"scored in a group of {size:,} statements, in {cost:,} steps"
    return "\n".join(f"{name:<11}{value}" for name, value in fields.items() if value != "")
