"""Checks `total`, `share` and `mean` off the CPU, and counts how often the CPU has to score them.

    python -m benchmarks.card.sums

The CPU's kernels are the reference. Without a card, the same tensor operations run on the CPU. The
tables are generated. Each row's logits lean to a random label, and those labels mostly miss the
bounds by a few rows, which is the hard case.
"""

import argparse
from functools import partial
from itertools import product
from unittest import mock

import numpy as np
import pyarrow as pa
import torch
from numpy.typing import NDArray
from torch import Tensor

import dclk
from benchmarks import workloads as common
from benchmarks.card.checking import report
from benchmarks.speed.backends import TOLERANCES
from dclk_runtime.backends.portable.tallies import referrals

Values = NDArray[np.float64]

# How far each row's own logit stands above the others, and the deviation of the noise on all.
MODERATE = ((0, 0.1), (3, 1), (10, 2))
SHARP = ((20, 6), (20, 1), (100, 30), (1e4, 3e3), (30, 2), (100, 2), (1e4, 0))
LOGITS = MODERATE + SHARP
DTYPES = (torch.float32, torch.float64)
KINDS = ("total", "narrow total", "skewed total", "share", "mean", "rounded mean")
SIZES = ((60, 4), (200, 4), (200, 25), (2000, 4))  # rows and clusters


def draw(kind: str, members: NDArray[np.bool_], rng: np.random.Generator) -> tuple[str, Values]:
    """A statement that the cluster's members miss, and its values."""
    n = len(members)
    values: Values
    missed = rng.choice([0.5, 2, 10])  # in rows
    if kind == "skewed total":
        values = rng.lognormal(3, 1.5, n).round()
        even = values.sum() * members.mean()
        return f"total({0.95 * even:.0f}..{1.05 * even:.0f}) value", values
    if "total" in kind:
        values = rng.integers(1, 300, n).astype(float)
        high = max(values[members].sum() - 150 * missed, 300)
        return f"total({high - 3 if 'narrow' in kind else 0:.0f}..{high:.0f}) value", values
    if kind == "share":
        values = (rng.permutation(n) % 2).astype(float)
        high = np.clip(100 * (values[members].sum() - missed) / members.sum(), 20, 90).round()
        low = high - rng.choice([2, 10])
        return f"share({low:.0f}%..{high:.0f}%) {{where value == 1}}", values
    values = rng.uniform(18, 90, n).round(4 if "rounded" in kind else 0)
    high = np.clip((values[members].sum() - 20 * missed) / members.sum(), 30, 80).round()
    return f"mean({high - rng.choice([1, 5]):.0f}..{high:.0f}) value", values


def scored(circuits: dclk.Circuits, logits: Tensor, backend: str, device: str) -> list[Tensor]:
    """Each head's loss and gradient."""
    leaf = logits.clone().requires_grad_()
    losses = dclk.ExpertLoss(circuits, backend=backend)(logits=leaf.to(device)).cpu()
    return [losses.detach(), *torch.autograd.grad(losses.sum(), leaf)]


def check(kind: str, n: int, k: int, draws: int, device: str) -> list[str]:
    """For each dtype, the greatest error, and the shares referred at moderate and sharp odds."""
    rng = np.random.default_rng([KINDS.index(kind), n, k])
    errors: dict[torch.dtype, list[Tensor]] = {dtype: [] for dtype in DTYPES}
    referred: dict[torch.dtype, list[Tensor]] = {dtype: [] for dtype in DTYPES}
    for _ in range(draws):
        labels = rng.permutation(n) % k
        text, values = draw(kind, labels == 0, rng)
        circuits = dclk.compile(f"{text} in 0", k, data=pa.table({"value": values}), check=False)
        rows = [gap * np.eye(k)[labels] + noise * rng.normal(size=(n, k)) for gap, noise in LOGITS]
        logits = torch.tensor(np.array(rows), dtype=torch.float32)
        exact, exact_gradient = scored(circuits, logits.double(), "numba", "cpu")
        for dtype in DTYPES:
            backend = "auto" if device == "cuda" else "torch"
            with mock.patch.object(referrals, "score", wraps=referrals.score) as spy:
                losses, gradient = scored(circuits, logits.to(dtype), backend, device)
            errors[dtype].append(((losses - exact).abs() / exact.clamp(min=1)).max())
            errors[dtype].append((gradient - exact_gradient).abs().max())
            referred[dtype].extend(call.args[1].cpu() for call in spy.call_args_list)
    cells = []
    for dtype in DTYPES:
        worst = float(torch.stack(errors[dtype]).max())
        if not worst <= TOLERANCES[dtype]:
            raise ArithmeticError(f"in {dtype}, a loss or a gradient is off by {worst:.1e}")
        cells += [f"{worst:.0e}", describe(referred[dtype], draws)]
    return cells


def describe(referred: list[Tensor], draws: int) -> str:
    if not referred:
        return "no wait"
    shares = torch.cat(referred, 1).sum(1) / draws
    return ", ".join(f"{part.mean():.0%}" for part in shares.tensor_split([len(MODERATE)]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--draws", type=int, default=10, help="statements for each line")
    draws = parser.parse_args().draws
    device = "cuda" if torch.cuda.is_available() else "cpu"
    print(common.hardware(torch.device(device)))
    print("error: the greatest of a loss or a gradient, as the manual measures it")
    print("to the CPU: the share of statements at logit gaps up to 10, and from 20 to 10,000")
    checks = {
        f"{kind}, {n}, {k}": partial(check, kind, n, k, draws, device)
        for (n, k), kind in product(SIZES, KINDS)
    }
    report(("rows, clusters", "float32 error", "to the CPU", "float64 error", "to the CPU"), checks)


if __name__ == "__main__":
    main()
