"""What to lower when a fit runs out of memory."""

import errno
import re
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from scipy.sparse import issparse
from sklearn.base import BaseEstimator

from dclk.data.memory_maps import is_mapped
from dclk.training.fingerprint import Task

# On the host, and in CUDA's libraries, a failed allocation is a plain RuntimeError.
_REFUSAL = re.compile(
    r"can't allocate memory|not enough memory|out of memory|ALLOC_FAILED|bad_alloc"
)
_ON_A_GPU = re.compile(r"CUDA|CUBLAS|CUDNN|CUSOLVER|HIP|MPS|XPU")


def is_out_of_memory(error: BaseException) -> bool:
    if isinstance(error, MemoryError | torch.OutOfMemoryError):
        return True
    if isinstance(error, OSError):
        return error.errno == errno.ENOMEM
    return isinstance(error, RuntimeError) and bool(_REFUSAL.search(str(error)))


@contextmanager
def memory_advice(estimator: BaseEstimator, task: Task) -> Iterator[None]:
    """Add `help:` notes to an out-of-memory error. It keeps its type, for those who catch it."""
    try:
        yield
    except Exception as error:
        if is_out_of_memory(error):
            for advice in _advice(estimator, task, on_gpu=bool(_ON_A_GPU.search(str(error)))):
                error.add_note(f"help: {advice}")
        raise


def _advice(estimator: BaseEstimator, task: Task, on_gpu: bool) -> Iterator[str]:
    settings = estimator.get_params(deep=False)
    names = _governing(settings, task)
    if lowerable := [name for name in names if settings[name] not in (1, (), [])]:
        yield "lower " + ", or ".join(f"{name} (now {settings[name]})" for name in lowerable)
    if on_gpu:
        yield "device=\"cpu\" (--device cpu) fits in the host's memory, and not in the GPU's"
    if is_mapped(task.X) or issparse(task.X):
        yield "fit on a sample of the rows, and predict the others"
    else:
        yield (
            "if the rows are many, give them as a memory-mapped .npy file, "
            "or fit on a sample and predict the others"
        )


def _governing(settings: dict[str, object], task: Task) -> list[str]:
    """The settings that this fit's memory grows with, the strongest first."""
    if "centers" in settings:  # k-means, whose starts are made one after another
        return []
    if "hidden_dims" in settings:  # IDEC, whose `n_init` runs are made one after another
        layers = ["hidden_dims"] if settings["autoencoder"] is None else []
        return ["batch_size", *layers, *(["statement_batch_size"] if task.circuits else [])]
    if "backbone" in settings:  # SCAN
        own_backbone = isinstance(settings["backbone"], torch.nn.Module)
        resnet = task.X.ndim > 2 and not own_backbone
        epochs = settings["pretrain_epochs"]
        pretrains = resnet if epochs == "auto" else bool(epochs) and (resnet or own_backbone)
        return [
            "batch_size",
            *(["pretrain_batch_size"] if pretrains else []),
            *(["backbone_width"] if resnet else []),
            "n_heads",
            "n_neighbors",
        ]
    # The other two train all their starts side by side.
    return ["n_landmarks", "n_init"] if settings.get("kernel") == "rbf" else ["n_init"]
