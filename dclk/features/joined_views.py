"""The features that linear heads are trained on: a constant, and then some views side by side."""

from collections.abc import Mapping
from dataclasses import dataclass

import torch
from torch import Tensor

from dclk.data.lazy_rows import Table

_CONSTANT = 0.3  # the feature whose weights are the biases


@dataclass(frozen=True, eq=False)
class Features:
    table: Table  # (n, 1 + the views' widths), with rows as `joined` makes them
    widths: Mapping[str, int]  # of the views, in order


def joined(views: Mapping[str, Tensor]) -> Tensor:
    first = next(iter(views.values()))
    return torch.cat([first.new_full((len(first), 1), _CONSTANT), *views.values()], 1)
