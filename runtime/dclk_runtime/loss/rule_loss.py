"""The statements of a rule, whose rows come with each call, as a loss's source."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from dclk_runtime.backends import choice
from dclk_runtime.backends.job import Kept
from dclk_runtime.backends.patterns import Compiler, Patterns, every_pattern, patterns_in
from dclk_runtime.backends.portable import rule_tables
from dclk_runtime.backends.statement_tables import Indices, Tables, stored_tables
from dclk_runtime.circuits.statement_table import MAX_ROWS
from dclk_runtime.devices import Cached, move_tensor, refuse_capture, working_dtype
from dclk_runtime.errors import DclkError, counted
from dclk_runtime.loss.autograd import LossCall, kernel_dtype
from dclk_runtime.loss.loss_module import input_name

# A GPU cannot ask for a circuit without stalling, so all patterns are compiled at first: 203 here.
_MOST_VARIABLES_ON_A_GPU = 6
_NOTHING = np.zeros(0, np.int64)


class Changing(Cached):
    def __init__(self, compiler: Compiler, width: int) -> None:
        self.compiler = compiler
        self.width = width
        self.known: dict[int, Patterns] = {}  # on the CPU, by k

    def prepare(
        self, x: Tensor, logits: bool, reduction: str, backend: str, given: Sequence[Tensor | None]
    ) -> LossCall:
        """`given` holds the points, (m, width), and the weights and confidences, (m,) or (1,)."""
        points, weights, confidences = given
        assert points is not None and weights is not None and confidences is not None  # noqa: PT018
        name = input_name(logits)
        shape = x.shape
        if len(shape) < 2 or shape[-2] > MAX_ROWS:
            raise DclkError(f"{name} has shape {tuple(shape)}, but must be (n, k) or (..., n, k)")
        n_rows, k = shape[-2:]
        fused = choice.choose(backend, x.device, kernel_dtype(x.dtype)) == "triton"
        # The host lays out best, but for tensors on a device it would have to wait.
        would_wait = not (x.is_cpu or (points.is_cpu and weights.is_cpu and confidences.is_cpu))
        if not len(points):
            if would_wait:  # there is nothing to fetch
                points = torch.zeros(points.shape, device="cpu")
                weights = confidences = torch.ones(1, device="cpu")
        elif x.numel() and self._is_for_the_device(k, fused, would_wait):
            return self._on_device(x, logits, reduction, backend, points, weights, confidences)
        elif would_wait:
            refuse_capture(x.device)
        tables = self._tables(k, n_rows, name, *_on_host(points, weights, confidences))
        return LossCall(tables, logits, reduction, backend)

    def _is_for_the_device(self, k: int, fused: bool, would_wait: bool) -> bool:
        """Triton's kernel takes all programs. Tensor operations are only there to spare a wait."""
        may_fuse = fused and self._distinct(k).library.all_programs
        if may_fuse and self._all_patterns(k).library.all_programs:
            return True
        return would_wait and rule_tables.suits(self._all_patterns(k))

    def _on_device(
        self,
        x: Tensor,
        logits: bool,
        reduction: str,
        backend: str,
        points: Tensor,
        weights: Tensor,
        confidences: Tensor,
    ) -> LossCall:
        """Lays out the rows on the device of x, without reading them."""
        n_rows, k = x.shape[-2:]
        points = move_tensor(points.long(), x.device)
        weights = _on_device_of(x, weights)
        confidences = _on_device_of(x, confidences)
        fused = choice.choose(backend, x.device, kernel_dtype(x.dtype)) == "triton"
        patterns = self._all_patterns(k)
        if fused and patterns.library.all_programs:
            from dclk_runtime.backends.cuda.triton_rules import lay_out

            resident = lay_out(patterns, x, points, weights, confidences)
            none = patterns.derived(0, lambda: stored_tables(patterns.library, _NOTHING, None))
            return LossCall(none, logits, reduction, backend, resident)
        n_shapes = len(patterns.distinct)
        if reduction == "mean":
            weights = weights * n_shapes  # it is taken over each row's every shape
        tables = rule_tables.lay_out(patterns, n_rows, points, weights, confidences)
        if reduction != "none":
            return LossCall(tables, logits, reduction, backend)
        return _EachRow(tables, logits, reduction, backend, n_shapes=n_shapes)

    def _distinct(self, k: int) -> Patterns:
        """The pattern that repeats nothing."""
        first = np.arange(self.width)[None]
        return self.derived(("distinct", k), lambda: Patterns.of(self.compiler, k, first))

    def _all_patterns(self, k: int) -> Patterns:
        """For a device: every pattern, or the one that repeats nothing."""

        def compile_all() -> Patterns:
            patterns = self._distinct(k)
            if 1 < self.width <= _MOST_VARIABLES_ON_A_GPU:
                return Patterns.of(self.compiler, k, every_pattern(self.width)[1:], patterns)
            return patterns

        return self.derived(k, compile_all)

    def _tables(
        self,
        k: int,
        n_rows: int,
        name: str,
        points: Indices,
        weights: NDArray[np.float64],
        confidences: NDArray[np.float64],
    ) -> Tables:
        from dclk_runtime.backends.cpu import rule_layout

        if k not in self.known:
            self.known[k] = self._distinct(k)
        given = (points, n_rows, weights, confidences)
        rows = rule_layout.RuleRows(self.known[k], *given)
        if rows.fault == rule_layout.INVALID:
            raise _fault(name, *given)
        if rows.fault == rule_layout.UNKNOWN:
            new = patterns_in(points[rows.kinds == rule_layout.UNKNOWN])
            self.known[k] = patterns = Patterns.of(self.compiler, k, new, self.known[k])
            rows = rule_layout.RuleRows(patterns, *given)
        if rows.fault == rule_layout.IMPOSSIBLE:
            row = rows.kinds.argmin()
            raise DclkError(
                f"points[{row}] is {points[row].tolist()}, for which the rule can never hold with "
                f"{counted(k, 'cluster')}\nhelp: leave the row out, or give it the weight 0"
            )
        return rows.tables()


