"""The flags of `dclkc fit` that choose an estimator and its settings."""

import argparse
from collections.abc import Callable
from pathlib import Path
from typing import Any

import dclk
from dclk.cli.output import output_file
from dclk.data.options import flag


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
    "kmeans": "ConstrainedKMeans",
    "kmedoids": "ConstrainedKMeans",
    "idec": "IDECLK",
    "scan": "SCANLK",
    "discriminative": "DiscriminativeClustering",
}
_CENTERS = {"kmeans": "mean", "kmedoids": "medoid"}
_K_MEANS = " ".join(_CENTERS)
_TRAINED = "default idec scan discriminative"
SHARED_METHODS = ("idec", "scan")  # among the processes of torchrun

# Flags that set the estimator's parameter of the same name, and the methods that have it.
_SETTINGS: dict[str, tuple[Callable[[str], object], str, str, str]] = {
    "metric": (
        str,
        "NAME",
        f"default {_K_MEANS}",
        "auto, euclidean, cosine, haversine or precomputed",
    ),
    "max_radius": (float, "X", _K_MEANS, "the farthest that a row may be from its centre"),
    "n_init": (int, "N", f"default {_K_MEANS} idec discriminative", "random starts"),
    "n_swaps": (int, "N", _K_MEANS, "the most changes to the best start"),
    "max_iter": (int, "N", _K_MEANS, "the most steps in one descent"),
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
    "pretrain_batch_size": (int, "N", "scan", "rows in a step of SimCLR"),
    "n_heads": (int, "N", "scan", "heads that are trained side by side"),
    "n_neighbors": (int, "N", "scan", "the neighbours mined for each row"),
    "entropy_weight": (float, "X", "scan", "how strongly equal sizes are preferred"),
    "kernel": (str, "NAME", "discriminative", "linear or rbf"),
    "gamma": (_number_or_auto, "X", "discriminative", "auto, or the rbf kernel's gamma"),
    "n_landmarks": (int, "N", "discriminative", "the rows at which the rbf kernel is taken"),
    "objective": (str, "NAME", "discriminative", "guarded or paper"),
}


def add_method_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("the method, and the settings that each takes").add_argument
    add("--method", choices=_METHODS, default="default", help="default: ConstrainedClustering")
    add(
        "--enforce",
        action=argparse.BooleanOptionalAction,
        help="make the labels satisfy the hard statements; on for default, kmeans and kmedoids",
    )
    add("--device", default="auto", help="a torch device; default: CUDA if it works")
    add(
        "--preset", choices=["laptop", "paper"], default="laptop", help="the settings to start from"
    )
    for name, (kind, metavar, methods, text) in _SETTINGS.items():
        add(flag(name), type=kind, metavar=metavar, help=f"{text} [{methods}]")
    add(
        "--weight-column",
        metavar="NAME",
        help=f"multiplies each row's distance term, and is no feature [{_K_MEANS}]",
    )
    add(
        "--save-autoencoder",
        type=output_file,
        metavar="FILE",
        help="keep the pretrained one [idec]",
    )


def estimator(options: argparse.Namespace, settings: dict[str, Any]) -> Any:
    is_k_means = options.method in _CENTERS
    own = {"centers": _CENTERS[options.method]} if is_k_means else {"device": options.device}
    return getattr(dclk, _METHODS[options.method]).preset(
        options.preset,
        n_clusters=options.clusters,
        random_state=options.seed,
        verbose=False if options.quiet else None,
        **own,
        **settings,
    )


def given_settings(options: argparse.Namespace) -> dict[str, Any]:
    """The settings that were given. One that the method would ignore is a wrong call."""
    given = {name: value for name in _SETTINGS if (value := getattr(options, name)) is not None}
    takers = {flag(name): _SETTINGS[name][2] for name in given}
    if options.save_autoencoder:
        takers["--save-autoencoder"] = "idec"
    if options.preset == "paper":
        takers["--preset paper"] = "idec scan discriminative"
    if options.weight_column is not None:
        takers["--weight-column"] = _K_MEANS
    if options.enforce is False:
        takers["--no-enforce"] = _TRAINED
    if options.device not in ("auto", "cpu"):
        takers[f"--device {options.device}"] = _TRAINED
    for taker, methods in takers.items():
        if options.method not in methods.split():
            options.parser.error(f"{taker} needs --method {' or '.join(methods.split())}")
    if options.enforce is None or options.method in _CENTERS:
        return given
    return {**given, "enforce": options.enforce}
