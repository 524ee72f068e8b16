"""ConstrainedClustering with its defaults, beside k-means, average linkage and Genie.

suite     37 sets of many shapes and sizes, with and without k, and with 100 pairs
texts     short texts in many clusters, with and without k, and with 1,000 pairs
examples  the texts with three examples of each class as `In` statements; the rest are scored
judged    8 tables with published constraints at four levels, beside PCCC-R's published ARI
outliers  how well `outlier_scores_` finds CLINC's out-of-scope queries
time      the time of a warm fit over that of `KMeans(n_init=10)`

Genie is run if `genieclust` is installed. It is no development dependency, since it is AGPL.
"""

import argparse
import importlib.util
import time
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from sklearn.cluster import AgglomerativeClustering, KMeans
from sklearn.metrics import roc_auc_score

import dclk
from benchmarks import experiment
from benchmarks.experiment import Record, Results
from dclk.cli.output import table
from dclk.datasets import Dataset

LEVELS = (5, 10, 15, 20)  # the percentage of the rows among which all pairs are judged
Maker = Callable[[int, int], Any]  # from k and a seed to an estimator


def peers() -> dict[str, Maker]:
    found: dict[str, Maker] = {
        "k-means": lambda k, seed: KMeans(k, n_init=10, random_state=seed),
        "average linkage": lambda k, _: AgglomerativeClustering(k, linkage="average"),
    }
    if importlib.util.find_spec("genieclust"):
        genie = importlib.import_module("genieclust").Genie
        found["Genie"] = lambda k, _: genie(n_clusters=k)
    return found


def with_k(k: int, seed: int) -> Any:
    return dclk.ConstrainedClustering(k, random_state=seed)


def without_k(_: int, seed: int) -> Any:
    return dclk.ConstrainedClustering("auto", random_state=seed)


def measure(make: Maker, data: Dataset, statements: dict[str, Any], seed: int) -> Record:
    """Rows of the class -1 are noise. They are clustered, but not scored."""
    scored = data.y >= 0
    model = make(len(np.unique(data.y[scored])), seed)
    started = time.process_time()
    with warnings.catch_warnings(action="ignore"):
        labels = model.fit(data.X, **statements).labels_
    record = {"seconds": time.process_time() - started, "k": len(np.unique(labels))}
    if isinstance(model, dclk.ConstrainedClustering):
        chances = model.probabilities_[scored]
        record["ECE"] = experiment.calibration_error(data.y[scored], labels[scored], chances)
    return record | experiment.quality(data.y[scored], labels[scored])


def draw_pairs(name: str, data: Dataset, count: int, seed: int) -> dict[str, Any]:
    """Uniformly, among the rows that are no noise."""
    if not count:
        return {}
    rows = np.flatnonzero(data.y >= 0)
    must, cannot = experiment.pair_arrays(name, Dataset(data.X[rows], data.y[rows]), count, seed)
    return {"must_link": rows[must], "cannot_link": rows[cannot]}


def compare(results: Results, name: str, data: Dataset, pairs: int, sets: int) -> None:
    methods = [(method, make, 0) for method, make in peers().items()]
    methods += [("dclk", with_k, count) for count in (0, pairs)]
    methods += [("dclk without k", without_k, count) for count in (0, pairs)]
    for method, make, count in methods:
        for seed in range(sets):
            work = partial(measure, make, data, draw_pairs(name, data, count, seed), seed)
            results.run((name, method, count), seed, work)


def mean_of(runs: list[Record], column: str) -> float:
    return float(np.mean([run[column] for run in runs]))


def suite(options: argparse.Namespace, results: Results) -> Iterator[str]:
    sets = experiment.load_collection(options.data / "suite.npz")
    for name, arrays in sets.items():
        data = Dataset(arrays["X"], arrays["y"].astype(np.int64))
        compare(results, name, data, 100, options.sets)
    methods = list(dict.fromkeys(row[1:] for row in results.rows))
    aris = np.array([[mean_of(results.rows[name, *m], "ARI") for m in methods] for name in sets])
    lines = zip([*sets, "mean"], [*aris, aris.mean(0)], strict=True)
    header = ["ARI", *(f"{method}, {count}" for method, count in methods)]
    yield table(header, [[name, *(f"{ari:.3f}" for ari in row)] for name, row in lines])
    losses = aris[:, methods.index(("dclk", 0))] - aris[:, methods.index(("dclk", 100))]
    yield f"the pairs cost at most {losses.max():.3f}, on {list(sets)[losses.argmax()]}"


