"""What the clustering benchmarks share: the data folder, saved results and their tables."""

import argparse
import json
import sys
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from scipy.optimize import linear_sum_assignment
from sklearn import datasets as bundled
from sklearn.metrics.cluster import contingency_matrix
from sklearn.preprocessing import normalize

import dclk
from dclk import datasets, metrics, simulate
from dclk.cli.output import table
from dclk.datasets import Dataset
from dclk_runtime.circuits.formula import Apart, Together

Record = dict[str, float]

TEXTS = ("tweet", "clinc", "banking77")
STRAYS = ("strays without", "strays", "test strays without", "test strays", "test drop %")

_DEBIAN_FASHION = Path("/usr/share/datasets/fashion-mnist")
_FEATURES = {
    "rcv1": "rcv1-subset.npz",
    "stl10": "stl10-dinov2s.npz",
    "cifar10": "cifar10-test-dinov2s.npz",
}
_FORMATS = {
    "ARI": ".2f",
    "ECE": ".3f",
    "gap %": ".2f",
    "k": ".0f",
    "score": ".3f",
    "score without": ".3f",
    "must": ".0f",
    "cannot": ".0f",
    "MiB": ".0f",
}


def options(description: str | None, saves: bool = True) -> argparse.ArgumentParser:
    layout = argparse.RawDescriptionHelpFormatter
    parser = argparse.ArgumentParser(description=description, formatter_class=layout)
    parser.add_argument("data", type=Path, help="the data folder; see docs/quality.md")
    if saves:
        parser.add_argument("--sets", type=int, default=5, help="constraint sets for each row")
        parser.add_argument("--out", type=Path, default=Path("results"), help="runs, as they end")
    return parser


def load(name: str, folder: Path) -> Dataset:
    if name in _FEATURES:
        return datasets.load_features(folder / _FEATURES[name])
    if name.endswith("-images"):
        return (datasets.load_stl10 if name == "stl10-images" else datasets.load_cifar10)(folder)
    if name == "mnist":
        return datasets.load_mnist(folder / "mnist")
    if name == "fashion":
        own = folder / "fashion-mnist"
        return datasets.load_mnist(own if own.exists() else _DEBIAN_FASHION)
    if name in TEXTS:
        texts = load_texts(name, folder)
        return Dataset(texts.X[texts.y >= 0], texts.y[texts.y >= 0])
    if name == "seeds":
        return datasets.load_seeds(folder / "seeds.csv")
    if name == "letter":  # the second paper does not say which 1,000 rows of 5 classes it takes
        whole = datasets.load_letter(folder / "letter.csv")
        rows = np.flatnonzero(whole.y < 5)[:1000]
        return Dataset(whole.X[rows], whole.y[rows])
    return Dataset(*getattr(bundled, f"load_{name}")(return_X_y=True))


def load_texts(name: str, folder: Path) -> Dataset:
    """Sentence embeddings of unit length. A text that is out of scope has the class -1."""
    with np.load(folder / f"{name}.npz") as arrays:
        return Dataset(normalize(arrays["X"].astype(np.float32)), arrays["y"].astype(np.int64))


def load_collection(path: Path) -> dict[str, dict[str, Any]]:
    """Each set's arrays, from a file whose keys are `NAME/X`, `NAME/y` and so on."""
    sets: dict[str, dict[str, Any]] = {}
    with np.load(path) as arrays:
        for key in arrays:
            name, part = key.rsplit("/", 1)
            sets.setdefault(name, {})[part] = arrays[key]
    return sets


