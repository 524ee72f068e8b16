"""From the several ways of giving constraints to circuits that fit the data."""

from dclk.estimators.constraints.gathering import gather
from dclk.estimators.constraints.opening import (
    Constraints,
    Opened,
    Source,
    known_ids,
    left_open,
    open_all,
    opened,
    rule_columns,
    shared_clusters,
    source_columns,
    spell_count,
    title_of,
    wants_joint,
)

__all__ = [
    "Constraints",
    "Opened",
    "Source",
    "gather",
    "known_ids",
    "left_open",
    "open_all",
    "opened",
    "rule_columns",
    "shared_clusters",
    "source_columns",
    "spell_count",
    "title_of",
    "wants_joint",
]
