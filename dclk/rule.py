"""`Rule`, which joins the compiler to the runtime for constraints that change with every batch."""

import numbers
from collections.abc import Iterable

import numpy as np
import torch
from numpy.typing import ArrayLike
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
    """A formula over variables, as a loss whose points come with each call.

    It is compiled at its first call for each k, so it needs Lark and PySDD.

    Parameters
    ----------
    text : str
        One statement, after any `def`s. Sets of variables, `In(a, 3)`, `size`, `weight` and
        `confidence` work. Row numbers, ids, `all`, groups and headers are errors.
    reduction : {"sum", "mean", "none"}, default="sum"
        For input of shape (..., n, k), "sum" gives a result of shape (...), and "mean" divides
        that by the number of statements. "none" gives (..., statements).
    backend : {"auto", "numba", "triton", "torch"}, default="auto"
        "numba" is fused kernels for the CPU, on `torch.get_num_threads()` threads, and "triton"
        for CUDA. "torch" is plain tensor operations on any device. "auto" takes the device's fused
        kernel, and checks it once against "torch". If that fails, it warns and uses "torch".

    Attributes
    ----------
    text : str
        The source.
    variables : tuple of str
        Its free names, in order of first appearance. They name the columns of `points`.

    Notes
    -----
    A row that names a point twice is scored exactly, by a circuit for that way of repeating. The
    CPU compiles up to 5,000 of those as it meets them. Triton never looks at the rows of a rule
    without a large atom or `size`: it compiles all ways at once for up to six variables, and beyond
    that gives such a row a loss of NaN. In other cases, points or weights on a GPU may make the
    host wait if the rule has over four variables. A lone `In`, `Together` or (up to k = 140)
    `span(2)` on over 32 does not.

    Examples
    --------
    >>> import torch
    >>> import dclk
    >>> rule = dclk.Rule("Together(a, b) implies Apart(a, c)")
    >>> rule.variables
    ('a', 'b', 'c')
    >>> S = torch.tensor([[0.9, 0.1], [0.8, 0.2], [0.3, 0.7]])
    >>> rule(S, torch.tensor([[0, 1, 2], [2, 1, 0]]))
    tensor(0.5227)
    """

    def __init__(self, text: str, reduction: str = "sum", backend: str = "auto") -> None:
        template = parse_rule(text)
        super().__init__(Changing(template.compile, len(template.variables)), reduction, backend)
        self.text = text
        self.variables = template.variables
        self._weight = torch.from_numpy(np.array([template.weight]))
        self._confidence = torch.from_numpy(np.array([template.confidence]))

    def forward(
        self,
        S: Tensor | None = None,
        points: Tensor | ArrayLike | None = None,
        *,
        logits: Tensor | None = None,
        weight: Tensor | ArrayLike | None = None,
        confidence: Tensor | ArrayLike | None = None,
    ) -> Tensor:
        """The loss of one statement for each row of `points`. Call the module itself.

        Parameters
        ----------
        S : Tensor of shape (n, k) or (..., n, k), optional
            Each row is one point's distribution over the clusters. Give this or `logits`.
        points : Tensor or array-like of shape (m, variables)
            Rows of that input. Keep it on the input's device. A row may name a point twice.
        logits : Tensor of shape (n, k) or (..., n, k), optional
            Stands for `S = logits.softmax(-1)`. Prefer it, since a softmax that has underflowed
            has lost its gradient.
        weight : float or Tensor of shape (m,), optional
            Finite and at least 0. It replaces the text's, and may need a gradient. A row of weight
            0 is left out, of the weights' gradient too, so it can pad a batch to a fixed m.
        confidence : float or Tensor of shape (m,), optional
            Above 0.5 and at most 1. It replaces the text's, and takes no gradient.

        Returns
        -------
        Tensor
            Of shape (...), or (..., m) under `reduction="none"`.

        Raises
        ------
        DclkError
            For a point outside the input, a bad weight or confidence, or a hard row of positive
            weight that can never hold. On Triton or for tensors on a GPU, that row's loss may be
            NaN instead, since the host seldom looks at the rows.

        Examples
        --------
        >>> import torch
        >>> import dclk
        >>> rule = dclk.Rule("Apart(a, b)", reduction="none")
        >>> rule(logits=torch.zeros(3, 2), points=[[0, 1], [1, 2]], weight=[1, 2])
        tensor([0.6931, 1.3863])
        """
        x = given_input(S, logits, "points")
        rows = self._check_points(points)
        count = rows.shape[0]
        weights = self._weight if weight is None else _column(weight, "weight", count)
        confidences = self._confidence
        if confidence is not None:
            confidences = _column(confidence, "confidence", count)
        learning = torch.is_grad_enabled()
        if confidences.requires_grad and learning:
            raise DclkError("a rule has no gradient by its confidence; pass `confidence.detach()`")
        if not (weights.requires_grad and learning):
            given: list[Tensor | None] = [rows, weights, confidences]
            return self._evaluate(x, S is None, self.reduction, given, count)

        # A weight of 0 stays, since it may mask a row that can never hold. So does a faulty one.
        ones = torch.where(weights.isfinite() & (weights > 0), 1, weights.detach())
        losses = self._evaluate(x, S is None, "none", [rows, ones, confidences], count)
        losses = losses * weights.to(losses)
        if self.reduction == "none":
            return losses
        return losses.sum(-1) / (max(count, 1) if self.reduction == "mean" else 1)

    def circuits(
        self,
        points: Tensor | ArrayLike,
        n_clusters: int,
        *,
        weight: Tensor | ArrayLike | None = None,
        confidence: Tensor | ArrayLike | None = None,
        n_points: int | None = None,
        ids: Iterable[object] | None = None,
        joint: bool = False,
    ) -> Circuits:
        """Make circuits, which an estimator takes, with one statement for each row of `points`.

        Parameters
        ----------
        points : array-like of shape (m, variables)
            A number is a row's position, and text is an id. A row may repeat a point, and means
            what the same line of source would: one that can never hold is an error, and one that
            always holds is a warning.
        n_clusters : int
            The number of clusters, k.
        weight, confidence : float or array-like of shape (m,), optional
            One number, or one for each row. They replace the text's.
        n_points : int, optional
            The number of rows.
        ids : iterable, optional
            A name for each row. Give numeric ids in the points as text, since a number is a row.
        joint : bool, default=False
            Whether connected hard statements are scored jointly, as in `dclk.compile`.

        Returns
        -------
        Circuits
            The statements, in the order of `points`.

        Examples
        --------
        >>> import dclk
        >>> dclk.Rule("Triplet(anchor, near, far)").circuits([[0, 1, 2], [5, 4, 3]], n_clusters=3)
        <Circuits: 2 statements in 1 shape, 3 clusters>
        """
        template = parse_rule(self.text)
        circuits = fill(template, points, n_clusters, weight, confidence, n_points, ids)
        return with_joint(circuits) if joint else circuits

    def extra_repr(self) -> str:
        return f"{self.text!r}, reduction={self.reduction!r}, backend={self.backend!r}"

    def _check_points(self, given: object) -> Tensor:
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
