"""The first paper's experiment with `span(2)` groups, under each reading of its set-up.

Every fit goes on from trained IDEC, and is compared with one that goes on without statements.
A stray is a row outside the two most frequent clusters of its group of two classes.
"""

import copy
from dataclasses import astuple, dataclass
from functools import partial
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

import dclk
from benchmarks import experiment
from benchmarks.experiment import Record, Results, stream
from benchmarks.quality.papers import idec, scan
from dclk import metrics, simulate

CLASSES = {"mnist": ((3, 9), (6, 8), (1, 7), (2, 5)), "stl10": scan.SPAN_CLASSES}
PAPERS_STEPS = {"expert_weight": 0.1, "statement_batch_size": 128, "statement_passes": 1}


@dataclass(frozen=True)
class SetUp:
    rows: int | Literal["all"]  # in a group
    strays_of: Literal["k-means", "IDEC", "-"]  # a quarter of a group are this clustering's strays
    training: Literal["ours", "paper's"] = "ours"
    epochs: int = 6


SET_UPS = (
    SetUp(100, "k-means"),
    SetUp("all", "-"),
    SetUp(100, "IDEC"),
    SetUp(1000, "k-means"),
    SetUp(100, "k-means", "paper's"),
    SetUp("all", "-", "paper's"),
    SetUp(100, "k-means", epochs=18),
)


class SpanStudy:
    def __init__(self, study: idec.Study) -> None:
        self.study = study
        self.classes = CLASSES[study.name]
        self.controls: dict[int, dclk.IDECLK] = {}

    def resumed(self, epochs: int, seed: int) -> dclk.IDECLK:
        model = copy.deepcopy(self.study.free)
        model.set_params(warm_start=True, max_epochs=epochs, random_state=seed)
        return model

    def control(self, epochs: int) -> dclk.IDECLK:
        if epochs not in self.controls:
            self.controls[epochs] = self.resumed(epochs, 0).fit(self.study.data.X)
        return self.controls[epochs]

    def spans(self, set_up: SetUp, seed: int) -> dclk.Circuits:
        study = self.study
        y = study.data.y
        if set_up.rows == "all":
            groups = (np.flatnonzero(np.isin(y, pair)) for pair in self.classes)
            return self.compiled([f"span(2) {_set(rows)}" for rows in groups])
        start = study.start if set_up.strays_of == "k-means" else study.free
        rng = stream(seed, study.name, "span", len(self.classes))
        return simulate.span_groups(
            y, self.classes, set_up.rows, start=start.labels_, random_state=rng
        )

    def fixed_clusters(self, spans: dclk.Circuits) -> dclk.Circuits:
        """What the paper trains on: each group lies in the two clusters that hold most of it."""
        lines = []
        for number in range(len(spans)):
            rows = np.array(spans.statement(number).points)
            counts = np.bincount(self.study.free.labels_[rows])
            lines.append(f"In({_set(rows)}, {_set(counts.argsort()[-2:])})")
        return self.compiled(lines)

    def compiled(self, lines: list[str]) -> dclk.Circuits:
        return dclk.compile("\n".join(lines), self.study.free.n_clusters_, len(self.study.data.y))

    def measure(self, set_up: SetUp, seed: int) -> Record:
        data = self.study.data
        spans = self.spans(set_up, seed)
        model = self.resumed(set_up.epochs, seed)
        if set_up.training == "ours":
            model.fit(data.X, constraints=spans)
        else:
            model.set_params(**PAPERS_STEPS).fit(data.X, constraints=self.fixed_clusters(spans))
        control = self.control(set_up.epochs)
        sizes = np.bincount(model.labels_, minlength=model.n_clusters_)
        return experiment.strays(spans, self.classes, data, control, model) | {
            "ACC without": 100 * metrics.accuracy(data.y, control.labels_),
            "ACC": 100 * metrics.accuracy(data.y, model.labels_),
            "smallest cluster": int(sizes.min()),
        }


def _set(numbers: ArrayLike) -> str:
    return "{" + ", ".join(map(str, np.sort(numbers))) + "}"


def main() -> None:
    parser = experiment.options(__doc__)
    parser.add_argument("--names", nargs="+", choices=CLASSES, default=list(CLASSES))
    parser.set_defaults(sets=3)
    options = parser.parse_args()
    results = Results(options.out / "span.jsonl")
    for name in options.names:
        data = experiment.load(name, options.data)
        study = SpanStudy(idec.Study(name, data, "laptop", options.out))
        for set_up in SET_UPS:
            for seed in range(options.sets):
                results.run((name, *astuple(set_up)), seed, partial(study.measure, set_up, seed))
    header = ("data", "rows", "strays of", "training", "epochs")
    print(results.table(header, [*experiment.STRAYS, "ACC without", "ACC", "smallest cluster"]))


if __name__ == "__main__":
    main()
