"""The presets of `SCANLK`, and what each of its settings may be."""

from torch import nn

from dclk.estimators import checks

PRESETS: dict[str, dict[str, object]] = {
    "laptop": {},
    "paper": {
        "backbone_width": 64,
        "pretrain_epochs": 500,
        "pretrain_batch_size": 512,
        "pretrain_optimizer": "sgd",
        "pretrain_learning_rate": 0.4,
        "temperature": 0.1,
        "n_neighbors": 20,
        "n_heads": 1,
        "max_epochs": 50,
        "batch_size": 128,
        "learning_rate": 1e-4,
        "head_learning_rate": 1e-4,
        "head_decay": 0.0,
        "entropy_weight": 5.0,
        "expert_weight": 0.1,
    },
}

RULES: dict[str, checks.Rule] = {
    "backbone": checks.either(
        (lambda given: isinstance(given, nn.Module), "a torch.nn.Module"),
        checks.one_of("auto", "resnet18"),
    ),
    "augment": checks.either((callable, "a function"), checks.one_of("auto", None)),
    "scale": checks.SCALE,
    "pretrain_optimizer": checks.one_of("adam", "sgd"),
    "warm_start": checks.BOOLEAN,
    "distributed": checks.DISTRIBUTED,
    "head_learning_rate": checks.either(checks.RATE, checks.one_of("auto")),
    **dict.fromkeys(("pretrain_epochs", "max_epochs"), checks.EPOCHS),
    **dict.fromkeys(("backbone_width", "n_neighbors", "n_heads"), checks.whole(1)),
    **dict.fromkeys(("pretrain_batch_size", "batch_size"), checks.whole(2)),
    **dict.fromkeys(("pretrain_learning_rate", "learning_rate"), checks.RATE),
    "temperature": checks.POSITIVE,
    **dict.fromkeys(
        ("tol", "weight_decay", "head_decay", "entropy_weight", "expert_weight"),
        checks.NOT_NEGATIVE,
    ),
}
