"""Choosing statements: shares for several processes, and those within a user's own mini-batch."""

import numpy as np
import pytest
import torch

import dclk
from helpers import normal, refusal


def chains(joint):
    """Groups of one to five linked statements, in a mixed order."""
    pairs = [(10 * g + i, 10 * g + i + 1) for g in range(15) for i in range(g % 5 + 1)]
    return dclk.from_pairs(None, np.random.default_rng(0).permutation(pairs), 3, joint=joint)


@pytest.mark.parametrize("joint", [False, True])
@pytest.mark.parametrize("world_size", [1, 2, 9])
def test_shares_add_up_to_each_global_batch(joint, world_size):
    expert, z = dclk.ExpertLoss(chains(joint)), normal(150, 3)

    def batches(**ranks):
        return list(expert.batches(7, True, torch.Generator().manual_seed(1), **ranks))

    def loss(batch):
        return expert(logits=z[batch.points], batch=batch)

    ranks = [batches(rank=rank, world_size=world_size) for rank in range(world_size)]
    assert sum(map(len, batches())) == len(expert.circuits)
    for whole, *shares in zip(batches(), *ranks, strict=True):
        assert torch.equal(torch.cat([part.statements for part in shares]), whole.statements)
        assert torch.equal(whole.shard(world_size - 1, world_size).points, shares[-1].points)
        torch.testing.assert_close(sum(map(loss, shares)), loss(whole))
        assert joint or np.ptp([len(part) for part in shares]) <= 1


def test_wrong_shares():
    expert = dclk.ExpertLoss(chains(False))
    assert "not 2 and 2" in refusal(expert.batches, 4, rank=2, world_size=2)
    assert "not 1 and None" in refusal(expert.batches, 4, rank=1)
    assert "not -1 and 2" in refusal(expert.batch([0]).shard, -1, 2)
    assert "the same generator" in refusal(expert.batches, 4, True, rank=0, world_size=2)


def test_select_takes_what_lies_within_the_callers_rows(backend, device):
    rng = np.random.default_rng(0)
    lines = [
        rng.choice(["Apart({}, {})", "Triplet({}, {}, {})", "In({}, 1)"]).format(
            *rng.permutation(40)
        )
        for _ in range(60)
    ]
    circuits = dclk.compile(
        "\n".join([*lines, "span(2) {0..35}", "size(20) {0..39}"]), 3, check=False
    )
    expert, z = dclk.ExpertLoss(circuits, "none", backend), normal(50, 3).requires_grad_()
    whole = dclk.ExpertLoss(circuits, "none")(logits=z)
    for rows in ([], [45], rng.integers(0, 50, 45), [*rng.permutation(36), 49], range(50)):
        batch = expert.select(torch.tensor(list(rows), dtype=torch.int64))
        inside = [i for i in range(62) if set(circuits.statement(i).points) <= set(rows)]
        assert (batch.statements.tolist(), batch.points.tolist()) == (inside, list(rows))
        got = expert(logits=z[batch.points].to(device), batch=batch).cpu()
        torch.testing.assert_close(got, whole[inside])
        gradients = (
            torch.autograd.grad(y.sum(), z, retain_graph=True) for y in (got, whole[inside])
        )
        torch.testing.assert_close(*gradients)


def test_select_takes_a_joint_group_whole_or_not_at_all():
    expert, z = dclk.ExpertLoss(chains(True), "none"), normal(150, 3)
    batch = expert.select([22, 11, 1, 12, 21, 0, 10, 20])  # the third group also needs 23
    points = {expert.circuits.statement(i).points for i in batch.statements.tolist()}
    assert points == {(0, 1), (10, 11), (11, 12)}
    assert torch.equal(batch.shard(1, 2).points, batch.points)
    got = expert(logits=z[batch.points], batch=batch)
    torch.testing.assert_close(got, expert(logits=z)[batch.statements])


def test_wrong_selections():
    expert = dclk.ExpertLoss(dclk.compile("Apart(0, 1)", 2, 5))
    assert "from 0 to 4, so there is no 5" in refusal(expert.select, [0, 5])
    assert "type bool" in refusal(expert.select, torch.ones(5, dtype=torch.bool))
    S = torch.tensor([[1, 1], [0, 0], [1.0, 1]])
    assert "row 1 of S (point 0)" in refusal(expert, S, expert.select([4, 0, 1]))
