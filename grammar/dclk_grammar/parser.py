"""Cuts source text into items and parses each, carrying on after a mistake.

So a mistake costs one item, and a file's trees are never all in memory. After an unclosed bracket
it resumes at the next unindented line that cannot continue the item.
"""

import re
from collections.abc import Iterator
from functools import cache
from importlib.resources import files
from itertools import chain, islice
from typing import Any, Literal

from lark import Lark, Token, UnexpectedToken
from lark.lark import PostLex

from dclk_grammar import syntax
from dclk_grammar.builder import TreeBuilder, extent
from dclk_grammar.contextual_words import END, is_contextual, terminal_of
from dclk_grammar.diagnostics import Mistake
from dclk_grammar.explain import explain, unclosed
from dclk_grammar.source import normalise

MAX_BRACKET_DEPTH = 100
MAX_ITEM_TOKENS = 4_100_000  # room for the largest set that the compiler takes, written out

_MAX_SKIPPED_TOKENS = 100_000  # in search of a malformed item's end; then the file is given up

_OPENERS = {"_LPAR", "LBRACE"}
_CLOSERS = {"RPAR", "RBRACE"}
_CONTINUES = {"NOT", "_AND", "_OR", "_IMPLIES", "_IFF", "_COLON", "_EQUALS"}
_STARTS_AN_ITEM = {
    *("CLUSTERS", "POINTS", "_GROUP", "_DEF", "NAME", "NOT", "FOR"),
    *("TOGETHER", "APART", "TRIPLET", "IN", "SPAN", "SIZE"),
}
_HEADER_LINE = re.compile(r"\n(?:[^\S\n]|[\u200b\ufeff])*+(?i:clusters|points)\b.*")
_NAMES_LINE = re.compile(r"\n(?:[^\S\n]|[\u200b\ufeff])*+(?i:names)\b.*")
_BLOCK = 16_000  # characters


class _KeepUnusedTerminals(PostLex):
    always_accept = ("RESERVED", "STRAY")

    def process(self, stream: Iterator[Token]) -> Iterator[Token]:
        return stream


@cache
def _lark() -> Lark:
    # The basic lexer, because the contextual one would let keywords pass as names.
    return Lark(
        files(__package__).joinpath("dclk.lark").read_text("utf-8"),
        start="item",
        parser="lalr",
        lexer="basic",
        postlex=_KeepUnusedTerminals(),
        transformer=TreeBuilder(),
    )


@cache
def _not_a_name() -> re.Pattern[str]:
    others = (each for each in _lark().terminals if each.name not in ("NAME", "STRAY"))
    return re.compile("|".join(f"(?:{each.pattern.to_regexp()})" for each in others))


def is_name(word: str) -> bool:
    """Whether a word that has the form of a name is not a keyword, nor reserved."""
    return not _not_a_name().fullmatch(word)


def spell_column(name: str) -> str:
    """A column's name as a rule must write it."""
    is_bare = re.fullmatch(r"[^\W\d]\w*", name) and is_name(name)
    return name if is_bare else f"`{name.replace('`', '``')}`"


class LineParser:
    """Takes normalised text a line at a time, which no token outlasts.

    While it is `idle`, a line that is a whole item may be left out.
    """

    def __init__(self) -> None:
        self._item = _ItemReader()
        self.idle = True  # between items
        self.gave_up = False

    def read(self, line: str, number: int, start: int) -> Iterator[syntax.Item | Mistake]:
        """The items that end with this line, which starts at offset `start`, or before it."""
        lexing: Any = _lark().parse_interactive(line)
        for place, token in enumerate(lexing.lexer_thread.lex(lexing.parser_state)):
            token.line = number
            token.start_pos += start
            token.end_pos += start
            if not self._item.feed(token, opens_line=place == 0):
                yield from self.finish()
                self._item.feed(token, opens_line=True)
            self.idle = False
            if self._item.skipped > _MAX_SKIPPED_TOKENS:
                self.gave_up = True
                return
        if self._item.can_end():
            yield from self.finish()

    def finish(self) -> Iterator[syntax.Item | Mistake]:
        item = self._item
        self._item = _ItemReader()
        self.idle = True
        return item.finish()


def blocks(text: str) -> Iterator[list[str]]:
    """The text's lines without their breaks, some hundreds at a time."""
    start = 0
    while (stop := text.find("\n", start + _BLOCK)) >= 0:
        yield text[start:stop].split("\n")
        start = stop + 1
    yield text[start:].split("\n")


def parse(text: str) -> Iterator[syntax.Item | Mistake]:
    """The items of normalised text in order, with one `Mistake` for each that is malformed."""
    parser = LineParser()
    start = 0
    for number, line in enumerate(chain.from_iterable(blocks(text)), 1):
        yield from parser.read(line, number, start)
        start += len(line) + 1
        if parser.gave_up:
            break
    yield from parser.finish()


def headers(text: str) -> dict[str, int]:
    """The first `clusters` and `points` values, found without parsing the other lines."""
    values: dict[str, int] = {}
    for item in _header_items(text):
        if isinstance(item, syntax.HeaderLine):
            values.setdefault(item.word, item.value.value)
    return values


def open_clusters(text: str) -> Literal["auto"] | tuple[int, int] | None:
    """What a `clusters` line that leaves k open says. A bad range is left for the compiler."""
    for item in _header_items(normalise(text)):
        match item:
            case syntax.OpenClusters(None):
                return "auto"
            case syntax.OpenClusters(syntax.Range(low, high)) if 1 <= low.value <= high.value:
                return low.value, high.value
    return None


