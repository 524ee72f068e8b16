"""How close `total`, `share` and `mean` come off the CPU, where they have a fixed cost.

    python -m benchmarks.card.sums

The CPU's kernels, which work until they are exact, are the reference. Without a card, the same
tensor operations run on the CPU. The tables are generated. Each row's logits lean to a random
label, and those labels mostly miss the bounds by a few rows, which is the hard case.
"""

import argparse
from itertools import product

import numpy as np
import pyarrow as pa
import torch
from numpy.typing import NDArray
from torch import Tensor

import dclk
from benchmarks import workloads as common
from dclk.cli.output import table

Values = NDArray[np.float64]

# How far each row's own logit stands above the others, and the deviation of the noise on all.
LOGITS = ((0, 0.1), (10, 2), (20, 6), (20, 1), (100, 30), (1e4, 3e3), (30, 2), (100, 2), (1e4, 0))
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


def errors(kind: str, n: int, k: int, rng: np.random.Generator, device: str) -> Tensor:
    """Of the loss and of the gradient, as the manual measures them: (2, kinds of logits)."""
    labels = rng.permutation(n) % k
    text, values = draw(kind, labels == 0, rng)
    circuits = dclk.compile(f"{text} in 0", k, data=pa.table({"value": values}), check=False)
    logits = [gap * np.eye(k)[labels] + noise * rng.normal(size=(n, k)) for gap, noise in LOGITS]
    results = []
    for backend, place in (("numba", "cpu"), ("auto" if device == "cuda" else "torch", device)):
        z = torch.tensor(np.array(logits), requires_grad=True)
        losses = dclk.ExpertLoss(circuits, backend=backend)(logits=z.to(place)).cpu()
        results.append((losses.detach(), *torch.autograd.grad(losses.sum(), z)))
    (exact, exact_gradient), (losses, gradient) = results
    off = (losses - exact).abs() / exact.clamp(min=1)
    return torch.stack([off, (gradient - exact_gradient).abs().amax((1, 2))])


def describe(found: Tensor) -> str:
    """From one kind of logits' errors, (draws, 2)."""
    if found.max() <= 1e-9:
        return "exact"
    misses = int((found.amax(1) > 1e-4).sum())
    return f"{misses}: {found[:, 0].max():.0e}" if misses else "float32"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--draws", type=int, default=10, help="statements for each cell")
    draws = parser.parse_args().draws
    device = "cuda" if torch.cuda.is_available() else "cpu"
    rng = np.random.default_rng(0)
    rows = []
    for (n, k), kind in product(SIZES, KINDS):
        found = torch.stack([errors(kind, n, k, rng, device) for _ in range(draws)])
        rows.append([kind, n, k, *map(describe, found.unbind(2))])
    print(common.hardware(torch.device(device)))
    print("exact, float32: every loss and gradient is within the bound for float64, or for float32")
    print(f"otherwise: how many of {draws} are not, and the greatest relative error of a loss")
    headings = (f"{gap:g} +- {noise:g}" for gap, noise in LOGITS)
    print(table(("statement", "rows", "k", *headings), rows))


if __name__ == "__main__":
    main()
