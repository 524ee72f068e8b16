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


def _in_cluster(logits, cluster, reference):
    """`reference` takes the logs of each row's chances outside and inside the cluster."""
    logs = _logs(logits)
    others = np.delete(logs, cluster, 1)
    sides = np.column_stack([_total(others, 1), logs[:, cluster]])
    loss, gradient = reference(sides)
    shared = np.exp(others - sides[:, :1]).astype(np.float64) * gradient[:, :1].numpy()
    return loss, torch.from_numpy(np.insert(shared, cluster, gradient[:, 1], 1))


def size_reference(logits, low, high, cluster):
    counts = np.arange(min(high + 1, len(logits)) + 1)
    following = np.column_stack([counts, np.minimum(counts + 1, counts[-1])])
    accepted = (low <= counts) & (counts <= high)
    return _in_cluster(logits, cluster, lambda sides: _chain(sides, following, accepted))


def sum_reference(logits, values, accepts, cluster):
    """For whole values, (rows, sums). `accepts` takes an array for each sum over the cluster."""
    least, most = values.clip(max=0).sum(0), values.clip(min=0).sum(0)
    grid = np.meshgrid(*map(np.arange, least, most + 1), indexing="ij")
    states = np.arange(grid[0].size).reshape(grid[0].shape)
    start = states[tuple(-least)]
    shifts = values @ (np.array(states.strides) // states.itemsize)

    def reference(sides):
        after = [np.where(accepts(*grid).ravel(), 0, -np.inf).astype(WIDE)]
        for (out, into), shift in zip(sides[::-1], shifts[::-1], strict=True):
            after.append(np.logaddexp(after[-1] + out, np.roll(after[-1], -shift) + into))
        after.reverse()
        gradient, visits = np.exp(sides), (states.ravel() == start).astype(WIDE)
        for i, shift in enumerate(shifts):
            live = np.flatnonzero(visits > 1e-40)
            before, visits = visits[live], np.zeros_like(visits)
            for side, reached in enumerate((live, live + shift)):
                moves = before * np.exp(sides[i, side] + after[i + 1][reached] - after[i][live])
                gradient[i, side] -= moves.sum()
                visits[reached] += moves
        return float(-after[0][start]), torch.from_numpy(gradient.astype(np.float64))

    return _in_cluster(logits, cluster, reference)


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