def texts(options: argparse.Namespace, results: Results) -> Iterator[str]:
    for name in experiment.TEXTS:
        compare(results, name, experiment.load(name, options.data), 1000, options.sets)
    yield results.table(("data", "method", "pairs"), ("k", "ACC", "ECE", "seconds"))


def with_examples(data: Dataset, method: str, seed: int) -> Record:
    rng = np.random.default_rng(seed)
    examples = [rng.permutation(np.flatnonzero(data.y == c))[:3] for c in np.unique(data.y)]
    k = len(examples)
    if method == "dclk":
        source = "\n".join(f"In({row}, {c})" for c, rows in enumerate(examples) for row in rows)
        labels = with_k(k, seed).fit_predict(data.X, constraints=dclk.compile(source, k))
    else:
        labels = KMeans(k, init=[data.X[rows].mean(0) for rows in examples]).fit_predict(data.X)
    rest = np.setdiff1d(np.arange(len(labels)), np.concatenate(examples))
    return experiment.quality(data.y[rest], labels[rest])


def examples(options: argparse.Namespace, results: Results) -> Iterator[str]:
    for name in experiment.TEXTS:
        data = experiment.load(name, options.data)
        for method in ("k-means from the examples", "dclk"):
            for seed in range(options.sets):
                results.run((name, method), seed, partial(with_examples, data, method, seed))
    yield results.table(("data", "method"), ("ACC", "NMI"))


def judged(options: argparse.Namespace, results: Results) -> Iterator[str]:
    sets = experiment.load_collection(options.data / "judged.npz")
    lines = []
    for level in LEVELS:
        for name, arrays in sets.items():
            data = Dataset(arrays["X"], arrays["y"].astype(np.int64))
            pairs = {"must_link": arrays[f"ml{level}"], "cannot_link": arrays[f"cl{level}"]}
            for seed in range(options.sets):
                results.run((name, level), seed, partial(measure, with_k, data, pairs, seed))
        own = np.mean([mean_of(results.rows[name, level], "ARI") for name in sets])
        published = np.mean([arrays[f"pccc{level}"] for arrays in sets.values()])
        lines.append([level, f"{own:.3f}", f"{published:.3f}"])
    yield table(("level", "dclk", "PCCC-R"), lines)


def outliers(options: argparse.Namespace, _: Results) -> Iterator[str]:
    data = experiment.load_texts("clinc", options.data)
    for seed in range(options.sets):
        scores = with_k(int(data.y.max()) + 1, seed).fit(data.X).outlier_scores_
        yield f"AUROC with seed {seed}: {roc_auc_score(data.y < 0, scores):.3f}"


def timing(options: argparse.Namespace, _: Results) -> Iterator[str]:
    sets = {name: experiment.load(name, options.data) for name in ("iris", *experiment.TEXTS)}
    noise = np.random.default_rng(0).normal(size=(3000, 20))
    sets |= {f"noise, k={k}": Dataset(noise, np.arange(3000) % k) for k in (300, 1000)}
    measure(with_k, sets["iris"], {}, 0)
    lines = []
    for name, data in sets.items():
        own, peer = (
            mean_of([measure(make, data, {}, seed) for seed in range(options.sets)], "seconds")
            for make in (with_k, peers()["k-means"])
        )
        lines.append([name, f"{own:.2f}", f"{peer:.2f}", f"{own / peer:.2f}"])
    yield table(("data", "dclk, s", "k-means, s", "ratio"), lines)


def main() -> None:
    tables = {each.__name__: each for each in (suite, texts, examples, judged, outliers)} | {
        "time": timing
    }
    parser = experiment.options(__doc__)
    parser.add_argument("table", choices=tables)
    parser.set_defaults(sets=3)
    options = parser.parse_args()
    results = Results(options.out / f"{options.table}.jsonl")
    print(*tables[options.table](options, results), sep="\n")


if __name__ == "__main__":
    main()
