"""How far a row lies from every cluster, from 0 to 1. Above a half, it is an outlier."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from dclk.features.graph import Placement

SMALLEST_CLUSTER = 5  # rows. Fewer that are far from the rest and from each other are strays.
_NEAREST = SMALLEST_CLUSTER - 1  # other nodes, by whose distances a row is measured
_FENCE = 3.0  # interquartile ranges of the log distance, above the upper quartile
_LEAST_SPREAD = 0.1


@dataclass(frozen=True, eq=False)
class OutlierScale:
    """Tukey's far fence, on the logarithm of a row's distance to its nearest fitted rows.

    It lies further out for a cluster whose rows are all far apart. A crowd of equal rows is one
    node, and is no outlier wherever it lies.
    """

    fences: Tensor  # (k,)
    width: float
    crowded: Tensor  # (nodes,), of booleans

    @classmethod
    def fit(cls, placed: Placement, labels: Tensor, k: int) -> Self:
        distances = _log_distances(placed).numpy()
        at_node = placed.at_node[:, 0].numpy()
        own_nodes = placed.nodes[:, 0].numpy()[at_node]
        one_for_each = distances[at_node][np.unique(own_nodes, return_index=True)[1]]
        lower, upper = np.quantile(np.append(one_for_each, distances[~at_node]), [0.25, 0.75])
        spread = max(float(upper - lower), _LEAST_SPREAD)
        order = np.argsort(labels.numpy(), kind="stable")
        clusters = np.split(
            distances[order], np.bincount(labels.numpy(), minlength=k).cumsum()[:-1]
        )
        usual = [np.median(own) if len(own) >= SMALLEST_CLUSTER else upper for own in clusters]
        fences = np.maximum(np.subtract(usual, spread / 2), upper) + _FENCE * spread
        crowded = np.bincount(own_nodes, minlength=int(placed.nodes.max()) + 1) >= SMALLEST_CLUSTER
        return cls(
            torch.from_numpy(fences.astype(np.float32)), spread / 2, torch.from_numpy(crowded)
        )

    def scores(self, placed: Placement, labels: Tensor) -> Tensor:
        scores = torch.sigmoid((_log_distances(placed) - self.fences[labels]) / self.width)
        return scores * ~(placed.at_node[:, 0] & self.crowded[placed.nodes[:, 0]])

    def take(self, order: Tensor) -> Self:
        return replace(self, fences=self.fences[order])


def find_strays(placed: Placement) -> NDArray[np.bool_]:
    """The rows that are outliers before any cluster is known."""
    one_cluster = placed.nodes.new_zeros(len(placed.nodes))
    return (OutlierScale.fit(placed, one_cluster, 1).scores(placed, one_cluster) > 0.5).numpy()


def temper(logits: Tensor, scores: Tensor) -> Tensor:
    """An outlier's probabilities fade towards equal ones, and keep their order."""
    fading = (2 * scores - 1).clamp(0, 0.99)[:, None].to(logits)
    if not fading.any():
        return logits
    faded = ((1 - fading) * logits.softmax(1) + fading / logits.shape[1]).log()
    return torch.where(fading > 0, faded, logits)


def _log_distances(placed: Placement) -> Tensor:
    squares = placed.squares.double()
    count = max(min(_NEAREST, squares.shape[1] - 1), 1)
    nearest = torch.where(placed.at_node[:, :1], squares.roll(-1, 1), squares)[:, :count]
    return (nearest.mean(1) + 1e-30).log() / 2
