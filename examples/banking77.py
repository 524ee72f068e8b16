"""Support queries, clustered by their text and steered by a few examples of each intent.

    python examples/banking77.py banking77.csv
    pip install '.[text]'
    python examples/banking77.py banking77.csv --text-model sentence-transformers/all-MiniLM-L6-v2

The file has the columns `text` and `category`, as does the test set of BANKING77 (Casanueva et al.,
CC BY 4.0): 3,080 queries with 77 intents. The examples are simulated from its categories.
"""

import argparse

import pandas as pd

import dclk
from dclk.metrics import accuracy, nmi

parser = argparse.ArgumentParser()
parser.add_argument("queries")
parser.add_argument("--text-model", help="default: tf-idf, which needs no download")
parser.add_argument("--examples", type=int, default=3, help="of each intent")
parser.add_argument("--seed", type=int, default=0)
options = parser.parse_args()

queries = pd.read_csv(options.queries)
data = dclk.read_data(queries, columns=["text"], text_model=options.text_model)
intents = queries["category"]
examples = intents.groupby(intents).sample(options.examples, random_state=options.seed)
rest = ~queries.index.isin(examples.index)

model = dclk.ConstrainedClustering(intents.nunique(), random_state=options.seed)
print(f"On the {rest.sum():,} queries that are no example:")
for name, known in (("without the examples", None), ("with the examples", intents.mask(rest))):
    labels = model.fit_predict(data, labels=known)[rest]
    print(f"{name:21} ACC {accuracy(intents[rest], labels):.1%}", end="")
    print(f"  NMI {nmi(intents[rest], labels):.3f}")
