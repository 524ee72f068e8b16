"""Takes the rules' columns out of a matrix that was made before the rules were known."""

from collections.abc import Sequence

from dclk.core.rule_column import RuleColumn
from dclk.data.columns.choosing import no_features
from dclk.data.columns.kinds import place_rule_columns
from dclk.data.for_rules.narrowing import named_in, without_columns
from dclk.data.reading import Data


def withhold(data: Data, rules: Sequence[RuleColumn]) -> Data:
    """Without what the rules read, unless it was asked for by name, or only selects by numbers."""
    options = data.options
    if (layout := data.layout) is None or options.known:
        return data
    names = [column.name for column in layout.columns]
    may_select = named_in(options.categories, layout)
    may_select |= {column.name for column in layout.columns if column.kind in ("number", "list")}
    withheld = {
        names[place]
        for place, rule in place_rule_columns(rules, names).items()
        if not (rule.only_selects and names[place] in may_select)
    }
    withheld -= named_in(options.columns, layout)
    if not withheld:
        return data
    if len(withheld) == len(names):
        raise no_features("the data", names)
    return without_columns(data, withheld)
