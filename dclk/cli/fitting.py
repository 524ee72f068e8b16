"""`dclkc fit`."""

import argparse
import csv
import io
import time
import warnings
from pathlib import Path
from typing import Any

import dclk
from dclk.cli.compiling import JOINT_HELP
from dclk.cli.output import AddParser, check_outputs, summary_stream
from dclk_runtime.errors import counted
from dclk_runtime.files import write_atomically


def _widths(text: str) -> tuple[int, ...]:
    try:
        return tuple(int(width) for width in text.split(",") if width)
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not a list such as 500,500,2000") from None


def _number_or_auto(text: str) -> str | float:
    try:
        return text if text == "auto" else float(text)
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is neither auto nor a number") from None


_METHODS = {
    "default": "ConstrainedClustering",
    "idec": "IDECLK",
    "scan": "SCANLK",
    "discriminative": "DiscriminativeClustering",
}
_SHARED_METHODS = ("idec", "scan")  # among the processes of torchrun

# Flags that set the estimator's parameter of the same name, and the methods that have it.
_SETTINGS: dict[str, tuple[Any, str, str, str]] = {
    "n_init": (int, "N", "default idec discriminative", "random starts"),
    "n_steps": (int, "N", "default discriminative", "steps of training"),
    "scale": (_number_or_auto, "X", "idec scan discriminative", "auto, or a factor for the data"),
    "pretrain_epochs": (int, "N", "idec scan", "epochs for the whole autoencoder, or of SimCLR"),
    "pretrain_learning_rate": (float, "X", "idec scan", "the optimizer's, while pretraining"),
    "max_epochs": (int, "N", "idec scan", "the most epochs of clustering"),
    "tol": (float, "X", "idec scan", "stop when a smaller share of the labels changes in an epoch"),
    "batch_size": (int, "N", "idec scan", "rows in a step"),
    "learning_rate": (float, "X", "idec scan", "Adam's, while clustering"),
    "expert_weight": (float, "X", "idec scan", "multiplies the expert loss of a batch"),
    "autoencoder": (Path, "FILE", "idec", "start from this one; skips pretraining"),
    "hidden_dims": (_widths, "A,B", "idec", "the widths of the encoder's hidden layers"),
    "code_dim": (int, "N", "idec", "the width of the code"),
    "layerwise_epochs": (int, "N", "idec", "epochs of pretraining for each layer alone"),
    "statement_batch_size": (int, "N", "idec", "statements in a step"),
    "backbone_width": (int, "N", "scan", "the channels of ResNet-18's first stage"),
    "n_neighbors": (int, "N", "scan", "the neighbours mined for each row"),
    "entropy_weight": (float, "X", "scan", "how strongly equal sizes are preferred"),
    "kernel": (str, "NAME", "discriminative", "linear or rbf"),
    "gamma": (_number_or_auto, "X", "discriminative", "auto, or the rbf kernel's gamma"),
    "objective": (str, "NAME", "discriminative", "guarded or paper"),
}


def register(add_parser: AddParser) -> None:
    summary = "cluster a data file, under constraints if there are any"
    parser = add_parser("fit", help=summary, description=summary)
    add = parser.add_argument
    add(
        "data",
        type=Path,
        metavar="DATA",
        help=".npy, .npz (dense or sparse), idx or CSV, with one row for each point",
    )
    add("rules", type=Path, metavar="RULES", nargs="?", help="a .dclk or .dclkc file")
    add("-o", "--output", type=Path, metavar="FILE", required=True, help="the labels, as CSV")
    add("--method", choices=_METHODS, default="default", help="default: ConstrainedClustering")
    add("--clusters", type=int, metavar="K", help="needed unless RULES gives it")
    add("--joint", action="store_true", help=JOINT_HELP)
    add(
        "--enforce",
        action=argparse.BooleanOptionalAction,
        help="make the labels satisfy the hard statements; on for the default method",
    )
    add("--seed", type=int, metavar="N", default=0, help="default: 0")
    add("--device", default="auto", help="a torch device; default: CUDA if there is one")
    add("--quiet", action="store_true", help="show no progress bars")

    add = parser.add_argument_group("reading DATA").add_argument
    add("--id-column", metavar="NAME", help="the CSV column by which RULES names rows")
    add("--ignore-columns", metavar="A,B", action="append", default=[], help="CSV columns to skip")
    add("--array", metavar="NAME", help="the array of an .npz; default: X, or the only one")

    add = parser.add_argument_group("settings, each with the methods that take it").add_argument
    add(
        "--preset", choices=["laptop", "paper"], default="laptop", help="the settings to start from"
    )
    for name, (kind, metavar, methods, text) in _SETTINGS.items():
        add(_flag(name), type=kind, metavar=metavar, help=f"{text} [{methods}]")
    add("--save-autoencoder", type=Path, metavar="FILE", help="keep the pretrained one [idec]")
    parser.set_defaults(run=run, parser=parser)