class Results:
    """One line of JSON for each run. A command that is started again skips the runs it finds."""

    def __init__(self, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        self.path = path
        lines = path.read_text().splitlines() if path.exists() else []
        self.saved: dict[str, Record] = dict(map(json.loads, lines))
        self.rows: dict[tuple[object, ...], list[Record]] = {}

    def run(self, row: Sequence[object], seed: int, work: Callable[[], Record] | None) -> None:
        """Add one run to a row of the table. With no `work`, it counts only if it is saved."""
        key = " ".join(map(str, [*row, seed]))
        if work and (key not in self.saved or "gave up after" in self.saved[key]):
            self.saved[key] = work()
            with self.path.open("a") as file:
                print(json.dumps([key, self.saved[key]]), file=file)
            rounded = {name: round(value, 3) for name, value in self.saved[key].items()}
            print(key, rounded, file=sys.stderr, flush=True)
        self.rows.setdefault(tuple(row), []).append(self.saved.get(key, {}))

    def table(
        self,
        header: Sequence[str],
        columns: Sequence[str],
        paper: Mapping[tuple[object, ...], str] | None = None,
    ) -> str:
        """Each row's mean and standard deviation, and what the paper reports for it."""
        lines = [
            [
                *row,
                sum("ACC" in run or "ACC" not in columns for run in runs),
                *(summary(runs, column) for column in columns),
            ]
            + ([paper.get(row, "")] if paper else [])
            for row, runs in self.rows.items()
        ]
        return table([*header, "runs", *columns, *(["paper"] if paper else [])], lines)


def summary(records: Iterable[Record], column: str) -> str:
    if not (values := [record[column] for record in records if column in record]):
        return "-"
    style = _FORMATS.get(column, ".1f")
    spread = f" ± {np.std(values, ddof=1):{style}}" if len(values) > 1 and style != ".0f" else ""
    return f"{np.mean(values):{style}}{spread}"


def quality(classes: Any, labels: Any, circuits: dclk.Circuits | None = None) -> Record:
    record = {
        "ACC": 100 * metrics.accuracy(classes, labels),
        "NMI": 100 * metrics.nmi(classes, labels),
        "ARI": metrics.ari(classes, labels),
    }
    if circuits:
        record["violated"] = metrics.violations(circuits, labels)
        for name, kind in (("must", Together), ("cannot", Apart)):
            counts = [
                len(s) for shape, s, _ in circuits.tables() if isinstance(shape.formula, kind)
            ]
            record |= {name: sum(counts)} if counts else {}
    return record


def calibration_error(classes: Any, labels: Any, chances: Any) -> float:
    """The expected one, over ten equal bins of the `chances` that the labels are right."""
    counts = contingency_matrix(labels, classes)
    class_of = np.full(len(counts), -1)
    matched, best = linear_sum_assignment(counts, maximize=True)
    class_of[matched] = np.unique(classes)[best]
    is_right = class_of[np.unique(labels, return_inverse=True)[1]] == classes
    bins = np.minimum((10 * chances).astype(int), 9)
    return float(np.abs(np.bincount(bins, chances - is_right)).sum() / len(labels))


def fitted(model: Any, data: Dataset, circuits: dclk.Circuits | None = None) -> Record:
    """Fit the model, and measure it. Violations are those of its own unenforced predictions."""
    started = time.perf_counter()
    model.fit(data.X, constraints=circuits)
    seconds = time.perf_counter() - started
    chances = model.predict_proba(data.X)
    labels = chances.argmax(1)
    error = calibration_error(data.y, labels, chances.max(1))
    return quality(data.y, labels, circuits) | {"ECE": error, "seconds": seconds}


def strays(
    circuits: dclk.Circuits, classes: Sequence[Sequence[int]], data: Dataset, free: Any, model: Any
) -> Record:
    """Points outside their group's two most frequent clusters, without span statements and with.

    On the test part, a group is every point of its classes.
    """
    groups = [circuits.statement(number).points for number in range(len(circuits))]
    unseen = [np.isin(np.asarray(data.y_test), group) for group in classes]
    counts = [
        metrics.span_strays(fit.predict(X), members)
        for X, members in ((data.X, groups), (data.X_test, unseen))
        for fit in (free, model)
    ]
    return dict(zip(STRAYS, [*counts, 100 * (1 - counts[3] / max(counts[2], 1))], strict=True))


def pair_arrays(name: str, data: Dataset, count: int, seed: int, flipped: float = 0) -> Any:
    rng = stream(seed, name, "pairs", count)
    return simulate.pair_arrays(data.y, count, flipped=flipped, random_state=rng)


def stream(seed: int, *names: object) -> np.random.Generator:
    """The generator of one constraint set. Every table draws the same set for the same names."""
    return np.random.default_rng([seed, *" ".join(map(str, names)).encode()])
