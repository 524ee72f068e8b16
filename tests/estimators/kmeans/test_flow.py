"""The flow under size bounds, against the Hungarian method."""

import numpy as np
import pytest
from scipy.optimize import linear_sum_assignment

from dclk.estimators.kmeans.flow import assign_within
from helpers import seeds


def least_cost(costs, lows, highs):
    """Each cluster has a seat for each row that it may hold. Idle rows take spare seats only."""
    seats = np.repeat(np.arange(len(highs)), highs)
    is_spare = np.concatenate(
        [np.arange(high) >= low for low, high in zip(lows, highs, strict=True)]
    )
    idle = np.tile(np.where(is_spare, 0, np.inf), (len(seats) - len(costs), 1))
    table = np.vstack([costs[:, seats], idle])
    try:
        return table[linear_sum_assignment(table)].sum()
    except ValueError:
        return None


def test_it_is_optimal_from_any_prices_with_ties_and_barred_clusters():
    outcomes = []
    for seed in seeds(300):
        rng = np.random.default_rng(seed)
        k = int(rng.integers(1, 7))
        sizes = rng.integers(1, 12, k)
        lows = np.maximum(sizes - rng.integers(0, 3, k), 0)
        highs = sizes + rng.integers(0, 3, k)
        n = sizes.sum()
        costs = rng.random((n, k)).round(rng.choice([1, 9])) + 2 * rng.random(k).round(1)
        barred = rng.random((n, k)) < rng.choice([0, 0.7])
        barred[np.arange(n), rng.integers(k, size=n)] = False
        costs[barred] = np.inf

        labels = assign_within(costs, lows, highs, rng.normal(size=k) * rng.integers(2))
        counts = np.bincount(labels, minlength=k)
        expected = least_cost(costs, lows, highs)
        outcomes.append(expected is not None)
        assert ((lows <= counts) & (counts <= highs)).all() == outcomes[-1]
        if outcomes[-1]:
            assert costs[np.arange(n), labels].sum() == pytest.approx(expected)
    assert 10 < sum(outcomes) < len(outcomes) - 10


def test_prices_from_a_sample_end_at_the_optimum_too():
    costs = np.random.default_rng(0).random((600, 3)) + np.arange(3)
    sizes = np.full(3, 200)
    prices = np.zeros(3)
    labels = assign_within(costs, sizes, sizes, prices)
    chosen = costs[np.arange(600), labels]
    assert chosen.sum() == pytest.approx(least_cost(costs, sizes, sizes))
    np.testing.assert_allclose(chosen + prices[labels], (costs + prices).min(1))
