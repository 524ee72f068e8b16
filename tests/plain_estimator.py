"""The simplest hooks for an open k and for outliers, to test what surrounds them."""

from dataclasses import replace

import numpy as np
import torch
from scipy.spatial.distance import cdist
from sklearn.cluster import KMeans
from sklearn.datasets import make_blobs

import dclk
from dclk.estimators.base import Estimator
from dclk.model_file.estimator_sections import KINDS

CENTRES = np.array([(0, 0), (12, 0), (6, 12)], float)
X, CLASSES = make_blobs(60, centers=CENTRES, cluster_std=0.7, random_state=1)
STRAYS = np.array([(-30.0, 0), (0, -40), (-50, -5)])  # all nearest to the first centre
WITH_STRAYS = np.vstack([X, STRAYS])


class Plain(Estimator):
    """It knows the three blobs, so it ranks k by its distance from `favourite`."""

    _RULES = {}  # noqa: RUF012
    _CHOOSES_K = True

    def __init__(
        self,
        n_clusters=None,
        *,
        outliers=False,
        enforce=True,
        favourite=3,
        device="cpu",
        random_state=0,
        verbose=False,
    ):
        self.n_clusters = n_clusters
        self.outliers = outliers
        self.enforce = enforce
        self.favourite = favourite
        self.device = device
        self.random_state = random_state
        self.verbose = verbose

    def _rank_cluster_counts(self, X, circuits, low, high, run):
        self.ranked_with_ = circuits, low, high
        scores = run.kept(
            "ranking", lambda: [-abs(k - self.favourite) / 2 for k in range(high + 1)]
        )
        self.k_evidence_ = [{"k": k, "score": scores[k]} for k in range(low, high + 1)]
        return sorted(range(low, high + 1), key=lambda k: -scores[k])

    def _train(self, X, circuits, k, init, run):
        self.outlier_scores_ = self._outlier_scores(X)
        near = X[self.outlier_scores_ < 0.5]
        self.centres_ = KMeans(k, n_init=3, random_state=0).fit(near).cluster_centers_
        self.history_ = []
        return self._logits(X)

    def _reorder(self, order):
        self.centres_ = self.centres_[order.numpy()]

    def _logits(self, X):
        return torch.from_numpy(-cdist(X, self.centres_))

    def _outlier_scores(self, X):
        distances = cdist(X, CENTRES).min(1)
        return distances / (distances + 8)


def make_default(monkeypatch):
    """So that `dclkc fit` builds it, and model files hold it."""
    kind = replace(
        KINDS["default"],
        estimator=Plain,
        tree=lambda model: {"centres": model.centres_},
        read=lambda part, known: {"centres_": part.array("centres", np.float64, known.k, None)},
    )
    monkeypatch.setitem(KINDS, "default", kind)
    monkeypatch.setattr(dclk, "ConstrainedClustering", Plain)
