"""Clusters' names, columns and rounding, as the summaries of circuits give them."""

import json
from collections.abc import Callable, Sequence

from dclk_runtime.circuits.formula import Sum
from dclk_runtime.circuits.shapes import Shape, WeightedTally
from dclk_runtime.circuits.statement_table import StatementTable
from dclk_runtime.circuits.summaries.bounds import spell_measure

_ROLES = {"key": "grouped by", "summed": "summed", "share": "in a share", "condition": "tested"}
_LONGEST_NAME = 60


def cluster_namer(circuits: StatementTable) -> Callable[[int], str]:
    """From a cluster's number to its quoted name, or else to that number."""
    names = {each.number: _quoted(each.name) for each in circuits.cluster_names}
    return lambda number: names.get(number, str(number))


def rounding_unit(shape: Shape) -> float | None:
    """In the column's own terms. It is None where the loss takes the values as they are."""
    unit = shape.form.unit if isinstance(shape.form, WeightedTally) else None
    return unit and float(f"{unit:.15g}")


def notes(circuits: StatementTable, most: int | None) -> list[str]:
    """A line each for the names, the columns and the rounding, with `most` of each listed."""
    names = [f"{_quoted(each.name)} = {each.number}" for each in circuits.cluster_names]
    roles: dict[str, list[str]] = {}
    for name, role in circuits.columns:
        roles.setdefault(name, []).append(_ROLES[role])
    columns = [f"{_quoted(name)} ({', '.join(own)})" for name, own in roles.items()]
    units: dict[tuple[str, str], float] = {}
    for shape in circuits.shapes:
        if isinstance(shape.formula, Sum) and (unit := rounding_unit(shape)):
            key = shape.formula.word, shape.formula.subject
            units[key] = max(units.get(key, 0), unit)
    rounded = [
        f"{word} of {cut(subject)} to units of {spell_measure(word, unit)}"
        for (word, subject), unit in units.items()
    ]
    parts = {"names": names, "columns": columns, "rounded, in the loss only": rounded}
    return [f"{title}: {_listed(items, most)}" for title, items in parts.items() if items]


def _listed(items: Sequence[str], most: int | None) -> str:
    hidden = len(items) - len(items[:most])
    return ", ".join(items[:most]) + (f" and {hidden:,} more" if hidden else "")


def _quoted(name: str) -> str:
    return json.dumps(cut(name), ensure_ascii=False)


def cut(text: str, most: int = _LONGEST_NAME) -> str:
    """A user's text, short and on one line."""
    text = text if len(text) <= most else f"{text[: most - 3]}..."
    return "".join(char if char.isprintable() else " " for char in text)
