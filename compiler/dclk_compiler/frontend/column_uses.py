"""Which columns a source reads, and for what. It takes no data to tell."""

import re
from collections.abc import Collection, Iterator
from functools import cache

from dclk_grammar import syntax
from dclk_grammar.contextual_words import MEASURE_WORDS
from dclk_grammar.diagnostics import Mistake
from dclk_grammar.parser import LineParser
from dclk_grammar.source import normalise
from dclk_runtime.circuits.measures import MEASURES
from dclk_runtime.circuits.statement_table import ColumnUse

_WORDS = ("where", "each", *MEASURE_WORDS)  # no column is read without one of them
_SKIPPED_DEPTH = 6  # of brackets; an item with more is parsed


def column_uses(text: str) -> tuple[ColumnUse, ...]:
    """In order of first use. Items with a syntax error are passed over."""
    lowered = text.lower()
    if not any(word in lowered for word in _WORDS):
        return ()
    uses = ColumnUses()
    for item in _items_of_interest(normalise(text)):
        uses.note(item)
    return uses.found()


def column_tests(text: str) -> Iterator[syntax.Comparison | syntax.Membership]:
    """What the columns are compared with, which helps to read a table that has no types."""
    for item in _items_of_interest(normalise(text)):
        roots: list[syntax.Node | None] = []
        match item:
            case syntax.Group(_, root) | syntax.Definition(_, _, root):
                roots = [root]
            case syntax.Statement(loop=loop):
                roots = [item.formula, loop.points if loop else None]
        nodes = (node for root in roots if root for node in syntax.walk(root))
        yield from (n for n in nodes if isinstance(n, syntax.Comparison | syntax.Membership))


class ColumnUses:
    """Gathers them from a file's items, in order."""

    def __init__(self) -> None:
        self._uses: dict[ColumnUse, None] = {}
        self._of_group: dict[str, tuple[str, ...]] = {}  # the columns that define each

    def note(self, item: syntax.Item | Mistake) -> None:
        match item:
            case syntax.Group(name, points):
                self._read(points, ())
                self._of_group.setdefault(name.value, self._defining(points, ()))
            case syntax.Definition(_, parameters, body):
                self._read(body, {parameter.value for parameter in parameters})
            case syntax.Statement(loop=syntax.Loop(variable, keys, points)):
                self._uses.update({ColumnUse(key.name, "key"): None for key in keys})
                if points is not None:
                    self._read(points, ())
                self._read(item.formula, (variable.value,))
            case syntax.Statement():
                self._read(item.formula, ())

    def found(self) -> tuple[ColumnUse, ...]:
        """A column is listed as a condition only if it has no other role."""
        others = {name for name, role in self._uses if role != "condition"}
        return tuple(use for use in self._uses if use.role != "condition" or use.name not in others)

    def _read(self, root: syntax.Node, hidden: Collection[str]) -> None:
        """`hidden` are the names that stand for no group here."""
        for node in syntax.walk(root):
            if isinstance(node, syntax.Column):
                self._uses[ColumnUse(node.name, "condition")] = None
            elif isinstance(node, syntax.Measure) and MEASURES[node.word].subject == "set":
                names = self._defining(node.subject, hidden)
                self._uses.update({ColumnUse(name, "share"): None for name in names})
            elif isinstance(node, syntax.Measure) and (column := summed_column(node)):
                self._uses[ColumnUse(column.name, "summed")] = None

    def _defining(self, points: syntax.Node, hidden: Collection[str]) -> tuple[str, ...]:
        names: dict[str, None] = {}
        for node in syntax.walk(points):
            if isinstance(node, syntax.Column):
                names[node.name] = None
            elif isinstance(node, syntax.Name) and node.value not in hidden:
                names.update(dict.fromkeys(self._of_group.get(node.value, ())))
        return tuple(names)


def summed_column(measure: syntax.Measure) -> syntax.Column | None:
    """The subject, if the measure takes a column and this can be one."""
    subject = measure.subject
    if isinstance(subject, syntax.Name):
        subject = syntax.Column(subject.value, subject.at)
    takes_column = MEASURES[measure.word].subject == "column"
    return subject if takes_column and isinstance(subject, syntax.Column) else None


def _items_of_interest(text: str) -> Iterator[syntax.Item | Mistake]:
    parser = LineParser()
    text += "\n"
    start = 0
    while not parser.gave_up:
        if parser.idle and (skipped := _plain_lines().match(text, start)):
            start = skipped.end()
        if (stop := text.find("\n", start)) < 0:
            break
        yield from parser.read(text[start:stop], 0, start)
        start = stop + 1
    yield from parser.finish()


@cache
def _plain_lines() -> re.Pattern[str]:
    """Whole lines that bear on no column, with their brackets closed.

    A statement may go on after such a line, but what follows then parses as one by itself.
    """
    word = rf"(?!(?i:{'|'.join(_WORDS)}|for|group|def)\b)\w++"
    flat = rf'[^\w"`#(){{}}\n]++|{word}|"(?:[^"\\\n]++|\\.)*+"|#.*+'
    part = flat
    for _ in range(_SKIPPED_DEPTH):
        part = rf"{flat}|[({{](?:[0-9, \n]++|{part})*+[)}}]"
    literal_group = r'(?i:group)[ \t]++\w++[ \t]*+=[ \t]*+\{(?:[0-9.,\s]++|"[^"\\\n]*+")*+\}'
    return re.compile(rf"(?:(?:{literal_group})?+(?:{part})*+\n)*+")
