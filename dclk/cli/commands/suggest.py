"""`dclkc suggest`."""

import argparse
import shlex
import warnings
from dataclasses import replace
from pathlib import Path

from dclk.cli.data_options import add_data_options, add_model_and_data, dialect, model_and_data
from dclk.cli.output import (
    AddParser,
    Outcome,
    Output,
    add_force,
    check_outputs,
    output_file,
    summary_stream,
)
from dclk.core.layout import Layout
from dclk.data.provenance import QUESTIONS
from dclk_runtime.errors import DclkWarning, counted


def register(add_parser: AddParser) -> None:
    summary = "pick the pairs of rows that are most worth asking about"
    parser = add_parser("suggest", help=summary, description=summary)
    add_model_and_data(parser, "the data that MODEL was fitted on")
    add = parser.add_argument
    add(
        "-o",
        "--output",
        type=output_file,
        metavar="FILE",
        required=True,
        help="the questions, as CSV or .xlsx",
    )
    add("-n", "--questions", type=int, metavar="N", default=50, help="default: 50")
    add("--show", metavar="A,B", action="append", help="columns of DATA to put beside each pair")
    add(
        "--asked",
        type=Path,
        metavar="FILE",
        action="append",
        default=[],
        help="earlier questions, not to be asked again; repeat the flag for each file",
    )
    add_force(parser)
    add_data_options(parser, fitting=False)
    parser.set_defaults(run=run, parser=parser)


def run(options: argparse.Namespace) -> Outcome:
    if options.questions < 1:
        options.parser.error("-n must be at least 1")
    output = options.output
    inputs = [options.model, options.data, options.ids, *options.asked]
    check_outputs([Output(output, QUESTIONS)], inputs, force=options.force)
    import numpy as np

    from dclk.importing import asked_pairs

    model, data = model_and_data(options)
    shown = _shown(options, model.layout_) if options.show else None
    asked = [
        asked_pairs(path, model.ids_ or data.ids, encoding=options.encoding)
        for path in options.asked
    ]
    questions = model.suggest(data, options.questions, asked=np.vstack(asked) if asked else None)
    if questions.ids is None and data.ids is not None:  # the fit had none
        named = [(data.ids[a], data.ids[b]) for a, b in questions.pairs.tolist()]
        questions = replace(questions, ids=named)
    stream = summary_stream(output)
    questions.save(output, shown, force=options.force)
    text = (
        f"{output}: {counted(len(questions), 'question')}\n"
        f"next: put `same` or `different` in its answer column, and run "
        f"`dclkc import {shlex.quote(str(output))}`"
    )
    return Outcome(text, {"output": str(output), "questions": len(questions)}, stream=stream)


def _shown(options: argparse.Namespace, layout: Layout | None) -> dict[str, list[str]]:
    from dclk.data.cells import read_columns

    table = options.data
    if options.ids and options.id_column:
        table = options.ids
        layout = None
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DclkWarning)  # the first reading gave them
        return read_columns(table, options.show, layout=layout, **dialect(options, table))
