"""Mends the evidence for k where the rows are sentences."""

import math
from functools import partial

from dclk.core.layout import Layout
from dclk.estimators.constrained.search.criterion import imbalance, silhouette
from dclk.estimators.constrained.search.k_evidence import Evidence
from dclk.estimators.constrained.search.proposals import Proposals

_COLLAPSE = 30.0  # about what the search charges, in the units of the evidence
_MOST_CHECKED = 20  # clusters, beyond which no one of them holds nearly all rows


def has_sentences(layout: Layout | None) -> bool:
    return layout is not None and any(column.kind == "text" for column in layout.columns)


def without_lone_topics(evidence: list[Evidence], proposals: Proposals) -> list[Evidence]:
    """A topic with words of its own stands far from all else. That does not make the rest one."""
    mended = []
    for record in evidence:
        k = int(record["k"])
        cost = 0.0
        if 1 < k <= _MOST_CHECKED and (cuts := proposals.cuts(k).values()):
            labels = max(cuts, key=partial(silhouette, proposals.cloud, k=k))
            cost = _COLLAPSE * (imbalance(labels, k) / math.log(k)) ** 2
        mended.append(record | {name: record[name] - cost for name in ("score", "structure")})
    return mended
