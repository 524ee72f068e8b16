"""SCAN-LK's backbone, its passes over all rows, and the neighbours mined in its output."""

import copy
from functools import partial

import torch
from torch import Tensor, nn

from dclk.data.lazy_rows import Rows, Table, collected, column_means, derived, on_demand
from dclk.estimators.scan.inputs import Images, Vectors
from dclk.features.nearest.neighbours import Index, without_self
from dclk.features.projection import WIDE
from dclk.networks.resnet import resnet18
from dclk.training.run import Run, require_finite
from dclk_runtime.errors import DclkError

_PASS_ENTRIES = 2**20  # of the input, in one pass without gradients


def new_backbone(given: nn.Module | str, width: int, inputs: Vectors | Images) -> nn.Module:
    """A copy of the user's module, or the one that suits the inputs."""
    if isinstance(given, nn.Module):
        try:
            return copy.deepcopy(given)
        except (RuntimeError, TypeError) as error:
            raise DclkError(
                f"the backbone is trained as a copy, and cannot be copied: {error}"
            ) from error
    if isinstance(inputs, Vectors):
        return nn.Identity()
    network = resnet18(inputs.channels, inputs.side, width)
    if width % 16:
        return network  # on the CPU, torch 2.13 corrupts memory for narrow channels-last layers
    return network.to(memory_format=torch.channels_last)  # type: ignore[call-overload, no-any-return]


@torch.no_grad()
def outputs(module: nn.Module, inputs: Vectors | Images, stored: Table) -> Tensor:
    module.eval()
    size = max(_PASS_ENTRIES // stored[:1].numel(), 1)
    with torch.autocast(stored.device.type, enabled=False):
        return collected(stored, lambda rows: module(inputs.feed(rows)), size)


def codes_of(backbone: nn.Module, inputs: Vectors | Images, stored: Table, run: Run) -> Table:
    """The backbone's output, (n, d). For a memory map, nothing derived from it is a whole copy."""
    if isinstance(stored, Rows) and type(backbone) is nn.Identity:
        return derived(stored, lambda rows: inputs.feed(rows).flatten(1))
    codes = run.team.over_rows(stored, partial(outputs, backbone, inputs)).flatten(1)
    require_finite(torch.stack(codes.aminmax()), "pretraining")
    return on_demand(codes) if isinstance(stored, Rows) else codes


@torch.no_grad()
def output_width(backbone: nn.Module, sample: Tensor) -> int:
    shape = f"(n, {', '.join(map(str, sample.shape[1:]))})"
    try:
        output = backbone.eval()(sample)
    except Exception as error:  # it is the user's code
        raise DclkError(f"the backbone fails on float32 input of shape {shape}: {error}") from error
    if not isinstance(output, Tensor) or output.ndim < 2 or len(output) != len(sample):
        found = (
            f"shape {tuple(output.shape)}" if isinstance(output, Tensor) else type(output).__name__
        )
        raise DclkError(f"the backbone must return a tensor with a row for each input, not {found}")
    return output[0].numel()


def mine_neighbours(codes: Table, count: int, run: Run) -> Tensor:
    """Each row's neighbours, (n, count), on the CPU. Wide codes are compared by angle."""
    means = column_means(codes)
    points = derived(codes, lambda rows: rows - means)
    if points.shape[1] > WIDE:
        points = derived(points, nn.functional.normalize)
    index = Index(points, run.generator)
    return without_self(
        run.team.over_rows(points, lambda own: index.query(own, count + 1)[1])
    ).cpu()
