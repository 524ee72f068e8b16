"""Circuits as a notebook shows them. The size does not grow with the number of statements."""

from collections.abc import Iterable, Sequence
from html import escape

import numpy as np

from dclk_runtime.circuits.formula import render
from dclk_runtime.circuits.statement_table import StatementTable
from dclk_runtime.circuits.summaries.wording import cluster_namer, cut, notes
from dclk_runtime.errors import counted

_SHAPES = 8
_FILES = 5
_NAMES = 12
_CHARACTERS = 100


def summary_html(circuits: StatementTable) -> str:
    """A headline, and for each of the most common shapes its numbers and its first statement."""
    soft = circuits.confidences < 1
    facts = [f"{counted(len(circuits), 'statement')} in {counted(len(circuits.shapes), 'shape')}"]
    facts.append(counted(circuits.n_clusters, "cluster"))
    named = counted(int(np.count_nonzero(np.diff(np.sort(circuits.rows), prepend=-1))), "point")
    declared = "" if circuits.n_points is None else f" of {circuits.n_points:,}"
    facts.append(f"{named}{declared} constrained{'' if circuits.ids is None else ', with ids'}")
    lines = notes(circuits, _NAMES)
    if circuits.joint is not None:
        lines.append(str(circuits.joint))
    if files := list(dict.fromkeys(file for file, _ in circuits.origins if file)):
        more = f" and {len(files) - _FILES:,} more" if len(files) > _FILES else ""
        lines.append(f"from {', '.join(cut(file, _CHARACTERS) for file in files[:_FILES])}{more}")

    shapes, firsts, counts = np.unique(circuits.shape_of, return_index=True, return_counts=True)
    softs = np.bincount(circuits.shape_of[soft], minlength=len(circuits.shapes))
    cluster_name = cluster_namer(circuits)
    rows = []
    for place in np.argsort(-counts, kind="stable")[:_SHAPES].tolist():
        first = circuits.statement(int(firsts[place]))
        numbers = f"{counts[place]:,}", f"{softs[first.shape]:,}", str(first.line or "")
        formula = render(circuits.shapes[first.shape].formula, cluster_name=cluster_name)
        rows.append(_row("td", [formula, *numbers, first.text]))
    if len(shapes) > _SHAPES:
        lines.insert(0, f"and {counted(len(shapes) - _SHAPES, 'rarer shape')}")
    header = _row("th", ["shape", "statements", "soft", "first on line", "first statement"])
    table = f"<table><thead>{header}</thead><tbody>{''.join(rows)}</tbody></table>" if rows else ""
    # The classes keep MathJax from typesetting an id such as `$5 or $6`.
    return (
        f'<div class="tex2jax_ignore mathjax_ignore">'
        f"<p><b>Circuits</b>: {'; '.join(facts)}</p>{table}{_paragraphs(lines)}</div>"
    )


def _row(tag: str, cells: Sequence[str]) -> str:
    """The first and the last are source, and the others numbers."""
    texts = [escape(cut(cell, _CHARACTERS)) for cell in cells]
    for end in (0, -1) if tag == "td" else ():
        texts[end] = f"<code>{texts[end]}</code>"
    sides = ["left", *["right"] * (len(cells) - 2), "left"]
    written = (
        f'<{tag} style="text-align:{side}">{text}</{tag}>'
        for side, text in zip(sides, texts, strict=True)
    )
    return f"<tr>{''.join(written)}</tr>"


def _paragraphs(texts: Iterable[str]) -> str:
    return "".join(f"<p>{escape(text)}</p>" for text in texts)
