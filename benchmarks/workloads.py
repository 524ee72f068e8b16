"""The workloads and the stopwatch that the speed benchmarks share."""

import itertools
import os
import platform
import statistics
import time
import warnings
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

import dclk
from dclk_runtime.strings import Strings

WORKLOADS = {
    "pairs": "Together(0, 1)\nApart(0, 1)",
    "triplets": "Triplet(0, 1, 2)",
    "implications": (
        "Together(0, 1) and Together(2, 3) and Apart(0, 4) implies Together(4, 5) and Apart(2, 4)"
    ),
}
TEXTS = {**WORKLOADS, "must-links": "Together(0, 1)"}
SIZES = (256, 1_000, 20_000)


def workload(name: str, count: int, n_points: int, k: int) -> dclk.Circuits:
    """`count` statements that take the workload's shapes in turn, on random distinct rows."""
    template = dclk.compile(TEXTS[name], n_clusters=k, check=False)
    width = template.shapes[0].n_slots
    rng = np.random.default_rng(0)
    gaps = rng.integers(1, n_points // width, (count, width))
    rows = (rng.integers(n_points, size=(count, 1)) + gaps.cumsum(axis=1)) % n_points
    return replace(
        template,
        rows=rows.astype(np.int32).ravel(),
        shape_of=np.arange(count, dtype=np.int32) % len(template.shapes),
        weights=np.ones(count),
        confidences=np.ones(count),
        lines=np.zeros(count, np.int32),
        names=Strings.blank(count),
        texts=Strings.blank(count),
    )


def random_implications(count: int, n_points: int, k: int) -> dclk.Circuits:
    """Three pair atoms that imply a fourth, on six rows at most, in 500 random forms."""
    rng = np.random.default_rng(0)
    forms: list[str] = []
    pairs = list(itertools.combinations(range(6), 2))
    while len(forms) < 500:
        atoms = (
            f"{rng.choice(['Together', 'Apart'])}({{{a}}}, {{{b}}})"
            for a, b in rng.choice(pairs, 4, replace=False)
        )
        forms.append("{} and {} and {} implies {}".format(*atoms))
    lines = (
        forms[rng.integers(len(forms))].format(*rng.choice(n_points, 6, replace=False))
        for _ in range(count)
    )
    with warnings.catch_warnings(action="ignore", category=dclk.DclkWarning):  # some always hold
        return dclk.compile("\n".join(lines), k, check=False)


def of_logits(loss: torch.nn.Module, **others: Tensor) -> Callable[[Tensor], Tensor]:
    return lambda logits: loss(logits=logits, **others)


def random_logits(n_points: int, k: int, device: torch.device) -> Tensor:
    return 2 * torch.randn(n_points, k, generator=torch.Generator().manual_seed(0)).to(device)


def with_gradient(
    loss: Callable[[Tensor], Tensor], x: Tensor
) -> Callable[[], tuple[Tensor, Tensor]]:
    """One forward and backward pass."""
    leaf = x.detach().requires_grad_()

    def step() -> tuple[Tensor, Tensor]:
        value = loss(leaf)
        return value.detach(), torch.autograd.grad(value.sum(), leaf)[0]

    return step


def median_seconds(steps: Mapping[str, Callable[[], object]], seconds: float) -> dict[str, float]:
    """Time each for about `seconds`. They take turns, so that noise falls on all alike."""
    rounds = 5
    samples: dict[str, list[float]] = {name: [] for name in steps}
    for step in steps.values():
        step()
    for _ in range(rounds):
        for name, step in steps.items():
            deadline = _now() + seconds / rounds
            while (started := _now()) < deadline:
                step()
                samples[name].append(_now() - started)
    return {name: statistics.median(times) for name, times in samples.items()}


def _now() -> float:
    if torch.cuda.is_available():
        torch.cuda.synchronize()
    return time.perf_counter()


def hardware(device: torch.device) -> str:
    if device.type == "cuda":
        return f"{torch.cuda.get_device_name(device)}, torch {torch.__version__}"
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    names = [line.partition(":")[2].strip() for line in lines if line.startswith("model name")]
    return (
        f"{names[0] if names else platform.processor()}, {os.cpu_count()} cores, "
        f"{torch.get_num_threads()} threads, torch {torch.__version__}"
    )
