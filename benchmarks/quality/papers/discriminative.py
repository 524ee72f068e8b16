"""The second paper's experiments: ARI on Seeds and Letter, and two moons and two rings."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from sklearn.datasets import make_circles, make_moons

import dclk
from benchmarks import experiment
from benchmarks.experiment import Record, Results
from benchmarks.quality import baselines
from dclk.datasets import Dataset

METHODS: dict[str, dict[str, Any]] = {
    "linear": {},
    "rbf": {"kernel": "rbf"},
    "linear, as written": {"objective": "paper"},
}
SHARES = (0.1, 0.2, 0.3, 0.4, 0.5)
SHAPES = {
    "moons": partial(make_moons, 400, noise=0.08),
    "rings": partial(make_circles, 400, noise=0.06, factor=0.5),
}
SHAPE_PAIRS = 30


def fit(name: str, data: Dataset, method: str, count: int, seed: int) -> tuple[Any, Record]:
    k = int(data.y.max()) + 1
    must, cannot = experiment.pair_arrays(name, data, count, seed)
    circuits = dclk.from_pairs(must, cannot, k)
    model = dclk.DiscriminativeClustering(k, random_state=seed, **METHODS[method])
    return model, experiment.fitted(model, data, circuits)


def measure(name: str, data: Dataset, method: str, count: int, seed: int) -> Record:
    return fit(name, data, method, count, seed)[1]


def plot_curves(results: Results, names: list[str], path: Path) -> None:
    figure = Figure(figsize=(9, 3.4), layout="constrained")
    for name, axes in zip(names, figure.subplots(1, len(names), sharey=True), strict=True):
        for method in [*METHODS, *baselines.PEERS, "k-means"]:
            rows = [runs for row, runs in results.rows.items() if row[:2] == (name, method)]
            scores = [[run["ARI"] for run in runs if "ARI" in run] or [np.nan] for runs in rows]
            means, spreads = ([measure(s) for s in scores] for measure in (np.mean, np.std))
            if method == "k-means":
                axes.axhline(means[0], color="grey", linestyle=":", label=method)
            else:
                style = "-" if method in METHODS else "--"
                axes.errorbar(SHARES, means, spreads, linestyle=style, capsize=3, label=method)
        axes.set(title=name.title(), xlabel="pairs for each row", xticks=SHARES, ylim=(0, 1))
    figure.axes[0].set_ylabel("ARI")
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside right center")
    figure.savefig(path, dpi=90)


def plot_shapes(path: Path) -> None:
    """The first set of each shape, with must-links solid and cannot-links dashed."""
    figure = Figure(figsize=(9, 3.8), layout="constrained")
    for (name, make), axes in zip(SHAPES.items(), figure.subplots(1, 2), strict=True):
        data = Dataset(*make(random_state=0))
        model, record = fit(name, data, "rbf", SHAPE_PAIRS, 0)
        grid = np.meshgrid(*np.linspace(data.X.min(0) - 0.1, data.X.max(0) + 0.1, 200).T)
        chances = model.predict_proba(np.stack(grid, -1).reshape(-1, 2))[:, 1].reshape(200, 200)
        axes.contourf(*grid, chances, np.linspace(0, 1, 11), cmap="coolwarm", alpha=0.3)
        links = experiment.pair_arrays(name, data, SHAPE_PAIRS, 0)
        for pairs, style in zip(links, ("solid", "dashed"), strict=True):
            lines = LineCollection(data.X[pairs], colors="black", linewidths=0.6, linestyles=style)
            axes.add_collection(lines)
        axes.scatter(*data.X.T, c=model.labels_, cmap="coolwarm", s=9)
        axes.set(title=f"Two {name}: ARI {record['ARI']:.2f}", xticks=[], yticks=[], aspect=1)
    figure.savefig(path, dpi=90)


def main() -> None:
    parser = experiment.options(__doc__)
    parser.add_argument("--limit", type=float, default=45, help="CPU seconds for a run of a peer")
    options = parser.parse_args()
    results = Results(options.out / "pairs.jsonl")
    names = ["seeds", "letter"]
    for name, make in SHAPES.items():
        for seed in range(options.sets):
            work = partial(
                measure, name, Dataset(*make(random_state=seed)), "rbf", SHAPE_PAIRS, seed
            )
            results.run((name, "rbf", SHAPE_PAIRS), seed, work)
    for name in names:
        data = experiment.load(name, options.data)
        baselines.k_means(results, name, data, options.sets)
        for count in (round(share * len(data.X)) for share in SHARES):
            for method in METHODS:
                for seed in range(options.sets):
                    work = partial(measure, name, data, method, count, seed)
                    results.run((name, method, count), seed, work)
            baselines.peers(results, name, data, count, options.sets, options.limit)
    print(results.table(("data", "method", "pairs"), ("must", "cannot", "ARI", "violated")))
    plot_curves(results, names, options.out / "discriminative-curves.png")
    plot_shapes(options.out / "discriminative-shapes.png")


if __name__ == "__main__":
    main()
