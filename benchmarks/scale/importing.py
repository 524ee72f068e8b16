"""Times `dclkc import` on large files of each form.

python -m benchmarks.scale.importing
"""

import argparse
import json
import multiprocessing
import resource
import tempfile
import time
from pathlib import Path

import numpy as np

from dclk.importing.converting import import_constraints


def write_files(folder: Path, count: int, side: int) -> list[Path]:
    random = np.random.default_rng(0)
    first = random.integers(count, size=count)
    pairs = np.stack([first, first + random.integers(1, 1000, count)], axis=1)
    signs = random.choice([1, -1], count)
    classes = random.integers(10, size=side)
    np.savetxt(folder / "signed.txt", np.column_stack([pairs, signs]), "%d")
    sheet = "doc-%d,doc-%d,same,0.8"
    np.savetxt(folder / "sheet.csv", pairs, sheet, header="a,b,relation,weight", comments="")
    (folder / "pairs.json").write_text(json.dumps({"ml": pairs.tolist()}), "utf-8")
    np.savetxt(folder / "matrix.txt", np.where(classes[:, None] == classes, 1, -1), "%d")
    np.savetxt(folder / "labels.txt", random.integers(77, size=count), "%d")
    return sorted(folder.iterdir())


def measure(path: Path) -> None:
    started = time.process_time()
    lines = import_constraints(path).count("\n")
    seconds = time.process_time() - started
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024
    print(
        f"{path.name:<12}{lines:>12,} lines written {seconds:6.1f} CPU s {peak:>6,} MiB", flush=True
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=1_000_000, help="pairs, and labels")
    parser.add_argument("--side", type=int, default=3000, help="of the matrix")
    options = parser.parse_args()
    context = multiprocessing.get_context("spawn")
    # A process for each step, since a peak is never forgotten and a child inherits its parent's.
    with tempfile.TemporaryDirectory() as folder, context.Pool(1, maxtasksperchild=1) as pool:
        for path in pool.apply(write_files, (Path(folder), options.count, options.side)):
            pool.apply(measure, (path,))


if __name__ == "__main__":
    main()
