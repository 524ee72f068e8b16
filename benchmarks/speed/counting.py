"""Time and memory of large counting statements and joint groups, at two sizes. Linux only.

    python -m benchmarks.speed.counting [DATA]

With DATA, `size` on 60,000 points is also timed beside one epoch of IDEC on MNIST.
"""

import argparse
import multiprocessing
import os
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import torch

import dclk
from benchmarks import workloads as common
from benchmarks.scale import cost
from benchmarks.speed.memory import rise_mib
from dclk.cli.output import table

# The statement, k, and its points. In a statement, `low` and `high` are n / k, less and plus 1%.
CASES = (
    ("span(2) all", 10, 10_000),
    ("not span(2) all", 10, 10_000),
    ("span(5) all", 10, 10_000),
    ("Together(0, 1) implies not span(4..9) all", 10, 10_000),
    ("span(2) all", 100, 1000),
    ("not span(2) all", 100, 1000),
    ("span(4) all", 100, 8),
    ("Together(all)", 10, 100_000),
    ("not Together(all)", 10, 100_000),
    ("Apart(all)", 100, 10),
    ("size({low}..{high}) all", 10, 60_000),
    ("size({low}..{high}) all", 10, 1_000_000),
    ("chain", 10, 10_000),
    ("tree", 10, 10_000),
)
SIZE = CASES[10]


def build(text: str, k: int, n: int) -> dclk.Circuits:
    if text in ("chain", "tree"):
        rng = np.random.default_rng(0)
        children = np.arange(1, n + 1)
        pairs = np.column_stack(
            [children - 1 if text == "chain" else rng.integers(children), children]
        )
        together = rng.random(n) < 0.3
        return dclk.from_pairs(pairs[together], pairs[~together], k, joint=True)
    return dclk.compile(text.format(low=n * 99 // (100 * k), high=n * 101 // (100 * k)), k, n)


def measure(text: str, k: int, n: int) -> tuple[float, float, float] | None:
    """Seconds to compile, seconds for forward plus backward, and MiB. None if it is refused."""
    started = time.perf_counter()
    try:
        circuits = build(text, k, n)
    except dclk.DclkError:
        return None
    compiling = time.perf_counter() - started
    # Every cluster's expected count is outside the bounds, which is the costly case.
    logits = common.random_logits(circuits.min_rows, k, torch.device("cpu"))
    logits[:, ::2] += 0.5
    expert = dclk.ExpertLoss(circuits)
    step = common.with_gradient(lambda z: expert(logits=z), logits)
    peak = rise_mib(step)
    return compiling, common.median_seconds({"": step}, 0.5)[""], peak


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, nargs="?", help="the data folder; see docs/quality.md")
    options = parser.parse_args()
    rows = []
    spawn = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, spawn, max_tasks_per_child=1) as pool:
        if options.data:
            epoch = pool.submit(cost.idec, "mnist", options.data, 3).result() / cost.EPOCHS
            size = pool.submit(measure, *SIZE).result()
            assert size is not None
            print(
                f"size: {size[1]:.3f} s; an IDEC epoch: {epoch:.2f} s; ratio {size[1] / epoch:.3f}"
            )
        os.environ["MALLOC_MMAP_THRESHOLD_"] = "1048576"  # see `rise_mib`
        for text, k, n in CASES:
            small, large = (pool.submit(measure, text, k, count).result() for count in (n, 10 * n))
            cells = [
                "refused" if run is None else f"{run[0]:.2f} / {run[1]:.3f} / {run[2]:.0f}"
                for run in (small, large)
            ]
            rows.append(
                (text, k, n, *cells, f"{large[1] / small[1]:.1f}" if small and large else "-")
            )
    print(common.hardware(torch.device("cpu")))
    print("each cell is: seconds to compile / seconds for forward plus backward / MiB")
    print(table(("statement", "k", "points", "at that size", "at 10 times", "time ratio"), rows))


if __name__ == "__main__":
    main()
