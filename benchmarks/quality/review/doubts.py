"""How many right judgements the report doubts, and how many wrong ones.

Pairs are simulated from a data set's classes, and a tenth of them are flipped.

random     100 random pairs, of which most are cannot-links where there are many classes
balanced   100 pairs, of which half share a class
suggested  the 100 pairs that a first fit asks about, which are those that it finds hardest
labels     a class for 100 rows, where a flipped one gets another class

right, wrong  the percentage of such judgements that are doubted
first         the percentage of the ten least believable that are wrong
"""

import warnings
from functools import partial

import numpy as np
from numpy.typing import NDArray

import dclk
from benchmarks import experiment
from benchmarks.experiment import Record, Results
from dclk.datasets import Dataset
from dclk.review.report.findings import examine

_JUDGEMENTS = 100
_WRONG = 10
_DESIGNS = ("random", "balanced", "suggested", "labels")
_NAMES = ("iris", "wine", "seeds", "digits", "letter", "banking77", "tweet", "stl10")

Flags = NDArray[np.bool_]


def measure(name: str, data: Dataset, design: str, seed: int) -> Record:
    rng = experiment.stream(seed, name, design)
    is_wrong = rng.permutation(_JUDGEMENTS) < _WRONG
    model = dclk.ConstrainedClustering(len(np.unique(data.y)), random_state=seed)
    with warnings.catch_warnings(action="ignore", category=dclk.DclkWarning):
        if design == "labels":
            return _shares(_doubt_labels(model, data, is_wrong, rng), is_wrong)
        pairs = _pairs(model, data, design, rng)
        same = (data.y[pairs[:, 0]] == data.y[pairs[:, 1]]) ^ is_wrong
        model.fit(data.X, must_link=pairs[same], cannot_link=pairs[~same])
    is_wrong = np.concatenate([is_wrong[same], is_wrong[~same]])
    listed = examine(model, data.X).doubts.narrow
    is_doubted = np.isin(np.arange(_JUDGEMENTS), [d.statement for d in listed if d.doubted])
    first = is_wrong[[doubt.statement for doubt in listed[:_WRONG]]]
    return _shares(is_doubted, is_wrong) | {"first": 100 * float(first.mean())}


def _pairs(
    model: dclk.ConstrainedClustering, data: Dataset, design: str, rng: np.random.Generator
) -> NDArray[np.int64]:
    if design == "suggested":
        return model.fit(data.X).suggest(data.X, _JUDGEMENTS).pairs
    pairs = rng.integers(len(data.y), size=(2 * _JUDGEMENTS, 2))
    if design == "balanced":
        for pair in pairs[::2]:
            pair[1] = rng.choice(np.flatnonzero(data.y == data.y[pair[0]]))
    return np.asarray(pairs[pairs[:, 0] != pairs[:, 1]][:_JUDGEMENTS])


def _doubt_labels(
    model: dclk.ConstrainedClustering, data: Dataset, is_wrong: Flags, rng: np.random.Generator
) -> Flags:
    classes = np.unique(data.y, return_inverse=True)[1]
    k = classes.max() + 1
    rows = rng.choice(len(classes), _JUDGEMENTS, replace=False)
    labels = np.full(len(classes), -1)
    labels[rows] = (classes[rows] + is_wrong * rng.integers(1, k, _JUDGEMENTS)) % k
    found = examine(model.fit(data.X, labels=labels), data.X)
    return np.isin(rows, [each.row for each in found.misplaced.listed if each.doubted])


def _shares(is_doubted: Flags, is_wrong: Flags) -> Record:
    return {
        "right": 100 * float(is_doubted[~is_wrong].mean()),
        "wrong": 100 * float(is_doubted[is_wrong].mean()),
    }


def main() -> None:
    parser = experiment.options(__doc__)
    parser.add_argument("--names", nargs="+", default=_NAMES)
    options = parser.parse_args()
    results = Results(options.out / "doubts.jsonl")
    for name in options.names:
        data = experiment.load(name, options.data)
        for design in _DESIGNS:
            for seed in range(options.sets):
                results.run((name, design), seed, partial(measure, name, data, design, seed))
    print(results.table(("data", "judgements"), ("right", "wrong", "first")))


if __name__ == "__main__":
    main()
