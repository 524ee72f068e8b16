"""What every training loop needs: randomness, a device, progress bars and a guarded step."""

import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from sklearn.utils import check_random_state
from torch import Tensor
from tqdm.auto import tqdm

from dclk_runtime.errors import DclkError


class Run:
    """One call of `fit`. It draws on its own generators, never on torch's global one."""

    def __init__(self, random_state: Any, device: str | torch.device, verbose: bool | None) -> None:
        try:
            self._seeds = check_random_state(random_state)
        except ValueError as error:
            raise DclkError(f"random_state: {error}") from None
        self.device = find_device(device)
        self.verbose = verbose
        self.generator = torch.Generator()
        self._noise = torch.Generator(self.device)

    @contextmanager
    def training(self) -> Iterator[None]:
        """Undo the caller's `no_grad`, `inference_mode` and autocast."""
        with (
            torch.inference_mode(False),
            torch.enable_grad(),
            torch.autocast(self.device.type, enabled=False),
        ):
            yield

    def reseed(self) -> int:
        """Start a stage on the next seed, so that it does not depend on the stages before it."""
        seed = int(self._seeds.randint(2**31 - 1))
        self.generator.manual_seed(seed)
        self._noise.manual_seed(seed + 1)
        return seed

    def masked(self, rows: Tensor, share: float) -> Tensor:
        """The rows with a random share of their entries zeroed, and the rest scaled to make up."""
        if not share:
            return rows
        kept = torch.rand(rows.shape, generator=self._noise, device=rows.device) >= share
        return rows * kept / (1 - share)

    def epochs(self, count: int, title: str) -> "tqdm[int]":
        """`range(count)` with a bar. With `verbose=None` it shows only where someone can see it."""
        disable = None if self.verbose is None else not self.verbose
        return tqdm(range(count), title, unit="epoch", disable=disable, mininterval=0.5)

    def batches(self, n_rows: int, batch_size: int) -> Sequence[Tensor]:
        """The rows in random order, in batches of nearly equal size."""
        order = torch.randperm(n_rows, generator=self.generator, device="cpu").to(self.device)
        return order.tensor_split(math.ceil(n_rows / batch_size))


def find_device(device: str | torch.device) -> torch.device:
    if device == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    try:
        probe = torch.zeros(1, device=device)
        probe.item()
        return probe.device
    except (RuntimeError, AssertionError, TypeError, ImportError) as error:
        reason = str(error).splitlines()[0]
        raise DclkError(f"the device {device!r} cannot be used: {reason}") from None


def auto_epochs(setting: int | str, batches: int, steps: int, least: int, most: int) -> int:
    """The setting "auto" aims at a number of steps, since an epoch of a small table is only a few."""
    return min(max(steps // batches, least), most) if isinstance(setting, str) else setting


def adam(parameters: Iterable[Tensor], learning_rate: float) -> torch.optim.Optimizer:
    listed = list(parameters)
    return torch.optim.Adam(listed, learning_rate, fused=listed[0].device.type in ("cpu", "cuda"))


def descend(optimizer: torch.optim.Optimizer, loss: Tensor) -> Tensor:
    """One step. The loss stays a tensor, so that a GPU is not made to wait."""
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    return loss.detach()


def epoch_mean(losses: Sequence[Tensor], stage: str) -> float:
    mean = torch.stack(list(losses)).mean()
    require_finite(mean, stage)
    return float(mean)


def require_finite(values: Tensor, stage: str) -> None:
    if not values.isfinite().all():
        raise DclkError(
            f"{stage} diverged: its values are no longer finite"
            '\nhelp: lower the learning rate, or let scale="auto" scale the data'
        )
