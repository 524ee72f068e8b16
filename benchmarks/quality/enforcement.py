"""What `enforce=True` adds to the default estimator's fit, and what it does to the labels.

    python -m benchmarks.quality.enforcement DATA

The pairs are simulated from the labels. The size bounds are those of the smallest and the largest
class, over all rows.
"""

import time
from functools import partial
from typing import Any
from unittest import mock

import numpy as np

import dclk
from benchmarks import experiment
from benchmarks.experiment import Record, Results
from dclk.datasets import Dataset
from dclk.estimators import enforcement
from dclk_compiler.solving.fitted_labels import fitted_labels

PAIRS = 6000
COLUMNS = ["fit s", "enforcing s", "added %", "violated before", "violated", "optimal"]
COLUMNS += ["moved", "ACC before", "ACC"]


def statements(name: str, data: Dataset, sized: bool, seed: int) -> dclk.Circuits:
    must, cannot = experiment.pair_arrays(name, data, PAIRS, seed)
    lines = [f"Together({a}, {b})" for a, b in must] + [f"Apart({a}, {b})" for a, b in cannot]
    sizes = np.bincount(data.y)
    lines += [f"size({sizes.min()}..{sizes.max()}) all"] * sized
    return dclk.compile("\n".join(lines), len(sizes), len(data.y))


def measure(data: Dataset, circuits: dclk.Circuits, seed: int) -> Record:
    """Both times come from one fit. The first run's includes importing the solvers."""
    seconds = []

    def timed(*arguments: Any, **keywords: Any) -> Any:
        started = time.perf_counter()
        result = fitted_labels(*arguments, **keywords)
        seconds.append(time.perf_counter() - started)
        return result

    model = dclk.ConstrainedClustering(random_state=seed)
    with mock.patch.object(enforcement, "fitted_labels", timed):
        started = time.perf_counter()
        model.fit(data.X, constraints=circuits)
        training = time.perf_counter() - started - seconds[0]
    before = model.predict(data.X)
    assert model.decoding_ is not None
    return experiment.quality(data.y, model.labels_, circuits) | {
        "fit s": training,
        "enforcing s": seconds[0],
        "added %": 100 * seconds[0] / training,
        "violated before": dclk.metrics.violations(circuits, before),
        "optimal": float(model.decoding_.optimal),
        "moved": int((before != model.labels_).sum()),
        "ACC before": 100 * dclk.metrics.accuracy(data.y, before),
    }


def main() -> None:
    parser = experiment.options(__doc__)
    parser.add_argument("--names", nargs="+", default=("mnist", "fashion"))
    options = parser.parse_args()
    results = Results(options.out / "enforcement.jsonl")
    for name in options.names:
        data = experiment.load(name, options.data)
        for seed in range(options.sets):
            for sized, title in enumerate(("pairs", "pairs and sizes")):
                circuits = statements(name, data, bool(sized), seed)
                results.run((name, title), seed, partial(measure, data, circuits, seed))
    print(results.table(("data", "statements"), COLUMNS))


if __name__ == "__main__":
    main()
