"""How well a clustering matches known classes."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import linear_sum_assignment
from sklearn.metrics.cluster import contingency_matrix


def accuracy(classes: ArrayLike, labels: ArrayLike) -> float:
    """ACC: the share of rows that are right under the best one-to-one naming of the clusters.

    >>> accuracy(["a", "a", "b", "b"], [1, 1, 0, 1])
    0.75
    """
    counts = contingency_matrix(classes, labels)
    return float(counts[linear_sum_assignment(counts, maximize=True)].sum() / np.sum(counts))
