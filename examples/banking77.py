"""Support queries, embedded by a sentence model and steered by a few examples of each intent.

    pip install sentence-transformers
    python examples/banking77.py banking77.csv

The file has the columns `text` and `category`, as does the test set of BANKING77 (Casanueva et al.,
CC BY 4.0): 3,080 queries with 77 intents. The examples are simulated from its categories.
"""

import argparse
import csv
from pathlib import Path

import numpy as np
from sentence_transformers import SentenceTransformer
from sklearn.cluster import KMeans

import dclk
from dclk.metrics import accuracy, nmi

parser = argparse.ArgumentParser()
parser.add_argument("queries", type=Path)
parser.add_argument("--examples", type=int, default=3, help="of each intent")
parser.add_argument("--seed", type=int, default=0)
parser.add_argument("--save", metavar="FILE.npz", help="keep the embeddings and the categories")
options = parser.parse_args()

with options.queries.open(encoding="utf-8-sig", newline="") as file:
    queries = list(csv.DictReader(file))
encoder = SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2")
X = encoder.encode([query["text"] for query in queries], normalize_embeddings=True)
intents, y = np.unique([query["category"] for query in queries], return_inverse=True)
if options.save:
    np.savez(options.save, X=X, y=y)

k, rng = len(intents), np.random.default_rng(options.seed)
examples = [rng.permutation(np.flatnonzero(y == c))[: options.examples] for c in range(k)]
source = "\n".join(f"In({row}, {c})" for c in range(k) for row in examples[c])
known = dclk.compile(source, n_clusters=k)

model = dclk.ConstrainedClustering(k, random_state=options.seed)
results = {
    "k-means": KMeans(k, n_init=10, random_state=options.seed).fit_predict(X),
    "k-means from the examples": KMeans(k, init=[X[e].mean(0) for e in examples]).fit_predict(X),
    "dclk without the examples": model.fit_predict(X),
    "dclk with the examples": model.fit_predict(X, constraints=known),
}
rest = np.setdiff1d(np.arange(len(y)), np.concatenate(examples))
print(f"On the {len(rest):,} queries that are no example:")
for name, labels in results.items():
    print(f"{name:26} ACC {accuracy(y[rest], labels[rest]):.1%}", end="")
    print(f"  NMI {nmi(y[rest], labels[rest]):.3f}")
