"""Checks each kind of statement on the card against float64 on the CPU, and times both.

A step is forward plus backward. On CUDA, a wait of the host within one is an error, but for the
long sums, whose accuracy the host checks.
"""

import argparse
from collections.abc import Callable
from functools import partial

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor

import dclk
from benchmarks import workloads as common
from benchmarks.card.checking import forbid_waits, report
from benchmarks.speed.backends import TOLERANCES
from dclk.training.device import find_device

Loss = Callable[..., Tensor]
Maker = Callable[[torch.device, str], Loss]  # from a device and a reduction

CPU = torch.device("cpu")
WAITING = ("long total", "long share", "long mean")


def losses_of_each_kind(n_rows: int, k: int) -> dict[str, Maker]:
    """`n_rows` is at least 100."""
    rows = np.arange(n_rows)
    households = np.sqrt(2 * rows).astype(np.int64)  # of many sizes
    columns = {"load": rows % 7, "grade": rows % 11 / 4, "ward": rows // 10, "home": households}
    half = n_rows // 2
    usual = n_rows // k
    texts = {
        "small formulas": "Triplet(0, 1, 2) weight 2\nApart(2, 3) or In(4, 1) confidence 0.8",
        "Together": "Together(all)",
        "households": "for each g by home: Together(g)",
        "In": "In(all, {0, 1})",
        "span": "span(2) all",
        "dynamic program": "span(2..2) {0..79} or Together(0, 90)",
        "joint scores": "".join(f"Apart({row}, {row + 1})\n" for row in range(20)),
        "size": f"size({usual // 2}..{usual + 5}) all",
        "small sizes": "for each g by ward: size(4) g",
        "total": f"total(..{300 // k + 10}) load of {{0..99}}",
        "share": "share(15%..) {where load == 0} of {0..99} in 1",
        "mean": "mean(1.22..1.28) grade of {0..99}",
        "long total": f"total(..{3 * usual + 10}) load",
        "long share": "share(15%..) {where load == 0} in 1",
        "long mean": "mean(1.22..1.28) grade",
        "Apart of sets": f"Apart({{0..{half - 1}}}, {{{half}..{n_rows - 1}}})",
    }

    def stored(name: str, device: torch.device, reduction: str) -> Loss:
        joint = name == "joint scores"
        circuits = dclk.compile(texts[name], k, data=pa.table(columns), joint=joint, check=False)
        return dclk.ExpertLoss(circuits, reduction)

    def pairs(device: torch.device, reduction: str) -> Loss:
        return dclk.ExpertLoss(common.workload("pairs", n_rows, n_rows, k), reduction)

    def rule(text: str, device: torch.device, reduction: str) -> Loss:
        loss = dclk.Rule(text, reduction=reduction)
        points = torch.arange(96).view(-1, len(loss.variables))
        return partial(loss, points=points.to(device))

    variables = ", ".join(f"v{number}" for number in range(48))
    return {
        "pairs": pairs,
        **{name: partial(stored, name) for name in texts},
        "a rule": partial(rule, "Triplet(a, b, c)"),
        "a large rule": partial(rule, f"span(2) {{{variables}}}"),
    }


def errors(found: tuple[Tensor, Tensor], expected: tuple[Tensor, Tensor]) -> list[float]:
    """Of the losses, relative above 1, and of the gradient by the logits."""
    losses, gradient = (values.cpu().double() for values in found)
    wanted_losses, wanted_gradient = (values.cpu().double() for values in expected)
    relative = (losses - wanted_losses).abs() / wanted_losses.clamp(min=1)
    return [float(relative.max()), float((gradient - wanted_gradient).abs().max())]


def check(make: Maker, logits: Tensor, device: torch.device, may_wait: bool = False) -> list[str]:
    """Both dtypes, inputs and kinds of backward. It gives the last one's errors and times."""
    for reduction, fed in (("none", _of_probabilities), ("sum", _of_logits)):
        on_the_cpu = fed(make(CPU, reduction))
        loss = fed(make(device, reduction))
        expected = common.with_gradient(on_the_cpu, logits.double())()
        if expected[1].abs().max() < 10 * TOLERANCES[torch.float32]:
            raise ValueError("the gradient is too small to be checked: change the statement")
        for dtype in (torch.float64, torch.float32):
            step = common.with_gradient(loss, logits.to(device, dtype))
            step()  # the first call checks the back end against another, and reads the verdict
            forbid_waits(device, not may_wait)
            try:
                found = step()
            finally:
                forbid_waits(device, False)
            worst = errors(found, expected)
            _require_within(worst, dtype)
    steps = {"device": step, "cpu": common.with_gradient(on_the_cpu, logits)}
    times = common.median_seconds(steps, 0.1).values()
    return [*(f"{error:.1e}" for error in worst), *(f"{1e3 * each:.3f}" for each in times)]


def check_graph(make: Maker, logits: Tensor, device: torch.device) -> list[str]:
    """A step is captured, and replayed on other logits. It gives the errors and the times."""
    x = logits.to(device)
    step = common.with_gradient(_of_logits(make(device, "sum")), x)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        step()
    torch.cuda.synchronize()
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        replayed = step()
    x.copy_(x.flip(0))
    graph.replay()
    worst = errors(replayed, step())
    _require_within(worst, x.dtype)
    times = common.median_seconds({"replay": graph.replay, "eager": step}, 0.1).values()
    return [*(f"{error:.1e}" for error in worst), *(f"{1e3 * each:.3f}" for each in times)]


def _of_logits(loss: Loss) -> Callable[[Tensor], Tensor]:
    return lambda logits: loss(logits=logits)


def _of_probabilities(loss: Loss) -> Callable[[Tensor], Tensor]:
    return lambda logits: loss(logits.softmax(-1))


def _require_within(worst: list[float], dtype: torch.dtype) -> None:
    if not all(error <= TOLERANCES[dtype] for error in worst):
        raise ArithmeticError(f"in {dtype}, the errors of the loss and its gradient are {worst}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--points", type=int, default=5_000, help="rows of S")
    parser.add_argument("--clusters", type=int, default=10)
    parser.add_argument("--graphs", action="store_true", help="check CUDA graphs instead")
    options = parser.parse_args()
    device = find_device("auto")
    if options.graphs and device.type != "cuda":
        parser.error("--graphs needs a CUDA device")
    logits = common.random_logits(options.points, options.clusters, CPU)
    kinds = losses_of_each_kind(options.points, options.clusters)
    if options.graphs:
        checks = {
            name: partial(check_graph, make, logits, device)
            for name, make in kinds.items()
            if name not in (*WAITING, "a large rule")  # which copies its tables at each call
        }
    else:
        checks = {
            name: partial(check, make, logits, device, name in WAITING)
            for name, make in kinds.items()
        }
    times = ("replay, ms", "eager, ms") if options.graphs else ("device, ms", "cpu, ms")
    header = f"{options.points:,} rows", "loss error", "gradient error", *times
    report(header, checks)


if __name__ == "__main__":
    main()
