"""`dclkc compile`."""

import argparse
from pathlib import Path

from dclk.cli.output import (
    AddParser,
    Outcome,
    Output,
    add_force,
    check_outputs,
    output_file,
    summary_stream,
)
from dclk.cli.source_options import add_source_options, read_rows
from dclk.data.provenance import CIRCUITS
from dclk_runtime.files import reporting

JOINT_HELP = "score hard statements that share points by their joint probability"

_SHAPES_SHOWN = 12


def register(add_parser: AddParser) -> None:
    summary = "turn a .dclk file into circuits"
    parser = add_parser("compile", help=summary, description=summary)
    parser.add_argument("source", type=Path, metavar="RULES.dclk")
    parser.add_argument(
        "-o", "--output", type=output_file, metavar="FILE", help="default: RULES.dclkc"
    )
    parser.add_argument("--joint", action="store_true", help=JOINT_HELP)
    add_force(parser)
    add_source_options(parser)
    parser.set_defaults(run=run, parser=parser)


def run(options: argparse.Namespace) -> Outcome:
    from dclk.cli.circuit_summary import circuit_facts, overview
    from dclk.estimators.constraints import Source
    from dclk_compiler.pipeline import compile_source, read_source

    if options.id_column and not (options.ids or options.data):
        options.parser.error("--id-column names a column of the file that --ids or --data gives")
    source: Path = options.source
    stem = source.stem if source.suffix.lower() == ".dclk" else source.name
    output = options.output or source.parent / f"{stem}.dclkc"
    with reporting("read", source):
        source.stat()
    inputs = [source, options.ids, options.data]
    check_outputs([Output(output, CIRCUITS)], inputs, force=options.force)
    rules = Source(str(source), read_source(source, encoding=options.encoding))
    rows = read_rows(options, [rules])
    circuits = compile_source(
        *(rules.text, rules.file, options.clusters, options.points, rows.ids),
        data=rows.typed,
        joint=options.joint,
        check=True,
    )
    stream = summary_stream(output)
    circuits.save(output)
    facts = {"output": str(output), **circuit_facts(circuits)}
    return Outcome(f"{output}: {overview(circuits, _SHAPES_SHOWN)}", facts, stream=stream)
