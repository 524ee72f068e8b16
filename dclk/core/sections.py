"""A model is a tree of named sections. Its arrays become tensors, and the rest becomes JSON."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, TypeVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from dclk_runtime.container import Header, Tensors
from dclk_runtime.strings import Strings

Tree = dict[str, Any]
Extent = int | None  # None stands for any length from 1 on

_Restored = TypeVar("_Restored")
_Value = TypeVar("_Value")


def flattened(tree: Mapping[str, Any], prefix: str = "") -> tuple[Header, dict[str, NDArray[Any]]]:
    """An array is named by its path, such as `graph.index.points`."""
    header: Header = {}
    tensors: dict[str, NDArray[Any]] = {}
    for name, value in tree.items():
        if isinstance(value, Tensor):
            tensors[prefix + name] = value.detach().cpu().numpy()
        elif isinstance(value, np.ndarray):
            tensors[prefix + name] = value
        elif isinstance(value, Mapping):
            header[name], inner = flattened(value, f"{prefix}{name}.")
            tensors |= inner
        else:
            header[name] = value
    return header, tensors


def strings_tree(strings: Sequence[str]) -> Tree:
    packed = Strings.pack(strings)
    return {"data": packed.data, "ends": packed.ends}


def restored(cls: type[_Restored], **attributes: object) -> _Restored:
    """An object of a class whose constructor would fit it to data."""
    made = object.__new__(cls)
    vars(made).update(attributes)
    return made


@dataclass(frozen=True)
class Section:
    """Hands out only what it has checked. `container.read` reports its ValueErrors as damage."""

    header: Header
    tensors: Tensors
    prefix: str = ""

    def require(self, condition: object, name: str) -> None:
        if not condition:
            raise ValueError(f"`{self.prefix}{name}` is not valid")

    def has(self, name: str) -> bool:
        return self.header.get(name) is not None or self.prefix + name in self.tensors

    def part(self, name: str) -> "Section":
        return Section(self.value(name, dict), self.tensors, f"{self.prefix}{name}.")

    def arrays(self) -> dict[str, NDArray[Any]]:
        """All the tensors below this section, unchecked."""
        names = [name for name in self.tensors if name.startswith(self.prefix)]
        return {name.removeprefix(self.prefix): self.tensors[name] for name in names}

    def value(self, name: str, kind: type[_Value]) -> _Value:
        found: Any = self.header.get(name)
        self.require(type(found) is kind, name)
        return found  # type: ignore[no-any-return]

    def choice(self, name: str, *choices: str) -> str:
        self.require((found := self.value(name, str)) in choices, name)
        return found

    def integer(self, name: str, low: int, high: int = 2**31 - 1) -> int:
        self.require(low <= (found := self.value(name, int)) <= high, name)
        return found

    def number(self, name: str, least: float = -math.inf) -> float:
        self.require(math.isfinite(found := self.value(name, float)) and found >= least, name)
        return found

    def array(self, name: str, dtype: type, *shape: Extent, finite: bool = True) -> NDArray[Any]:
        found = self._typed(name, dtype, len(shape))
        lengths = zip(found.shape, shape, strict=True)
        # An empty tensor could claim any size in its other dimensions at no cost to the file.
        self.require(all(has == wants or (wants is None and has) for has, wants in lengths), name)
        if finite and found.dtype.kind == "f" and found.size:
            self.require(np.isfinite([found.min(), found.max()]).all(), name)
        return found

    def vector(self, name: str, dtype: type) -> NDArray[Any]:
        """It may be empty."""
        return self._typed(name, dtype, 1)

    def tensor(self, name: str, *shape: Extent) -> Tensor:
        """Float32, in memory that torch has aligned: a product's last bit can depend on that."""
        return torch.tensor(self.array(name, np.float32, *shape), device="cpu")

    def indices(self, name: str, bound: int, *shape: Extent) -> NDArray[np.int64]:
        """Each is below `bound`. Without a shape, they are a vector that may be empty."""
        found = self.array(name, np.int32, *shape) if shape else self.vector(name, np.int32)
        self.require(not found.size or 0 <= found.min() <= found.max() < bound, name)
        return found.astype(np.int64)

    def strings(self, name: str, count: int) -> list[str]:
        part = self.part(name)
        data = part.vector("data", np.uint8).tobytes()
        bounds = np.concatenate([[0], part.array("ends", np.int64, count)])
        part.require((bounds[:-1] <= bounds[1:]).all() and bounds[-1] == len(data), "ends")
        return [data[start:end].decode() for start, end in pairwise(bounds.tolist())]

    def _typed(self, name: str, dtype: type, dimensions: int) -> NDArray[Any]:
        found: Any = self.tensors.get(self.prefix + name)
        self.require(found is not None and found.dtype == dtype and found.ndim == dimensions, name)
        return found  # type: ignore[no-any-return]


def narrow(indices: Tensor | NDArray[Any]) -> NDArray[np.int32]:
    """As `Section.indices` reads them."""
    return np.asarray(indices).astype(np.int32)