def declared_names(text: str) -> list[str]:
    """The names that it gives to clusters, found without parsing the other lines."""
    items = (item for line in _NAMES_LINE.findall("\n" + normalise(text)) for item in parse(line))
    lines = (item for item in items if isinstance(item, syntax.NamesLine))
    return [cluster.name.value for line in lines for cluster in line.clusters]


def _header_items(text: str) -> Iterator[syntax.Item | Mistake]:
    for line in islice(_HEADER_LINE.finditer("\n" + text), 100):
        yield from parse(line.group())


class _ItemReader:
    """One item while its tokens arrive. After a mistake it only looks for its own end."""

    def __init__(self) -> None:
        self.tokens: list[Token] = []
        self.held: list[Token] = []  # a word that may be a keyword, and what has followed it
        self.opening: list[Token] = []  # the first few, whether or not they parsed
        self.open: list[Token] = []
        self.last_type = ""
        self.mistake: Mistake | None = None
        self.skipped = 0
        self.parser: Any = None

    def can_end(self) -> bool:
        return bool(self.last_type) and not self.open and self.last_type not in _CONTINUES

    def feed(self, token: Token, opens_line: bool) -> bool:
        """Take the token, or return False where it is better read as the next item's first."""
        if self.parser is None:
            self.parser = _lark().parse_interactive("")
        if self.held:
            self._release(token)
        if opens_line and self.opening and not self.held and self._restarts_at(token):
            return False
        if self.mistake is None:
            try:
                self._take(token)
            except Mistake as mistake:
                self.mistake = mistake
        if self.mistake is not None:
            self.skipped += 1
        if len(self.opening) < 3:
            self.opening.append(token)
        self.last_type = token.type
        if token.type in _OPENERS:
            self.open.append(token)
        elif token.type in _CLOSERS and self.open:
            self.open.pop()
        return True

    def finish(self) -> Iterator[syntax.Item | Mistake]:
        if self.parser is None:
            return
        self._release(END)
        if self.mistake is None:
            try:
                yield self._result()
                return
            except Mistake as mistake:
                self.mistake = mistake
        yield self.mistake
        match [token.type for token in self.opening]:
            case ["CLUSTERS" | "POINTS" as word, *_]:
                yield syntax.BrokenDefinition(word.lower())
            case ["NAMES", *_]:
                yield syntax.BrokenNames()
            case ["_GROUP" | "_DEF" | "NAME", "NAME", *_]:  # also after a misspelt keyword
                yield syntax.BrokenDefinition(str(self.opening[1]))
            case ["NAME", "_EQUALS", *_]:
                yield syntax.BrokenDefinition(str(self.opening[0]))

    def _restarts_at(self, token: Token) -> bool:
        """A line that is not indented and cannot continue this item starts the next one.

        Without this, one missing bracket would swallow the rest of the file.
        """
        if token.type not in _STARTS_AN_ITEM or (token.column or 1) > (self.opening[0].column or 1):
            return False
        if self.mistake is None:
            expected = self.parser.choices()
            return (terminal_of([token], expected) or token.type) not in expected
        return self.last_type not in {"_COMMA", *_OPENERS, *_CONTINUES}

    def _release(self, following: Token) -> None:
        """Parse the held tokens, as far as the one that follows them tells what they are."""
        while self.held:
            terminal = terminal_of([*self.held, following], self.parser.choices())
            if terminal is None and following is not END:
                return
            token = self.held.pop(0)
            token.type = terminal or token.type
            try:
                self._parse(token)
            except Mistake as mistake:
                self.mistake = mistake
                self.held.clear()

    def _take(self, token: Token) -> None:
        if len(self.open) >= MAX_BRACKET_DEPTH and token.type in _OPENERS:
            message = f"brackets are nested more than {MAX_BRACKET_DEPTH} deep"
            raise Mistake(extent(token), message, "`a and b and c` needs no brackets")
        if len(self.tokens) >= MAX_ITEM_TOKENS:
            message = f"this statement is longer than the limit of {MAX_ITEM_TOKENS:,} tokens"
            raise Mistake(extent(self.tokens[0]), message, "split it, or use ranges")
        if self.held or is_contextual(token):
            terminal = None if self.held else terminal_of([token], self.parser.choices())
            if terminal is None:
                self.held.append(token)
                return
            token.type = terminal
        self._parse(token)

    def _parse(self, token: Token) -> None:
        try:
            self.parser.feed_token(token)
        except UnexpectedToken:
            raise explain(self.tokens, token, self.parser.accepts()) from None
        self.tokens.append(token)

    def _result(self) -> syntax.Item:
        if self.open:
            raise unclosed(self.open[-1])
        try:
            result = self.parser.feed_eof(self.tokens[-1])
        except UnexpectedToken:
            raise explain(self.tokens, None, self.parser.accepts()) from None
        if not isinstance(result, tuple):
            item: syntax.Item = result
            return item
        name, loop, formula, modifiers = result
        tokens = self.tokens
        text = _join(_outside_loop(tokens) if loop else tokens)
        at = (extent(tokens[0])[0], extent(tokens[-1])[1])
        return syntax.Statement(name, loop, formula, modifiers, tokens[0].line or 0, text, at)


def _outside_loop(tokens: list[Token]) -> list[Token]:
    types = [token.type for token in tokens]
    first = types.index("FOR")
    return tokens[:first] + tokens[types.index("_COLON", first) + 1 :]


def _join(tokens: list[Token]) -> str:
    """With one space wherever anything stood between two tokens."""
    stop = tokens[0].start_pos
    pieces = []
    for token in tokens:
        pieces.append(token if token.start_pos == stop else " " + token)
        stop = token.end_pos
    return "".join(pieces)
