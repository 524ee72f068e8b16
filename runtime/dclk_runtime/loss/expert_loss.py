"""The expert loss as a torch module."""

import numbers
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor

from dclk_runtime.circuits.circuits import Circuits, require_circuits
from dclk_runtime.circuits.statement_table import MAX_ROWS
from dclk_runtime.errors import DclkError
from dclk_runtime.loss.batches import Batch, check_rank, completed, cut, share
from dclk_runtime.loss.circuit_source import FOREIGN_BATCH, Stored
from dclk_runtime.loss.loss_module import LossModule, given_input


class ExpertLoss(LossModule):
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

    _source: Stored

    def __init__(self, circuits: Circuits, reduction: str = "sum", backend: str = "auto") -> None:
        require_circuits(circuits, "ExpertLoss")
        super().__init__(Stored(circuits), reduction, backend)

    @property
    def circuits(self) -> Circuits:
        return self._source.circuits

    def forward(
        self, S: Tensor | None = None, batch: Batch | None = None, *, logits: Tensor | None = None
    ) -> Tensor:
        """The loss of `S` or of `softmax(logits)`, either of them (n, k) or (..., n, k).

        With `batch`, only its statements count, and the rows are those of `batch.points`.
        The result has shape (...), or (..., statements) under `reduction="none"`.
        """
        x = given_input(S, logits, "batch")
        if batch is None:
            return self._evaluate(x, S is None, self.reduction, [None], self._source.count)
        if not isinstance(batch, Batch):
            raise DclkError(FOREIGN_BATCH)
        count = batch.statements.shape[0]
        return self._evaluate(x, S is None, self.reduction, [batch.handle.ticket], count)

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
        return (Batch(self._source.library, part) for part in parts)

    def batch(self, statements: ArrayLike) -> Batch:
        """The batch of the statements with these numbers, in this order.

        The rest of their joint groups follow them.
        """
        numbers, count = _integers(statements, "a batch", "statement"), len(self.circuits)
        if len(outside := numbers[(numbers < 0) | (numbers >= count)]):
            raise DclkError(
                f"there is no statement {outside[0]} among {count:,}; they count from 0"
            )
        return Batch(self._source.library, completed(self.circuits, numbers))

    def select(self, rows: ArrayLike | Tensor) -> Batch:
        """The batch of the statements that lie wholly within these rows, in source order.

        >>> import dclk
        >>> expert = ExpertLoss(dclk.compile("Together(0, 1)\\nApart(1, 2)", n_clusters=2))
        >>> batch = expert.select([2, 7, 1])
        >>> batch.statements, expert(torch.tensor([[0.3, 0.7], [0.5, 0.5], [0.8, 0.2]]), batch)
        (tensor([1]), tensor(0.4780))

        Its `points` are `rows` as they were given, so the input is the caller's own mini-batch.
        A row that is listed twice is read at its first place. A joint group is taken whole or not
        at all.
        """
        points, bound = _integers(rows, "select", "row"), self.circuits.n_points or MAX_ROWS
        if len(outside := points[(points < 0) | (points >= bound)]):
            raise DclkError(f"rows are numbered from 0 to {bound - 1}, so there is no {outside[0]}")
        return Batch(self._source.library, self._source.within(points), points)

    def extra_repr(self) -> str:
        return f"{self.circuits!r}, reduction={self.reduction!r}, backend={self.backend!r}"


def _integers(given: Any, taker: str, what: str) -> NDArray[np.int64]:
    array = np.asarray(given.detach().cpu() if isinstance(given, Tensor) else given)
    if array.ndim != 1 or (array.size and array.dtype.kind not in "iu"):
        raise DclkError(
            f"{taker} takes a list of {what} numbers, "
            f"not an array of shape {array.shape} and type {array.dtype}"
        )
    return array.astype(np.int64)
