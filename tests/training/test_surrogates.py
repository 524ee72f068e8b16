"""The stand-ins for sums and for `Apart` of sets, beside the exact loss."""

import numpy as np
import pyarrow as pa
import pytest
import torch

import dclk
from dclk.training.objectives import Balance
from dclk.training.surrogates.households import split_households
from dclk.training.surrogates.ownership import Ownership
from dclk.training.wide.statements import Statements
from helpers import loss_and_gradient, mean_gradient, normal

N = 300
RNG = np.random.default_rng(0)
TABLE = pa.table(
    {
        "load": RNG.integers(1, 6, N),
        "gain": RNG.integers(-5, 6, N),
        "kind": RNG.integers(2, size=N),
        "ward": RNG.integers(20, size=N),
    }
)


def sampled(text, step_rows=N):
    expert = dclk.ExpertLoss(dclk.compile(text, 3, data=TABLE))
    return Statements(expert, step_rows, torch.Generator().manual_seed(0))


@pytest.mark.parametrize(
    "text",
    [
        "total(..250) load in 1",
        "total(40..) gain in 2 weight 3",
        "total(..290) load in 0 confidence 0.9",
        "share(60%..) {where kind == 1} in 0",
        "mean(..2.7) load of {where kind == 0} in 1",
        "for each g by ward: total(..12) load of g in 0",
    ],
)
def test_a_sums_surrogate_is_near_its_exact_loss_and_gradient(text):
    statements = sampled(text, 64)
    logits = normal(N, 3)
    loss, exact = loss_and_gradient(statements.expert, logits, logits=True)
    assert not len(statements.exact)
    assert float(statements.losses(logits[..., None]).sum()) == pytest.approx(float(loss), rel=0.3)
    found = mean_gradient(statements, logits, 60)
    assert torch.cosine_similarity(found.flatten(), exact.flatten(), 0) > 0.85


def test_no_mean_is_mended_by_emptying_its_cluster():
    logits = normal(N, 3)
    logits[:, 0] += torch.from_numpy(4.0 * TABLE["kind"].to_numpy() - 2)
    statements = sampled("share(..55%) {where kind == 1} in 0")
    exact = loss_and_gradient(statements.expert, logits, logits=True)[1]
    found = mean_gradient(statements, logits, 5)
    assert found[:, 0].sum() < 0 < exact[:, 0].sum()  # descent on the exact loss shrinks it


def test_a_set_that_is_outnumbered_everywhere_owns_clusters_where_it_is():
    place = np.arange(N) % 3
    chances = np.full((N, 6), 1e-4)
    chances[np.arange(N)[:, None], 2 * place[:, None] + [0, 1]] = 0.5
    owners = Ownership([240, 60]).choose(torch.from_numpy(chances)[..., None])
    assert owners.reshape(3, 2).sum(1).tolist() == [1, 1, 1]


def test_balance_is_in_the_load_under_a_tight_total():
    loads = TABLE["load"].to_numpy()
    tight, named, loose, sized = (
        Balance.of(dclk.compile(text, 3, data=TABLE), N, "cpu")
        for text in (
            "total(..330) load",
            "total(..90) load in 2",
            "total(..800) load",
            "total(..330) load\nsize(120) all",
        )
    )
    assert tight.masses.tolist() == pytest.approx(loads / loads.mean())
    assert float(named.shares[2]) == pytest.approx(90 / loads.sum())
    assert tight.shares is loose.masses is sized.masses is None


def test_a_hard_household_becomes_pairs_that_say_the_same():
    text = "Together({0..99}) weight 2\nTogether({100..107})\nTogether({110..180}) confidence 0.9"
    whole = dclk.compile(text, 3, N)
    split = split_households(whole)
    assert np.diff(split.offsets).tolist() == [2] * 99 + [8, 71]
    assert split.weights.tolist() == [2] * 99 + [1, 1]
    for row in (0, 1, 50, 99):
        labels = (np.arange(N) == row).astype(int)
        assert not split.satisfied(labels)[:99].all()
