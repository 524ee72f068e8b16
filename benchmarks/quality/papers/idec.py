"""The first paper's experiments with IDEC-LK, each beside its own unconstrained run."""

import copy
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import dclk
from benchmarks import experiment
from benchmarks.experiment import Record, Results, fitted, stream
from dclk import metrics, simulate
from dclk.datasets import Dataset

COUNTS = (10, 100, 500, 1000)
IMPLICATIONS = 100
LAPTOP = {"pretrain_epochs": 50, "pretrain_learning_rate": 0.002, "max_epochs": 15}
PAPER: dict[
    tuple[object, ...], str
] = {  # NMI / ACC, or mean score / violated, from Tables 1 and 3 and the supplement
    ("mnist", "none", 0): "86.7 / 88.1",
    ("mnist", "pairs", 1000): "86.8 / 88.3",
    ("mnist", "triplets", 1000): "86.8 / 88.1",
    ("fashion", "none", 0): "59.7 / 51.8",
    ("fashion", "pairs", 1000): "60.1 / 52.3",
    ("fashion", "triplets", 1000): "60.0 / 52.8",
    ("rcv1", "none", 0): "53.1 / 71.2",
    ("rcv1", "pairs", 1000): "59.3 / 75.6",
    ("rcv1", "triplets", 1000): "53.6 / 71.4",
    ("rcv1", "implications", 100): "score 0.829 to 0.836, violated 17.8 to 17.0",
}


class Study:
    """One data set, and the one autoencoder that all its fits start from."""

    def __init__(self, name: str, data: Dataset, preset: str, out: Path) -> None:
        self.name = name
        self.data = data
        self.preset = preset
        self.path = out / f"{name}-{preset}.autoencoder"

    def model(self, **settings: Any) -> dclk.IDECLK:
        if self.preset == "laptop":
            settings = LAPTOP | settings
        elif self.name != "rcv1":
            settings["scale"] = 0.02
        settings.setdefault("autoencoder", self.path if self.path.exists() else None)
        k = int(self.data.y.max()) + 1
        return dclk.IDECLK.preset(self.preset, n_clusters=k, random_state=0, **settings)

    @cached_property
    def start(self) -> dclk.IDECLK:
        """k-means on the autoencoder's codes."""
        model = self.model(max_epochs=0).fit(self.data.X)
        model.autoencoder_.save(self.path)
        return model

    @cached_property
    def free(self) -> dclk.IDECLK:
        return self.model(autoencoder=self.start.autoencoder_).fit(self.data.X)

    def resumed(self) -> dclk.IDECLK:
        model: dclk.IDECLK = copy.deepcopy(self.free).set_params(warm_start=True)
        if self.preset == "paper":
            model.set_params(expert_weight=0.1)
        return model

    def measure(self, kind: str, count: int, seed: int) -> Record:
        if kind in ("k-means", "none"):
            model = self.start if kind == "k-means" else self.free
            seconds = {"seconds": model.seconds_["clustering"]}
            return experiment.quality(self.data.y, model.labels_) | seconds
        X = self.data.X
        y = self.data.y
        free = self.free
        rng = stream(seed, self.name, kind, count)
        circuits = getattr(simulate, kind)(y, count, random_state=rng)
        # The paper starts implications from trained IDEC.
        model = self.model() if kind in ("pairs", "triplets") else self.resumed()
        record = fitted(model, self.data, circuits)
        record["violated without"] = metrics.violations(circuits, free.labels_)
        for suffix, fit in ((" without", free), ("", model)):
            record[f"score{suffix}"] = metrics.mean_score(circuits, fit.predict_proba(X))
        return record


def main() -> None:
    parser = experiment.options(__doc__)
    parser.add_argument("--names", nargs="+", default=("rcv1", "mnist", "fashion"))
    parser.add_argument("--image-sets", type=int, default=3, help="--sets, for the image data")
    parser.add_argument(
        "--paper", action="store_true", help="the paper's schedule and whole grid; wants a GPU"
    )
    options = parser.parse_args()
    preset = "paper" if options.paper else "laptop"
    results = Results(options.out / f"idec-{preset}.jsonl")
    for name in options.names:
        study = Study(name, experiment.load(name, options.data), preset, options.out)
        grid = [("pairs", 1000)]
        if options.paper or name == "rcv1":
            grid = [("pairs", count) for count in COUNTS]
            grid += [("triplets", count) for count in (COUNTS if options.paper else COUNTS[-1:])]
            grid.append(("implications", IMPLICATIONS))
        for kind in ("k-means", "none"):
            results.run((name, kind, 0), 0, partial(study.measure, kind, 0, 0))
        sets = options.sets if options.paper or name == "rcv1" else options.image_sets
        for kind, count in grid:
            for seed in range(sets):
                results.run((name, kind, count), seed, partial(study.measure, kind, count, seed))
    columns = ["must", "cannot", "NMI", "ACC", "violated without", "violated"]
    columns += ["score without", "score", "seconds"]
    print(results.table(("data", "constraints", "count"), columns, PAPER))


if __name__ == "__main__":
    main()
