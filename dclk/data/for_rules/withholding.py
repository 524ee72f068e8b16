"""Takes the rules' columns out of a matrix that was made before the rules were known."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from dclk.core.rule_column import RuleColumn
from dclk.data.columns.assembly import no_features
from dclk.data.columns.kinds import place_rule_columns
from dclk.data.names import match_column, split_lists
from dclk.data.options import Options
from dclk.data.reading import Data


def withhold(data: Data, rules: Sequence[RuleColumn]) -> Data:
    """Without what a rule groups by, sums or takes a share by, unless it was asked for by name."""
    options = data.origin.options if data.origin else Options()
    if (layout := data.layout) is None or options.known:
        return data
    names = [column.name for column in layout.columns]
    asked = {match_column(name, names) for name in split_lists(options.columns, names)}
    placed = place_rule_columns(rules, names)
    withheld = {place for place, rule in placed.items() if not rule.only_selects} - asked
    if not withheld:
        return data
    if len(withheld) == len(names):
        raise no_features("the data", names)
    is_kept = [place not in withheld for place in range(len(names))]
    features = np.repeat(is_kept, [column.width for column in layout.columns])
    columns = tuple(column for column, kept in zip(layout.columns, is_kept, strict=True) if kept)
    X = np.compress(features, data.X, axis=1)
    return replace(data, X=X, layout=replace(layout, columns=columns))
