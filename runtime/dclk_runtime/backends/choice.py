"""Which back end a tensor runs on."""

import os
import warnings
from functools import cache, partial
from importlib import import_module
from typing import cast

import numpy as np
import torch

from dclk_runtime.backends.job import Backend, Job, Passes, limits_of
from dclk_runtime.backends.library import Library
from dclk_runtime.backends.statement_tables import stored_tables
from dclk_runtime.backends.tensor_passes import TensorPasses
from dclk_runtime.circuits.circuits import Circuits
from dclk_runtime.circuits.formula import Together
from dclk_runtime.circuits.shapes import Program, Shape
from dclk_runtime.circuits.value_numbers import ZERO
from dclk_runtime.devices import refuse_capture
from dclk_runtime.errors import DclkError, DclkWarning
from dclk_runtime.strings import Strings

NAMES = ("numba", "triton", "torch")
_FUSED = {"cpu": "numba", "cuda": "triton"}
_FOLDERS = {"numba": "cpu", "triton": "cuda", "torch": "portable"}


def choose(wanted: str, device: torch.device, dtype: torch.dtype) -> str:
    """`wanted` if it can run on the device; for "auto", the fastest that passes a check."""
    if wanted == "auto":
        return _check_backend(device, dtype)
    interpreted = wanted == "triton" and os.environ.get("TRITON_INTERPRET") == "1"
    if wanted not in ("torch", _FUSED.get(device.type)) and not interpreted:
        place = "the CPU" if wanted == "numba" else "CUDA"
        raise DclkError(
            f'the {wanted} back end runs on {place}, and the input is on {device}: use "auto"'
        )
    return wanted


@cache
def load(name: str) -> Passes:
    try:
        module = import_module(f"dclk_runtime.backends.{_FOLDERS[name]}.{name}_backend")
    except ImportError as error:
        raise DclkError(f"the {name} back end cannot be loaded: {error}") from error
    if name == "numba":
        return cast(Passes, module)
    return TensorPasses(name, cast(Backend, module), partial(load, "numba"))


@cache
def _check_backend(device: torch.device, dtype: torch.dtype) -> str:
    refuse_capture(device)  # or the check would fail, and its verdict be kept
    name = _FUSED.get(device.type, "torch")
    if name != "torch":
        try:
            for got, expected in zip(
                _probe(name, device, dtype), _probe("torch", device, dtype), strict=True
            ):
                if not torch.allclose(got, expected, rtol=1e-6, atol=1e-6):
                    raise ArithmeticError("its result differs from the torch back end's")
        except Exception as error:  # a compiler or a driver can fail in any way
            message = f"the {name} back end failed its check on {device}, so the slower torch"
            warnings.warn(f"{message} back end is used: {error}", DclkWarning, stacklevel=2)
            return "torch"
    return name


def _probe(name: str, device: torch.device, dtype: torch.dtype) -> list[torch.Tensor]:
    """Losses and gradient for a few must-links at k = 2. Off the CPU, one underflows."""
    count = 70  # more than one block on every back end
    dot_product = Program(2, np.array([[2, 4, ZERO], [3, 5, 6]], np.int32), root=7)
    circuits = Circuits(
        n_clusters=2,
        n_points=None,
        ids=None,
        shapes=(Shape(Together((0, 1)), 2, dot_product),),
        rows=np.arange(2 * count, dtype=np.int32) % 5,
        shape_of=np.zeros(count, np.int32),
        weights=np.linspace(1, 2, count),
        confidences=np.where(np.arange(count) % 3, 1, 0.8),
        lines=np.zeros(count, np.int32),
        names=Strings.blank(count),
        texts=Strings.blank(count),
    )
    gap = 9 if device.type == "cpu" else 900  # which would compile one more kernel there
    rows = [[0, 1], [2, 0.5], [gap, 0], [0, gap + 1], [-1, 0]]
    x = torch.tensor([rows], dtype=dtype, device=device)
    tables = stored_tables(Library(circuits), np.arange(count), None)
    job = Job(x, True, limits_of(dtype), tables)
    backend = load(name)
    losses, _ = backend.forward(job, True, False, None, 1)
    total, kept = backend.forward(job, False, True, None, 1)
    return [losses, total, backend.backward(job, kept, torch.ones_like(total), 1)]
