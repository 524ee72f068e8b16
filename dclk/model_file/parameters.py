"""The section of an estimator's parameters, some of which are networks or code."""

import copy
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np
from torch import Tensor, nn

from dclk.core.sections import Section, Tree
from dclk.estimators.base import Estimator
from dclk.model_file.plain_values import Unsavable, decode_value, encode_value
from dclk.networks.autoencoder import Autoencoder, autoencoder_tree, read_autoencoder
from dclk_runtime.errors import DclkError


def parameters_tree(model: Estimator) -> Tree:
    tree: Tree = {}
    for name, value in model.get_params(deep=False).items():
        if isinstance(value, Autoencoder):
            own = autoencoder_tree(value)
            same = _equal(own, autoencoder_tree(getattr(model, "autoencoder_", value)))
            tree[name] = {"type": "pretrained"} if same else {"type": "autoencoder", **own}
        elif name in ("backbone", "augment") and callable(value):
            tree[name] = {"type": "module" if name == "backbone" else "function"}
        else:
            try:
                tree[name] = encode_value(value)
            except Unsavable as kind:
                raise DclkError(
                    f"cannot save the parameter {name}: a model file holds no {kind}\n"
                    f"help: give it a plain value first, with set_params({name}=...)"
                ) from None
    return tree


def read_parameters(
    part: Section,
    fitted: dict[str, Any],
    backbone: nn.Module | None,
    augment: Callable[[Tensor], Tensor] | None,
) -> dict[str, Any]:
    """`fit` checks their values, and nothing else computes with them."""
    found: dict[str, Any] = {}
    for name, stored in part.header.items():
        match stored:
            case {"type": "pretrained"}:
                found[name] = copy.deepcopy(fitted["autoencoder_"])
            case {"type": "autoencoder"}:
                found[name] = read_autoencoder(part.part(name), None)
            case {"type": "module"}:
                found[name] = copy.deepcopy(fitted["network_"].backbone)
            case {"type": "function"}:
                found[name] = missing_augment
            case _:
                found[name] = decode_value(part, name)
    given = {"backbone": backbone, "augment": augment}
    return found | {name: value for name, value in given.items() if value is not None}


def missing_augment(batch: Tensor) -> NoReturn:
    """Stands for the user's function, which predicting does not need."""
    raise DclkError(
        "this model was fitted with an augment function, and its file holds no code\n"
        "help: to train it further, call dclk.load_model(path, augment=function)"
    )


def _equal(first: Tree, second: Tree) -> bool:
    def plain(value: Any) -> Any:
        return value.cpu().numpy() if isinstance(value, Tensor) else value

    return first.keys() == second.keys() and all(
        np.array_equal(plain(first[name]), plain(second[name])) for name in first
    )
