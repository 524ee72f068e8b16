"""Scores each rule as it is printed, on all rows, with the code that compiles a user's rules."""

from collections.abc import Sequence
from dataclasses import replace

import pyarrow as pa

from dclk.compiling import columns_of_source
from dclk.core.rule_column import RuleColumn
from dclk.data.formats.columnar import from_columns
from dclk.data.reading import Data
from dclk.review.descriptions.description import Rule
from dclk.review.descriptions.evidence import Partition
from dclk.review.descriptions.rules.conditions import Condition
from dclk.review.descriptions.rules.searching import FAITHFUL, search_rules
from dclk.review.descriptions.selection import read_as_rules_do
from dclk.review.descriptions.variables import MISSING, Category, Coded, Measure, Place, Variable
from dclk_compiler.frontend.columns.conditions import Selector
from dclk_grammar import syntax
from dclk_grammar.diagnostics import Mistake
from dclk_grammar.parser import parse


def find_rules(
    variables: Sequence[Variable], partition: Partition, data: Data
) -> list[Rule | None]:
    """For each cluster, its rule, if it has a faithful one."""
    columns = [each for variable in variables for each in _readable(variable)]
    columns = [each for each in columns if _is_comparable(each, data)]
    found = search_rules(columns, partition)
    texts = [" and ".join(map(str, conditions)) for conditions in found]
    if data.table is None and any(found):
        data = _as_table(data, found)
    uses = columns_of_source("\n".join(_group(text) for text in texts if text))
    cells = {use.name: read_as_rules_do(data, use) for use in uses}
    table = pa.table({name: column for name, column in cells.items() if column is not None})
    return [
        _scored(text, table, partition, cluster) if text and table.num_columns else None
        for cluster, text in enumerate(texts)
    ]


def _readable(variable: Variable) -> list[Coded]:
    """Its columns that a rule can read. No rule can spell a name that takes two lines."""
    columns: list[Coded] = []
    match variable:
        case Place(latitude, longitude):
            columns = [latitude, longitude]
        case Measure() | Category(preposition=""):
            columns = [variable]
    return [column for column in columns if column.name.isprintable()]


def _is_comparable(column: Coded, data: Data) -> bool:
    """A fit reads more spellings of a date than rules do, and durations too."""
    if data.table is None or not isinstance(column, Measure):
        return True
    if column.kind == "date":
        cells = read_as_rules_do(data, RuleColumn(column.name, is_ordered=True))
        return cells is not None and pa.types.is_temporal(cells.type)
    return not column.unit


def _as_table(data: Data, rules: list[list[Condition]]) -> Data:
    """With a table of those columns of an array that the rules read."""
    columns: dict[object, pa.Array] = {}
    for column in {condition.column for rule in rules for condition in rule}:
        if isinstance(column, Measure):
            columns[column.name] = pa.array(column.values)
        else:
            codes = pa.array(column.codes - 1, mask=column.codes == MISSING)
            columns[column.name] = pa.array(column.levels).take(codes)
    return replace(data, table=from_columns(columns, list(map(str, columns))), layout=None)


def _group(condition: str) -> str:
    return f"group g = {{where {condition}}}"


def _scored(text: str, table: pa.Table, partition: Partition, cluster: int) -> Rule | None:
    match list(parse(_group(text))):
        case [syntax.Group(points=syntax.Selection(condition=condition))]:
            try:
                is_selected = Selector(table).mask(condition)
            except Mistake:  # the rules read some column in another way than the fit
                return None
        case _:
            return None
    hits = int(is_selected[partition.members[cluster]].sum())
    precision = hits / max(int(is_selected.sum()), 1)
    recall = hits / int(partition.sizes[cluster])
    return Rule(text, precision, recall) if min(precision, recall) >= FAITHFUL else None
