"""Four cohorts of patients with similar measurements, each with a fair part of either sex.

Run it with:
    python examples/group_bounds.py
"""

import numpy as np
from sklearn.datasets import load_diabetes

import dclk

table = load_diabetes(scaled=False).data  # Efron, Hastie, Johnstone and Tibshirani
sex, X = table[:, 1], np.delete(table, 1, axis=1)
groups = [np.flatnonzero(sex == code) for code in (1, 2)]

# Every cohort takes 23% to 27% of each group.
lines = [
    f"size({int(0.23 * len(rows))}..{int(0.27 * len(rows))}) {{{', '.join(map(str, rows))}}}"
    for rows in groups
]
bounds = dclk.compile("\n".join(lines), n_clusters=4)

free = dclk.ConstrainedClustering(4, random_state=0).fit(X)
results = {
    "free": free.labels_,
    "decoded": dclk.decode(bounds, free.predict_proba(X)).labels,  # keeps the free fit's cohorts
    "trained": dclk.ConstrainedClustering(random_state=0).fit_predict(X, constraints=bounds),
}
for title, labels in results.items():
    first, second = (np.bincount(labels[rows], minlength=4) for rows in groups)
    spread = sum(X[labels == j].var(0) * np.mean(labels == j) for j in range(4)) / X.var(0)
    print(f"{title}: {first} and {second}; variance within cohorts {spread.mean():.0%}")
