"""The sections of IDEC-LK's autoencoders, and of SCAN-LK's inputs and backbone."""

import copy
import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from dclk.core.sections import Section, Tree, restored
from dclk.estimators.scan.backbones import output_width
from dclk.estimators.scan.inputs import Images, Vectors
from dclk.features.scaling import read_scaling, scaling_tree
from dclk.networks.resnet import resnet18
from dclk_runtime.container import can_hold
from dclk_runtime.errors import DclkError

Inputs = Vectors | Images

_STEM = "0.0.weight"  # the ResNet's first convolution
_PROBE_TOLERANCE = 0.01  # of the output's length
_SAME_MODULE = "help: backbone= takes a module built as the one that was fitted, with any weights"


def inputs_tree(inputs: Inputs) -> Tree:
    if isinstance(inputs, Vectors):
        return {"type": "vectors", "whole": inputs.whole, **scaling_tree(inputs.scaling)}
    return {
        "type": "images",
        "shape": list(inputs.shape),
        "low": inputs.low,
        "range": inputs.range,
        "mean": inputs.mean.flatten(),
        "factor": inputs.factor.flatten(),
    }


def read_inputs(part: Section, n_features: int) -> Inputs:
    if part.choice("type", "vectors", "images") == "vectors":
        scaling = read_scaling(part, n_features)
        return restored(Vectors, scaling=scaling, whole=part.value("whole", bool))
    shape = part.value("shape", list)
    part.require(len(shape) in (2, 3) and shape[0] == n_features, "shape")
    part.require(all(type(side) is int and 0 < side < 2**20 for side in shape), "shape")
    images = restored(Images, shape=tuple(shape), low=part.number("low"))
    images.range = part.number("range", 0)
    part.require(images.range, "range")
    channels, *sides = _fed_shape(images)
    images.channels = channels
    images.side = min(sides)
    mean = part.tensor("mean", None)
    part.require(len(mean) in (1, channels), "mean")
    images.mean = mean.view(1, -1, 1, 1)
    images.factor = part.tensor("factor", len(mean)).view(1, -1, 1, 1)
    return images


def backbone_tree(backbone: nn.Module, inputs: Inputs) -> Tree:
    if type(backbone) is nn.Identity:
        return {"type": "none"}
    tree: Tree = {
        "state": {name: _storable(name, value) for name, value in backbone.state_dict().items()},
        "frozen": [name for name, each in backbone.named_parameters() if not each.requires_grad],
    }
    if _is_resnet(backbone, inputs):
        return {**tree, "type": "resnet18"}
    shape = 1, *_fed_shape(inputs)
    probe = torch.from_numpy(np.sin(np.arange(math.prod(shape), dtype=np.float32))).view(shape)
    own = {"class": type(backbone).__name__, "probe": probe, "output": _output(backbone, probe)}
    return {**tree, "type": "own", **own}


def read_backbone(part: Section, inputs: Inputs, given: nn.Module | None) -> tuple[nn.Module, int]:
    """With the width of its output."""
    kind = part.choice("type", "none", "resnet18", "own")
    if kind == "none":
        return nn.Identity(), math.prod(_fed_shape(inputs))
    state = part.part("state")
    backbone, width = _read_resnet(state, inputs) if kind != "own" else _own(part, inputs, given)
    frozen = set(part.value("frozen", list))
    for name, parameter in backbone.named_parameters():
        parameter.requires_grad_(name not in frozen and parameter.is_floating_point())
    return backbone.eval(), width


def _fed_shape(inputs: Inputs) -> tuple[int, ...]:
    """Of one row, as the backbone gets it."""
    if isinstance(inputs, Vectors):
        return (len(inputs.scaling.factors) if inputs.whole else inputs.scaling.width,)
    return tuple(inputs.store(np.zeros((0, *inputs.shape), np.uint8)).shape[1:])


