"""Whether joint scores give the default estimator better clusters than the product form.

Both get the same simulated pairs and the same seed, and nothing is enforced. For n rows:

sparse    n / 4 random pairs, which fall into small trees
trees     3n / 5 random pairs, most of them in one large group with few cycles
blocks    n / 2 pairs, as all ten pairs within random sets of five rows
dense     2n random pairs
"""

import itertools
from functools import partial

import numpy as np

import dclk
from benchmarks import experiment
from benchmarks.experiment import Record, Results
from dclk.datasets import Dataset

PAIRS_FOR_A_ROW = {"sparse": 0.25, "trees": 0.6, "blocks": 0.5, "dense": 2.0}


def measure(name: str, data: Dataset, kind: str, seed: int) -> Record:
    count = round(PAIRS_FOR_A_ROW[kind] * len(data.y))
    k = int(data.y.max()) + 1
    must, cannot = experiment.pair_arrays(name, data, count, seed)
    if kind == "blocks":
        rows = experiment.stream(seed, name, kind).permutation(len(data.y))[: count // 10 * 5]
        pairs = rows.reshape(-1, 5)[:, list(itertools.combinations(range(5), 2))].reshape(-1, 2)
        same = np.equal(*data.y[pairs].T)
        must = pairs[same]
        cannot = pairs[~same]
    joint = dclk.from_pairs(must, cannot, k, joint=True)
    assert joint.joint is not None
    model = dclk.ConstrainedClustering(enforce=False, random_state=seed)
    product, together = (
        experiment.fitted(model, data, circuits)
        for circuits in (dclk.from_pairs(must, cannot, k), joint)
    )
    return {
        "pairs": len(joint),
        "joint %": 100 * float(joint.joint.sizes.sum()) / len(joint),
        "ACC": product["ACC"],
        "ACC, joint": together["ACC"],
        "gain": together["ACC"] - product["ACC"],
        "time ratio": together["seconds"] / product["seconds"],
    }


def main() -> None:
    parser = experiment.options(__doc__)
    parser.add_argument("--names", nargs="+", default=("seeds", "letter", "digits"))
    options = parser.parse_args()
    results = Results(options.out / "joint.jsonl")
    for name in options.names:
        data = experiment.load(name, options.data)
        for kind, seed in itertools.product(PAIRS_FOR_A_ROW, range(options.sets)):
            results.run((name, kind), seed, partial(measure, name, data, kind, seed))
    columns = "pairs", "joint %", "ACC", "ACC, joint", "gain", "time ratio"
    print(results.table(("data", "kind"), columns))


if __name__ == "__main__":
    main()
