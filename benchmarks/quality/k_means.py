"""`ConstrainedKMeans` beside k-means-constrained, under the same bounds on every cluster's size.

Both have their defaults, except that the peer gets one start and not ten where rows x k is above
`--ten-starts-up-to`. The seconds are CPU time, and dclk's include compiling the statement, but not
Numba's first compilation. The data is drawn here, except for iris and digits.
"""

import argparse
import math
import time
from functools import partial
from pathlib import Path

import numpy as np
from k_means_constrained import KMeansConstrained
from numpy.typing import NDArray
from sklearn.datasets import load_digits, load_iris, make_blobs

import dclk
from benchmarks.experiment import Record, Results
from dclk.cli.output import table

Floats = NDArray[np.float64]

# The data, its rows, k, and the percentage by which a size may differ from the mean.
CELLS = (
    ("iris", 150, 3, 0),
    ("blobs", 400, 5, 0),
    ("towns", 400, 20, 20),
    ("valley", 600, 12, 0),
    ("noise", 1000, 100, 20),
    ("digits", 1797, 10, 5),
    ("towns", 5000, 20, 0),
    ("noise", 10_000, 50, 10),
    ("towns", 50_000, 5, 10),
    ("blobs", 50_000, 100, 0),
)


def draw(name: str, n: int, k: int, seed: int) -> Floats:
    rng = np.random.default_rng(seed)
    if name in ("iris", "digits"):
        return np.asarray((load_iris if name == "iris" else load_digits)().data)
    if name == "blobs":
        return np.asarray(make_blobs(n, 8, centers=k, cluster_std=2, random_state=seed)[0])
    if name == "valley":
        return rng.random((n, 2)) * [60, 5]
    if name == "towns":  # twice as many as clusters, of unequal sizes
        town_of = rng.choice(2 * k, n, p=rng.dirichlet(np.ones(2 * k)))
        return rng.uniform(0, 100, (2 * k, 2))[town_of] + rng.normal(0, 3, (n, 2))
    return rng.normal(size=(n, 10))


def measure(X: Floats, k: int, slack: int, peer_starts: int | None, seed: int) -> Record:
    """Of the peer with so many starts, or else of dclk."""
    low = len(X) * (100 - slack) // (100 * k)
    high = math.ceil(len(X) * (100 + slack) / (100 * k))
    started = time.process_time()
    if peer_starts:
        peer = KMeansConstrained(k, low, high, n_init=peer_starts, random_state=seed)
        labels = peer.fit_predict(X)
    else:
        bounds = dclk.compile(f"size({low}..{high}) all", k, len(X))
        labels = dclk.ConstrainedKMeans(random_state=seed).fit_predict(X, constraints=bounds)
    seconds = time.process_time() - started

    clusters = [X[labels == cluster] for cluster in range(k)]
    assert all(low <= len(rows) <= high for rows in clusters)
    squares = sum(np.square(rows - rows.mean(0)).sum() for rows in clusters)
    return {"squares": float(squares), "seconds": seconds}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("results"), help="runs, as they end")
    parser.add_argument("--most-rows", type=int, default=50_000)
    parser.add_argument("--ten-starts-up-to", type=int, default=250_000)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    seed = options.seed
    results = Results(options.out / "k_means.jsonl")
    measure(draw("iris", 150, 3, seed), 3, 0, None, seed)

    lines = []
    for name, n, k, slack in (cell for cell in CELLS if cell[1] <= options.most_rows):
        X = draw(name, n, k, seed)
        peer_starts = 10 if n * k <= options.ten_starts_up_to else 1
        runs = []
        for starts in (None, peer_starts):
            row = name, n, k, slack, f"peer x{starts}" if starts else "dclk"
            results.run(row, seed, partial(measure, X, k, slack, starts, seed))
            runs.append(results.rows[row][0])
        own, peer = runs
        squares = f"{own['squares']:.6g}", f"{own['squares'] / peer['squares']:.4f}"
        seconds = (f"{run['seconds']:.2f}" for run in runs)
        lines.append([name, n, k, f"{slack}%", *squares, *seconds, peer_starts])
    header = "data", "rows", "k", "slack", "squares", "over peer's", "s", "peer s", "peer's starts"
    print(table(header, lines))


if __name__ == "__main__":
    main()
