"""ConstrainedClustering on tables as they are, with no option but k.

texts     tf-idf on the sentences of three sets, with k given and chosen
tickets   BANKING77 with an id and a date, through a sentence model, beside its ready embeddings
mixed     numbers and sentences beside simulated columns, which are idle or tell of the classes
penguins  the table without its species
empty     a share of the cells left empty, and filled in each way
"""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.datasets import make_blobs

import dclk
from benchmarks import experiment
from benchmarks.experiment import Record
from dclk.cli.output import table

Case = tuple[tuple[str, str], Any, Any, int | None]  # its names, the data, the classes and k

SENTENCE_MODEL = "sentence-transformers/all-MiniLM-L6-v2"
START = pd.Timestamp("2023-01-01")


def sentences(name: str, folder: Path, rng: np.random.Generator) -> tuple[pd.DataFrame, Any]:
    """Shuffled, since the files are sorted by class."""
    with np.load(folder / f"{name}.npz") as arrays:
        rows = rng.permutation(np.flatnonzero(arrays["y"] >= 0))
        return pd.DataFrame({"text": arrays["text"][rows]}), arrays["y"][rows]


def penguin_table(folder: Path) -> tuple[pd.DataFrame, Any]:
    frame = pd.read_csv(folder / "penguins.csv")
    return frame.drop(columns="species"), pd.factorize(frame["species"])[0]


def number_tables(folder: Path) -> Iterator[tuple[str, pd.DataFrame, Any]]:
    for name in ("iris", "wine", "seeds"):
        data = experiment.load(name, folder)
        yield name, pd.DataFrame(data.X).add_prefix("x"), data.y
    X, classes = make_blobs(900, 4, centers=6, cluster_std=3.0, random_state=0)
    yield "blobs", pd.DataFrame(X).add_prefix("x"), classes


def days(counts: Any) -> Any:
    return START + pd.to_timedelta(counts, "D")


def simulated_columns(classes: Any, rng: np.random.Generator) -> dict[str, dict[str, Any]]:
    n_rows = len(classes)
    k = classes.max() + 1
    town = rng.integers(12, size=n_rows)
    price = rng.lognormal(size=n_rows)
    opened = rng.uniform(0, 700, n_rows)
    told = np.where(rng.random(n_rows) < 0.8, classes, rng.integers(k, size=n_rows))
    return {
        "alone": {},
        "idle dates": {"opened": days(opened), "closed": days(opened + rng.uniform(0, 9, n_rows))},
        "idle categories": {
            "plan": rng.choice(["free", "paid"], n_rows),
            "town": np.char.add("town ", town.astype(str)),
            "region": np.char.add("region ", (town // 4).astype(str)),
        },
        "idle numbers": {"price": price, "tax": price / 5, "age": rng.normal(40, 9, n_rows)},
        "telling date": {"opened": days(700 * (classes + rng.normal(0, 0.4, n_rows)) / k)},
        "telling hour": {"opened": days(opened // 1 + (classes + rng.normal(0, 0.3, n_rows)) / k)},
        "telling category": {"desk": np.char.add("desk ", (told % 10).astype(str))},
    }


def texts(folder: Path, rng: np.random.Generator) -> Iterator[Case]:
    for name in experiment.TEXTS:
        frame, classes = sentences(name, folder, rng)
        yield (name, "k given"), frame, classes, len(set(classes))
        yield (name, "k chosen"), frame, classes, None


def tickets(folder: Path, rng: np.random.Generator) -> Iterator[Case]:
    ready = experiment.load("banking77", folder)
    rows = rng.permutation(len(ready.y))
    yield ("banking77", "ready embeddings"), ready.X[rows], ready.y[rows], 77
    text = pd.read_csv(folder / "banking77.csv")["text"].to_numpy()[rows]
    random = rng.integers(700, size=len(rows))
    for name, counts in (("random dates", random), ("rising dates", np.sort(random))):
        frame = pd.DataFrame({"id": np.arange(len(rows)), "opened": days(counts), "text": text})
        data = dclk.read_data(frame, text_model=SENTENCE_MODEL)
        yield ("banking77", name), data, ready.y[rows], 77
    yield ("banking77", "k chosen"), data, ready.y[rows], None


def mixed(folder: Path, rng: np.random.Generator) -> Iterator[Case]:
    queries, intents = sentences("banking77", folder, rng)
    few = intents < 20
    tables = [*number_tables(folder), ("20 intents", queries[few], intents[few])]
    for name, frame, classes in tables:
        added = simulated_columns(classes, rng)
        if "text" not in frame:
            del added["idle numbers"]  # a table of numbers is an array
            added["idle sentences"] = {"note": queries["text"].to_numpy()[: len(frame)]}
        else:
            sizes = rng.normal(size=len(frame)) + rng.normal(0, 0.6, (4, len(frame)))
            added["correlated numbers"] = dict(zip("abcd", np.exp(sizes / 2), strict=True))
        for title, columns in added.items():
            yield (name, title), frame.assign(**columns), classes, len(set(classes))

    # Four intents and two levels of spending make eight classes, and neither column shows all.
    four = np.isin(intents, rng.choice(77, 4, replace=False))
    spends_much = rng.integers(2, size=four.sum())
    frame = queries[four].assign(spend=rng.normal(100 + 200 * spends_much, 30))
    yield ("4 intents", "by two spends"), frame, 2 * intents[four] + spends_much, 8


def penguins(folder: Path, _: np.random.Generator) -> Iterator[Case]:
    frame, species = penguin_table(folder)
    for name, part in (("all columns", frame), ("measurements", frame.iloc[:, 1:5])):
        yield (name, "k chosen"), part, species, None
        yield (name, "k given"), part, species, 3


def empty(folder: Path, rng: np.random.Generator) -> Iterator[Case]:
    frame, species = penguin_table(folder)
    for name, whole, classes in [*number_tables(folder), ("penguins", frame.iloc[:, 1:5], species)]:
        holed = whole.mask(rng.random(whole.shape) < 0.2)
        k = len(set(classes))
        yield (name, "whole"), whole, classes, k
        for rule in ("auto", "mean"):
            yield (name, f"a fifth by {rule}"), dclk.read_data(holed, missing=rule), classes, k


TABLES: dict[str, Callable[[Path, np.random.Generator], Iterator[Case]]] = {
    each.__name__: each for each in (texts, tickets, mixed, penguins, empty)
}


def main() -> None:
    parser = experiment.options(__doc__, saves=False)
    parser.add_argument("table", choices=TABLES)
    parser.add_argument("--seeds", type=int, default=5)
    options = parser.parse_args()
    runs: dict[tuple[str, str], list[Record]] = {}
    for seed in range(options.seeds):
        for names, data, classes, k in TABLES[options.table](options.data, experiment.stream(seed)):
            model = dclk.ConstrainedClustering(k, random_state=seed, verbose=False).fit(data)
            record = experiment.quality(classes, model.labels_) | {"k": model.n_clusters_}
            runs.setdefault(names, []).append(record)
    columns = "k", "ACC", "ARI"
    lines = [
        [*names, *(experiment.summary(records, column) for column in columns)]
        for names, records in runs.items()
    ]
    print(table(["data", "columns", *columns], lines))


if __name__ == "__main__":
    main()
