"""`dclkc predict`."""

import argparse
from pathlib import Path

from dclk.cli.data_options import (
    DATA_HELP,
    LABELS_HELP,
    add_data_options,
    add_model_and_data,
    id_column,
    model_and_data,
)
from dclk.cli.output import (
    AddParser,
    Outcome,
    Output,
    add_force,
    check_outputs,
    output_file,
    summary_stream,
)
from dclk.data.provenance import LABELS
from dclk_runtime.errors import counted


def register(add_parser: AddParser) -> None:
    summary = "assign new rows to the clusters of a saved model"
    parser = add_parser(
        "predict",
        help=summary,
        description=summary,
        usage="%(prog)s MODEL DATA [RULES ...] -o FILE [options]",
    )
    add_model_and_data(parser, DATA_HELP)
    about = ".dclk or .dclkc files about these rows, to be enforced"
    parser.add_argument("rules", type=Path, metavar="RULES", nargs="*", help=about)
    parser.add_argument(
        "-o", "--output", type=output_file, metavar="FILE", required=True, help=LABELS_HELP
    )
    add_force(parser)
    add_data_options(parser, fitting=False)
    parser.set_defaults(run=run, parser=parser)


def run(options: argparse.Namespace) -> Outcome:
    inputs = [options.model, options.data, options.ids, *options.rules]
    check_outputs([Output(options.output, LABELS)], inputs, force=options.force)
    import numpy as np

    from dclk.cli.labels_file import Labelling, check_room
    from dclk.estimators.constraints import opened

    rules = [opened(path, options.encoding) for path in options.rules]
    model, data = model_and_data(options, rules)
    check_room(options.output, data)
    given, circuits = model._read_new(data, rules)
    labels, chances = model._label_new(given, circuits)
    result = Labelling(labels, chances, model, data, id_column(options, data))
    stream = summary_stream(options.output)
    result.write(options.output)

    sizes = result.summary(options.output)
    lines = [sizes.text]
    statements = len(circuits or ())
    violated = int(np.count_nonzero(~circuits.satisfied(labels))) if circuits else 0
    if statements:
        lines.append(f"violated: {violated:,} of {counted(statements, 'statement')}")
    facts = {**sizes.facts, "statements": statements, "violated": violated}
    return Outcome("\n".join(lines), facts, stream=stream)
