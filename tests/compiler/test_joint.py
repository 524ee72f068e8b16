"""Joint scores of hard statements that share points."""

import math
import random
import re

import numpy as np
import pytest
import torch

import dclk
from helpers import assert_exact, normal, seeds
from oracle import Case, enumerated_losses, mixed_cases, source, truth_table


def groups_of(cases):
    """The hard statements that shared points connect, from their text alone."""
    groups = []
    for number, case in enumerate(cases):
        if case.confidence == 1 and not case.parts:
            text = re.sub(r"(span|size)\([^)]*\)|, \{[^}]*\}\)| in \d", "", case.text)
            points = set(re.findall(r"\d+", text))
            linked = [group for group in groups if group[0] & points]
            groups = [group for group in groups if group not in linked]
            members = [number, *(m for _, own in linked for m in own)]
            groups.append((points.union(*(own for own, _ in linked)), members))
    return [members for _, members in groups if len(members) > 1]


@pytest.mark.parametrize("seed", seeds(25))
def test_against_enumeration(seed):
    rng = random.Random(seed)
    n, k = rng.choice([(9, 2), (6, 3), (5, 4)])
    cases = mixed_cases(rng, n, k, rng.randint(2, 7))
    circuits = dclk.compile(source(cases), k, n, joint=True, check=False)
    z = (normal(3, n, k, seed=seed) * torch.tensor([1, 30, 3000])[:, None, None]).requires_grad_()
    expected, contradictory = enumerated_losses(cases, z).clone(), 0
    for members in groups_of(cases):
        own = [cases[member] for member in members]
        whole = Case("", lambda y, own=own: all(case.holds(y) for case in own))
        whole.weight = np.mean([case.weight for case in own]) / len(own)
        if truth_table([whole], n, k).any():
            expected[:, members] = enumerated_losses([whole], z)
        else:
            contradictory += 1
    assert (circuits.joint.contradictory, circuits.joint.too_wide) == (contradictory, 0)
    losses = dclk.ExpertLoss(circuits, "none")(logits=z)
    torch.testing.assert_close(losses, expected, rtol=1e-10, atol=1e-10)
    upstream = normal(*losses.shape, seed=1)
    got, wanted = (torch.autograd.grad(y, z, upstream) for y in (losses, expected))
    torch.testing.assert_close(got, wanted, rtol=0, atol=1e-9)


@pytest.mark.parametrize(("shape", "k"), [("chain", 10), ("tree", 10), ("star", 100)])
def test_ten_thousand_pairs_against_message_passing(shape, k):
    m, rng = 10_000, np.random.default_rng(0)
    children = np.arange(1, m + 1)
    parents = {"chain": children - 1, "tree": rng.integers(children), "star": 0 * children}[shape]
    together = rng.random(m) < 0.3
    logits = (2 * normal(m + 1, k)).float()

    beliefs, loss = logits.double().softmax(1).numpy().copy(), 0.0
    kinds = 1 - np.eye(k), np.eye(k)
    for child in children[::-1]:
        beliefs[parents[child - 1]] *= kinds[int(together[child - 1])] @ beliefs[child]
        loss -= math.log(total := beliefs[parents[child - 1]].sum())
        beliefs[parents[child - 1]] /= total
    for child in children:
        given_parent = kinds[int(together[child - 1])] * beliefs[child]
        beliefs[child] = beliefs[parents[child - 1]] @ (
            given_parent / given_parent.sum(1)[:, None].clip(1e-300)
        )
    pairs = np.column_stack([parents, children])
    circuits = dclk.from_pairs(pairs[together], pairs[~together], k, joint=True)
    assert circuits.joint.sizes.tolist() == [m]
    assert circuits.joint.plans.costs[0] < 12 * k * m
    assert_exact(circuits, logits, loss, logits.double().softmax(1) - torch.from_numpy(beliefs))


def test_groups_that_stay_in_product_form_are_counted(backend, device):
    dense = [(a, b) for a in range(10, 18) for b in range(10, a)]
    must, cannot = [(0, 1), (1, 2), (5, 6)], [(0, 2), (6, 7), (8, 9), *dense]
    joint, plain = (dclk.from_pairs(must, cannot, 10, joint=flag) for flag in (True, False))
    assert str(joint.joint) == (
        "1 group of 2 statements scored jointly; left in product form: 1 too wide, 1 contradictory"
    )
    S = normal(18, 10).softmax(1)
    expected = dclk.ExpertLoss(plain, "none")(S)
    expected[[2, 4]] = -(S[5] * S[6] * (1 - S[7])).sum().log() / 2
    torch.testing.assert_close(
        dclk.ExpertLoss(joint, "none", backend)(S.to(device)).cpu(), expected
    )


def test_no_batch_splits_a_group():
    pairs = np.random.default_rng(0).permutation(150)[:80].reshape(40, 2) % 60
    circuits = dclk.from_pairs(None, pairs[pairs[:, 0] != pairs[:, 1]], 4, joint=True)
    expert, z = dclk.ExpertLoss(circuits, "none"), normal(60, 4)
    whole, group_of = expert(logits=z), circuits.joint.group_of
    assert circuits.joint.sizes.max() > 3
    batches = list(expert.batches(3, shuffle=True))
    assert sorted(torch.cat([b.statements for b in batches]).tolist()) == list(range(len(circuits)))
    member = int(np.argmax(group_of == circuits.joint.sizes.argmax()))
    for batch in [*batches, expert.batch([member, member])]:
        groups = np.unique(group_of[batch.statements])
        assert set(np.flatnonzero(np.isin(group_of, groups[groups >= 0]))) <= set(
            batch.statements.tolist()
        )
        torch.testing.assert_close(
            expert(logits=z[batch.points], batch=batch), whole[batch.statements]
        )


def test_ids_in_another_order_and_the_mean_score():
    text = 'Together("a", "b")\nApart("b", "c")\nApart("c", "d")'
    circuits, S = dclk.compile(text, 3, ids=list("abcd"), joint=True), normal(4, 3).softmax(1)
    moved = circuits.match_ids(list("dcba"))
    assert dclk.ExpertLoss(moved)(S.flip(0)) == pytest.approx(dclk.ExpertLoss(circuits)(S))
    plain = dclk.compile(text, 3, ids=list("abcd"))
    assert dclk.metrics.mean_score(circuits, S) == dclk.metrics.mean_score(plain, S)
