"""The first paper's experiments with SCAN-LK, each beside its own unconstrained run.

It runs on the DINOv2 features. With --paper it runs on the images, from SimCLR, and wants a GPU.
"""

import copy
from functools import cached_property, partial

import dclk
from benchmarks import experiment
from benchmarks.experiment import Record, Results, stream
from dclk import metrics, simulate
from dclk.datasets import Dataset

PAIRS = 1000
SPAN_CLASSES = ((0, 1), (3, 5), (4, 6))  # airplane and bird, cat and dog, deer and horse
PAPER: dict[tuple[object, ...], str] = {  # NMI / ACC, from Table 2
    ("cifar10", "none", 0): "68.3 / -",
    ("cifar10", "pairs, from SCAN", PAIRS): "71.8 / 82.1",
    ("stl10", "none", 0): "65.1 / 75.6",
    ("stl10", "pairs, from SCAN", PAIRS): "72.5 / 83.6",
    ("stl10", "span, from SCAN", 3): "46.8% fewer test strays",
}


class Study:
    """One data set and seed. On images, all seeds share one backbone and one run of SCAN."""

    def __init__(self, name: str, data: Dataset, paper: bool, seed: int) -> None:
        self.name = name
        self.data = data
        self.model = dclk.SCANLK.preset("paper" if paper else "laptop", n_clusters=10)
        self.model.set_params(random_state=seed)
        if paper and name == "stl10":
            self.model.set_params(max_epochs=100)

    @cached_property
    def free(self) -> dclk.SCANLK:
        return copy.deepcopy(self.model).fit(self.data.X)

    def measure(self, kind: str, seed: int) -> Record:
        y = self.data.y
        rng = stream(seed, self.name, kind.partition(",")[0])
        if kind == "none":
            return experiment.quality(y, self.free.labels_)
        if kind.startswith("span"):
            circuits = simulate.span_groups(y, SPAN_CLASSES, 1000, random_state=rng)
        else:
            circuits = simulate.pairs(y, PAIRS, must_share=0.5, random_state=rng)
        model = copy.deepcopy(self.free if kind.endswith("from SCAN") else self.model)
        record = experiment.fitted(model.set_params(warm_start=True), self.data, circuits)
        record["violated without"] = metrics.violations(circuits, self.free.labels_)
        if kind.startswith("span"):
            control = copy.deepcopy(self.free).set_params(warm_start=True).fit(self.data.X)
            record |= experiment.strays(circuits, SPAN_CLASSES, self.data, control, model)
        return record


def main() -> None:
    parser = experiment.options(__doc__)
    parser.add_argument("--names", nargs="+", default=("stl10", "cifar10"))
    parser.add_argument("--paper", action="store_true", help="images, and the paper's schedule")
    options = parser.parse_args()
    results = Results(options.out / f"scan-{'paper' if options.paper else 'laptop'}.jsonl")
    for name in options.names:
        data = experiment.load(f"{name}-images" if options.paper else name, options.data)
        grid = [("none", 0), *[("pairs", PAIRS)] * (not options.paper), ("pairs, from SCAN", PAIRS)]
        if name == "stl10":
            grid.append(("span, from SCAN", len(SPAN_CLASSES)))
        study = Study(name, data, options.paper, 0)
        for seed in range(options.sets):
            study = study if options.paper else Study(name, data, False, seed)
            for kind, count in grid[1:] if options.paper and seed else grid:
                results.run((name, kind, count), seed, partial(study.measure, kind, seed))
    columns = ["must", "cannot", "NMI", "ACC", "violated without", "violated", *experiment.STRAYS]
    print(results.table(("data", "constraints", "count"), columns, PAPER))


if __name__ == "__main__":
    main()
