"""A second round from `init`, beside a fresh fit on the same simulated pairs.

The first round has 100 pairs. The second has those and 200 more, and another seed. "kept" is the
share of the rows that have the first round's cluster, once a fresh fit's numbers are matched to it.
"""

from functools import partial

import numpy as np

import dclk
from benchmarks import experiment
from benchmarks.experiment import Record, Results
from dclk.datasets import Dataset
from dclk.metrics import accuracy

METHODS = {
    "default": dclk.ConstrainedClustering,
    "discriminative": dclk.DiscriminativeClustering,
    "scan": dclk.SCANLK,
    "idec": dclk.IDECLK,
}
FIRST = 100
SECOND = 300


def measure(name: str, data: Dataset, method: str, seed: int) -> Record:
    k = int(data.y.max()) + 1
    must, cannot = experiment.pair_arrays(name, data, SECOND, seed)
    some_must, some_cannot = (pairs[: len(pairs) * FIRST // SECOND] for pairs in (must, cannot))
    fewer = dclk.from_pairs(some_must, some_cannot, k)
    first = METHODS[method](random_state=seed).fit(data.X, constraints=fewer)
    settings = {"autoencoder": first.autoencoder_} if method == "idec" else {}
    model = METHODS[method](random_state=seed + 100, **settings)
    fit = partial(model.fit_predict, data.X, constraints=dclk.from_pairs(must, cannot, k))
    fresh = fit()
    continued = fit(init=first.labels_)
    return {
        "first": 100 * accuracy(data.y, first.labels_),
        "fresh": 100 * accuracy(data.y, fresh),
        "ACC": 100 * accuracy(data.y, continued),
        "kept, fresh": 100 * accuracy(first.labels_, fresh),
        "kept": 100 * float(np.mean(continued == first.labels_)),
    }


def main() -> None:
    parser = experiment.options(__doc__)
    parser.add_argument("--names", nargs="+", default=["digits", "letter"], help="data sets")
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=list(METHODS))
    options = parser.parse_args()
    results = Results(options.out / "init.jsonl")
    for method in options.methods:
        for name in options.names:
            data = experiment.load(name, options.data)
            for seed in range(options.sets):
                results.run((method, name), seed, partial(measure, name, data, method, seed))
    print(results.table(("method", "data"), ("first", "fresh", "ACC", "kept, fresh", "kept")))


if __name__ == "__main__":
    main()
