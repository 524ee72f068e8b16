"""`dclkc compile`."""

import argparse
from pathlib import Path

import dclk
from dclk.cli.data_options import add_encoding
from dclk.cli.output import (
    AddParser,
    Outcome,
    Output,
    add_force,
    check_outputs,
    fixed_clusters,
    output_file,
    summary_stream,
)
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


def add_source_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--clusters", type=fixed_clusters, metavar="K", help="overrides the `clusters` line"
    )
    parser.add_argument("--points", type=int, metavar="N", help="overrides the `points` line")
    parser.add_argument(
        "--ids", type=Path, metavar="FILE", help="the rows' ids, one on each line, in row order"
    )
    parser.add_argument(
        "--id-column", metavar="NAME", help="read --ids as a table, and take this column"
    )
    add_encoding(parser)
    add = parser.add_argument_group("if the table of --ids is ambiguous").add_argument
    add("--header", action=argparse.BooleanOptionalAction, help="it starts with its names")
    add("--delimiter", metavar="CHARACTER", help="what separates the cells")
    add("--skip-lines", type=int, metavar="N", help="the lines above the table")


def given_ids(options: argparse.Namespace) -> list[str] | None:
    if not options.ids:
        return None
    from dclk.data.id_files import read_ids
    from dclk.data.options import Options

    reading = Options(
        header=options.header,
        delimiter=options.delimiter,
        encoding=options.encoding,
        skip_lines=options.skip_lines,
    )
    return read_ids(options.ids, options.id_column, reading)


def run(options: argparse.Namespace) -> Outcome:
    from dclk.cli.circuit_summary import circuit_facts, overview

    if options.id_column and not options.ids:
        options.parser.error("--id-column names a column of the file that --ids gives")
    source: Path = options.source
    stem = source.stem if source.suffix.lower() == ".dclk" else source.name
    output = options.output or source.parent / f"{stem}.dclkc"
    with reporting("read", source):
        source.stat()
    check_outputs([Output(output, CIRCUITS)], [source, options.ids], force=options.force)
    circuits = dclk.compile_file(
        source,
        options.clusters,
        options.points,
        given_ids(options),
        options.joint,
        encoding=options.encoding,
    )
    stream = summary_stream(output)
    circuits.save(output)
    facts = {"output": str(output), **circuit_facts(circuits)}
    return Outcome(f"{output}: {overview(circuits, _SHAPES_SHOWN)}", facts, stream=stream)
