"""The device that a fit trains on."""

import warnings

import torch

from dclk.training.torchrun import launch
from dclk_runtime.errors import DclkError, DclkWarning


def find_device(wanted: str | torch.device, shared: bool = False) -> torch.device:
    """For "auto", CUDA if it works, and otherwise the CPU.

    A rank of a `shared` fit cannot leave CUDA alone, since the others would wait for it there.
    """
    automatic = wanted == "auto"
    if automatic:
        wanted = "cuda" if torch.cuda.is_available() else "cpu"
    if str(wanted) == "cuda" and (own := launch.local_gpu()) is not None:
        wanted = f"cuda:{own}"
    try:
        return _probe(wanted)
    except Exception as error:  # a driver can fail in any way, and torch wraps some of them
        reason = str(error).strip().partition("\n")[0] or type(error).__name__
    trouble = f"the device {wanted!r} cannot be used"
    if shared or not automatic:
        raise DclkError(f'{trouble}: {reason}\nhelp: device="cpu" (--device cpu) always works')
    warnings.warn(f"{trouble}, so the fit runs on the CPU: {reason}", DclkWarning, stacklevel=5)
    return torch.device("cpu")


def _probe(device: str | torch.device) -> torch.device:
    """Allocate, run a kernel and a matrix product, whose library starts late, and wait for them."""
    ones = torch.ones(2, 2, device=device)
    (ones @ ones).sum().item()
    return ones.device
