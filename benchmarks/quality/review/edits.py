"""A refit after ten simulated right moves: each puts a misplaced row in the cluster of its class.

Times are CPU seconds in this process, after a fit that warms it up. The refit's includes making and
compiling the edits. "init" is the share of rows that change when the same moves are only hard
statements beside `init=`. With --commands, whole runs of `dclkc` are timed too. With --answers,
five rounds of 60 suggested questions get simulated answers, as edits, in place of the moves.
"""

import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import linear_sum_assignment

import dclk
from benchmarks import experiment
from benchmarks.experiment import Record, Results
from dclk.datasets import Dataset

MOVES = 10
ROUNDS = 5
QUESTIONS = 60
COLUMNS = ("before", "ACC", "hold", "gained", "harmed %", "changed %", "init %", "time %")


def homes(classes: NDArray[np.int64], labels: NDArray[np.int64], k: int) -> NDArray[np.int64]:
    """For each row, the cluster that is matched to its class."""
    overlaps = np.bincount(classes * k + labels, minlength=k * k).reshape(k, k)
    return np.asarray(linear_sum_assignment(overlaps, maximize=True)[1][classes])


def measure(data: Dataset, seed: int, commands: bool) -> Record:
    classes = np.unique(data.y, return_inverse=True)[1]
    k = int(classes.max()) + 1
    started = time.process_time()
    first = dclk.ConstrainedClustering(k, random_state=seed).fit(data.X)
    fitting = time.process_time() - started
    home = homes(classes, first.labels_, k)
    was_right = first.labels_ == home
    rows = np.random.default_rng(seed).permutation(np.flatnonzero(~was_right))[:MOVES]

    started = time.process_time()
    edits = dclk.Edits(first)
    for row in rows:
        edits.move(row, to=int(home[row]))
    labels = edits.refit(data.X).labels_
    refitting = time.process_time() - started

    is_right = labels == home
    statements = dclk.compile(edits.source, n_points=len(labels))
    fresh = dclk.ConstrainedClustering(random_state=seed)
    plain = fresh.fit_predict(data.X, constraints=statements, init=first.labels_)
    record = {
        "before": 100 * float(was_right.mean()),
        "ACC": 100 * dclk.metrics.accuracy(classes, labels),
        "hold": float(is_right[rows].sum()),
        "gained": float(is_right.sum() - was_right.sum()),
        "harmed %": 100 * float(np.mean(was_right & ~is_right)),
        "changed %": 100 * float(np.mean(labels != first.labels_)),
        "init %": 100 * float(np.mean(plain != first.labels_)),
        "time %": 100 * refitting / fitting,
    }
    return record | ({"command %": time_commands(data, k, seed, edits)} if commands else {})


def measure_answers(data: Dataset, seed: int) -> Record:
    model = dclk.ConstrainedClustering(len(np.unique(data.y)), random_state=seed).fit(data.X)
    before = dclk.metrics.accuracy(data.y, model.labels_)
    for _ in range(ROUNDS):
        edits = dclk.Edits(model)
        for first, second in model.suggest(data.X, QUESTIONS).pairs:
            edits.answer(first, second, data.y[first] == data.y[second])
        model = edits.refit(data.X)
    return {"before": 100 * before, "ACC": 100 * dclk.metrics.accuracy(data.y, model.labels_)}


def time_commands(data: Dataset, k: int, seed: int, edits: dclk.Edits) -> float:
    """The refit's time as a percentage of the first fit's. Both include Python's start."""
    with tempfile.TemporaryDirectory() as folder:
        np.save(Path(folder, "X.npy"), data.X)
        edits.save(Path(folder, "edits.dclk"))
        seconds = []
        for flags in (f"--clusters {k} -o 1.csv", "edits.dclk --init 1.csv -o 2.csv"):
            command = [sys.executable, *f"-m dclk fit X.npy {flags} --seed {seed}".split()]
            started = time.perf_counter()
            subprocess.run(command, cwd=folder, check=True, capture_output=True)
            seconds.append(time.perf_counter() - started)
    return 100 * seconds[1] / seconds[0]


def main() -> None:
    parser = experiment.options(__doc__)
    names = ["banking77", "digits", "tweet", "letter", "seeds", "iris"]
    parser.add_argument("--names", nargs="+", default=names, help="data sets")
    parser.add_argument("--commands", action="store_true", help="also time `dclkc fit`")
    parser.add_argument("--answers", action="store_true", help="answer questions, and move no row")
    options = parser.parse_args()
    columns: tuple[str, ...]
    if options.answers:
        trial, file, columns = measure_answers, "edits-answers", COLUMNS[:2]
    else:
        trial = partial(measure, commands=options.commands)
        file = "edits" + "-commands" * options.commands
        columns = (*COLUMNS, *["command %"] * options.commands)
    results = Results(options.out / f"{file}.jsonl")
    for name in options.names:
        data = experiment.load(name, options.data)
        measure(data, 0, commands=False)
        for seed in range(options.sets):
            results.run((name,), seed, partial(trial, data, seed))
    print(results.table(("data",), columns))


if __name__ == "__main__":
    main()
