"""How many cores this process may use: by its affinity, and by its container's quota.

`os.process_cpu_count` knows no quota. `joblib.cpu_count` reads only the root control group, so it
misses the quota of a nested one, as systemd sets it, and it rounds a quota up to whole cores.
"""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath

_MEMBERSHIP = Path("/proc/self/cgroup")
_CGROUPS = Path("/sys/fs/cgroup")


def allowed_cores() -> set[int]:
    """The numbers of those that the calling thread may run on."""
    if hasattr(os, "sched_getaffinity"):
        return os.sched_getaffinity(0)
    return set(range(os.cpu_count() or 1))


def cpu_quota() -> float:
    """The least quota of this process's control groups, in cores. Infinite if there is none."""
    least = math.inf
    for files in _quota_files():
        with suppress(OSError, ValueError):  # "max" is no quota
            quota, period = map(int, b" ".join(file.read_bytes() for file in files).split())
            if quota > 0:  # nor is -1
                least = min(least, quota / period)
    return least


def within_quota(cores: int) -> int:
    return math.ceil(min(cores, cpu_quota()))


def _quota_files() -> Iterator[list[Path]]:
    """Those of each group and of its ancestors. A container may see its own group as the root."""
    try:
        lines = os.fsdecode(_MEMBERSHIP.read_bytes()).splitlines()
    except OSError:
        return
    for line in lines:
        _, controllers, path = line.split(":", 2)
        group = PurePosixPath(path.lstrip("/"))
        for folder in (group, *group.parents):
            if not controllers:  # version 2
                yield [_CGROUPS / folder / "cpu.max"]
            elif "cpu" in controllers.split(","):
                own = _CGROUPS / "cpu" / folder
                yield [own / "cpu.cfs_quota_us", own / "cpu.cfs_period_us"]
