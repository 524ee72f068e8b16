"""The model file of ConstrainedClustering on many rows: its size, and the time to save and load.

The rows are those of `million_rows`, with ids. Training is cut short, since the file does not
depend on its length. The floor is what any checked file costs: its bytes and their SHA-256.
"""

import argparse
import hashlib
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch

import dclk
from benchmarks import workloads as common
from benchmarks.scale.million_rows import write_digits
from dclk.cli.output import table


def cpu_seconds(step: Callable[[], object]) -> float:
    """The least of three runs."""
    times = []
    for _ in range(3):
        started = time.process_time()
        step()
        times.append(time.process_time() - started)
    return min(times)


def measure(folder: Path, n_rows: int) -> tuple[object, ...]:
    write_digits(data := folder / f"{n_rows}.npy", n_rows)
    X = np.load(data, mmap_mode="r")
    path = folder / "model.dclkm"
    model = dclk.ConstrainedClustering(10, n_init=1, n_steps=10, device="cpu", random_state=0)
    model.fit(X, ids=[f"row-{row}" for row in range(n_rows)])
    saving = cpu_seconds(lambda: model.save(path))
    loading = cpu_seconds(lambda: dclk.load_model(path))
    floor = cpu_seconds(lambda: hashlib.sha256(path.read_bytes()).digest())
    new = X[:2000] * 1.01
    same = np.array_equal(dclk.load_model(path).predict_proba(new), model.predict_proba(new))
    seconds = (f"{each:.2f}" for each in (saving, loading))
    return n_rows, f"{path.stat().st_size / 1e6:.0f}", *seconds, f"{loading / floor:.1f}", str(same)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", type=int, nargs="+", default=(100_000, 1_000_000))
    options = parser.parse_args()
    print(common.hardware(torch.device("cpu")))
    with tempfile.TemporaryDirectory() as folder:
        rows = [measure(Path(folder), size) for size in options.sizes]
    print(table(("rows", "MB", "save, CPU s", "load, CPU s", "load / floor", "same bits"), rows))


if __name__ == "__main__":
    main()
