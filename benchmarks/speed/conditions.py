"""Forward plus backward, from S to its gradient, beside itself under other conditions."""

import argparse
import subprocess
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from torch import Tensor

import dclk
from benchmarks import workloads as common
from benchmarks.speed.floor import floor_loss
from dclk.cli.output import table
from dclk.training.device import find_device

Step = Callable[[], object]
Row = tuple[str, ...]

_RULES = {
    "must-links": "Together(a, b)",
    "triplets": "Triplet(a, b, c)",
    "implications": (
        "Together(a, b) and Together(c, d) and Apart(a, e) implies Together(e, f) and Apart(c, e)"
    ),
}
_START = """
import time, torch, dclk
expert, S = dclk.ExpertLoss(dclk.from_pairs([(0, 1)], None, 3)), torch.ones(2, 3).requires_grad_()
S.sum().backward()
started = time.perf_counter()
expert(S).backward()
print(time.perf_counter() - started)
"""


@dataclass
class Bench:
    points: int
    seconds: float
    device: torch.device

    def logits(self, k: int = 10, points: int | None = None) -> Tensor:
        return common.random_logits(points or self.points, k, self.device)

    def step(self, name: str, count: int, S: Tensor) -> Step:
        return common.with_gradient(dclk.ExpertLoss(common.workload(name, count, *S.shape)), S)

    def row(self, work: str, *steps: Step, scale: float = 1.0) -> Row:
        """Both times, and the first over the second."""
        a, b = common.median_seconds(dict(zip("ab", steps, strict=True)), self.seconds).values()
        return work, f"{1e3 * a:.3f}", f"{1e3 * b:.3f}", f"{scale * a / b:.2f}"


def clusters(bench: Bench) -> Iterator[Row]:
    """k = 100, k = 10"""
    for name in ("pairs", "triplets"):
        for count in (1_000, 100_000):
            steps = (bench.step(name, count, bench.logits(k).softmax(1)) for k in (100, 10))
            yield bench.row(f"{count:,} {name}", *steps)


def threads(bench: Bench) -> Iterator[Row]:
    """1 thread, 2 threads"""
    triplets = bench.step("triplets", 100_000, bench.logits().softmax(1))
    before = torch.get_num_threads()
    matrix = torch.ones(800, 800)

    def on(count: int, step: Step) -> object:
        if torch.get_num_threads() != count:
            torch.set_num_threads(count)
        return step()

    torch.testing.assert_close(on(2, triplets), on(2, triplets), rtol=0, atol=0)
    # The product shows what the machine gives just now: a virtual core may be half of a real one.
    for work, step in [
        ("100,000 triplets", triplets),
        ("a matrix product", lambda: matrix @ matrix),
    ]:
        yield bench.row(work, partial(on, 1, step), partial(on, 2, step))
    torch.set_num_threads(before)


def shapes(bench: Bench) -> Iterator[Row]:
    """many shapes, one shape"""
    S = bench.logits().softmax(1)
    many = common.random_implications(10_000, bench.points, 10)
    one = common.workload("implications", 10_000, *S.shape)
    nodes = [np.array([s.cost for s in c.shapes])[c.shape_of].sum() for c in (many, one)]
    steps = (common.with_gradient(dclk.ExpertLoss(circuits), S) for circuits in (many, one))
    work = f"10,000 implications in {len(many.shapes):,} shapes; ratio for each node"
    yield bench.row(work, *steps, scale=nodes[1] / nodes[0])


def confident(bench: Bench) -> Iterator[Row]:
    """gaps of 30, mild"""
    mild = bench.logits()
    sharp = mild + 30 * (mild == mild.amax(1, keepdim=True))
    for name in common.WORKLOADS:
        expert = dclk.ExpertLoss(common.workload(name, 20_000, *mild.shape))
        steps = (common.with_gradient(expert, z.softmax(1)) for z in (sharp, mild))
        yield bench.row(f"20,000 {name}, from S", *steps)
        steps = (common.with_gradient(common.of_logits(expert), z) for z in (sharp, mild))
        yield bench.row(f"20,000 {name}, from logits", *steps)


def rules(bench: Bench) -> Iterator[Row]:
    """Rule, ExpertLoss"""
    for name, text in _RULES.items():
        rule = dclk.Rule(text)
        for count, points in [(256, 256), (256, bench.points), (100_000, bench.points)]:
            z = bench.logits(points=points)
            circuits = common.workload(name, count, *z.shape)
            first = dclk.compile(common.TEXTS[name], 10).rows  # a shape's slots, as columns
            index = torch.tensor(circuits.rows, device=z.device).long().view(count, -1)
            index = index[:, first.argsort()].contiguous()
            changing = common.with_gradient(common.of_logits(rule, points=index), z)
            stored = common.with_gradient(common.of_logits(dclk.ExpertLoss(circuits)), z)
            torch.testing.assert_close(changing(), stored())
            yield bench.row(f"{count:,} {name} on {points:,} rows", changing, stored)


def floor(bench: Bench) -> Iterator[Row]:
    """dclk, floor"""
    S = bench.logits().softmax(1)
    for name in ("must-links", *common.WORKLOADS):
        for count in (256, 100_000):
            circuits = common.workload(name, count, *S.shape)
            losses = dclk.ExpertLoss(circuits), floor_loss(circuits, S.device)
            ours, least = (common.with_gradient(loss, S) for loss in losses)
            yield bench.row(f"{count:,} {name}", ours, least)


PARTS = {part.__name__: part for part in (clusters, threads, shapes, confident, rules, floor)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=[*PARTS, "start"], default=[*PARTS, "start"])
    parser.add_argument("--points", type=int, default=60_000, help="rows of S")
    parser.add_argument("--seconds", type=float, default=1.0, help="for each contender in a cell")
    parser.add_argument("--device", default="auto")
    options = parser.parse_args()
    bench = Bench(options.points, options.seconds, find_device(options.device))
    print(common.hardware(bench.device))
    for name, part in PARTS.items():
        if name in options.parts and (name != "threads" or bench.device.type == "cpu"):
            header = (name, *(f"{side}, ms" for side in str(part.__doc__).split(", ")), "ratio")
            print(f"\n{table(header, list(part(bench)))}", flush=True)
    if "start" in options.parts:
        runs = [subprocess.check_output([sys.executable, "-c", _START]) for _ in range(4)]
        seconds = np.median([float(output) for output in runs[1:]])
        print(f"\nWith the kernels cached, a process's first CPU call takes {seconds:.2f} s.")


if __name__ == "__main__":
    main()
