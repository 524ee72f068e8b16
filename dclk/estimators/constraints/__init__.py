"""From the several ways of giving constraints to circuits that fit the data."""

from dclk.estimators.constraints.gathering import gather
from dclk.estimators.constraints.opening import (
    Constraints,
    Opened,
    Source,
    known_ids,
    open_all,
    opened,
    shared_clusters,
    wants_joint,
)

__all__ = [
    "Constraints",
    "Opened",
    "Source",
    "gather",
    "known_ids",
    "open_all",
    "opened",
    "shared_clusters",
    "wants_joint",
]
