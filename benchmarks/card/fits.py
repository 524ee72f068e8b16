"""A fit for each trainer and each family of statements, and a way to follow its steps."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, partial
from typing import Any, TypeVar
from unittest import mock

import numpy as np
import pyarrow as pa
import torch
from numpy.typing import NDArray
from sklearn.datasets import make_blobs
from torch.optim.optimizer import register_optimizer_step_post_hook

import dclk
from dclk.estimators.base import Estimator
from dclk.training import heads
from dclk.training.run import Run, require_finite

T = TypeVar("T")

K = 3
TRAINERS = ("idec", "scan", "images", "discriminative", "default")
FAMILIES = ("pairs", "large")

_SIDE = 8  # of an image


def rows_for(trainer: str, n_rows: int) -> NDArray[np.float64]:
    X: NDArray[np.float64] = make_blobs(n_rows, _SIDE**2, centers=K, random_state=0)[0]
    return X.reshape(n_rows, _SIDE, _SIDE) if trainer == "images" else X


@cache
def statements(family: str, n_rows: int) -> dclk.Circuits:
    """The "large" family takes every way of training: batches, messages and each surrogate."""
    if family == "pairs":
        classes = make_blobs(n_rows, _SIDE**2, centers=K, random_state=0)[1]
        return dclk.simulate.pairs(classes, n_rows // 2, random_state=0)
    text = f"""
        Apart(0, 1)
        span(2) {{2..11}}
        size(5) {{12..21}}
        In({{2..{n_rows - 1}}}, {{0, 1}}) confidence 0.9
        size({n_rows // 5}..{n_rows // 2}) all
        total(..{n_rows}) load
        mean(..1.8) load in 1
        Apart({{3..40}}, {{41..80}}) confidence 0.9
    """
    return dclk.compile(text, K, data=pa.table({"load": np.arange(n_rows) % 5}), check=False)


def estimator(trainer: str, device: torch.device, batch_size: int, steps: int) -> Estimator:
    """Those with epochs take two of each stage. The others take `steps` in each."""
    epochs: dict[str, Any] = {
        "pretrain_epochs": 2,
        "max_epochs": 2,
        "tol": 0,
        "batch_size": batch_size,
    }
    images: dict[str, Any] = {"backbone_width": 2, "pretrain_batch_size": batch_size}
    makers: dict[str, Callable[..., Estimator]] = {
        "idec": partial(dclk.IDECLK, hidden_dims=(32,), n_init=2, **epochs),
        "scan": partial(dclk.SCANLK, **epochs),
        "images": partial(dclk.SCANLK, **images, **epochs),
        "discriminative": partial(dclk.DiscriminativeClustering, n_init=2, n_steps=2 * steps),
        "default": partial(dclk.ConstrainedClustering, n_init=1, n_steps=steps),
    }
    return makers[trainer](K, device=device, random_state=0, enforce=False, verbose=False)


@contextmanager
def following_steps(
    after_step: Callable[[bool], None], after_pass: Callable[[], None] = lambda: None
) -> Iterator[None]:
    """`after_step` is told whether the step was the first of its pass.

    A pass ends where a trainer reads its losses: after an epoch's batches, or a head's last step.
    The default estimator trains heads, whether or not its statements call for them.
    """
    is_first = True

    def end_step(*_: object) -> None:
        nonlocal is_first
        after_step(is_first)
        is_first = False

    def ending_pass(read: Callable[..., T]) -> Callable[..., T]:
        def end_pass(*arguments: object, **keywords: object) -> T:
            nonlocal is_first
            is_first = True
            after_pass()
            return read(*arguments, **keywords)

        return end_pass

    teaching = "dclk.estimators.constrained.search.searching._needs_teaching"
    with (
        register_optimizer_step_post_hook(end_step),
        mock.patch.object(Run, "epoch_mean", ending_pass(Run.epoch_mean)),
        mock.patch.object(heads, "require_finite", ending_pass(require_finite)),
        mock.patch(teaching, return_value=True),
    ):
        yield