def _storable(name: str, value: object) -> NDArray[Any]:
    try:
        if isinstance(value, Tensor) and can_hold(array := value.detach().cpu().numpy()):
            return array
    except (TypeError, RuntimeError):  # NumPy has no sparse, quantised or bfloat16 arrays
        pass
    raise DclkError(
        f"cannot save the backbone: its `{name}` is not a dense tensor of real numbers\n"
        "help: leave it out of the module's state_dict, as register_buffer(persistent=False) does"
    )


def _blank_resnet(inputs: Images, width: int) -> nn.Module:
    with torch.device("meta"):
        return resnet18(inputs.channels, inputs.side, width)


def _is_resnet(backbone: nn.Module, inputs: Inputs) -> bool:
    """By its layers, since one fit's `backbone_` may be the next one's `backbone`."""
    if not isinstance(inputs, Images) or (stem := backbone.state_dict().get(_STEM)) is None:
        return False
    blank = _blank_resnet(inputs, len(stem))
    layers = [list(map(type, module.modules())) for module in (backbone, blank)]
    return layers[0] == layers[1] and repr(backbone) == repr(blank)


def _read_resnet(state: Section, inputs: Inputs) -> tuple[nn.Module, int]:
    if not isinstance(inputs, Images):
        raise ValueError("it has a ResNet, but takes no images")
    width = len(state.array(_STEM, np.float32, None, inputs.channels, None, None))
    backbone = _blank_resnet(inputs, width)
    found = {}
    for name, blank in backbone.state_dict().items():
        dtype = np.float32 if blank.is_floating_point() else np.int64
        found[name] = torch.from_numpy(state.array(name, dtype, *blank.shape))
    backbone.to_empty(device="cpu").load_state_dict(found)
    if width % 16 == 0:  # as in training, since the order of the sums follows the memory format
        backbone.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    return backbone, 8 * width


def _own(part: Section, inputs: Inputs, given: nn.Module | None) -> tuple[nn.Module, int]:
    name = part.value("class", str)
    probe = part.tensor("probe", 1, *_fed_shape(inputs))
    expected = torch.from_numpy(part.array("output", np.float32, None, finite=False))
    if given is None:
        raise DclkError(
            f"this model has a backbone of its maker's own, a {name!r}; "
            "the file holds its weights but not its code\n"
            "help: build that module in Python, and call dclk.load_model(path, backbone=module)"
        )
    state = part.part("state").arrays()
    try:
        backbone = copy.deepcopy(given).to("cpu", torch.float32)
        _check_names(state, backbone.state_dict())
        backbone.load_state_dict({key: torch.from_numpy(each) for key, each in state.items()})
    except (RuntimeError, TypeError) as error:
        reason = " ".join(str(error).split())
        raise DclkError(
            f"the backbone does not take the weights: {reason}\n{_SAME_MODULE}"
        ) from None
    if (width := output_width(backbone, probe)) != len(expected):
        raise DclkError(
            f"the backbone gives {width:,} numbers for a row, but the fitted one gave "
            f"{len(expected):,}\n{_SAME_MODULE}"
        )
    if (_output(backbone, probe) - expected).norm() > _PROBE_TOLERANCE * expected.norm() + 1e-6:
        raise DclkError(
            f"the backbone takes the weights, but computes something else\n{_SAME_MODULE}"
        )
    return backbone, width


def _check_names(stored: Mapping[str, object], given: Mapping[str, object]) -> None:
    for names, words in ((stored.keys() - given, "lacks"), (given.keys() - stored, "has an extra")):
        if names:
            raise DclkError(f"the backbone {words} `{min(names)}`\n{_SAME_MODULE}")


@torch.no_grad()
def _output(backbone: nn.Module, probe: Tensor) -> Tensor:
    with torch.random.fork_rng([]), torch.autocast("cpu", enabled=False):
        torch.default_generator.manual_seed(0)
        output: Tensor = backbone.eval()(probe.clone())
    return output.flatten().float()
