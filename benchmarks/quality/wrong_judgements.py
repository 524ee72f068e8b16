"""The default estimator's labels where some hard pairs are wrong.

2n pairs are simulated from the classes of n rows, and a share of them is flipped. Sets of
pairs that can all hold, wrong as some may be, have rows of their own.

ACC        of `labels_`
own        of the model's own labels, `predict(X)`
fewest     of the labels that violate the fewest pairs, under the same model
estimate   of the share that is wrong, in percent
found      the percentage of the wrong pairs that `labels_` overrules
right      the percentage of the overruled pairs that are wrong
"""

import warnings
from functools import partial
from pathlib import Path

from sklearn.datasets import make_moons

import dclk
from benchmarks import experiment
from benchmarks.experiment import Record, Results
from dclk.datasets import Dataset
from dclk.metrics import accuracy

_PERCENTS = (0, 5, 10, 20)
_COLUMNS = ("ACC", "own", "fewest", "violated", "estimate", "found", "right")


def load(name: str, folder: Path) -> Dataset:
    if name == "moons":
        return Dataset(*make_moons(300, noise=0.1, random_state=0))
    return experiment.load(name, folder)


def measure(name: str, data: Dataset, percent: int, seed: int) -> Record:
    must, cannot = experiment.pair_arrays(name, data, 2 * len(data.y), seed, percent / 100)
    k = int(data.y.max()) + 1
    model = dclk.ConstrainedClustering(k, random_state=seed)
    with warnings.catch_warnings(action="ignore", category=dclk.ConflictWarning):
        model.fit(data.X, must_link=must, cannot_link=cannot)
    circuits = model.circuits_
    decoding = model.decoding_
    assert circuits is not None
    assert decoding is not None
    S = model.predict_proba(data.X)
    # A pair that outweighs any row's probabilities is given up only for other pairs.
    outweighing = dclk.from_pairs(must, cannot, k, confidence=0.9, weight=1e4)
    fewest = dclk.decode(outweighing, S, time_limit=5).labels
    record = {
        "ACC": 100 * accuracy(data.y, model.labels_),
        "own": 100 * accuracy(data.y, S.argmax(1)),
        "fewest": 100 * accuracy(data.y, fewest),
        "violated": len(decoding.violated),
    }
    if decoding.overruled:
        wrong = ~circuits.satisfied(data.y)
        record["estimate"] = 100 * decoding.wrong_share
        record["found"] = 100 * wrong[decoding.overruled].sum() / wrong.sum()
        record["right"] = 100 * wrong[decoding.overruled].mean()
    return record


def main() -> None:
    parser = experiment.options(__doc__)
    parser.add_argument("--names", nargs="+", default=("digits", "wine", "moons"))
    options = parser.parse_args()
    results = Results(options.out / "wrong_judgements.jsonl")
    for name in options.names:
        data = load(name, options.data)
        for percent in _PERCENTS:
            for seed in range(options.sets):
                results.run((name, percent), seed, partial(measure, name, data, percent, seed))
    by_conflict: dict[tuple[object, ...], list[Record]] = {}
    for row, runs in results.rows.items():
        for run in runs:
            by_conflict.setdefault((*row, "yes" if run["violated"] else "no"), []).append(run)
    results.rows = by_conflict
    print(results.table(("data", "wrong %", "conflict"), _COLUMNS))


if __name__ == "__main__":
    main()