@dataclass
class _EachRow(LossCall):
    """Separate losses of a rule whose rows each have a statement of every shape."""

    n_shapes: int = 1

    def forward(self, x: Tensor, gradient: bool) -> tuple[Tensor, Kept]:
        losses, kept = super().forward(x, gradient)
        return losses.unflatten(-1, (self.n_shapes, -1)).sum(-2), kept

    def backward(self, x: Tensor, kept: Kept, upstream: Tensor) -> Tensor:
        return super().backward(x, kept, upstream.tile(self.n_shapes))


def _on_device_of(x: Tensor, values: Tensor) -> Tensor:
    """One number on the host is filled in, and not copied, which a CUDA graph can replay."""
    dtype = working_dtype(x.device)
    if len(values) == 1 and values.device.type == "cpu":
        return x.new_full((1,), values.item(), dtype=dtype)
    return move_tensor(values.detach().to(dtype), x.device)


def _on_host(
    points: Tensor, weights: Tensor, confidences: Tensor
) -> tuple[Indices, NDArray[np.float64], NDArray[np.float64]]:
    return _array(points, torch.int64), _array(weights), _array(confidences)


def _array(values: Tensor, dtype: torch.dtype = torch.float64) -> NDArray[Any]:
    if values.dtype != dtype or not values.is_cpu or values.requires_grad:
        values = values.detach().cpu().to(dtype)
    return np.ascontiguousarray(np.from_dlpack(values))  # `numpy` would forbid resizing it


def _fault(
    name: str,
    points: Indices,
    n_rows: int,
    weights: NDArray[np.float64],
    confidences: NDArray[np.float64],
) -> DclkError:
    if len(outside := np.flatnonzero(((points < 0) | (points >= n_rows)).any(1))):
        return DclkError(
            f"points[{outside[0]}] is {points[outside[0]].tolist()}, but {name} has "
            f"{counted(n_rows, 'row')}\nhelp: points are rows of this call's {name}, from 0; "
            "to pad a batch, give real rows the weight 0"
        )
    if len(bad := np.flatnonzero(~(np.isfinite(weights) & (weights >= 0)))):
        return DclkError(f"a weight must be finite and at least 0, not {weights[bad[0]]:g}")
    wrong = confidences[~((confidences > 0.5) & (confidences <= 1))][0]
    return DclkError(f"a confidence must be above 0.5 and at most 1, not {wrong:g}")
