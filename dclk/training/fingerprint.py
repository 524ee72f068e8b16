"""What tells one fit from another, for ranks that share it and for its checkpoint."""

import numbers
import os
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.sparse import issparse
from sklearn.base import BaseEstimator
from torch import nn

from dclk.core.classes import Classes
from dclk.core.matrix import Matrix
from dclk.core.version import __version__
from dclk.data.memory_maps import stretches
from dclk.networks.autoencoder import Autoencoder
from dclk.training.checkpoints.states import pack
from dclk.training.starts.warm_start import Labels
from dclk_runtime.circuits.circuits import Circuits

_OWN_TO_A_RANK = ("device", "random_state", "verbose", "distributed")


@dataclass(frozen=True, eq=False)
class Task:
    """What `fit` was given, once it is checked."""

    X: Matrix
    circuits: Circuits | None
    k: int
    init: Labels | None = None
    classes: Classes | None = None  # of `labels=`, whose statements are among the circuits
    weights: NDArray[np.float64] | None = None  # of the rows

    @property
    def asked_clusters(self) -> str:
        return str(self.k)


def among_ranks(estimator: BaseEstimator, task: Task) -> dict[str, object]:
    """What ranks that share a fit must have in common."""
    settings = {
        name: repr(value)
        for name, value in estimator.get_params(deep=False).items()
        if name not in _OWN_TO_A_RANK and isinstance(value, numbers.Number | str | tuple | list)
    }
    return {**_common(estimator, task, _pieces(task.X)), **settings}


def for_checkpoint(
    estimator: BaseEstimator, task: Task, device: torch.device, ranks: int
) -> dict[str, str]:
    """What a resumed fit must have in common with the first. It reads all of the data."""
    settings = {
        name: _setting(name, value)
        for name, value in estimator.get_params(deep=False).items()
        if name not in ("n_clusters", "device", "verbose", "distributed")
    }
    found = {
        "dclk's version": __version__,
        **_common(estimator, task, _pieces(task.X)),
        "the kind of device": device.type,
        "the number of processes": ranks,
        **settings,
    }
    return {name: str(value) for name, value in found.items()}


def checksum(arrays: Iterable[NDArray[Any]]) -> str:
    value = 0
    for array in arrays:
        value = zlib.crc32(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data, value)
    return f"{value:08x}"


def checksum_of_state(state: object) -> str:
    """For whatever a checkpoint can hold."""
    packed = pack(state, copy=False)
    return checksum([_bytes(packed.tree), *packed.arrays])


def _common(
    estimator: BaseEstimator, task: Task, data: Iterable[NDArray[Any]]
) -> dict[str, object]:
    circuits = task.circuits
    return {
        "the estimator": type(estimator).__name__,
        "the data's shape": task.X.shape,
        "the data's checksum": checksum(data),
        "the number of clusters": task.asked_clusters,
        "the number of statements": len(circuits or ()),
        "the statements' checksum": checksum(_contents(circuits)) if circuits else None,
        "init's checksum": None if task.init is None else checksum([task.init]),
        **({} if task.weights is None else {"the weights' checksum": checksum([task.weights])}),
    }


def _pieces(X: Matrix) -> Iterator[NDArray[Any]]:
    if issparse(X):
        return iter((X.indptr.astype(np.int64), X.indices, X.data))
    return (X[rows] for rows in stretches(X))


def _contents(circuits: Circuits) -> tuple[NDArray[Any], ...]:
    columns = circuits.rows, circuits.shape_of, circuits.weights, circuits.confidences
    return *columns, circuits.leaders, _bytes([shape.formula for shape in circuits.shapes])


def _setting(name: str, value: Any) -> str:
    """The same words in every process, so with no address."""
    if name == "autoencoder" and value is not None:
        own = value if isinstance(value, Autoencoder) else Autoencoder.load(os.fspath(value))
        state = dict(own.state_dict()), own.scaling.offsets, own.scaling.factors
        return f"the one with checksum {checksum_of_state(state)}"
    if isinstance(value, nn.Module):
        # Not its weights, which the checkpoint holds: a script may draw new ones on each run.
        parts = [(part, type(module).__name__) for part, module in value.named_modules()]
        sizes = [(part, tuple(p.shape), p.requires_grad) for part, p in value.named_parameters()]
        layout = checksum([_bytes((parts, sizes))])
        return f"a {type(value).__name__} whose layout has checksum {layout}"
    if callable(value):
        return str(getattr(value, "__qualname__", type(value).__name__))
    if isinstance(value, np.random.RandomState):
        return "a RandomState"
    if isinstance(value, list | tuple):
        return repr(tuple(map(int, value)))
    value = value.item() if isinstance(value, np.generic) else value
    return repr(int(value) if isinstance(value, float) and value.is_integer() else value)


def _bytes(value: object) -> NDArray[np.uint8]:
    return np.frombuffer(repr(value).encode(), np.uint8)
