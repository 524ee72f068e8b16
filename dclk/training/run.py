"""What every training loop needs: randomness, a device, a checkpoint and a guarded step."""

import copy
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from inspect import unwrap
from typing import Any, TypeVar

import torch
from numpy.random import RandomState
from sklearn.utils import check_random_state
from torch import Tensor

from dclk.training.checkpoints.checkpoint_file import Checkpoint, Stage
from dclk.training.checkpoints.states import Packed, pack, unpack
from dclk.training.device import find_device
from dclk.training.memory import is_out_of_memory
from dclk.training.torchrun import launch
from dclk.training.torchrun.team import Team
from dclk_runtime.errors import DclkError

T = TypeVar("T")

_PATIENCE = 5  # epochs
_GLOBAL_GENERATOR = threading.RLock()


class Losses:
    """Each step's loss, in one tensor. Many small ones would pin the heap between the batches."""

    def __init__(self, device: torch.device) -> None:
        self._values = torch.empty(64, dtype=torch.float32, device=device)
        self._count = 0

    def append(self, loss: Tensor) -> None:
        if self._count == len(self._values):
            self._values = self._values.repeat(2)
        self._values[self._count] = loss.detach()
        self._count += 1

    def mean(self) -> Tensor:
        return self._values[: self._count].mean()

    def state_dict(self) -> list[float]:
        return self._values[: self._count].tolist()

    def load_state_dict(self, values: list[float]) -> None:
        self._values = self._values.new_tensor([*values, 0.0])
        self._count = len(values)


class Run:
    """One call of `fit`. It has its own generators, and leaves torch's global one as it was."""

    def __init__(
        self,
        random_state: int | RandomState | None,
        device: str | torch.device,
        verbose: bool | None,
        distributed: bool | str = False,
    ) -> None:
        try:
            self._seeds = check_random_state(random_state)
        except ValueError as error:
            raise DclkError(f"random_state: {error}") from None
        rank, size = launch.place()
        self.device = find_device(device, shared=bool(distributed) and size > 1)
        self.verbose = verbose if rank == 0 else False
        self.team = Team(0, 1, self.device)
        if distributed and size > 1:
            launch.connect(self.device)
            self.team = Team(rank, size, self.device)
            self._seeds = self.team.decided(lambda: self._seeds)
        elif distributed and distributed != "auto":
            raise DclkError(
                "distributed=True needs several processes, and this is the only one"
                '\nhelp: start it with torchrun --nproc-per-node 2, or leave distributed="auto"'
            )
        self.generator = torch.Generator()
        self._noise = torch.Generator(self.device)
        self._borrowed: list[torch.Generator] = []
        self.checkpoint: Checkpoint | None = None

    def keep_in(self, checkpoint: Checkpoint) -> None:
        """Save the stages there, and take from it those that it has."""
        self.checkpoint = checkpoint
        if checkpoint.stages:  # the caller's generator, or NumPy's global one, must not be set back
            self._seeds = copy.deepcopy(self._seeds)
        self.kept("seeding", lambda: None)

    def kept(self, name: str, compute: Callable[[], T]) -> T:
        """`compute()` as a stage of the fit, which a resumed one does not repeat.

        The result is saved later, from where it lies, so it must not be changed.
        """
        if self.checkpoint is None:
            return compute()
        result: T
        if stage := self.checkpoint.saved(name):
            with self.reading(stage) as (result, _):
                return result
        result = compute()
        self.checkpoint.finish(name, self.packed(result, None, copy=False))
        return result

    def packed(self, shared: object, own: object, *, copy: bool) -> Packed:
        """A state that all ranks have, one that is this rank's own, and that of the generators."""
        seeds = self._seeds.get_state(legacy=False)
        drawing = [generator.get_state() for generator in self._generators()]
        return pack((shared, seeds, self.team.gathered((own, drawing))), copy=copy)

    @contextmanager
    def reading(self, stage: Stage) -> Iterator[tuple[Any, Any]]:
        """Set the generators back, and give the other two states of `packed`."""
        assert self.checkpoint is not None
        try:
            shared, seeds, by_rank = unpack(stage.state, self.device)
            own, drawing = by_rank[self.team.rank]
            self._seeds.set_state(seeds)
            for generator, state in zip(self._generators(), drawing, strict=True):
                generator.set_state(state)
            yield shared, own
        except (RuntimeError, ValueError, LookupError, TypeError, AttributeError) as error:
            if is_out_of_memory(error):  # the checkpoint is sound, and must not be deleted
                raise
            raise DclkError(
                f"{self.checkpoint.path} does not suit this fit, at {stage.name!r}: {error}"
                "\nhelp: delete it to start afresh"
            ) from error

    def _generators(self) -> list[torch.Generator]:
        return [self.generator, self._noise, *self._borrowed]

    @contextmanager
    def training(self) -> Iterator[None]:
        """Undo the caller's `no_grad`, `inference_mode` and autocast."""
        with (
            torch.inference_mode(False),
            torch.enable_grad(),
            torch.autocast("cpu", enabled=False),
            torch.autocast(self.device.type, enabled=False),
        ):
            yield

    @contextmanager
    def borrowing_global_generator(self) -> Iterator[None]:
        """Seed it for code that takes no generator, such as dropout, and then put it back.

        Each rank has other rows, and so gets another seed. Fits in several threads take turns.
        """
        on_cuda = self.device.type == "cuda"
        with _GLOBAL_GENERATOR, torch.random.fork_rng([self.device] if on_cuda else []):
            self._borrowed, seed = [torch.default_generator], self.reseed() + 2 + self.team.rank
            if on_cuda:
                self._borrowed.append(torch.cuda.default_generators[self.device.index or 0])
            for generator in self._borrowed:
                generator.manual_seed(seed)
            yield
            self._borrowed = []

    def reseed(self) -> int:
        """Start a stage on the next seed, so that it does not depend on the stages before it."""
        seed = int(self._seeds.randint(2**31 - 1))
        self.generator.manual_seed(seed)
        self._noise.manual_seed(seed + 1)
        return seed

    def masked(self, rows: Tensor, count: int, noise: float) -> Tensor:
        """The rows with the share `noise` of their entries zeroed, and the rest scaled to make up.

        They are this rank's share of `count` rows, and get the noise that they would among those.
        """
        if not noise:
            return rows
        drawn = torch.rand((count, *rows.shape[1:]), generator=self._noise, device=rows.device)
        return rows * (drawn[self.team.share(count)] >= noise) / (1 - noise)

    def normal(self, *shape: int) -> Tensor:
        """Standard normal float32 on the run's device, the same on every device."""
        drawn = torch.randn(shape, generator=self.generator, dtype=torch.float32, device="cpu")
        return drawn.to(self.device)

    def shuffled(self, n_rows: int) -> Tensor:
        """On the CPU, where a step reads its rows' numbers without waiting."""
        return torch.randperm(n_rows, generator=self.generator, device="cpu")

    def epoch_mean(self, parts: Losses, stage: str) -> float:
        """The mean loss of some steps, from this rank's part of each."""
        mean = self.team.total(parts.mean())
        require_finite(mean, stage)
        return float(mean)

    def check_step_everywhere(self, values: Tensor, stage: str) -> None:
        """`check_step` for values that only this rank has. All raise, so that none is left."""
        if values.is_cpu and not self.team.everywhere(values.isfinite().all()):
            raise _diverged(stage)


