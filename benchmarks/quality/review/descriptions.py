"""How well the clusters of BANKING77 are named, and what describing a large table costs.

    python -m benchmarks.quality.review.descriptions DATA [--text-model NAME] [--list]

The fit sees the queries alone. A name *matches* if it shares a content word with the name of its
cluster's commonest intent: the same word, or the same but for an ending such as -s or -ed. The cost
is CPU time, beside that of fitting the same generated table.
"""

import re
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv
from sklearn.datasets import make_blobs
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

import dclk
from benchmarks import experiment
from dclk.cli.output import table

ROWS = 100_000
K = 77
SMALL_WORDS: set[str] = set(ENGLISH_STOP_WORDS) - {"top", "amount"}


def words(name: str) -> set[str]:
    return set(re.findall("[a-z]{2,}", name.lower())) - SMALL_WORDS


def stems(name: str) -> set[str]:
    return {re.sub(r"(?<=\w{3})(ies|ing|ed|es|s|e|y)$", "", word) for word in words(name)}


def naming(queries: pa.Table, text_model: str | None, k: int | str, lists: bool) -> list[object]:
    data: Any = dclk.read_data(queries.select(["text"]), text_model=text_model)
    model = dclk.ConstrainedClustering(k, random_state=0).fit(data)
    intents = queries["category"].to_numpy()
    pairs = []
    purity = 0
    for cluster, name in enumerate(model.describe(data)["name"].to_pylist()):
        for intent, count in Counter(intents[model.labels_ == cluster]).most_common(1):
            pairs.append((name, intent))
            purity += count
    if lists:
        print(table(["name", "commonest intent"], pairs), end="\n\n")
    matches = [
        np.mean([bool(cut(name) & cut(intent)) for name, intent in pairs]) for cut in (words, stems)
    ]
    length = np.mean([len(name.split()) for name, _ in pairs])
    shares = [f"{share:.1%}" for share in (purity / len(intents), *matches)]
    return [text_model or "tf-idf", str(k), len(pairs), *shares, f"{length:.1f}"]


def large_tables(queries: pa.Table) -> dict[str, pa.Table]:
    rng = np.random.default_rng(0)
    X = make_blobs(ROWS, 20, centers=K, random_state=0)[0]
    texts = queries["text"].take(rng.integers(len(queries), size=ROWS)).to_pylist()
    return {
        "20 numbers": pa.table({f"measure_{place}": X[:, place] for place in range(X.shape[1])}),
        "sentences": pa.table({"text": [f"{text} Ref {row}" for row, text in enumerate(texts)]}),
    }


def cost(name: str, rows: pa.Table) -> list[object]:
    data: Any = dclk.read_data(rows)
    model = dclk.ConstrainedClustering(K, random_state=0)
    fitting = seconds(lambda: model.fit(data))
    describing = seconds(lambda: model.describe(data))
    return [name, ROWS, f"{fitting:.1f}", f"{describing:.1f}", f"{describing / fitting:.2f}"]


def seconds(work: Callable[[], object]) -> float:
    started = time.process_time()
    work()
    return time.process_time() - started


def main() -> None:
    parser = experiment.options(__doc__, saves=False)
    parser.add_argument("--text-model", help="a sentence model to try beside tf-idf")
    parser.add_argument("--list", action="store_true", help="print every name")
    options = parser.parse_args()
    path: Path = options.data / "banking77.csv"
    queries = pyarrow.csv.read_csv(path, parse_options=pa.csv.ParseOptions(newlines_in_values=True))
    models = dict.fromkeys([None, options.text_model])
    lines = [naming(queries, model, k, options.list) for model in models for k in (K, "auto")]
    header = ["text model", "k", "clusters", "purity", "same word", "but for an ending", "words"]
    print(table(header, lines), end="\n\n", flush=True)
    lines = [cost(name, rows) for name, rows in large_tables(queries).items()]
    print(table(["table", "rows", "fit, s", "describe, s", "ratio"], lines))


if __name__ == "__main__":
    main()
