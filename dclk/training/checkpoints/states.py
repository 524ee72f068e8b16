"""Copies the state of what a loop changes into plain data, and back."""

from dataclasses import dataclass, is_dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from dclk_runtime.errors import DclkError


@dataclass(frozen=True, eq=False)
class Packed:
    """JSON, in which each tensor is the number of the array that holds its bytes."""

    tree: Any
    arrays: list[NDArray[np.uint8]]


def state_of(holder: Any) -> Any:
    """`holder` is a tensor, a list, a dataclass, NumPy's generator, or has a `state_dict`."""
    if isinstance(holder, np.random.Generator):
        return holder.bit_generator.state
    if isinstance(holder, Tensor | list):
        return holder
    return vars(holder) if is_dataclass(holder) else holder.state_dict()


def restore(holder: Any, state: Any) -> None:
    if isinstance(holder, np.random.Generator):
        holder.bit_generator.state = state
    elif isinstance(holder, Tensor):
        holder.detach().copy_(state)
    elif isinstance(holder, list):
        holder[:] = state
    elif is_dataclass(holder):
        vars(holder).update(state)
    else:
        holder.load_state_dict(state)


def pack(value: Any, *, copy: bool) -> Packed:
    """Without `copy`, the result is only good until the tensors change."""
    arrays: list[NDArray[np.uint8]] = []

    def tree(value: Any) -> Any:
        if isinstance(value, np.generic):
            value = value.item()
        if isinstance(value, bool | int | float | str | None):
            return value
        if isinstance(value, list | tuple):
            return ["list" if isinstance(value, list) else "tuple", *map(tree, value)]
        if isinstance(value, dict):
            return ["dict", *map(tree, value.items())]
        if isinstance(value, np.ndarray):
            return ["array", tree(torch.tensor(value) if copy else torch.from_numpy(value))]
        if not isinstance(value, Tensor):
            raise DclkError(
                f"a checkpoint cannot hold the {type(value).__name__} in a module's state_dict"
                "\nhelp: keep tensors and numbers there, or fit without a checkpoint"
            )
        flat = value.detach().to("cpu", copy=copy).reshape(-1).contiguous()
        arrays.append(flat.as_strided(flat.shape, (1,)).view(torch.uint8).numpy())
        # Fused Adam needs its moments laid out as their parameter is.
        strides = torch.empty_like(value, device="meta").stride()
        dtype = str(value.dtype).removeprefix("torch.")
        return ["tensor", len(arrays) - 1, dtype, list(value.shape), list(strides), value.is_cpu]

    return Packed(tree(value), arrays)


def unpack(packed: Packed, device: torch.device) -> Any:
    """A copy. Tensors that were not on the CPU go to `device`."""

    def value(tree: Any) -> Any:
        match tree:
            case ["list", *items]:
                return list(map(value, items))
            case ["tuple", *items]:
                return tuple(map(value, items))
            case ["dict", *items]:
                return dict(map(value, items))
            case ["array", tensor]:
                return value(tensor).numpy()
            case ["tensor", number, dtype, shape, strides, on_cpu]:
                whole = torch.empty_strided(
                    shape, strides, dtype=getattr(torch, dtype), device="cpu" if on_cpu else device
                )
                if not whole.numel():
                    return whole
                data = torch.tensor(packed.arrays[number], device="cpu")
                return whole.copy_(data.view(whole.dtype).view(shape))
        return tree

    return value(packed.tree)
