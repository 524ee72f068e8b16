"""`Rule`, which joins the compiler to the runtime for constraints that change with every batch."""

import numbers
from collections.abc import Iterable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from dclk_compiler.joint import with_joint
from dclk_compiler.rule_circuits import fill
from dclk_compiler.rules import parse_rule
from dclk_runtime.circuits.circuits import Circuits
from dclk_runtime.errors import DclkError, counted
from dclk_runtime.loss.loss_module import LossModule, given_input
from dclk_runtime.loss.rule_loss import Changing

_INTEGERS = [getattr(torch, f"{sign}int{bits}") for sign in ("", "u") for bits in (64, 32, 16, 8)]


class Rule(LossModule):
    """A formula over variables, whose points come with each call.

    >>> rule = Rule("Together(a, b) implies Apart(a, c)")
    >>> S = torch.tensor([[0.9, 0.1], [0.8, 0.2], [0.3, 0.7]])
    >>> rule(S, torch.tensor([[0, 1, 2], [2, 1, 0]]))
    tensor(0.5227)

    It is compiled once for each k that it meets. `variables` names the columns of `points`, by
    their first appearance. `reduction` and `backend` are those of `ExpertLoss`.
    """

    def __init__(self, text: str, reduction: str = "sum", backend: str = "auto") -> None:
        template = parse_rule(text)
        super().__init__(Changing(template.compile, len(template.variables)), reduction, backend)
        self.text, self.variables = text, template.variables
        self._weight = torch.from_numpy(np.array([template.weight]))
        self._confidence = torch.from_numpy(np.array([template.confidence]))

    def forward(
        self,
        S: Tensor | None = None,
        points: Any = None,
        *,
        logits: Tensor | None = None,
        weight: Any = None,
        confidence: Any = None,
    ) -> Tensor:
        """The loss of one statement for each row of `points`, (m, variables).

        Points are rows of `S` or of `logits`, which is (n, k) or (..., n, k). `weight` and
        `confidence` are each a number or (m,), and replace the text's. A weight may be 0, and may
        need a gradient. The result has shape (...), or (..., m) under `reduction="none"`.
        """
        x, points = given_input(S, logits, "points"), self._checked(points)
        count = points.shape[0]
        weights = self._weight if weight is None else _column(weight, "weight", count)
        confidences = self._confidence
        if confidence is not None:
            confidences = _column(confidence, "confidence", count)
        learning = torch.is_grad_enabled()
        if confidences.requires_grad and learning:
            raise DclkError("a rule has no gradient by its confidence; pass `confidence.detach()`")
        if not (weights.requires_grad and learning):
            given: list[Tensor | None] = [points, weights, confidences]
            return self._evaluate(x, S is None, self.reduction, given, count)

        # A weight of 0 stays, since it may mask a row that can never hold. So does a faulty one.
        ones = torch.where(weights.isfinite() & (weights > 0), 1, weights.detach())
        losses = self._evaluate(x, S is None, "none", [points, ones, confidences], count)
        losses = losses * weights.to(losses)
        if self.reduction == "none":
            return losses
        return losses.sum(-1) / (max(count, 1) if self.reduction == "mean" else 1)

    def circuits(
        self,
        points: Any,
        n_clusters: int,
        *,
        weight: Any = None,
        confidence: Any = None,
        n_points: int | None = None,
        ids: Iterable[object] | None = None,
        joint: bool = False,
    ) -> Circuits:
        """Circuits with one statement for each row of `points`, (m, variables).

        >>> Rule("Triplet(anchor, near, far)").circuits([[0, 1, 2], [5, 4, 3]], n_clusters=3)
        <Circuits: 2 statements in 1 shape, 3 clusters>

        Points are row numbers, or the ids in `ids` as text. `weight` and `confidence` are each a
        number or (m,), and replace the text's. The rest is as in `dclk.compile`.
        """
        template = parse_rule(self.text)
        circuits = fill(template, points, n_clusters, weight, confidence, n_points, ids)
        return with_joint(circuits) if joint else circuits

    def extra_repr(self) -> str:
        return f"{self.text!r}, reduction={self.reduction!r}, backend={self.backend!r}"

    def _checked(self, given: object) -> Tensor:
        width = len(self.variables)
        points = None if given is None else _tensor(given, "points")
        if points is not None and points.ndim == 1 and (width == 1 or not points.numel()):
            points = points.reshape(-1, width) if points.numel() else points.new_zeros(0, width)
        if points is None or points.ndim != 2 or points.shape[1] != width:
            found = "it is missing" if points is None else f"it has shape {tuple(points.shape)}"
            raise DclkError(
                f"points must have shape (m, {width}), with the columns "
                f"{', '.join(self.variables)}, but {found}"
            )
        if points.dtype not in _INTEGERS and points.numel():
            raise DclkError(f"points must hold row numbers, not values of type {points.dtype}")
        return points


def _column(given: object, name: str, count: int) -> Tensor:
    if isinstance(given, numbers.Real):
        return torch.full((1,), float(given), dtype=torch.float64, device="cpu")
    values = _tensor(given, name)
    if values.is_complex():
        raise DclkError(f"{name} must hold real numbers, not values of type {values.dtype}")
    if values.ndim and values.shape != (count,):
        raise DclkError(
            f"{name} has shape {tuple(values.shape)}, but points has {counted(count, 'row')}"
        )
    return values if values.ndim else values[None]


def _tensor(given: object, name: str) -> Tensor:
    if isinstance(given, Tensor):
        return given
    try:
        return torch.from_numpy(np.array(given))
    except (TypeError, ValueError):
        raise DclkError(f"{name} must be a tensor, or an array of numbers") from None
