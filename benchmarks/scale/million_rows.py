"""ConstrainedClustering on 100,000 and on a million rows of 64 features: time, memory, accuracy.

The rows are scikit-learn's 8 by 8 digits, each warped at random and given noise. They are written
to a `.npy` file, and each size is fitted from its memory map in a process of its own. The pairs
are simulated from the digits' classes.
"""

import argparse
import multiprocessing
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from sklearn.cluster import KMeans
from sklearn.datasets import load_digits
from torch.nn import functional

import dclk
from benchmarks import workloads as common
from dclk.cli.output import table

_BLOCK_ROWS = 50_000
_WARP = 0.12  # the deviation of each entry of the affine map; the image is 2 wide
_NOISE = 1.5  # the deviation, for pixels from 0 to 16


def write_digits(path: Path, n_rows: int) -> NDArray[np.int64]:
    """Returns the rows' classes. A shorter file is the start of a longer one."""
    digits = load_digits()
    generator = torch.Generator().manual_seed(0)
    images = torch.tensor(digits.images, dtype=torch.float32)[:, None]
    rows = np.lib.format.open_memmap(path, "w+", np.float32, (n_rows, 64))
    classes = []
    for start in range(0, n_rows, _BLOCK_ROWS):
        drawn = torch.randint(len(images), (_BLOCK_ROWS,), generator=generator)
        maps = torch.eye(2, 3) + _WARP * torch.randn(_BLOCK_ROWS, 2, 3, generator=generator)
        grid = functional.affine_grid(maps, [_BLOCK_ROWS, 1, 8, 8], align_corners=False)
        warped = functional.grid_sample(images[drawn], grid, align_corners=False).flatten(1)
        warped += _NOISE * torch.randn(warped.shape, generator=generator)
        rows[start : start + _BLOCK_ROWS] = warped[: n_rows - start].numpy()
        classes.append(digits.target[drawn])
    rows.flush()
    return np.concatenate(classes)[:n_rows]


def peak_bytes() -> float:
    """This process's peak resident memory, with the pages of mapped files. NaN on Windows."""
    if (status := Path("/proc/self/status")).exists():  # getrusage would count the parent's too
        return 1024 * float(status.read_text().partition("VmHWM:")[2].split()[0])
    if sys.platform == "win32":
        return float("nan")
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def measure(path: Path, classes: NDArray[np.int64], pairs: int, seed: int) -> tuple[float, ...]:
    """Seconds, peak bytes and ACC, and then the ACC of k-means."""
    X = np.load(path, mmap_mode="r")
    circuits = dclk.simulate.pairs(classes, pairs, random_state=seed)
    model = dclk.ConstrainedClustering(device="cpu", random_state=seed)
    # Imports and kernels are loaded first, since a cost that both sizes share flatters the ratio.
    dclk.ConstrainedClustering(2, n_steps=2, device="cpu").fit(X[:200], cannot_link=[(0, 1)])
    started = time.perf_counter()
    model.fit(X, constraints=circuits)
    seconds = time.perf_counter() - started
    peak = peak_bytes()
    k_means = KMeans(10, n_init=3, random_state=seed).fit_predict(X)
    return seconds, peak, *(dclk.metrics.accuracy(classes, y) for y in (model.labels_, k_means))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", type=int, nargs="+", default=(100_000, 1_000_000))
    parser.add_argument("--pairs", type=int, default=6000, help="at each size")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    print(common.hardware(torch.device("cpu")))
    results = []
    spawn = multiprocessing.get_context("spawn")
    with (
        tempfile.TemporaryDirectory() as folder,
        ProcessPoolExecutor(1, spawn, max_tasks_per_child=1) as pool,
    ):
        for size in options.sizes:
            classes = write_digits(path := Path(folder) / f"{size}.npy", size)
            results.append(
                pool.submit(measure, path, classes, options.pairs, options.seed).result()
            )
    rows = [
        (
            *(size, options.pairs, f"{seconds:.1f}", f"{seconds / results[0][0]:.2f}"),
            *(f"{peak / 1e9:.2f}", f"{100 * ours:.1f}", f"{100 * k_means:.1f}"),
        )
        for size, (seconds, peak, ours, k_means) in zip(options.sizes, results, strict=True)
    ]
    print(table(("rows", "pairs", "seconds", "time ratio", "peak GB", "ACC", "k-means ACC"), rows))


if __name__ == "__main__":
    main()
