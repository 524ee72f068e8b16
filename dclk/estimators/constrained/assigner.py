"""The fitted clusters as a function of any row."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import embedding_bag

from dclk.core.matrix import Matrix
from dclk.estimators.constrained.outlier_scores import OutlierScale, temper
from dclk.features.embedding import Embedding, blocks
from dclk.features.graph import Placement
from dclk.features.views import Views

_TAPER = 0.01  # of the squared distance to the last neighbour
_FAINT = 1e-3  # the weight of each, where all are equally far


@dataclass(frozen=True, eq=False)
class Memberships:
    """Probabilities at the graph's nodes, blended between them. A row at a node gets the node's."""

    probabilities: Tensor  # (nodes, k)

    def logits(self, scores: Tensor | None, placed: Placement) -> Tensor:
        squares = placed.squares.double()
        squares = torch.where(placed.at_node, 0, squares) + 1e-6 * squares[:, -1:] + 1e-30
        # The weights vanish at the last neighbour, so no tie for that place matters.
        taper = ((1 - squares / squares[:, -1:]) / _TAPER).clamp(0, 1) + _FAINT
        weights = (squares[:, :1] / squares).square() * taper
        weights = (weights / weights.sum(1, keepdim=True)).float()
        mixed = embedding_bag(
            placed.nodes, self.probabilities, mode="sum", per_sample_weights=weights
        )
        return mixed.clamp(min=torch.finfo(mixed.dtype).tiny).log()

    def take(self, order: Tensor) -> Self:
        return replace(self, probabilities=self.probabilities[:, order].contiguous())


@dataclass(frozen=True, eq=False)
class Head:
    """A linear map of the views, which statements have taught."""

    views: Views
    weights: Tensor  # (1 + the views' widths, k)

    def logits(self, scores: Tensor, placed: Placement) -> Tensor:
        return self.views.apply(scores, placed) @ self.weights

    def take(self, order: Tensor) -> Self:
        return replace(self, weights=self.weights[:, order])


@dataclass(frozen=True, eq=False)
class Assigner:
    embedding: Embedding
    rule: Memberships | Head
    outlier_scale: OutlierScale | None  # a model file of version 1 has none

    def assign(self, X: Matrix) -> tuple[Tensor, Tensor]:
        """The rows' logits, (n, k), and their outlier scores."""
        logits, scores = zip(*self._assign_blocks(X), strict=True)
        return torch.cat(logits), torch.cat(scores)

    def finish(self, logits: Tensor, placed: Placement) -> tuple[Tensor, Tensor]:
        """As `assign`, from the rule's logits."""
        if self.outlier_scale is None:
            return logits, logits.new_zeros(len(logits), dtype=torch.float64)
        scores = self.outlier_scale.scores(placed, logits.argmax(1))
        return temper(logits, scores), scores

    def take(self, order: Tensor) -> Self:
        """With cluster `order[j]` as number j."""
        scale = self.outlier_scale and self.outlier_scale.take(order)
        return replace(self, rule=self.rule.take(order), outlier_scale=scale)

    def _assign_blocks(self, X: Matrix) -> Iterator[tuple[Tensor, Tensor]]:
        for rows in blocks(torch.from_numpy(np.arange(X.shape[0]))):
            scores = self.embedding.projection.apply(X, rows.numpy())
            placed = self.embedding.place(scores)
            yield self.finish(self.rule.logits(scores, placed), placed)
