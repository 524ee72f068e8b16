"""Copies of host arrays on a device."""

from collections.abc import Callable, Hashable, Sequence
from typing import TypeVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from dclk_runtime.errors import DclkError
from dclk_runtime.ragged import starts_of

T = TypeVar("T")

_ALIGNMENT = 16  # Triton compiles a kernel again for a pointer that lacks it
_WITHOUT_A_BUS = ("cpu", "mps", "meta")


class Cached:
    """Keeps what is derived from an object, such as copies on a device, out of its pickle."""

    _derived: dict[Hashable, object]

    def derived(self, key: Hashable, make: Callable[[], T]) -> T:
        cache = self.__dict__.setdefault("_derived", {})
        if key not in cache:
            cache[key] = make()
        value: T = cache[key]
        return value

    def on(self, device: torch.device, name: str) -> Tensor:
        """The array attribute `name` as a tensor on `device`."""
        return self.derived((name, device), lambda: to_device(getattr(self, name), device))

    def __getstate__(self) -> dict[str, object]:
        return {name: value for name, value in self.__dict__.items() if name != "_derived"}


def working_dtype(device: torch.device) -> torch.dtype:
    """float64, where the device has it."""
    return torch.float32 if device.type == "mps" else torch.float64


def to_device(array: NDArray[np.generic], device: torch.device) -> Tensor:
    dtype = working_dtype(device) if array.dtype.kind == "f" else None
    return move_tensor(torch.tensor(array, dtype=dtype, device="cpu"), device)


def to_device_of(array: NDArray[np.generic] | Sequence[float], other: Tensor) -> Tensor:
    """As `other.new_tensor(array)`, but the host does not wait."""
    return move_tensor(torch.tensor(array, dtype=other.dtype, device="cpu"), other.device)


def all_to_device(arrays: Sequence[NDArray[np.generic]], device: torch.device) -> list[Tensor]:
    """Flat copies of these arrays, made in one transfer. Their dtypes are kept."""
    starts = starts_of(-(-np.array([array.nbytes for array in arrays]) // _ALIGNMENT) * _ALIGNMENT)
    packed = np.zeros(starts[-1], np.uint8)
    places = []
    for array, start in zip(arrays, starts.tolist(), strict=False):
        places.append(slice(start, start + array.nbytes))
        packed[places[-1]] = array.ravel().view(np.uint8)
    sent = move_tensor(torch.from_numpy(packed), device)
    dtypes = (getattr(torch, array.dtype.name) for array in arrays)
    return [sent[place].view(dtype) for place, dtype in zip(places, dtypes, strict=True)]


def move_tensor(tensor: Tensor, device: torch.device) -> Tensor:
    """To a card it goes from pinned memory, since any other copy makes the host wait."""
    if device.type in _WITHOUT_A_BUS or not tensor.is_cpu:
        return tensor.to(device)
    refuse_capture(device)
    # A caller may refill its pinned tensor during the copy, and an expanded one cannot be pinned.
    own = tensor.clone() if tensor.is_pinned() else tensor
    return own.contiguous().pin_memory().to(device, non_blocking=True)


def is_capturing(device: torch.device) -> bool:
    return device.type == "cuda" and torch.cuda.is_current_stream_capturing()


def refuse_capture(device: torch.device) -> None:
    """For copies from the host: a replay would read memory that is gone."""
    if is_capturing(device):
        raise DclkError(
            "a CUDA graph cannot hold a copy from the host: call the loss once before the capture, "
            "with the same batch, and give a rule its tensors on the GPU"
            "\nnote: a rule with a large atom or `size` cannot be captured"
        )
