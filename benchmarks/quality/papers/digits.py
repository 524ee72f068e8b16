"""IDEC-LK with default settings on scikit-learn's digits, with and without simulated pairs."""

import argparse

import numpy as np
from sklearn.datasets import load_digits

import dclk
from dclk.cli.output import table
from dclk.metrics import accuracy, nmi
from dclk.simulate import pair_lines


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pairs", type=int, default=1000)
    parser.add_argument("--seeds", type=int, nargs="+", default=range(10, 20))
    options = parser.parse_args()
    X, digits = load_digits(return_X_y=True)
    results = []
    for seed in options.seeds:
        lines = pair_lines(digits, options.pairs, np.random.default_rng(seed))
        circuits = dclk.compile("\n".join(lines), n_clusters=10)
        free = dclk.IDECLK(10, random_state=seed).fit(X)
        # The same labels as pretraining again with this seed.
        guided = dclk.IDECLK(10, random_state=seed, autoencoder=free.autoencoder_)
        both = free.labels_, guided.fit(X, constraints=circuits).labels_
        before, after = (100 * accuracy(digits, labels) for labels in both)
        shared = [100 * nmi(digits, labels) for labels in both]
        violated = [100 * np.mean(~circuits.satisfied(labels)) for labels in both]
        results.append([before, after, after - before, *shared, *violated])
    named = [*zip(map(str, options.seeds), results, strict=True)]
    named += [("mean", np.mean(results, axis=0)), ("deviation", np.std(results, axis=0))]
    header = ("seed", "ACC", "with pairs", "gain", "NMI", "with pairs", "violated", "with pairs")
    print("All in percent.")
    print(table(header, [(name, *(f"{value:.1f}" for value in row)) for name, row in named]))


if __name__ == "__main__":
    main()
