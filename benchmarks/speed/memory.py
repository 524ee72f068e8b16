"""The peak memory of one forward and backward pass on the CPU, beside KLay's. Linux only."""

import argparse
import multiprocessing
import os
import re
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from unittest.mock import patch

import torch

import dclk
from benchmarks import workloads as common
from benchmarks.speed.versus_klay import klay_loss
from dclk.cli.output import table
from dclk_runtime.backends.cpu import recycling


def _status_mib(field: str) -> float:
    found = re.findall(rf"{field}:\s*(\d+) kB", Path("/proc/self/status").read_text())
    return int(found[0]) / 1024


def rise_mib(step: Callable[[], object]) -> float:
    """How far a second call raises the resident memory.

    Freed blocks must go back to the system, or the first call would hide it: set
    MALLOC_MMAP_THRESHOLD_ before the process starts. For the same reason, that call recycles none.
    """
    with patch.object(recycling, "_MOST_BYTES", 0):
        step()
    Path("/proc/self/clear_refs").write_text("5")  # resets the high-water mark
    before = _status_mib("VmRSS")
    step()
    return _status_mib("VmHWM") - before


def peak_mib(contender: str, name: str, count: int, n_points: int) -> float:
    cpu = torch.device("cpu")
    circuits = common.workload(name, count, n_points, 10)
    loss = (
        klay_loss(circuits, "real", False, cpu)
        if contender == "KLay"
        else dclk.ExpertLoss(circuits)
    )
    return rise_mib(common.with_gradient(loss, common.random_logits(n_points, 10, cpu).softmax(1)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--points", type=int, default=60_000, help="rows of S")
    parser.add_argument("--sizes", type=int, nargs="+", default=(20_000, 200_000, 2_000_000))
    options = parser.parse_args()
    os.environ["MALLOC_MMAP_THRESHOLD_"] = "65536"
    rows = []
    spawn = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, spawn, max_tasks_per_child=1) as pool:
        for name in ("pairs", "implications"):
            for count in options.sizes:
                contenders = ["dclk", "KLay"] if count <= 200_000 else ["dclk"]
                peaks = [pool.submit(peak_mib, c, name, count, options.points) for c in contenders]
                cells = [f"{peak.result():.1f}" for peak in peaks]
                rows.append((name, count, *cells, *["not run"] * (2 - len(cells))))
    print(f"S is {options.points * 10 * 4 / 2**20:.1f} MiB, and so is its gradient")
    print(table(("workload", "statements", "dclk MiB", "KLay MiB"), rows))


if __name__ == "__main__":
    main()
