"""Finds this process's place among those that `torchrun` or the user's own launcher started."""

import atexit
import os
from contextlib import suppress
from functools import lru_cache

import torch
import torch.distributed as dist

from dclk_runtime.errors import DclkError

_VARIABLES = ("RANK", "WORLD_SIZE", "MASTER_ADDR", "MASTER_PORT")


def place() -> tuple[int, int]:
    """The rank and the number of processes. It connects to nothing."""
    if dist.is_available() and dist.is_initialized():
        return dist.get_rank(), dist.get_world_size()
    if not all(name in os.environ for name in _VARIABLES):
        return 0, 1
    rank = _number("RANK")
    size = _number("WORLD_SIZE")
    if rank >= size:
        raise DclkError(f"the environment has RANK={rank}, but WORLD_SIZE={size}")
    return rank, size


def local_gpu() -> int | None:
    """The GPU that is this process's own, if the launcher says."""
    return _number("LOCAL_RANK") if "LOCAL_RANK" in os.environ and place()[1] > 1 else None


def connect(device: torch.device) -> None:
    """Start the default process group, unless the user has. It lasts until the process ends."""
    advice = "\nhelp: distributed=False fits in each process alone"
    if not dist.is_available():
        raise DclkError(f"this build of torch has no torch.distributed{advice}")
    if dist.is_initialized():
        return
    with_nccl = device.type == "cuda" and dist.is_nccl_available()
    try:
        dist.init_process_group("cpu:gloo,cuda:nccl" if with_nccl else "gloo")
    except (RuntimeError, ValueError) as error:
        raise DclkError(f"cannot join the other processes: {error}{advice}") from error
    atexit.register(_disconnect)


def host_group() -> "dist.ProcessGroup | None":
    """For what lies on the CPU. NCCL would send it through the GPU, and the host would wait."""
    return None if "cpu:" in dist.get_backend_config() else _gloo_beside(dist.group.WORLD)


@lru_cache(1)
def _gloo_beside(world: object) -> "dist.ProcessGroup":
    group: dist.ProcessGroup = dist.new_group(backend="gloo")
    return group


def _disconnect() -> None:
    with suppress(RuntimeError):  # another rank may have died
        if dist.is_initialized():
            dist.destroy_process_group()


def _number(name: str) -> int:
    if not os.environ[name].isdecimal():
        raise DclkError(f"the environment has {name}={os.environ[name]!r}, not a whole number")
    return int(os.environ[name])
