"""The presets of `IDECLK`, and what each of its settings may be."""

import os

from dclk.estimators import checks
from dclk.networks.autoencoder import Autoencoder

PRESETS: dict[str, dict[str, object]] = {
    "laptop": {},
    "paper": {
        "hidden_dims": (500, 500, 2000),
        "code_dim": 10,
        "noise": 0.2,
        "layerwise_epochs": 300,
        "pretrain_epochs": 500,
        "pretrain_optimizer": "sgd",
        "pretrain_learning_rate": 0.1,
        "max_epochs": 200,
        "tol": 1e-4,
        "batch_size": 256,
        "statement_batch_size": 128,
        "statement_passes": 1,
        "learning_rate": 1e-3,
        "clustering_weight": 0.1,
        "expert_weight": 0.01,
        "n_init": 20,
        "guided_start": False,
    },
}

RULES: dict[str, checks.Rule] = {
    "hidden_dims": checks.WIDTHS,
    "scale": checks.SCALE,
    "autoencoder": (
        lambda given: isinstance(given, Autoencoder | str | os.PathLike | None),
        "a dclk.Autoencoder, its path or None",
    ),
    **dict.fromkeys(("guided_start", "warm_start"), checks.BOOLEAN),
    "distributed": checks.DISTRIBUTED,
    "noise": checks.FRACTION,
    "pretrain_optimizer": checks.one_of("adam", "sgd"),
    "layerwise_epochs": checks.whole(0),
    **dict.fromkeys(("pretrain_epochs", "max_epochs"), checks.EPOCHS),
    **dict.fromkeys(("code_dim", "batch_size", "n_init"), checks.whole(1)),
    **dict.fromkeys(
        ("statement_batch_size", "statement_passes"),
        checks.either(checks.whole(1), checks.one_of("auto")),
    ),
    "expert_weight": checks.either(checks.NOT_NEGATIVE, checks.one_of("auto")),
    **dict.fromkeys(("pretrain_learning_rate", "learning_rate"), checks.RATE),
    **dict.fromkeys(("tol", "clustering_weight"), checks.NOT_NEGATIVE),
}
