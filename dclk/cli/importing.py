"""`dclkc import`."""

import argparse
from dataclasses import fields
from pathlib import Path

from dclk.cli.output import AddParser, Outcome, check_outputs, output_file, summary_stream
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
        help="default: FILE's name, if free",
    )
    add("--clusters", type=int, metavar="K", dest="n_clusters", help="write a `clusters` line")
    add("--confidence", type=float, metavar="P", help="for statements with no probability")
    add("--one-based", action="store_true", help="the file counts rows from 1, as R does")

    add = parser.add_argument_group("partial labels in a table").add_argument
    add("--label-column", metavar="NAME", help="the classes; empty or -1 for unknown")
    add("--id-column", metavar="NAME", help="name rows by these ids, and not by their order")

    add = parser.add_argument_group("what the file itself may not say").add_argument
    add("--form", choices=CHOICES["form"])
    add("--kind", choices=CHOICES["kind"], help="of bare pairs or triplets")
    add("--by", choices=CHOICES["by"], help="whether points are row numbers or ids")
    add("--last-column", choices=CHOICES["last_column"], help="a further number on each line")
    add("--header", action=argparse.BooleanOptionalAction, help="whether there is one")
    parser.set_defaults(run=run, parser=parser)


def run(options: argparse.Namespace) -> Outcome:
    from dclk.importing.converting import convert
    from dclk.importing.job import Job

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
    check_outputs([output], [file], source=True)
    found = convert(Job(file, settings))
    content = found.source.encode()
    with reporting("read", output):
        if not options.output and output.exists() and output.read_bytes() != content:
            raise DclkError(
                f"{output} exists already, and holds something else"
                f"\nhelp: choose a name with -o; `-o {output}` replaces it"
            )
    stream = summary_stream(output)
    write_atomically(output, content)
    lines = [f"{output}: {found.summary[0]}", *found.summary[1:]]
    if found.facts["by"] == "row" and not (
        settings.by or settings.one_based or found.facts["classes"]
    ):
        lines.append("if they are ids, import it again with --by id")
    flags = {"--clusters": settings.n_clusters is None, "--id-column": found.facts["by"] == "id"}
    if needed := " and ".join(flag for flag, is_needed in flags.items() if is_needed):
        lines.append(f"`dclkc fit` will need {needed}")
    return Outcome("\n".join(lines), {"output": str(output), **found.facts}, stream=stream)
