"""What the checks share: a table that is printed as it grows, and CUDA's report of waits."""

import sys
import traceback
import warnings
from collections.abc import Callable, Mapping, Sequence

import torch

from dclk_runtime.errors import DclkWarning


def report(header: Sequence[str], checks: Mapping[str, Callable[[], Sequence[str]]]) -> None:
    """Print each check's cells, or its error, and then exit. The status is 1 if one failed."""
    first = max(map(len, checks))

    def show(name: str, cells: Sequence[str], verdict: str) -> None:
        print(name.ljust(first), *(cell.rjust(14) for cell in cells), verdict, sep="  ", flush=True)

    show(header[0], header[1:], "")
    # A back end that fails its own check only warns, and another then does its work.
    warnings.filterwarnings("error", "the .* back end failed", DclkWarning)
    failed = False
    for name, check in checks.items():
        try:
            show(name, check(), "ok")
        except Exception:  # a driver or a compiler can fail in any way
            show(name, (), f"FAILED\n{traceback.format_exc()}")
            failed = True
    sys.exit(failed)


def forbid_waits(device: torch.device, forbidden: bool) -> None:
    """While they are forbidden, whatever makes the host wait for CUDA raises."""
    if device.type == "cuda":
        torch.cuda.set_sync_debug_mode("error" if forbidden else "default")
