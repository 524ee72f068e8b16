"""A line as its literals and the skeleton around them.

A generated file has few skeletons, and lines that share one have the same tree up to their
literals. Nothing here accepts a line: that takes the parser, on a line with the same skeleton.
The patterns only have to be cautious, since what they pass over stays in the skeleton.
They do not know backticks: a line's first one stays in its skeleton, and the compiler keeps no
skeleton of a line that names a column.
"""

import re
from collections.abc import Sequence

from dclk_grammar.builder import MAX_DIGITS
from dclk_grammar.parser import is_name
from dclk_grammar.syntax import Extent

NUMBER = None
ID = '"'
COMMENT = "#"
NAME = ":"

# The text before the first literal, then each literal's kind and the text that follows it.
Skeleton = tuple[str | None, ...]

# One character class comes first, because the search for that is twice as fast.
_split = re.compile(
    rf"""(
        [0-9"\#] (?:
            (?<=[0-9]) (?<![\w.+-].)
            [0-9]{{0,{MAX_DIGITS - 1}}}+ (?:\.[0-9]++)?+ (?:[eE][-+]?[0-9]++)?+ (?![\w.])
          | (?<=(["\#])) (?: (?<=") (?:[^"\\]|\\.)*+ " | (?<=\#) .* )
        )
    )""",
    re.VERBOSE,
).split
_label = re.compile(r"([ \t]*+)([A-Za-z_][A-Za-z0-9_]*+)(?=[ \t]*+:)").match


def dissect(line: str) -> tuple[Skeleton, tuple[str, ...]]:
    """The skeleton and the literals: a statement's name, numbers, ids and a comment."""
    if ":" in line and (label := _label(line)) and is_name(label[2]):
        parts = [label[1], label[2], NAME, *_split(line[label.end() :])]
    else:
        parts = _split(line)
    literals = tuple(parts[1::3])
    del parts[1::3]
    return tuple(parts), literals


def pieces(skeleton: Skeleton) -> list[str]:
    """The text around the literals."""
    return [piece or "" for piece in skeleton[::2]]


def kinds(skeleton: Skeleton) -> Skeleton:
    return skeleton[1::2]


def extents(skeleton: Skeleton, literals: Sequence[str], start: int) -> list[Extent]:
    """Where each literal stands, if its line starts at offset `start`."""
    found = []
    for piece, literal in zip(pieces(skeleton), literals, strict=False):
        start += len(piece) + len(literal)
        found.append((start - len(literal), start))
    return found
