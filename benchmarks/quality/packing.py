"""Clustering under tight totals, shares and means.

The first table is capacitated p-median instances, by `ConstrainedKMeans(centers="medoid")` and one
`total` line. The gap is to the best known sum of distances, and is worked out here from the labels.
The second is a generated school, planted so that a solution exists.
"""

import time
from functools import partial
from typing import Any

import numpy as np
from scipy.spatial.distance import cdist

import dclk
from benchmarks import experiment
from benchmarks.experiment import Record, Results

PUPILS = 1000
CLASSES = 36
PAIRS = 300
SCHOOL_RULES = """
size(27..28) all
share(46%..52%) {where sex == "F"}
share(10%..15%) {where support == true}
mean(6.97..7.03) grade
"""
ESTIMATORS = {"k-means": dclk.ConstrainedKMeans, "default": dclk.ConstrainedClustering}


def medians(instance: dict[str, Any], seed: int) -> Record:
    X = instance["X"]
    demand = instance["demand"]
    k = int(instance["k"])
    started = time.perf_counter()
    rules = dclk.compile(f"total(..{instance['capacity']}) demand", k, data={"demand": demand})
    model = dclk.ConstrainedKMeans(centers="medoid", random_state=seed)
    labels = model.fit_predict(X, constraints=rules)
    seconds = time.perf_counter() - started

    clusters = [X[labels == cluster] for cluster in range(k)]
    distance = sum(cdist(rows, rows).sum(0).min() for rows in clusters)
    overfull = np.count_nonzero(np.bincount(labels, demand) > instance["capacity"])
    gap = 100 * (distance / float(instance["best"]) - 1)
    return {"gap %": float(gap), "overfull": float(overfull), "seconds": seconds}


def school(estimator: str, seed: int) -> Record:
    """The features are a home and the grade, so the likeliest classes break every rule."""
    rng = np.random.default_rng(seed)
    planted = rng.permutation(PUPILS) % CLASSES
    is_girl = np.zeros(PUPILS, np.bool_)
    support = np.zeros(PUPILS, np.bool_)
    grade = np.zeros(PUPILS)
    for rows in (np.flatnonzero(planted == each) for each in range(CLASSES)):
        is_girl[rng.choice(rows, rng.integers(13, 15), replace=False)] = True
        support[rng.choice(rows, rng.integers(3, 5), replace=False)] = True
        spread = rng.normal(0, 1.3, len(rows))
        grade[rows] = np.round(7 + spread - spread.mean(), 1)
    X = np.column_stack([rng.normal(size=(PUPILS, 2)), grade])
    table = {"sex": np.where(is_girl, "F", "M"), "support": support, "grade": grade}
    pairs = dclk.simulate.pair_arrays(planted, PAIRS, must_share=0.5, random_state=seed)

    started = time.perf_counter()
    rules = dclk.compile(SCHOOL_RULES, CLASSES, data=table) + dclk.from_pairs(*pairs, CLASSES)
    labels = ESTIMATORS[estimator](random_state=seed).fit_predict(X, constraints=rules)
    seconds = time.perf_counter() - started
    assert rules.satisfied(planted).all()
    return {"violated": float(np.count_nonzero(~rules.satisfied(labels))), "seconds": seconds}


def main() -> None:
    options = experiment.options(__doc__).parse_args()
    results = Results(options.out / "medians.jsonl")
    for name, instance in experiment.load_collection(options.data / "capacity.npz").items():
        row = name, len(instance["X"]), int(instance["k"])
        for seed in range(options.sets):
            results.run(row, seed, partial(medians, instance, seed))
    print(results.table(("instance", "rows", "k"), ("gap %", "overfull", "seconds")))

    results = Results(options.out / "school.jsonl")
    for estimator in ESTIMATORS:
        for seed in range(options.sets):
            results.run((estimator,), seed, partial(school, estimator, seed))
    print(results.table(("estimator",), ("violated", "seconds")))


if __name__ == "__main__":
    main()
