"""Ten clusters of 170 to 190 digits each, by dclk and by k-means-constrained.

Run it with:
    pip install k-means-constrained
    python examples/capacity.py
"""

import numpy as np
from k_means_constrained import KMeansConstrained
from sklearn.datasets import load_digits

import dclk

X, digits = load_digits(return_X_y=True)  # Alpaydin and Kaynak

capacity = dclk.compile("size(170..190) all", n_clusters=10, n_points=len(X))
results = {
    "dclk": dclk.ConstrainedClustering(random_state=0).fit_predict(X, constraints=capacity),
    "k-means-constrained": KMeansConstrained(10, 170, 190, random_state=0).fit_predict(X),
}
for name, labels in results.items():
    sizes, accuracy = np.bincount(labels), dclk.metrics.accuracy(digits, labels)
    print(f"{name}: sizes {sizes.min()} to {sizes.max()}, accuracy {accuracy:.0%}")