def _flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"


def _settings(options: argparse.Namespace) -> dict[str, Any]:
    """The settings that were given. One that the method would ignore is a wrong call."""
    given = {name: value for name in _SETTINGS if (value := getattr(options, name)) is not None}
    takers = {_flag(name): _SETTINGS[name][2] for name in given}
    if options.save_autoencoder:
        takers["--save-autoencoder"] = "idec"
    if options.preset == "paper":
        takers["--preset paper"] = "idec scan discriminative"
    for flag, methods in takers.items():
        if options.method not in methods.split():
            options.parser.error(f"{flag} needs --method {' or '.join(methods.split())}")
    return given


def run(options: argparse.Namespace) -> None:
    from dclk.data.reading import read_data
    from dclk.training import launch

    if options.rules is None and options.clusters is None:
        options.parser.error("give the number of clusters with --clusters, or give RULES")
    if options.joint and options.rules is None:
        options.parser.error("--joint needs RULES")
    settings = _settings(options)
    if options.enforce is not None:
        settings["enforce"] = options.enforce
    inputs = [options.data, options.rules, options.autoencoder]
    if leads := launch.place()[0] == 0:
        check_outputs([options.output, options.save_autoencoder], inputs)
    elif options.method in _SHARED_METHODS:
        warnings.simplefilter("ignore", dclk.DclkWarning)  # the first rank shows the same ones
    else:
        return
    columns = options.id_column, options.ignore_columns
    data = read_data(options.data, *columns, options.array, flatten=options.method != "scan")
    model = getattr(dclk, _METHODS[options.method]).preset(
        options.preset,
        n_clusters=options.clusters,
        device=options.device,
        random_state=options.seed,
        verbose=False if options.quiet else None,
        **settings,
    )
    started = time.perf_counter()
    rules = _jointly(options, data) if options.joint else options.rules
    model.fit(data.X, constraints=rules, ids=data.ids)
    if leads:
        _write(options, model, data.ids, time.perf_counter() - started)


def _write(options: argparse.Namespace, model: Any, ids: list[str] | None, seconds: float) -> None:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow([options.id_column or "row", "cluster", "probability"])
    names, chances = ids or range(len(model.labels_)), model.probabilities_
    writer.writerows(zip(names, model.labels_, map("{:.6g}".format, chances), strict=True))
    stream = summary_stream(options.output)
    write_atomically(options.output, text.getvalue().encode())
    print(f"{options.output}: {_outcome(model, seconds)}", file=stream)
    if options.save_autoencoder:
        model.autoencoder_.save(options.save_autoencoder)


def _jointly(options: argparse.Namespace, data: Any) -> "dclk.Circuits":
    from dclk.training.constraints import gather
    from dclk_compiler.joint import with_joint

    circuits = gather(options.rules, None, None, data.ids, data.X.shape[0], options.clusters)
    assert circuits is not None
    return with_joint(circuits) if circuits.joint is None else circuits


def _outcome(model: Any, seconds: float) -> str:
    import numpy as np

    sizes = np.bincount(model.labels_, minlength=model.n_clusters_)
    lines = [
        f"{counted(len(model.labels_), 'row')} in {counted(len(sizes), 'cluster')} "
        f"of {sizes.min():,} to {sizes.max():,} rows"
    ]
    if stages := getattr(model, "seconds_", None):
        clustering, expert = stages["clustering"], stages["expert_loss"]
        lines.append(f"pretraining: {stages['pretraining']:.1f} s")
        lines.append(f"clustering: {clustering:.1f} s for {counted(model.n_iter_, 'epoch')}")
        if model.circuits_:
            lines.append(f"expert loss: {expert:.2f} s, {expert / clustering:.2%} of clustering")
    else:
        lines.append(f"clustering: {seconds:.1f} s")
    if model.circuits_ and model.circuits_.joint is not None:
        lines.append(f"joint: {model.circuits_.joint}")
    if (decoding := model.decoding_) is not None:
        quality = "the most probable" if decoding.optimal else "the best found"
        lines.append(f"enforced: the labels are {quality} under the statements")
    if model.circuits_:
        violated = dclk.metrics.violations(model.circuits_, model.labels_)
        lines.append(f"violated: {violated:,} of {counted(len(model.circuits_), 'statement')}")
    return "\n".join(lines)