def auto_epochs(setting: int | str, batches: int, steps: int, least: int, most: int) -> int:
    """For "auto", about `steps` steps, since an epoch of a small table is only a few."""
    return min(max(steps // batches, least), most) if isinstance(setting, str) else setting


def set_training(network: torch.nn.Module) -> None:
    """Training mode, except in frozen parts: their dropout and running statistics stay off."""
    network.train()
    for module in network.modules():
        trainable = [parameter.requires_grad for parameter in module.parameters()]
        if trainable and not any(trainable):
            module.eval()


class _Adam(torch.optim.Adam):
    # Without their guards against `torch.compile`, which take over a second to import.
    add_param_group = unwrap(torch.optim.Adam.add_param_group)
    zero_grad = unwrap(torch.optim.Adam.zero_grad)
    step = torch.no_grad()(unwrap(torch.optim.Adam.step))

    def _accelerator_graph_capture_health_check(self) -> None:
        """No fit is captured. The check starts CUDA even for a fit on the CPU, and may fail."""


def adam(
    parameters: Iterable[Tensor], learning_rate: float, memory: float = 0.999, decay: float = 0.0
) -> torch.optim.Optimizer:
    """`memory` is Adam's second beta."""
    listed = list(parameters)
    fused = listed[0].device.type in ("cpu", "cuda")
    return _Adam(listed, learning_rate, (0.9, memory), weight_decay=decay, fused=fused)


def pretraining_optimizer(
    name: str, network: torch.nn.Module, learning_rate: float, sgd_decay: float = 0.0
) -> torch.optim.Optimizer:
    """`name` is "adam", or "sgd" for the papers' SGD with momentum."""
    if name == "adam":
        return adam(network.parameters(), learning_rate)
    return torch.optim.SGD(network.parameters(), learning_rate, 0.9, weight_decay=sgd_decay)


def parameters_of(optimizer: torch.optim.Optimizer) -> list[Tensor]:
    """Those that it trains."""
    given = (parameter for group in optimizer.param_groups for parameter in group["params"])
    return [parameter for parameter in given if parameter.requires_grad]


def descend(optimizer: torch.optim.Optimizer, loss: Tensor) -> Tensor:
    """One step. The loss stays a tensor, so that a GPU is not made to wait."""
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    return loss.detach()


def settled(history: Sequence[Mapping[str, float]], tol: float) -> bool:
    """Whether under `tol` of the labels changed, and the statements are not still being learned.

    They are while some are violated, and either fewer once were or their loss is falling. An epoch
    of a small table is a few steps, so its labels can stand still long before the end.
    """
    last = history[-1]
    if last["changed"] >= tol or not last.get("violated"):
        return last["changed"] < tol
    if len(history) <= _PATIENCE or last["violated"] > min(past["violated"] for past in history):
        return False
    return last["expert"] >= 0.99 * history[-1 - _PATIENCE]["expert"]


def require_finite(values: Tensor, stage: str) -> None:
    if not values.isfinite().all():
        raise _diverged(stage)


def check_step(values: Tensor, stage: str) -> None:
    """On the CPU, where it is free. Elsewhere NaN reaches the loss, and the epoch's end sees it."""
    if values.is_cpu:
        require_finite(values, stage)


def _diverged(stage: str) -> DclkError:
    return DclkError(
        f"{stage} diverged: its values are no longer finite"
        "\nhelp: lower any very large weight of a statement, or a learning rate or scale that "
        "you have set"
    )
