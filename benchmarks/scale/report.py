"""The report's size and time beside its fit, on many rows and as many pairs.

The rows are those of `million_rows`, read from a memory map, and each has an id. The pairs are
simulated from the digits' classes, and 5% of them are flipped. The fit is a short linear one,
unless --default is given, so that the report is set beside one of the cheapest fits.
"""

import argparse
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import torch

import dclk
from benchmarks import workloads as common
from benchmarks.scale.million_rows import write_digits
from dclk.cli.output import table
from dclk.review.report.findings import examine


def measure(folder: Path, size: int, default: bool) -> tuple[object, ...]:
    classes = write_digits(folder / f"{size}.npy", size)
    X = np.load(folder / f"{size}.npy", mmap_mode="r")
    circuits = dclk.simulate.pairs(classes, size, flipped=0.05, random_state=0)
    ids = [f"doc-{row:07}" for row in range(size)]
    model = (
        dclk.ConstrainedClustering(enforce=False, device="cpu", random_state=0)
        if default
        else dclk.DiscriminativeClustering(n_init=4, n_steps=100, device="cpu", random_state=0)
    )
    started = time.perf_counter()
    model.fit(X, constraints=circuits, ids=ids)
    fitted = time.perf_counter()
    listed = [doubt.statement for doubt in examine(model, X).doubts.narrow]
    examined = time.perf_counter()
    model.report(X, page := folder / "report.html")
    seconds = fitted - started, examined - fitted, time.perf_counter() - examined
    flipped = int((~circuits.satisfied(classes))[listed].sum())
    return (
        *(size, *(f"{value:.1f}" for value in seconds)),
        *(round(page.stat().st_size / 1000), f"{flipped} of {len(listed)}"),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", type=int, nargs="+", default=(10_000, 100_000, 1_000_000))
    parser.add_argument("--default", action="store_true", help="fit ConstrainedClustering")
    options = parser.parse_args()
    print(common.hardware(torch.device("cpu")))
    warnings.simplefilter("ignore", dclk.ConflictWarning)
    with tempfile.TemporaryDirectory() as folder:
        measure(Path(folder), 200, False)  # imports and kernels are loaded first
        rows = [measure(Path(folder), size, options.default) for size in options.sizes]
    header = "rows and pairs", "fit s", "findings s", "report s", "kB", "listed that were flipped"
    print(table(header, rows))


if __name__ == "__main__":
    main()
