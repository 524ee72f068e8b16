"""What `ExpertLoss` and `Rule` share: the settings, the input, and the way to the kernels."""

import torch
from torch import Tensor

from dclk_runtime.backends import choice
from dclk_runtime.errors import DclkError
from dclk_runtime.loss.autograd import evaluate, kernel_dtype
from dclk_runtime.loss.tracing import Handle, Source, traced

REDUCTIONS = ("sum", "mean", "none")
_DTYPES = (torch.float32, torch.float64, torch.float16, torch.bfloat16)


class LossModule(torch.nn.Module):
    def __init__(self, source: Source, reduction: str, backend: str) -> None:
        super().__init__()
        if reduction not in REDUCTIONS:
            raise DclkError(f"reduction must be one of {REDUCTIONS}, not {reduction!r}")
        if backend not in ("auto", *choice.NAMES):
            raise DclkError(f"backend must be one of {('auto', *choice.NAMES)}, not {backend!r}")
        self.reduction = reduction
        self.backend = backend
        self._source = source
        self._handle = Handle(source)

    def backend_for(self, S: Tensor) -> str:
        r"""The back end that a call would run on.

        Parameters
        ----------
        S : Tensor
            An input, whose device and dtype decide.

        Returns
        -------
        str
            "numba", "triton" or "torch".

        Examples
        --------
        >>> import torch
        >>> import dclk
        >>> expert = dclk.ExpertLoss(dclk.compile("Together(0, 1)\nApart(1, 2)", n_clusters=2))
        >>> expert.backend_for(torch.ones(3, 2))
        'numba'
        """
        if not isinstance(S, Tensor):
            raise DclkError(f"S must be a torch tensor, not {type(S).__name__}")
        return choice.choose(self.backend, S.device, kernel_dtype(S.dtype))

    def _evaluate(
        self, x: Tensor, logits: bool, reduction: str, given: list[Tensor | None], count: int
    ) -> Tensor:
        if torch.compiler.is_compiling():
            return traced(self._handle, x, logits, reduction, self.backend, given, count)
        return evaluate(self._source.prepare(x, logits, reduction, self.backend, given), x)


def given_input(S: object, logits: object, beside: str) -> Tensor:
    """The one of the two that was given. `beside` is the argument that follows S."""
    if (S is None) == (logits is None):
        raise DclkError(
            f"give either S or logits=, and not both; beside logits, write {beside}= by name"
        )
    x = logits if S is None else S
    if not isinstance(x, Tensor) or x.dtype not in _DTYPES or x.layout != torch.strided:
        found = f"{x.layout} {x.dtype}" if isinstance(x, Tensor) else type(x).__name__
        raise DclkError(
            f"{input_name(S is None)} must be a dense floating-point torch tensor, not {found}"
        )
    return x


def input_name(logits: bool) -> str:
    return "logits" if logits else "S"
