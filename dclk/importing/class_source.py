"""Writes the statements for partial labels as source."""

import io
from collections import Counter
from collections.abc import Mapping
from itertools import pairwise

from dclk.importing.class_statements import choose_statements, statement_name
from dclk.importing.judgement_source import modifiers
from dclk.importing.settings import CANNOT, MUST
from dclk.importing.words import literal
from dclk_runtime.errors import counted

SIZE = "size statement"


def statements(classes: Mapping[str, list[str]], confidence: float) -> tuple[str, Counter[str]]:
    """`classes` has each one's points as source."""
    ending = modifiers(1, confidence)
    chosen = choose_statements(classes.values(), confidence)
    text = io.StringIO()
    counts = Counter[str]()
    for name, points in zip(classes, chosen.chains, strict=True):
        text.write(f"# Class {literal(name)}: {counted(len(points), 'row')}\n")
        title = statement_name(name)
        text.writelines(f"{title}: Together({a}, {b}){ending}\n" for a, b in pairwise(points))
        text.write("\n")
        counts[MUST] += len(points) - 1
    if len(classes) < 2:
        return text.getvalue(), counts

    text.write("# No two classes share a cluster.\n")
    if chosen.line_ups:
        text.write(
            "# Each `size(1)` holds a row of every class, and allows a cluster one of them.\n"
        )
    text.writelines(f"size(1) {{{', '.join(points)}}}{ending}\n" for points in chosen.line_ups)
    text.writelines(f"Apart({a}, {b}){ending}\n" for a, b in chosen.cannot_links)
    counts[CANNOT] = len(chosen.cannot_links)
    counts[SIZE] = len(chosen.line_ups)
    return text.getvalue(), counts
