"""`dclkc predict`."""

import argparse

from dclk.cli.data import DATA_HELP, add_data_options, add_model_and_data, model_and_data
from dclk.cli.output import AddParser, Outcome, check_outputs, output_file


def register(add_parser: AddParser) -> None:
    summary = "assign new rows to the clusters of a saved model"
    parser = add_parser("predict", help=summary, description=summary)
    add_model_and_data(parser, DATA_HELP)
    parser.add_argument(
        "-o", "--output", type=output_file, metavar="FILE", required=True, help="the labels, as CSV"
    )
    add_data_options(parser, fitting=False)
    parser.set_defaults(run=run, parser=parser)


def run(options: argparse.Namespace) -> Outcome:
    check_outputs([options.output], [options.model, options.data, options.ids])
    from dclk.cli.labelling import write_labels

    model, data = model_and_data(options)
    S = model.predict_proba(data)
    return write_labels(options.output, data, S.argmax(1), S.max(1), model.n_clusters_)
