"""Writes the statements for partial labels as source."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping

from dclk.importing.judgement_source import modifiers
from dclk.importing.words import literal
from dclk_compiler import limits

LABEL = "in-cluster statement"

_WIDTH = 100
_INDENT = "    "


def statements(classes: Mapping[str, list[str]], confidence: float) -> tuple[str, Counter[str]]:
    """`classes` has each one's points as source."""
    names = list(map(literal, classes))
    declarations = [f"names {line}" for line in _wrap(names, _WIDTH - len("names "))]
    if confidence < 1:  # a wide soft statement is all or nothing
        ending = modifiers(1, confidence)
        pairs = zip(names, classes.values(), strict=True)
        written = [f"In({point}, {name}){ending}" for name, points in pairs for point in points]
    else:
        most = limits.MAX_SET_POINTS
        written = [
            _pin(points[start : start + most], name)
            for name, points in zip(names, classes.values(), strict=True)
            for start in range(0, len(points), most)
        ]
    text = "\n".join([*declarations, "", *written, ""])
    return text.lstrip("\n"), Counter({LABEL: len(written)})


def _pin(points: list[str], name: str) -> str:
    if len(line := f"In({{{', '.join(points)}}}, {name})") <= _WIDTH:
        return line
    lines = (f"{_INDENT}{line},\n" for line in _wrap(points, _WIDTH - len(_INDENT) - 1))
    return f"In({{\n{''.join(lines)}}}, {name})"


def _wrap(items: Iterable[str], width: int) -> Iterator[str]:
    """Lists with commas. No item is cut, even at a space."""
    line = ""
    for item in items:
        if line and len(line) + len(", ") + len(item) > width:
            yield line
            line = ""
        line = f"{line}, {item}" if line else item
    if line:
        yield line
