"""Capacity-bounded clustering, beside k-means-constrained.

Both are told the sizes of the smallest and the largest class, as bounds on every cluster, and
nothing else. The last table times the step that they share: the cheapest assignment of all rows
to fixed centres within the bounds.
"""

import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from k_means_constrained import KMeansConstrained
from sklearn.metrics import pairwise_distances
from sklearn.preprocessing import scale

import dclk
from benchmarks import experiment
from benchmarks import workloads as common
from benchmarks.experiment import Record, Results
from dclk.cli.output import table
from dclk.datasets import Dataset

METHODS = ("k-means-constrained", "dclk", "dclk, no bounds")


def bounds(data: Dataset) -> tuple[int, int, int]:
    sizes = np.bincount(data.y)
    return len(sizes), int(sizes.min()), int(sizes.max())


def capacities(data: Dataset) -> dclk.Circuits:
    k, low, high = bounds(data)
    return dclk.compile(f"size({low}..{high}) all", k, len(data.y))


def measure(name: str, data: Dataset, method: str, seed: int) -> Record:
    started = time.perf_counter()
    if method == "k-means-constrained":
        X = scale(data.X) if name == "seeds" else data.X.astype(np.float64)
        labels = KMeansConstrained(*bounds(data), random_state=seed).fit_predict(X)
    else:
        model = dclk.ConstrainedClustering(bounds(data)[0], random_state=seed)
        labels = model.fit_predict(
            data.X, constraints=capacities(data) if method == "dclk" else None
        )
    seconds = time.perf_counter() - started
    return experiment.quality(data.y, labels, capacities(data)) | {"seconds": seconds}


def assignment(data: Dataset) -> list[Any]:
    """The peer's `predict` minimises the sum of the distances, so `decode` gets those too."""
    X = data.X.astype(np.float64)
    circuits = capacities(data)
    peer = KMeansConstrained(*bounds(data), n_init=1, max_iter=1, random_state=0).fit(X)
    steps: dict[str, Callable[[], Any]] = {
        "peer": lambda: peer.predict(X),
        "dclk": lambda: (
            dclk.decode(circuits, logits=-pairwise_distances(X, peer.cluster_centers_)).labels
        ),
    }
    distances = pairwise_distances(X, peer.cluster_centers_)
    totals = [distances[np.arange(len(X)), step()].sum() for step in steps.values()]
    seconds = common.median_seconds(steps, 2)
    return [len(X), *(f"{s:.2f}" for s in seconds.values()), f"{totals[1] / totals[0]:.7f}"]


def main() -> None:
    parser = experiment.options(__doc__)
    parser.add_argument("--names", nargs="*", default=("seeds", "letter", "digits", "stl10"))
    parser.add_argument("--timed", nargs="*", default=("digits", "mnist"))
    options = parser.parse_args()
    results = Results(options.out / "capacity.jsonl")
    for name in options.names:
        data = experiment.load(name, options.data)
        for method in METHODS:
            for seed in range(options.sets):
                results.run((name, method), seed, partial(measure, name, data, method, seed))
    print(results.table(("data", "method"), ("ACC", "NMI", "violated", "seconds")))
    rows = [[name, *assignment(experiment.load(name, options.data))] for name in options.timed]
    print(table(("data", "rows", "peer s", "decode s", "dclk's total over the peer's"), rows))


if __name__ == "__main__":
    main()
