"""`dclkc fit`."""

import argparse
import csv
import io
from pathlib import Path
from typing import Any

import dclk
from dclk.cli.output import AddParser, check_outputs, summary_stream
from dclk_runtime.errors import counted
from dclk_runtime.files import write_atomically


def _widths(text: str) -> tuple[int, ...]:
    try:
        return tuple(int(width) for width in text.split(",") if width)
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not a list such as 500,500,2000") from None


def _scale(text: str) -> str | float:
    try:
        return text if text == "auto" else float(text)
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is neither auto nor a number") from None


# Flags that set the IDECLK parameter of the same name.
_SETTINGS: dict[str, tuple[Any, str, str]] = {
    "hidden_dims": (_widths, "A,B", "the widths of the encoder's hidden layers"),
    "code_dim": (int, "N", "the width of the code"),
    "scale": (_scale, "X", "auto, or a number that multiplies the data"),
    "layerwise_epochs": (int, "N", "epochs of pretraining for each layer alone"),
    "pretrain_epochs": (int, "N", "epochs of pretraining for the whole autoencoder"),
    "pretrain_learning_rate": (float, "X", "the optimizer's, while pretraining"),
    "max_epochs": (int, "N", "the most epochs of clustering"),
    "tol": (float, "X", "stop when a smaller share of the labels changes in an epoch"),
    "batch_size": (int, "N", "rows in a step"),
    "statement_batch_size": (int, "N", "statements in a step"),
    "learning_rate": (float, "X", "Adam's, while clustering"),
    "expert_weight": (float, "X", "multiplies the mean expert loss of a batch"),
}


def register(add_parser: AddParser) -> None:
    summary = "cluster a data file, under constraints if there are any"
    parser = add_parser("fit", help=summary, description=summary)
    add = parser.add_argument
    add(
        "data",
        type=Path,
        metavar="DATA",
        help=".npy, .npz, idx or CSV, with one row for each point",
    )
    add("rules", type=Path, metavar="RULES", nargs="?", help="a .dclk or .dclkc file")
    add("-o", "--output", type=Path, metavar="FILE", required=True, help="the labels, as CSV")
    add("--method", choices=["idec"], default="idec", help="idec is IDEC-LK")
    add("--clusters", type=int, metavar="K", help="needed unless RULES gives it")
    add("--seed", type=int, metavar="N", default=0, help="default: 0")
    add("--device", default="auto", help="a torch device; default: CUDA if there is one")
    add("--quiet", action="store_true", help="show no progress bars")

    add = parser.add_argument_group("reading DATA").add_argument
    add("--id-column", metavar="NAME", help="the CSV column by which RULES names rows")
    add("--ignore-columns", metavar="A,B", action="append", default=[], help="CSV columns to skip")
    add("--array", metavar="NAME", help="the array of an .npz; default: X, or the only one")

    add = parser.add_argument_group("IDEC-LK").add_argument
    add(
        "--preset", choices=["laptop", "paper"], default="laptop", help="the settings to start from"
    )
    add("--autoencoder", type=Path, metavar="FILE", help="start from this one; skips pretraining")
    add("--save-autoencoder", type=Path, metavar="FILE", help="keep the pretrained autoencoder")
    for name, (kind, metavar, text) in _SETTINGS.items():
        add(f"--{name.replace('_', '-')}", type=kind, metavar=metavar, help=text)
    parser.set_defaults(run=run, parser=parser)


def run(options: argparse.Namespace) -> None:
    from dclk.data.reading import read_data

    if options.rules is None and options.clusters is None:
        options.parser.error("give the number of clusters with --clusters, or give RULES")
    inputs = [options.data, options.rules, options.autoencoder]
    check_outputs([options.output, options.save_autoencoder], inputs)
    data = read_data(options.data, options.id_column, options.ignore_columns, options.array)
    model = dclk.IDECLK.preset(
        options.preset,
        n_clusters=options.clusters,
        autoencoder=options.autoencoder,
        device=options.device,
        random_state=options.seed,
        verbose=False if options.quiet else None,
        **{name: value for name in _SETTINGS if (value := getattr(options, name)) is not None},
    )
    model.fit(data.X, constraints=options.rules, ids=data.ids)

    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow([options.id_column or "row", "cluster", "probability"])
    chances = model.predict_proba(data.X)[range(len(data.X)), model.labels_]
    names = data.ids or range(len(data.X))
    writer.writerows(zip(names, model.labels_, map("{:.6g}".format, chances), strict=True))
    stream = summary_stream(options.output)
    write_atomically(options.output, text.getvalue().encode())
    print(f"{options.output}: {_outcome(model)}", file=stream)
    if options.save_autoencoder:
        model.autoencoder_.save(options.save_autoencoder)


def _outcome(model: "dclk.IDECLK") -> str:
    import numpy as np

    sizes = np.bincount(model.labels_, minlength=model.n_clusters_)
    seconds = model.seconds_
    lines = [
        f"{counted(len(model.labels_), 'row')} in {counted(len(sizes), 'cluster')} "
        f"of {sizes.min():,} to {sizes.max():,} rows",
        f"pretraining: {seconds['pretraining']:.1f} s",
        f"clustering: {seconds['clustering']:.1f} s for {counted(model.n_iter_, 'epoch')}",
    ]
    if model.circuits_:
        share = seconds["expert_loss"] / seconds["clustering"]
        violated = int((~model.circuits_.satisfied(model.labels_)).sum())
        lines.append(f"expert loss: {seconds['expert_loss']:.2f} s, {share:.2%} of clustering")
        lines.append(f"violated: {violated:,} of {counted(len(model.circuits_), 'statement')}")
    return "\n".join(lines)
