"""`dclkc describe`."""

import argparse

from dclk.cli.data_options import add_data_options, add_model_and_data, model_and_data
from dclk.cli.output import (
    AddParser,
    Outcome,
    Output,
    add_force,
    check_outputs,
    output_file,
    summary_stream,
)
from dclk.data.provenance import FileKind
from dclk_runtime.errors import counted

# What a CSV file holds is judged by `save_descriptions`, once the descriptions are known.
_KIND = FileKind("this fit's list of descriptions", lambda _: True, sheet="Clusters")


def register(add_parser: AddParser) -> None:
    summary = "say what each cluster is: a name, what sets it apart, a rule and typical rows"
    parser = add_parser("describe", help=summary, description=summary)
    add_model_and_data(parser, "the data that MODEL was fitted on")
    about = "write the descriptions as CSV or .xlsx, in place of listing them"
    parser.add_argument("-o", "--output", type=output_file, metavar="FILE", help=about)
    add_force(parser)
    add_data_options(parser, fitting=False)
    parser.set_defaults(run=run, parser=parser)


def run(options: argparse.Namespace) -> Outcome:
    output = options.output
    inputs = [options.model, options.data, options.ids]
    check_outputs([Output(output, _KIND)], inputs, force=options.force)
    from dclk.review.descriptions.describing import as_table, describe_fit
    from dclk.review.descriptions.listing import listing
    from dclk.review.descriptions.saving import save_descriptions
    from dclk.training.thread_limits import limited_threads
    from dclk_runtime.circuits.truth import OUTLIER

    model, data = model_and_data(options)
    with limited_threads():
        described = describe_fit(model, data)
    ids = model.ids_ or data.ids
    table = as_table(described, ids)
    outliers = int((model.labels_ == OUTLIER).sum())
    facts = {"clusters": table.to_pylist(), "outliers": outliers, "output": output and str(output)}
    if output is None:
        return Outcome(listing(described, data, ids, outliers), facts)
    stream = summary_stream(output)
    save_descriptions(output, table, _KIND, force=options.force)
    return Outcome(f"{output}: {counted(len(table), 'cluster')}", facts, stream=stream)
