"""Each point's probabilities, from the best candidates and then from the statements."""

import numpy as np

from dclk.estimators.constrained.search.cloud import (
    Cloud,
    Floats,
    Ints,
    align,
    means,
    one_hot,
    softmax,
    squared_distances,
)
from dclk.estimators.constrained.search.pool import Pool
from dclk.estimators.constrained.search.statements.factors import Factors

_TEMPERATURE = 0.4  # of the candidates' losses
_RIVALS = 10
_NEIGHBOURS_SHARE = 0.8  # of a point's votes
_LEAST_TAIL = 0.01  # of the probability, which follows the distance to the centres
_HEARINGS = 10  # rounds of belief propagation
_SHARPEST = 30.0
_PRICING_ROUNDS = 15  # in each of those
_LEAD = 1.05  # of the chosen cluster's probability over any other's


def average_candidates(pool: Pool) -> Floats:
    """Each point's probabilities, (n, k): how far the best candidate's rivals agree with it."""
    cloud = pool.cloud
    k = pool.k
    best, *rivals = pool.ranked()[:_RIVALS]
    losses = dict(zip(pool.candidates, pool.losses(), strict=True))
    votes = one_hot(best.labels, k)
    points = np.arange(len(cloud))
    for rival in rivals:
        weight = np.exp(min(losses[best] - losses[rival], 0) / _TEMPERATURE)
        votes[points, align(rival.labels, best.labels, k)] += weight
    return soften_votes(cloud, votes / votes.sum(1, keepdims=True), best.labels)


def soften_votes(cloud: Cloud, votes: Floats, labels: Ints) -> Floats:
    """Blended with the neighbours' and nearness to the centres. `labels` stay the likeliest."""
    votes = votes + _NEIGHBOURS_SHARE * (cloud.walk @ votes - votes)
    # Where clusters touch, a point's distance to their centres says more than where none do.
    tail = max(cloud.share_cut(labels), _LEAST_TAIL)
    votes += tail * (_by_distance(cloud, labels, votes.shape[1]) - votes)

    own = np.arange(len(cloud)), labels
    votes = np.minimum(votes, np.maximum(votes[own], votes.max(1) / 2)[:, None])
    votes[own] = _LEAD * votes.max(1)
    return np.asarray(votes / votes.sum(1, keepdims=True))


def heed_statements(pool: Pool, factors: Factors) -> Floats:
    """The probabilities once each point has heard the statements, and its neighbours' news."""
    memberships = average_candidates(pool)
    heard = _propagate(memberships, factors)
    told = (memberships + pool.cloud.walk @ (heard - memberships)).clip(min=memberships / 4)
    retold = _propagate(told, factors)
    empties_some = pool.count_filled(retold.argmax(1)) < pool.count_filled(heard.argmax(1))
    return heard if empties_some else retold


def _propagate(memberships: Floats, factors: Factors) -> Floats:
    logits = np.log(memberships.clip(min=1e-12))
    messages = factors.silence(memberships)
    # Ever sharper, so that in the end sums hold of the likeliest labels, and not just on average.
    for sharpness in np.geomspace(1, _SHARPEST, _HEARINGS).tolist():
        messages = factors.pass_messages(logits, messages, sharpness, _PRICING_ROUNDS)
    return softmax(logits + factors.gather(messages))


def _by_distance(cloud: Cloud, labels: Ints, k: int) -> Floats:
    """With heavy tails, so that the decoder can tell which rows cost least to move, and where."""
    squares = squared_distances(cloud.points, means(cloud.points, labels, k))
    spread = squares[np.arange(len(labels)), labels].mean() + 1e-12
    margins = (squares - squares.min(1, keepdims=True)) / spread
    nearness = (1 + margins.clip(max=1e6)) ** -4
    return np.asarray(nearness / nearness.sum(1, keepdims=True), np.float32)
