"""The descriptions as a terminal shows them, with the typical rows' own cells."""

import shutil
import textwrap
from collections.abc import Iterator, Sequence
from datetime import datetime, time

import pyarrow as pa

from dclk.data.reading import Data
from dclk.review.descriptions.description import Description
from dclk.review.descriptions.traits.figures import share, short
from dclk.review.own_cells import own_cells
from dclk.review.wording import clipped
from dclk_runtime.errors import counted

_INDENT = "    "
_NARROWEST = 60


def listing(
    described: Sequence[Description], data: Data, ids: Sequence[str] | None, n_outliers: int
) -> str:
    cells = own_cells(data.table, data.layout) if data.table and data.layout else None
    n_rows = sum(each.size for each in described) + n_outliers
    width = max(shutil.get_terminal_size((100, 0)).columns, _NARROWEST) - len(_INDENT)
    blocks = []
    for each in described:
        size = f"{counted(each.size, 'row')}, {share(each.size / n_rows)}"
        lines = [*_findings(each, width), *_typical(each, cells, ids, width)]
        heading = f"{each.cluster:<3} {_harmless(each.name)} ({size})"
        blocks.append(f"\n{_INDENT}".join([heading, *lines]))
    if n_outliers:
        blocks.append(f"in no cluster: {counted(n_outliers, 'outlier')}")
    return "\n\n".join(blocks)


def _findings(description: Description, width: int) -> Iterator[str]:
    for trait in description.traits:
        yield from textwrap.wrap(_harmless(trait), width, subsequent_indent="  ")
    if rule := description.rule:  # on one line, to be copied; its texts are escaped already
        yield f"rule: {rule.condition}"
        yield f"      precision {share(rule.precision)}, recall {share(rule.recall)}"


def _typical(
    description: Description, cells: pa.Table | None, ids: Sequence[str] | None, width: int
) -> Iterator[str]:
    """The cells are those of the columns that the traits speak of."""
    rows = list(description.exemplars)
    names = [short(ids[row]) if ids else f"row {row}" for row in rows]
    if cells is None or not description.columns:
        yield from [f"typical: {', '.join(names)}"] * bool(rows)
        return
    columns = [["typical", *names]]
    for name in description.columns:
        columns.append([short(name), *map(_cell, cells[name].take(rows).to_pylist())])
    lines = [""] * len(columns[0])
    for place, column in enumerate(columns):
        room = width - len(lines[0])
        widest = max(map(len, column))
        if place > 1 and widest > room:
            break
        widest = min(widest, max(room, 1))
        cut = (cell if len(cell) <= widest else f"{cell[: widest - 1]}…" for cell in column)
        lines = [f"{line}{cell:<{widest}}  " for line, cell in zip(lines, cut, strict=True)]
    yield from map(str.rstrip, lines)


def _cell(value: object) -> str:
    if isinstance(value, datetime):
        return str(value.date() if value.time() == time() else value.replace(microsecond=0))
    if isinstance(value, bool | float):
        return short(value) if value == value else ""
    return "" if value is None else _harmless(str(value))


def _harmless(text: str) -> str:
    """On one line, with nothing that a terminal would obey."""
    line = " ".join(text.split())
    return clipped(line, len(line))
