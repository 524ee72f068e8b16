"""Ranks pairs of regions by how much of the clustering their answer is likely to mend."""

import numpy as np
from numpy.typing import NDArray

from dclk.review.questions.knowledge import Rows

_CANDIDATES = 20_000
_SPREAD = 1000  # questions that are chosen one by one; any more follow in the order then reached
_SHARPNESS = 4  # an answer carries over to the regions that nearly always go with its own
_SETTLED = 0.7  # the share of a region's doubt that one question is taken to settle
_FLOOR = 1e-3  # of a chance, so that pairs with no dissent still have an order


def best_pairs(
    together: NDArray[np.float32],
    labels: Rows,
    sizes: NDArray[np.float64],
    pairs: Rows,
    count: int,
) -> Rows:
    """The best `count` of `pairs`, (m, 2), best first.

    `together` is the committee's `agreement`, and `labels` are the model's. A pair is worth the
    chance that the model has it wrong, times the misplaced rows that its two ends speak for.
    """
    same = labels[:, None] == labels
    wrong = np.where(same, 1 - together, together) + _FLOOR
    misplaced = sizes * (wrong @ sizes) / ((same + together) @ sizes)
    reach = together**_SHARPNESS
    unsettled = np.ones(len(sizes))

    def worth(pairs: Rows) -> NDArray[np.float64]:
        stakes = np.sqrt(unsettled * (reach @ (misplaced * unsettled).astype(np.float32)))
        a, b = pairs.T
        return np.asarray(wrong[a, b] * stakes[a] * stakes[b])

    pairs = pairs[np.argsort(-worth(pairs), kind="stable")[: max(_CANDIDATES, count)]]
    chosen: list[int] = []
    left = np.ones(len(pairs), np.bool_)
    for _ in range(min(count, len(pairs), _SPREAD)):
        chosen.append(best := int(np.where(left, worth(pairs), -1).argmax()))
        left[best] = False
        unsettled *= (1 - _SETTLED * reach[pairs[best]]).prod(0)
        unsettled /= unsettled.max()  # or a long round would underflow
    rest = pairs[left][np.argsort(-worth(pairs[left]), kind="stable")]
    return np.concatenate([pairs[chosen], rest])[:count]
