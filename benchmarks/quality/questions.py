"""Suggested questions beside random ones, with answers simulated from the classes.

    python -m benchmarks.quality.questions DATA

ConstrainedClustering has its defaults throughout. The suggested side fits with no constraints, and
then takes 5 rounds of 60 questions, each with a fit from the last round's labels. The random side
fits once on all its pairs.
"""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import dclk
from benchmarks import experiment
from benchmarks.experiment import Record, Results
from dclk import datasets
from dclk.datasets import Dataset

NAMES = ("digits", "letter", *experiment.TEXTS)
ROUNDS = 5
QUESTIONS = 60
RANDOM = (300, 1000)
FIRST_SEED = 200  # lower ones served to develop the method


def load(name: str, folder: Path) -> Dataset:
    if name == "letter":
        return datasets.load_letter(folder / "letter.csv")
    return experiment.load(name, folder)


def answered(data: Dataset, pairs: Any, seed: int, init: Any = None) -> Any:
    """A model fitted on the true answers to these pairs."""
    same = data.y[pairs[:, 0]] == data.y[pairs[:, 1]]
    links = {"must_link": pairs[same], "cannot_link": pairs[~same]} if len(pairs) else {}
    model = dclk.ConstrainedClustering(int(data.y.max()) + 1, random_state=seed)
    return model.fit(data.X, init=init, **links)


def scored(data: Dataset, model: Any) -> Record:
    return experiment.quality(data.y, model.labels_, model.circuits_)


def at_random(name: str, data: Dataset, count: int, seed: int) -> Record:
    pairs = np.vstack(experiment.pair_arrays(name, data, count, seed))
    return scored(data, answered(data, pairs, seed))


class Rounds:
    """One seed's rounds, which are taken only as far as they are asked for."""

    def __init__(self, data: Dataset, seed: int) -> None:
        self.data = data
        self.seed = seed
        self.pairs = np.zeros((0, 2), np.int64)
        self.model: Any = None

    def after(self, count: int) -> Record:
        if self.model is None:
            self.model = answered(self.data, self.pairs, self.seed)
        while len(self.pairs) < count:
            self.pairs = np.vstack([self.pairs, self.model.suggest(self.data.X, QUESTIONS).pairs])
            self.model = answered(self.data, self.pairs, self.seed, self.model.labels_)
        return scored(self.data, self.model)


def main() -> None:
    parser = experiment.options(__doc__)
    parser.add_argument("--names", nargs="+", choices=NAMES, default=NAMES)
    options = parser.parse_args()
    results = Results(options.out / "questions.jsonl")
    for name in options.names:
        data = load(name, options.data)
        for seed in range(FIRST_SEED, FIRST_SEED + options.sets):
            rounds = Rounds(data, seed)
            for count in range(0, ROUNDS * QUESTIONS + 1, QUESTIONS):
                row = name, "suggested" if count else "none", count
                results.run(row, seed, partial(rounds.after, count))
            for count in RANDOM:
                work = partial(at_random, name, data, count, seed)
                results.run((name, "random", count), seed, work)
    print(results.table(("data", "questions", "count"), ("must", "ACC", "NMI", "violated")))


if __name__ == "__main__":
    main()
