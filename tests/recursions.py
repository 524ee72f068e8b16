"""Independent dynamic programs for counting statements that are too large to enumerate.

They work on logarithms in NumPy's extended precision, and share no code with the product.
"""

import itertools

import numpy as np
import pytest
import torch

WIDE = np.longdouble

needs_extended_precision = pytest.mark.skipif(
    np.finfo(WIDE).eps > 1e-18, reason="the reference needs a long double"
)


def _logs(logits):
    z = logits.double().numpy().astype(WIDE)
    z -= z.max(1, keepdims=True)
    return z - np.log(np.exp(z).sum(1, keepdims=True))


def _total(logs, axis):
    top = logs.max(axis, keepdims=True)
    top[np.isinf(top)] = 0
    with np.errstate(divide="ignore"):
        return (top + np.log(np.exp(logs - top).sum(axis, keepdims=True))).squeeze(axis)


def _chain(logs, following, accepted):
    """Loss and gradient of an automaton that starts in state 0. `following` is (states, k)."""
    after = [np.where(accepted, 0, -np.inf).astype(WIDE)]
    for row in logs[::-1]:
        after.append(_total(after[-1][following] + row, 1))
    after.reverse()
    gradient, visits = np.exp(logs), np.eye(len(following), 1, dtype=WIDE)[:, 0]
    for i, row in enumerate(logs):
        live = np.flatnonzero(visits > 1e-40)
        moves = visits[live, None] * np.exp(
            row + after[i + 1][following[live]] - after[i][live, None]
        )
        gradient[i] -= moves.sum(0)
        visits = np.zeros_like(visits)
        np.add.at(visits, following[live], moves)
    return float(-after[0][0]), torch.from_numpy(gradient.astype(np.float64))


def span_reference(logits, accepts, most):
    """`accepts` takes the number of clusters in use, and is the same for all above `most`."""
    k = logits.shape[1]
    sets = [
        frozenset(c) for size in range(most + 1) for c in itertools.combinations(range(k), size)
    ]
    number = {used: i for i, used in enumerate(sets)}
    following = [[number.get(used | {j}, len(sets)) for j in range(k)] for used in sets]
    accepted = [accepts(len(used)) for used in sets] + [accepts(most + 1)]
    return _chain(_logs(logits), np.array([*following, [len(sets)] * k]), np.array(accepted))


def size_reference(logits, low, high, cluster):
    logs = _logs(logits)
    others = np.delete(logs, cluster, 1)
    sides = np.column_stack([_total(others, 1), logs[:, cluster]])
    counts = np.arange(min(high + 1, len(logs)) + 1)
    following = np.column_stack([counts, np.minimum(counts + 1, counts[-1])])
    loss, gradient = _chain(sides, following, (low <= counts) & (counts <= high))
    shared = np.exp(others - sides[:, :1]).astype(np.float64) * gradient[:, :1].numpy()
    return loss, torch.from_numpy(np.insert(shared, cluster, gradient[:, 1], 1))


def few_points_loss(logits, accepts):
    """A differentiable sum over the ways to share a few points out, one cluster after another."""
    n, k = logits.shape
    logs = logits.log_softmax(1)
    pairs = [(a, b) for a in range(2**n) for b in range(1, 2**n) if not a & b]
    before, taken = torch.tensor(pairs).T
    members = (torch.arange(2**n)[:, None] >> torch.arange(n) & 1).double()
    chances = torch.zeros(2**n, n + 1, dtype=torch.float64)
    chances[0, 0] = 1
    for j in range(k):
        moved = chances[before].roll(1, 1) * (members @ logs[:, j]).exp()[taken, None]
        chances = chances.index_add(0, before | taken, moved)
    return -chances[-1, [used for used in range(n + 1) if accepts(used)]].sum().log()
