"""Checks every back end against float64 torch on the CPU, then times it, on the device at hand.

Without a GPU, the Triton kernels are checked in Triton's interpreter and not timed.
The exit status is 1 if a check fails.
"""

import argparse
import importlib.util
import os
import sys

import torch
from torch import Tensor

import dclk
from benchmarks import workloads as common
from dclk.cli.output import table

TOLERANCES = {torch.float32: 1e-4, torch.float64: 1e-9}
GAPS = (1.0, 30.0, 5e3)  # each multiplies the logits of one head
OTHERS = "span(2) {0..39}\nIn(0, 1) weight 2\nApart(1, 2, 3) confidence 0.8"


def check(backend: str, device: torch.device, k: int, count: int) -> list[tuple[str, ...]]:
    """Few rows and many statements, so that threads contend for the same gradient entries."""
    n_points = max(count // 2, 40)
    logits = common.random_logits(n_points, k, torch.device("cpu"))
    inputs = {
        "logits": logits * torch.tensor(GAPS)[:, None, None],
        "S": torch.stack([logits, 3 * logits]).exp(),
    }
    problems = {name: common.workload(name, count, n_points, k) for name in common.WORKLOADS}
    problems["others"] = dclk.compile(OTHERS, k)
    rows: list[tuple[str, ...]] = []
    for name, circuits in problems.items():
        for dtype, tolerance in TOLERANCES.items():
            if dtype == torch.float64 and device.type == "mps":
                continue
            errors = torch.stack(
                [
                    _errors(circuits, backend, word, x.to(device, dtype))
                    for word, x in inputs.items()
                ]
            ).amax(0)
            verdict = "ok" if (errors <= tolerance).all() else "FAILED"
            shown = (f"{error:.1e}" for error in errors)
            rows.append((backend, device.type, name, str(dtype)[6:], *shown, verdict))
    return rows


def _errors(circuits: dclk.Circuits, backend: str, word: str, x: Tensor) -> Tensor:
    """The worst error of a loss, and of the gradient by logits, over both kinds of backward."""

    def run(backend: str, reduction: str, x: Tensor) -> tuple[Tensor, Tensor]:
        expert = dclk.ExpertLoss(circuits, reduction, backend)
        loss, gradient = common.with_gradient(lambda x: expert(**{word: x}), x)()
        return loss.cpu().double(), (gradient * x if word == "S" else gradient).cpu().double()

    losses, wanted = run("torch", "none", x.cpu().double())
    got, separate = run(backend, "none", x)
    _, fused = run(backend, "sum", x)
    gradient_error = torch.stack([separate - wanted, fused - wanted]).abs().max()
    return torch.stack([((got - losses).abs() / losses.clamp(min=1)).max(), gradient_error])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--points", type=int, default=60_000, help="rows of S")
    parser.add_argument("--clusters", type=int, default=10)
    parser.add_argument("--sizes", type=int, nargs="+", default=common.SIZES)
    parser.add_argument("--seconds", type=float, default=0.5, help="for each back end in a cell")
    options = parser.parse_args()
    cpu = torch.device("cpu")
    accelerator = torch.accelerator.current_accelerator(check_available=True)
    timed = [("numba", cpu), ("torch", accelerator or cpu)]
    interpreted = []
    if importlib.util.find_spec("triton") is None:
        print("Triton is not installed, so its back end is left out.")
    elif accelerator is not None and accelerator.type == "cuda":
        timed.append(("triton", accelerator))
    else:
        print("There is no CUDA device: Triton is checked in its interpreter, and not timed.")
        os.environ["TRITON_INTERPRET"] = "1"
        interpreted.append(("triton", cpu))

    checks = [row for pair in timed for row in check(*pair, options.clusters, 2_000)]
    checks += [row for pair in interpreted for row in check(*pair, options.clusters, 40)]
    header = ("back end", "device", "workload", "dtype", "loss error", "gradient error", "")
    print(table(header, checks), flush=True)

    rows = []
    for name in common.WORKLOADS:
        for count in options.sizes:
            circuits = common.workload(name, count, options.points, options.clusters)
            steps = {
                f"{backend} {device.type} ms": common.with_gradient(
                    common.of_logits(dclk.ExpertLoss(circuits, "sum", backend)),
                    common.random_logits(options.points, options.clusters, device),
                )
                for backend, device in timed
            }
            seconds = common.median_seconds(steps, options.seconds)
            rows.append((name, count, *(f"{1e3 * value:.3f}" for value in seconds.values())))
    print("", *dict.fromkeys(common.hardware(device) for _, device in timed), sep="\n")
    print(table(("workload", "statements", *steps), rows))
    sys.exit(any(row[-1] != "ok" for row in checks))


if __name__ == "__main__":
    main()
