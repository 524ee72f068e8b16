"""A small table with ids, and seeded sequences of edits to a model of it."""

import numpy as np
import pandas as pd
from sklearn.datasets import make_blobs

import dclk
from dclk.review.edits.ground import Ground

NAMES = ["refunds", 'say "hi"\\', "a # b", "naïve 😀", "\u200bhidden", "7", " ", "two\nlines"]


def table(n_rows=120, k=5, seed=3):
    """Blobs that are far apart."""
    centres = 12 * np.c_[np.arange(k), np.arange(k) % 2]
    points = make_blobs(n_rows, centers=centres, random_state=seed)[0]
    ids = [f"t-{row}" for row in range(n_rows)]
    return pd.DataFrame({"id": ids, "x": points[:, 0], "y": points[:, 1]})


def fit(data, k=5, estimator=dclk.ConstrainedClustering, **arguments):
    return estimator(k, metric="euclidean", n_init=1, random_state=0).fit(data, **arguments)


def members(model, cluster):
    return np.flatnonzero(model.labels_ == cluster).tolist()


def reasons(model):
    changes = model.changes_.to_pydict()
    return dict(zip(changes["row"], changes["reason"], strict=True))


def random_action(rng, model):
    """As the page describes it. Rows come from a few, so that edits meet."""
    k = model.n_clusters_
    cluster, other = rng.integers(k, size=2).tolist()
    typical = Ground(model).typical
    pool = [*range(6), *(rows[0] for rows in typical if rows)]
    rows = rng.choice(pool, 2).tolist()
    actions = [
        {"kind": "move", "rows": rows[: rng.integers(1, 3)], "to": cluster},
        {"kind": "move", "rows": members(model, other)[rng.integers(3) :], "to": cluster},
        {"kind": "merge", "clusters": [cluster, other]},
        {"kind": "split", "cluster": cluster, "into": int(rng.choice([1, 2, 2, 3, 5]))},
        {"kind": "lock", "cluster": cluster},
        {"kind": "unlock", "cluster": cluster},
        {"kind": "rename", "cluster": cluster, "name": NAMES[rng.integers(len(NAMES))]},
        {"kind": "answer", "rows": rows, "same": bool(rng.integers(2))},
    ]
    return actions[rng.choice(len(actions), p=[0.25, 0.03, 0.15, 0.14, 0.1, 0.07, 0.13, 0.13])]


def apply(edits, action):
    """Whether the edit was taken."""
    kind, *values = action.values()
    if kind in ("merge", "answer"):
        values = [*values[0], *values[1:]]
    try:
        getattr(edits, kind)(*values)
    except dclk.DclkError:
        return False
    return True
