"""How many wrong statements the report's list of the least believable ones finds.

1,000 pairs are simulated from a data set's classes, and 50 of them are flipped. Each column gives
how many of a ranking's first 50 are flipped ones. Chance gives 2.5.

violated   the statements that `labels_` violates first, and ties at random
own        by the statement's probability under `predict_proba`
report     the report's list
"""

import warnings
from functools import partial

import numpy as np
import torch

import dclk
from benchmarks import experiment
from benchmarks.experiment import Record, Results
from dclk.datasets import Dataset
from dclk.review.report.findings import examine

_PAIRS = 1000
_FLIPPED = 50
_METHODS = ("ConstrainedClustering", "IDECLK", "SCANLK", "DiscriminativeClustering")


def measure(name: str, data: Dataset, method: str, seed: int) -> Record:
    must, cannot = experiment.pair_arrays(name, data, _PAIRS, seed, _FLIPPED / _PAIRS)
    circuits = dclk.from_pairs(must, cannot, int(data.y.max()) + 1)
    with warnings.catch_warnings(action="ignore", category=dclk.DclkWarning):
        model = getattr(dclk, method)(random_state=seed).fit(data.X, constraints=circuits)
    losses = dclk.ExpertLoss(circuits, "none")(torch.from_numpy(model.predict_proba(data.X)))
    ties = np.random.default_rng(seed).random(_PAIRS)
    rankings = {
        "violated": np.lexsort((ties, circuits.satisfied(model.labels_))),
        "own": np.argsort(-losses.numpy()),
        "report": np.array([doubt.statement for doubt in examine(model, data.X).doubts.narrow]),
    }
    flipped = ~circuits.satisfied(data.y)
    found = {column: int(flipped[order[:_FLIPPED]].sum()) for column, order in rankings.items()}
    return experiment.quality(data.y, model.labels_) | found


def main() -> None:
    parser = experiment.options(__doc__)
    parser.add_argument("--names", nargs="+", default=("digits", "letter", "stl10"))
    parser.add_argument("--methods", nargs="+", default=_METHODS, choices=_METHODS)
    options = parser.parse_args()
    results = Results(options.out / "mistakes.jsonl")
    for name in options.names:
        data = experiment.load(name, options.data)
        for method in options.methods:
            for seed in range(options.sets):
                results.run((name, method), seed, partial(measure, name, data, method, seed))
    print(results.table(("data", "method"), ("ACC", "violated", "own", "report")))


if __name__ == "__main__":
    main()
