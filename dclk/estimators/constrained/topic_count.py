"""The evidence for each k, where the rows are sentences."""

import math
from functools import partial

from dclk.core.layout import Layout
from dclk.estimators.constrained.search.criterion import imbalance, silhouette
from dclk.estimators.constrained.search.k_evidence import Evidence, weigh_counts
from dclk.estimators.constrained.search.proposals import Proposals
from dclk.estimators.constrained.search.statements.factors import Factors

_COLLAPSE = 30.0  # about what the search charges, in the units of the evidence
_USUAL_COLLAPSE = 0.25  # of topics that are merely unequal; 1 is one cluster with all rows
_MOST_CHECKED = 20  # clusters, beyond which no one of them holds nearly all rows


def has_sentences(layout: Layout | None) -> bool:
    return layout is not None and any(column.kind == "text" for column in layout.columns)


def weigh_topic_counts(
    proposals: Proposals, factors: Factors | None, low: int, high: int
) -> list[Evidence]:
    """As `weigh_counts`, but it passes over a k that wins only by setting a lone topic apart.

    A topic with words of its own stands far from all else. That does not make the rest one.
    """
    while True:
        evidence = weigh_counts(proposals, factors, low, high)
        plainest = max(evidence, key=lambda record: record["structure"])
        k = int(plainest["k"])
        finer = [record["structure"] for record in evidence if record["k"] > k]
        if not finer or plainest["structure"] - _collapse_cost(proposals, k) >= max(finer):
            return evidence
        low = k + 1


def _collapse_cost(proposals: Proposals, k: int) -> float:
    if not 1 < k <= _MOST_CHECKED:
        return 0.0
    labels = max(proposals.cuts(k).values(), key=partial(silhouette, proposals.cloud, k=k))
    collapse = imbalance(labels, k) / math.log(k)
    return _COLLAPSE * collapse**2 if collapse > _USUAL_COLLAPSE else 0.0
