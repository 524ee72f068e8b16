"""Time and peak memory of `read_data` on a 100 MB CSV file, beside pyarrow's own read. Linux only.

Each read has a new process. Memory is the rise of the resident peak over that after the imports.
"""

import argparse
import multiprocessing
import re
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pyarrow import csv

from dclk.cli.output import table
from dclk.data.reading import read_data

CASES = ("plain", "ids, semicolons, decimal commas", "768-wide embeddings", "pixels")


def write(path: Path, case: str, size: int) -> None:
    """A block of random rows, repeated up to `size` bytes."""
    rng = np.random.default_rng(0)
    values: NDArray[np.number]
    if case == "pixels":
        values = rng.integers(256, size=(500, 784)) * (rng.random((500, 784)) < 0.2)
        form = "d"
    elif "embeddings" in case:
        values = rng.normal(0, 0.05, (500, 768))
        form = ".8f"
    else:
        values = rng.normal(0, 100, (5000, 20))
        form = ".5f"
    lines = [",".join(f"x{column}" for column in range(values.shape[1]))]
    lines += [",".join(format(value, form) for value in row) for row in values.tolist()]
    if has_ids := "ids" in case:
        lines = [line.replace(",", ";").replace(".", ",") for line in lines]
    with path.open("w", encoding="utf-8") as file:
        left = size - file.write("id;" * has_ids + lines.pop(0) + "\n")
        row = 0
        while left > 0:
            left -= file.write(f"doc-{row};" * has_ids + lines[row % len(lines)] + "\n")
            row += 1


def _status_mb(field: str) -> float:
    status = Path("/proc/self/status").read_text("ascii")
    return int(re.findall(rf"{field}:\s*(\d+) kB", status)[0]) * 1024 / 1e6


def measure(reader: str, path: Path, case: str) -> tuple[float, float, float]:
    """Seconds, CPU seconds and megabytes."""
    pa.array([0])  # pyarrow imports pandas on first use, if that is installed
    before = _status_mb("VmRSS")
    started = time.perf_counter()
    used = time.process_time()
    if reader == "dclk":
        read_data(path, "id" if "ids" in case else None)
    elif "ids" in case:
        marks = csv.ParseOptions(delimiter=";"), csv.ConvertOptions(decimal_point=",")
        csv.read_csv(path, None, *marks)
    else:
        csv.read_csv(path)
    return time.perf_counter() - started, time.process_time() - used, _status_mb("VmHWM") - before


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=float, default=100)
    parser.add_argument("--repeats", type=int, default=15, help="the median is reported")
    options = parser.parse_args()
    rows = []
    pool = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1)
    with pool, tempfile.TemporaryDirectory() as folder:
        for case in CASES:
            write(path := Path(folder, "table.csv"), case, int(options.megabytes * 1e6))
            runs = [
                [
                    pool.submit(measure, reader, path, case).result()
                    for reader in ("dclk", "pyarrow")
                ]
                for _ in range(options.repeats)
            ]
            pairs = zip(*np.median(runs, axis=0), (2, 2, 0), strict=True)
            cells = [f"{a:.{digits}f} / {b:.{digits}f} = {a / b:.2f}" for a, b, digits in pairs]
            rows.append((case, *cells))
    print(f"dclk / pyarrow {pa.__version__}, on {pa.cpu_count()} threads")
    print(table(("file", "seconds", "CPU seconds", "MB"), rows))


if __name__ == "__main__":
    main()
