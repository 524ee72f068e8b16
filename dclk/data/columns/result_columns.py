"""Finds the columns that `dclkc fit` put beside a table, when that table is read again."""

import re
from collections.abc import Sequence

# The second heading is for a table that has a column of its own with the first.
HEADINGS = {
    "row": ("row", "data row"),
    "cluster": ("cluster",),
    "probability": ("probability", "cluster probability"),
    "name": ("name", "cluster name"),
}
PREVIOUS = "previous "
ID_PROPERTY = "dclk id column"  # of a workbook, which names the column that holds its ids

_RENAMED = re.compile(rf"{PREVIOUS}(data |cluster )?({'|'.join(HEADINGS)})(\.\d+)?")


def latest_result(names: Sequence[str]) -> dict[str, int]:
    """The place of each of `HEADINGS` that stands with `cluster` and `probability`.

    >>> latest_result(["name", "kg", "row", "cluster", "probability", "cluster name"])
    {'row': 2, 'cluster': 3, 'probability': 4, 'name': 5}
    >>> latest_result(["probability", "cluster", "name"])
    {}
    """
    if "cluster" not in names:
        return {}
    found = {
        role: place
        for place, role in enumerate(HEADINGS, names.index("cluster") - 1)
        if 0 <= place < len(names) and names[place] in HEADINGS[role]
    }
    return found if "probability" in found else {}


def result_columns(names: Sequence[str]) -> set[int]:
    """The places of all that fits have added. None of them is a feature or an id."""
    renamed = {place for place, name in enumerate(names) if _RENAMED.fullmatch(name)}
    return renamed | set(latest_result(names).values())
