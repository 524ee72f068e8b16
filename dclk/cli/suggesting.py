"""`dclkc suggest`."""

import argparse
from pathlib import Path

from dclk.cli.data import add_data_options, add_model_and_data, dialect, model_and_data
from dclk.cli.output import AddParser, Outcome, check_outputs, summary_stream
from dclk_runtime.errors import DclkError, counted


def register(add_parser: AddParser) -> None:
    summary = "pick the pairs of rows that are most worth asking about"
    parser = add_parser("suggest", help=summary, description=summary)
    add_model_and_data(parser, "the data that MODEL was fitted on")
    add = parser.add_argument
    add("-o", "--output", type=Path, metavar="FILE", required=True, help="the questions, as CSV")
    add("-n", "--questions", type=int, metavar="N", default=50, help="default: 50")
    add("--show", metavar="A,B", action="append", help="columns of DATA to put beside each pair")
    add(
        "--asked",
        type=Path,
        metavar="FILE",
        action="append",
        default=[],
        help="earlier questions, not to be repeated even if they have no answer",
    )
    add_data_options(parser, fitting=False)
    parser.set_defaults(run=run, parser=parser)


def run(options: argparse.Namespace) -> Outcome:
    if options.questions < 1:
        options.parser.error("-n must be at least 1")
    output = options.output
    check_outputs([output], [options.model, options.data, *options.asked])
    import numpy as np

    from dclk.data.cells import read_columns
    from dclk.importing import asked_pairs

    _keep_answers(output)
    model, data = model_and_data(options)
    shown = None
    if options.show:
        flags = {name: value for name, value in dialect(options).items() if name != "decimal"}
        shown = read_columns(options.data, options.show, **flags)
    asked = [asked_pairs(path, data.ids) for path in options.asked]
    questions = model.suggest(data, options.questions, asked=np.vstack(asked) if asked else None)
    stream = summary_stream(output)
    questions.save(output, shown)
    text = (
        f"{output}: {counted(len(questions), 'question')}\n"
        f"next: put `same` or `different` in its answer column, and run `dclkc import {output}`"
    )
    return Outcome(text, {"output": str(output), "questions": len(questions)}, stream=stream)


def _keep_answers(path: Path) -> None:
    """Answers are dear, and the next round's command is the last one's."""
    from dclk.data.cells import read_cells

    try:
        header, *rows = read_cells(path).rows if path.is_file() else [[]]
    except DclkError:
        return
    if "answer" in (names := [name.lower() for name in header]):
        column = names.index("answer")
        if answers := sum(bool(row[column]) for row in rows):
            raise DclkError(
                f"cannot write {path}: it holds {counted(answers, 'answer')}, which would be lost"
                "\nhelp: choose another name for this round's questions"
            )
