"""The expert loss as a torch module."""

import numbers
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from dclk_runtime.autograd import Loss, kernel_dtype
from dclk_runtime.backends import choice
from dclk_runtime.batches import Batch, Library, check_rank, completed, cut, share
from dclk_runtime.circuits import Circuits, require_circuits
from dclk_runtime.errors import DclkError, counted

REDUCTIONS = ("sum", "mean", "none")
_DTYPES = (torch.float16, torch.bfloat16, torch.float32, torch.float64)
_apply: Callable[..., Tensor] = Loss.apply


class ExpertLoss(torch.nn.Module):
    """Minus the log of the probability that each statement holds, times its weight.

    >>> import dclk
    >>> expert = ExpertLoss(dclk.compile("Together(0, 1)\\nApart(1, 2)", n_clusters=2))
    >>> S = torch.tensor([[0.9, 0.1], [0.8, 0.2], [0.3, 0.7]])
    >>> expert(S)
    tensor(0.7791)
    >>> [expert(S[batch.points], batch) for batch in expert.batches(1)]
    [tensor(0.3011), tensor(0.4780)]

    `reduction` is "sum", "mean" or "none". `backend` is "auto", "numba", "triton" or "torch".
    The module has no parameters or buffers. Its tables go to the input's device on first use.
    """

    def __init__(self, circuits: Circuits, reduction: str = "sum", backend: str = "auto") -> None:
        super().__init__()
        require_circuits(circuits, "ExpertLoss")
        if reduction not in REDUCTIONS:
            raise DclkError(f"reduction must be one of {REDUCTIONS}, not {reduction!r}")
        if backend not in ("auto", *choice.NAMES):
            raise DclkError(f"backend must be one of {('auto', *choice.NAMES)}, not {backend!r}")
        self.reduction = reduction
        self.backend = backend
        self._library = Library(circuits)

    @property
    def circuits(self) -> Circuits:
        return self._library.circuits

    def forward(
        self, S: Tensor | None = None, batch: Batch | None = None, *, logits: Tensor | None = None
    ) -> Tensor:
        """The loss of `S` or of `softmax(logits)`, either of them (n, k) or (..., n, k).

        With `batch`, only its statements count, and the rows are those of `batch.points`.
        The result has shape (...), or (..., statements) under `reduction="none"`.
        """
        if torch.compiler.is_compiling():  # tracing would follow the call into Numba's compiler
            loss: Tensor = torch.compiler.disable(self._loss)(S, batch, logits)
            return loss
        return self._loss(S, batch, logits)

    def _loss(self, S: Tensor | None, batch: Batch | None, logits: Tensor | None) -> Tensor:
        x = self._checked_input(S, logits, batch)
        rows = "used" if batch is None else "compact"
        if batch is None:
            batch = self._library.derived(
                "whole", lambda: self.batch(np.arange(len(self.circuits)))
            )
        if not len(batch) or not x.numel():
            nothing = x[..., :0, :].sum((-2, -1), dtype=kernel_dtype(x.dtype))
            if self.reduction == "none":
                return nothing[..., None].expand(*nothing.shape, len(batch))
            return nothing
        gradient = x.requires_grad and torch.is_grad_enabled()
        return _apply(x, S is None, batch, rows, self.backend, self.reduction, gradient)

    def backend_for(self, S: Tensor) -> str:
        """What a call with `S` runs on: "numba", "triton" or "torch"."""
        if not isinstance(S, Tensor):
            raise DclkError(f"S must be a torch tensor, not {type(S).__name__}")
        return choice.choose(self.backend, S.device, kernel_dtype(S.dtype))

    def batches(
        self,
        batch_size: int,
        shuffle: bool = False,
        generator: torch.Generator | None = None,
        *,
        rank: int | None = None,
        world_size: int | None = None,
    ) -> Iterator[Batch]:
        """One pass over the statements, `batch_size` at a time.

        Shuffling draws from `generator`, or else from torch's global one. A batch that would end
        inside a joint group takes the rest of it.

        With `rank` and `world_size`, each batch is cut among that many processes, and this one's
        share is given. All get the same number of batches, so a share may be empty.
        """
        if rank is None and world_size is None:
            rank, world_size = 0, 1
        check_rank(rank, world_size)
        assert rank is not None
        assert world_size is not None
        if shuffle and world_size > 1 and generator is None:
            raise DclkError(
                "every rank must shuffle alike, so give each the same generator, "
                "such as `torch.Generator().manual_seed(epoch)`"
            )
        if not isinstance(batch_size, numbers.Integral) or batch_size < 1:
            raise DclkError(f"batch_size must be a whole number above 0, not {batch_size!r}")
        if not isinstance(generator, torch.Generator | None):
            raise DclkError(f"generator must be a torch.Generator, not {generator!r}")
        count = len(self.circuits)
        order = np.arange(count)
        if shuffle:
            device = "cpu" if generator is None else generator.device
            order = torch.randperm(count, generator=generator, device=device).cpu().numpy()
        parts = cut(self.circuits, order, batch_size)
        if world_size > 1:
            parts = (share(self.circuits, part, rank, world_size) for part in parts)
        return (Batch(self._library, part) for part in parts)

    def batch(self, statements: ArrayLike) -> Batch:
        """The batch of the statements with these numbers, in this order.

        The rest of their joint groups follow them.
        """
        numbers, count = np.asarray(statements), len(self.circuits)
        if numbers.ndim != 1 or (numbers.size and numbers.dtype.kind not in "iu"):
            raise DclkError(
                "a batch takes a list of statement numbers, "
                f"not an array of shape {numbers.shape} and type {numbers.dtype}"
            )
        if len(outside := numbers[(numbers < 0) | (numbers >= count)]):
            raise DclkError(
                f"there is no statement {outside[0]} among {count:,}; they count from 0"
            )
        return Batch(self._library, completed(self.circuits, numbers.astype(np.int64)))

    def extra_repr(self) -> str:
        return f"{self.circuits!r}, reduction={self.reduction!r}, backend={self.backend!r}"

    def _checked_input(self, S: Any, logits: Any, batch: Any) -> Tensor:
        if (S is None) == (logits is None):
            raise DclkError(
                "give either S or logits=, and not both; a batch goes beside logits as batch="
            )
        name, x = ("logits", logits) if S is None else ("S", S)
        if not isinstance(x, Tensor) or x.dtype not in _DTYPES or x.layout != torch.strided:
            found = f"{x.layout} {x.dtype}" if isinstance(x, Tensor) else type(x).__name__
            raise DclkError(f"{name} must be a dense floating-point torch tensor, not {found}")
        k = self.circuits.n_clusters
        if x.ndim < 2 or x.shape[-1] != k:
            raise DclkError(
                f"{name} has shape {tuple(x.shape)}, but the circuits were compiled for "
                f"{counted(k, 'cluster')}, so it must be (n, {k}) or (..., n, {k})"
            )
        if batch is None:
            self.circuits.check_rows(x.shape[-2], name)
        elif not isinstance(batch, Batch) or batch.library.circuits is not self.circuits:
            raise DclkError("batch must come from `batches` or `batch` of a loss on these circuits")
        elif x.shape[-2] != len(batch.used):
            raise DclkError(
                f"{name} has {counted(x.shape[-2], 'row')}, but the batch has "
                f"{counted(len(batch.used), 'point')}; compute it from X[batch.points]"
            )
        return x
