"""`dclkc import`."""

import argparse
from dataclasses import fields
from pathlib import Path

from dclk.cli.data_options import SHEET_HELP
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
from dclk.data.provenance import sealed_kind
from dclk.importing import OPENING
from dclk.importing.settings import CHOICES, Settings
from dclk_runtime.errors import DclkError
from dclk_runtime.files import reporting, write_atomically


def register(add_parser: AddParser) -> None:
    summary = "turn other tools' constraints, partial labels or answers into a .dclk file"
    parser = add_parser("import", help=summary, description=summary)
    add = parser.add_argument
    add("file", type=Path, metavar="FILE", help="pairs, triplets, a matrix, JSON or labels")
    add(
        "-o",
        "--output",
        type=output_file,
        metavar="RULES.dclk",
        help="default: FILE's name, with .dclk",
    )
    add(
        "--clusters",
        type=fixed_clusters,
        metavar="K",
        dest="n_clusters",
        help="write a `clusters` line",
    )
    add("--confidence", type=float, metavar="P", help="for statements with no probability")
    add("--one-based", action="store_true", help="the file counts rows from 1, as R does")
    add_force(parser)

    add = parser.add_argument_group("partial labels").add_argument
    add("--label-column", metavar="NAME", help="the classes; empty or -1 for unknown")
    add("--id-column", metavar="NAME", help="name rows by these ids, and not by their order")
    add(
        "--unknown",
        metavar="A,B",
        action="append",
        help="the labels that are no class, in place of -1, NA, unsure and the like; '' for none",
    )

    add = parser.add_argument_group("what the file itself may not say").add_argument
    add("--form", choices=CHOICES["form"])
    add("--kind", choices=CHOICES["kind"], help="of bare pairs or triplets")
    add("--by", choices=CHOICES["by"], help="whether points are row numbers or ids")
    add("--last-column", choices=CHOICES["last_column"], help="a further number on each line")
    add("--sheet", metavar="NAME", help=SHEET_HELP)
    add("--header", action=argparse.BooleanOptionalAction, help="whether there is one")
    add("--skip-lines", type=int, metavar="N", help="the lines above the header or the first row")
    add("--delimiter", metavar="CHARACTER", help="what separates the cells")
    add("--encoding", metavar="NAME", help="such as cp1251 or shift_jis")
    parser.set_defaults(run=run, parser=parser)


def run(options: argparse.Namespace) -> Outcome:
    from dclk.importing.converting import convert
    from dclk.importing.import_job import Job
    from dclk.importing.words import literal

    try:
        settings = Settings(**{each.name: getattr(options, each.name) for each in fields(Settings)})
    except DclkError as error:
        options.parser.error(str(error))
    file: Path = options.file
    with reporting("read", file):
        file.stat()
    output: Path = (
        options.output or file.parent / f"{Path(file.name.removesuffix('.gz')).stem}.dclk"
    )
    kind = sealed_kind("an import", OPENING)
    if not options.output:  # pairs.txt and pairs.csv would get the same name
        kind = sealed_kind(f"an import of {file.name}", OPENING + literal(file.name))
    check_outputs([Output(output, kind)], [file], force=options.force, formats=(".dclk",))
    found = convert(Job(file, settings))
    stream = summary_stream(output)
    write_atomically(output, found.source.encode())
    lines = [f"{output}: {found.summary[0]}", *found.summary[1:]]
    if settings.n_clusters is None:
        lines.append("`dclkc fit` will choose the number of clusters, unless it gets --clusters")
    return Outcome("\n".join(lines), {"output": str(output), **found.facts}, stream=stream)
