"""ConstrainedClustering with its defaults, beside k-means, PCK-means and MPCK-means.

large    MNIST, Fashion-MNIST and RCV1, with 1,000 and 6,000 pairs
small    Seeds, Letter and scikit-learn's own sets, with 0.1 and 0.5 pairs for each row
noisy    a tenth of the pairs flipped, given as certain and with confidence 0.9
images   the STL-10 and CIFAR-10 features
"""

import warnings
from functools import partial

import dclk
from benchmarks import experiment
from benchmarks.experiment import Record, Results
from benchmarks.quality import baselines
from dclk.datasets import Dataset

NAMES = {
    "large": ("rcv1", "mnist", "fashion"),
    "small": ("iris", "wine", "seeds", "breast_cancer", "letter", "digits"),
    "noisy": ("seeds", "letter", "digits", "rcv1"),
    "images": ("stl10", "cifar10"),
}
METHODS = {  # the share of the pairs that is flipped, and their confidence
    "dclk": (0.0, 1.0),
    "dclk, flipped": (0.1, 1.0),
    "dclk, flipped, confidence 0.9": (0.1, 0.9),
}


def measure(name: str, data: Dataset, method: str, count: int, seed: int) -> Record:
    flipped, confidence = METHODS[method]
    k = int(data.y.max()) + 1
    must, cannot = experiment.pair_arrays(name, data, count, seed, flipped=flipped)
    circuits = dclk.from_pairs(must, cannot, k, confidence)
    model = dclk.ConstrainedClustering(k, enforce=False, random_state=seed)
    with warnings.catch_warnings(action="ignore", category=dclk.ConflictWarning):
        return experiment.fitted(model, data, circuits)


def main() -> None:
    parser = experiment.options(__doc__)
    parser.add_argument("table", choices=NAMES)
    parser.add_argument("--names", nargs="+", help="only these data sets")
    parser.add_argument("--limit", type=float, default=45, help="CPU seconds for a run of a peer")
    options = parser.parse_args()
    results = Results(options.out / "pairs.jsonl")
    for name in options.names or NAMES[options.table]:
        data = experiment.load(name, options.data)
        n = len(data.X)
        counts = [n // 10, n // 2] if name in NAMES["small"] else [1000]
        if options.table == "large":
            counts.append(6000)
        if options.table == "noisy":
            rows = [(method, counts[-1]) for method in METHODS]
        else:
            rows = [("dclk", count) for count in counts]
        for method, count in [("dclk", 0), *rows]:
            for seed in range(options.sets if count or n < 5000 else 1):
                work = partial(measure, name, data, method, count, seed)
                results.run((name, method, count), seed, work)
        if options.table != "noisy":
            baselines.k_means(results, name, data, options.sets)
            for count in counts:
                baselines.peers(results, name, data, count, options.sets, options.limit)
    columns = "must", "cannot", "ACC", "NMI", "ARI", "ECE", "violated", "seconds"
    print(results.table(("data", "method", "pairs"), columns))


if __name__ == "__main__":
    main()
