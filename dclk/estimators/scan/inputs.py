"""What SCAN-LK's network is fed: scaled vectors or images, clean or augmented."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from dclk.data.lazy_rows import Table, converted, derived
from dclk.features.scaling import Scaling
from dclk.networks.augmentations import augment
from dclk_runtime.devices import move_tensor
from dclk_runtime.errors import DclkError

Augment = Callable[[Tensor], Tensor]

_MOST_CHANNELS = 4  # in a last axis that is taken for the channels
_SAMPLE_IMAGES = 1000
_MASKED = 0.2


class Vectors:
    """With `whole`, constant columns are kept, for a user's module expects them all."""

    def __init__(self, scaling: Scaling, whole: bool) -> None:
        self.scaling = scaling
        self.whole = whole

    def store(self, X: NDArray[Any]) -> Table:
        """The rows as they are kept during training."""
        if X.ndim != 2:
            raise DclkError(f"the model was trained on vectors, but the data has shape {X.shape}")
        scaled = self.scaling.table(X)
        if not self.whole:
            return scaled
        kept = torch.from_numpy(np.flatnonzero(self.scaling.factors))
        return derived(
            scaled, lambda rows: rows.new_zeros(len(rows), X.shape[1]).index_copy(1, kept, rows)
        )

    def feed(self, stored: Tensor, change: Augment | None = None) -> Tensor:
        return stored if change is None else change(stored)

    @staticmethod
    def augment(rows: Tensor) -> Tensor:
        return torch.nn.functional.dropout(rows, _MASKED)


class Images:
    """They are kept in their own dtype, often bytes, and turned into floats a batch at a time."""

    augment = staticmethod(augment)

    def __init__(self, X: NDArray[Any], scale: str | float) -> None:
        if X.ndim > 4 or not X.size:
            raise DclkError(
                "the data must be vectors, (n, d), or images, (n, height, width) with any channels "
                f"second or last, but it has shape {X.shape}"
            )
        self.shape = X.shape[1:]
        self.low = float(X.min())
        self.range = float(X.max()) - float(X.min())
        if not self.range:
            raise DclkError(f"all {len(X)} images are blank: nothing to cluster")
        sample = self._unit(_channels_second(X[:: -(-len(X) // _SAMPLE_IMAGES)]))
        self.channels = sample.shape[1]
        self.side = min(sample.shape[2:])
        if isinstance(scale, str):
            self.mean = sample.mean((0, 2, 3), keepdim=True)
            self.factor = 1 / sample.std((0, 2, 3), keepdim=True).clamp(min=1e-3)
        else:
            self.mean = sample.new_tensor(-self.low / self.range)
            self.factor = sample.new_tensor(scale * self.range)

    def store(self, X: NDArray[Any]) -> Table:
        """(n, channels, height, width)."""
        if X.shape[1:] != self.shape:
            raise DclkError(f"the model was trained on images of {self.shape}, not {X.shape[1:]}")
        return converted(X, _channels_second)

    def feed(self, stored: Tensor, change: Augment | None = None) -> Tensor:
        unit = self._unit(stored) if change is None else change(self._unit(stored))
        centred = unit - move_tensor(self.mean, unit.device)
        return (centred * move_tensor(self.factor, unit.device)).contiguous()

    def _unit(self, stored: Tensor) -> Tensor:
        return (stored.float() - self.low) / self.range


def _channels_second(X: NDArray[Any]) -> Tensor:
    images = torch.from_numpy(np.array(X, np.uint8 if X.dtype == np.uint8 else np.float32))
    if X.ndim == 3:
        return images[:, None]
    return images.permute(0, 3, 1, 2) if X.shape[3] <= _MOST_CHANNELS < X.shape[1] else images


def with_shape_check(change: Augment) -> Augment:
    """A user's augmentation, with a clear error if it does not return a batch of the same shape."""

    def apply(batch: Tensor) -> Tensor:
        result: object = change(batch)
        if not isinstance(result, Tensor) or result.shape != batch.shape:
            found = tuple(result.shape) if isinstance(result, Tensor) else type(result).__name__
            raise DclkError(f"augment must return a tensor of {tuple(batch.shape)}, not {found}")
        return result.to(batch)

    return apply
