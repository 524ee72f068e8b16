"""`dclkc predict`."""

import argparse
from dataclasses import replace

from dclk.cli.data_options import (
    DATA_HELP,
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


def register(add_parser: AddParser) -> None:
    summary = "assign new rows to the clusters of a saved model"
    parser = add_parser("predict", help=summary, description=summary)
    add_model_and_data(parser, DATA_HELP)
    parser.add_argument(
        "-o", "--output", type=output_file, metavar="FILE", required=True, help="the labels, as CSV"
    )
    add_force(parser)
    add_data_options(parser, fitting=False)
    parser.set_defaults(run=run, parser=parser)


def run(options: argparse.Namespace) -> Outcome:
    inputs = [options.model, options.data, options.ids]
    check_outputs([Output(options.output, LABELS)], inputs, force=options.force)
    from dclk.cli.labels_file import Labelling

    model, data = model_and_data(options)
    S = model.predict_proba(data)
    result = Labelling(S.argmax(1), S.max(1), model.n_clusters_, data.ids, id_column(options, data))
    stream = summary_stream(options.output)
    result.write(options.output)
    return replace(result.summary(options.output), stream=stream)
