import os
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import pytest
import torch
from hypothesis import HealthCheck, settings

import dclk

STORED = Path(__file__).parent / "stored"
QUICK = {
    "default": partial(dclk.ConstrainedClustering, n_init=1, n_steps=12),
    "idec": partial(dclk.IDECLK, hidden_dims=(32,), pretrain_epochs=30, max_epochs=10, n_init=3),
    "scan": partial(dclk.SCANLK, n_heads=4, max_epochs=20),
    "linear": partial(dclk.DiscriminativeClustering, n_init=2, n_steps=30),
    "rbf": partial(dclk.DiscriminativeClustering, kernel="rbf", n_init=2, n_steps=30),
}


def quick(name, n_clusters=3, **settings):
    return QUICK[name](n_clusters, **{"device": "cpu", "random_state": 0, **settings})


@contextmanager
def teaching():
    """The default estimator trains heads on any statements. With under 30 it also keeps one."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("dclk.estimators.constrained.search.searching._needs_teaching", _always)
        yield


def _always(*_):
    return True


def chosen_method(model):
    (method,) = (record["method"] for record in model.candidates_ if record["chosen"])
    return method


def refusal(function, *arguments, **keywords):
    """The text of the DclkError that the call must raise."""
    with pytest.raises(dclk.DclkError) as caught:
        function(*arguments, **keywords)
    return str(caught.value)


def saved_bytes(circuits, folder):
    circuits.save(folder / "saved.dclkc")
    return (folder / "saved.dclkc").read_bytes()


def normal(*shape, seed=0, dtype=torch.float64):
    return torch.randn(*shape, generator=torch.Generator().manual_seed(seed), dtype=dtype)


def loss_and_gradient(expert, x, *, logits=False, device="cpu"):
    leaf = x.detach().clone().requires_grad_()
    loss = expert(logits=leaf.to(device)) if logits else expert(leaf.to(device))
    loss.sum().backward()
    return loss.detach().cpu(), leaf.grad


def mean_gradient(statements, logits, steps):
    leaf = logits[..., None].clone().requires_grad_()
    statements.refresh(leaf.__getitem__)
    for _ in range(steps):
        for draw in statements.draws():
            draw.loss(leaf[draw.rows], None).sum().backward()
    return leaf.grad[..., 0] / steps


def assert_exact(circuits, logits, loss, gradient, single=True):
    """The documented accuracy. With `single`, the logits are float32 values, and both types run."""
    expert = dclk.ExpertLoss(circuits)
    for dtype, tolerance in [(torch.float64, 1e-9), (torch.float32, 1e-4)][: 1 + single]:
        got, slopes = loss_and_gradient(expert, logits.to(dtype), logits=True)
        assert abs(float(got) - loss) <= tolerance * max(1, loss)
        assert (slopes - gradient).abs().max() <= tolerance


def seeds(count):
    """The seeds of a property test. DCLK_TRIALS=20 runs twenty times as many."""
    return range(count * int(os.environ.get("DCLK_TRIALS", "1")))


def fuzzed(count):
    return settings(
        max_examples=len(seeds(count)),
        derandomize=True,
        deadline=None,
        database=None,
        suppress_health_check=list(HealthCheck),
    )


@dataclass
class Outcomes:
    """Counts what a fuzz test's reader accepts and refuses. Either alone would prove nothing."""

    accepted: int = 0
    refused: int = 0

    def attempt(self, read, *arguments, **keywords):
        """What `read` returns, or None if it raises a DclkError."""
        try:
            found = read(*arguments, **keywords)
        except dclk.DclkError:
            self.refused += 1
            return None
        self.accepted += 1
        return found

    def assert_both(self, least_accepted=0.05):
        """More than this share was accepted, and something was refused."""
        assert self.accepted > least_accepted * (self.accepted + self.refused), self
        assert self.refused > 0, self
