"""Times each trainer's steps on the card and on the CPU.

On CUDA, a wait of the host between two steps of one pass is an error. The times are medians of the
host's, from step to step. `agreement` is the share of rows that the two fits cluster alike. It is
no check: the devices draw other noise, and these fits are short.
"""

import argparse
import statistics
import time
import warnings
from functools import partial
from itertools import pairwise

import numpy as np
import torch
from numpy.typing import NDArray

import dclk
from benchmarks.card import fits
from benchmarks.card.checking import forbid_waits, report
from dclk.metrics import accuracy
from dclk.training.device import find_device

_BATCH = 256
_STEPS = 10


def timed_fit(
    trainer: str, family: str, n_rows: int, device: torch.device
) -> tuple[NDArray[np.int64], float]:
    """The labels, and the seconds of a step."""
    X = fits.rows_for(trainer, n_rows)
    circuits = fits.statements(family, n_rows)
    model = fits.estimator(trainer, device, _BATCH, _STEPS)
    ends: list[tuple[float, bool]] = []

    def after_step(is_first: bool) -> None:
        ends.append((time.perf_counter(), is_first))
        forbid_waits(device, True)

    try:
        with fits.following_steps(after_step, partial(forbid_waits, device, False)):
            model.fit(X, constraints=circuits)
    finally:
        forbid_waits(device, False)
    seconds = [end - start for (start, _), (end, is_first) in pairwise(ends) if not is_first]
    return model.labels_, statistics.median(seconds)


def check(trainer: str, family: str, n_rows: int, device: torch.device) -> list[str]:
    labels, seconds = timed_fit(trainer, family, n_rows, device)
    if device.type == "cpu":
        return ["", f"{1e3 * seconds:.2f}", ""]
    on_the_cpu, cpu_seconds = timed_fit(trainer, family, n_rows, torch.device("cpu"))
    return [
        f"{1e3 * seconds:.2f}",
        f"{1e3 * cpu_seconds:.2f}",
        f"{accuracy(on_the_cpu, labels):.0%}",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--points", type=int, default=2_000, help="rows of the data")
    options = parser.parse_args()
    device = find_device("auto")
    warnings.filterwarnings("ignore", "only .* clusters hold any row", dclk.DclkWarning)
    checks = {
        f"{trainer}, {family}": partial(check, trainer, family, options.points, device)
        for trainer in fits.TRAINERS
        for family in fits.FAMILIES
    }
    report(("a step", "device, ms", "cpu, ms", "agreement"), checks)


if __name__ == "__main__":
    main()
