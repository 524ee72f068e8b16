"""The expert loss as a torch module."""

import numbers
from collections.abc import Iterator

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor

from dclk_runtime.circuits.circuits import Circuits, require_circuits
from dclk_runtime.circuits.statement_table import MAX_ROWS
from dclk_runtime.errors import DclkError
from dclk_runtime.loss.batches import Batch, check_rank, complete_groups, cut, share
from dclk_runtime.loss.circuit_source import FOREIGN_BATCH, Stored
from dclk_runtime.loss.loss_module import LossModule, given_input


class ExpertLoss(LossModule):
    r"""Minus the log of the probability that each statement holds, times its weight.

    A statement's score s is the probability that it holds, if the points take their clusters
    independently. Its loss is `-weight * log(s)`. With confidence p, `p*s + (1-p)*(1-s)` stands
    for s. No statements give a differentiable 0.

    Parameters
    ----------
    circuits : Circuits
        The statements.
    reduction : {"sum", "mean", "none"}, default="sum"
        For input of shape (..., n, k), "sum" gives a result of shape (...), and "mean" divides
        that by the number of statements. "none" gives (..., statements).
    backend : {"auto", "numba", "triton", "torch"}, default="auto"
        "numba" is fused kernels for the CPU, on `torch.get_num_threads()` threads, and "triton"
        for CUDA. "torch" is plain tensor operations on any device. "auto" takes the device's fused
        kernel, and checks it once against "torch". If that fails, it warns and uses "torch".

    Attributes
    ----------
    circuits : Circuits
        The statements.

    Notes
    -----
    The module has no parameters or buffers, so it adds nothing to a `state_dict` or to DDP's
    broadcasts. Its tables are copied to the input's device on first use. It has first derivatives
    only, and works under `torch.compile`.

    At the edges of its input, as in a `Rule`:

    - S is read as if each row were divided by its sum.
    - An entry below its dtype's smallest normal number (6e-5 in float16), or a logit of `-inf`,
      counts as that number, with the gradient taken there.
    - An entry's gradient saturates at the dtype's largest value. For float16 logits, a loss scale
      above 1 is applied after that, so `GradScaler` sees its overflows.
    - NaN, `+inf`, a negative entry or only zeros in a used row raises on the CPU. On a GPU, where a
      check would stall the stream, the statement's loss is NaN.

    On a GPU, where it has not been run:

    - For statements that have an SDD, a step launches three kernels and a few of torch's, however
      many shapes there are. A rule adds one, and `reduction="none"` two. Closed forms add three
      for each kind, and dynamic programs one for each chunk. Sizes and sums take hundreds.
    - The host reads no value, except for a long `total`, `share` or `mean`. A batch's tables are
      copied once, on the stream of their first use, which another stream must wait for.
    - Before capturing a CUDA graph, call the step once with the same batch. A rule's tensors must
      be on the GPU, and may be refilled between replays.
    - Memory is three float64 copies of the rows in use (for a rule, all), and scratch of at most
      256 MiB, or that of 32 statements if it is more. Dynamic programs may take 450 MiB more,
      and sums about 1 GiB.
    - Gradients are added atomically, so last digits may vary.
      `torch.use_deterministic_algorithms(True)` adds them in order, with up to 256 MiB more.

    Examples
    --------
    >>> import torch
    >>> import dclk
    >>> expert = dclk.ExpertLoss(dclk.compile("Together(0, 1)\nApart(1, 2)", n_clusters=2))
    >>> S = torch.tensor([[0.9, 0.1], [0.8, 0.2], [0.3, 0.7]])
    >>> expert(S)
    tensor(0.7791)
    >>> [expert(S[batch.points], batch) for batch in expert.batches(1)]
    [tensor(0.3011), tensor(0.4780)]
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
        r"""The loss of a soft assignment. Call the module itself, as `expert(S)`.

        Parameters
        ----------
        S : Tensor of shape (n, k) or (..., n, k), optional
            Each row is one point's distribution over the clusters. Give this or `logits`.
        batch : Batch, optional
            Only its statements count, and the input has exactly the rows of `batch.points`.
        logits : Tensor of shape (n, k) or (..., n, k), optional
            Stands for `S = logits.softmax(-1)`. Prefer it, since a softmax that has underflowed
            has lost its gradient.

        Returns
        -------
        Tensor
            Of shape (...), or (..., statements) under `reduction="none"`. It is float64 for
            float64 input, and otherwise float32.

        Examples
        --------
        >>> import torch
        >>> import dclk
        >>> expert = dclk.ExpertLoss(dclk.compile("Together(0, 1)\nApart(1, 2)", n_clusters=2))
        >>> expert(logits=torch.zeros(16, 3, 2)).shape  # 16 heads at once
        torch.Size([16])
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
        r"""Make one pass over the statements, a batch at a time.

        Parameters
        ----------
        batch_size : int
            Statements in a batch. One that would end inside a joint group takes the rest of it.
        shuffle : bool, default=False
            Whether the statements come in a random order.
        generator : torch.Generator, optional
            What the shuffle draws from, in place of torch's global generator. Several processes
            each need one with the same seed.
        rank, world_size : int, optional
            Each batch is cut among `world_size` processes, and `rank`'s share is given, as by
            `Batch.shard`. All get the same number of batches, so a share may be empty.

        Returns
        -------
        iterator of Batch
            The batches.

        Examples
        --------
        >>> import dclk
        >>> expert = dclk.ExpertLoss(dclk.compile("Together(0, 1)\nApart(1, 2)", n_clusters=2))
        >>> [batch.points.tolist() for batch in expert.batches(1)]
        [[0, 1], [1, 2]]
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
        r"""The batch of the statements with these numbers.

        Parameters
        ----------
        statements : array-like of int
            Their numbers, from 0.

        Returns
        -------
        Batch
            Those statements in that order, and then the rest of their joint groups.

        Examples
        --------
        >>> import dclk
        >>> expert = dclk.ExpertLoss(dclk.compile("Together(0, 1)\nApart(1, 2)", n_clusters=2))
        >>> expert.batch([1]).points
        tensor([1, 2])
        """
        numbers = _integers(statements, "a batch", "statement")
        count = len(self.circuits)
        if len(outside := numbers[(numbers < 0) | (numbers >= count)]):
            raise DclkError(
                f"there is no statement {outside[0]} among {count:,}; they count from 0"
            )
        return Batch(self._source.library, complete_groups(self.circuits, numbers))

    def select(self, rows: ArrayLike | Tensor) -> Batch:
        r"""The batch of the statements that lie wholly within these rows, in source order.

        Its time grows with the statements that open with one of the rows, and not with all. Call
        it in the loop, and not in a DataLoader's worker: a batch belongs to the process that made
        it.

        Parameters
        ----------
        rows : array-like or Tensor of int
            The rows of your own mini-batch. One that is listed twice is read at its first place.

        Returns
        -------
        Batch
            Its `points` are `rows` as they were given. It may have no statement, and the loss is
            then 0. A joint group is taken whole or not at all.

        Examples
        --------
        >>> import torch
        >>> import dclk
        >>> expert = dclk.ExpertLoss(dclk.compile("Together(0, 1)\nApart(1, 2)", n_clusters=2))
        >>> batch = expert.select([2, 7, 1])
        >>> batch.statements, expert(torch.tensor([[0.3, 0.7], [0.5, 0.5], [0.8, 0.2]]), batch)
        (tensor([1]), tensor(0.4780))
        """
        points = _integers(rows, "select", "row")
        bound = self.circuits.n_points or MAX_ROWS
        if len(outside := points[(points < 0) | (points >= bound)]):
            raise DclkError(f"rows are numbered from 0 to {bound - 1}, so there is no {outside[0]}")
        return Batch(self._source.library, self._source.within(points), points)

    def extra_repr(self) -> str:
        return f"{self.circuits!r}, reduction={self.reduction!r}, backend={self.backend!r}"


def _integers(given: ArrayLike | Tensor, taker: str, what: str) -> NDArray[np.int64]:
    array = np.asarray(given.detach().cpu() if isinstance(given, Tensor) else given)
    if array.ndim != 1 or (array.size and array.dtype.kind not in "iu"):
        raise DclkError(
            f"{taker} takes a list of {what} numbers, "
            f"not an array of shape {array.shape} and type {array.dtype}"
        )
    return array.astype(np.int64)
