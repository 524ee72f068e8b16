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
