"""Words for a syntax error: what was found, what was expected and how to mend it."""

import re
import unicodedata
from collections.abc import Sequence, Set

from lark import Token

from dclk_grammar.builder import extent
from dclk_grammar.diagnostics import Mistake, closest, quoted
from dclk_grammar.explain_columns import LOOP_HELP, explain_columns

_CONNECTIVES = ("and", "or", "implies", "iff")
_LINE_OPENERS = ("clusters", "points", "group", "def", "not", "span", "size", "names")
_PREDICATES = ("Together", "Apart", "Triplet", "In")

_SYMBOL_HELP = {
    r"<[-=]+>|[\u2194\u21d4\u27fa]": "write `iff`",
    r"[-=]+>|[\u2192\u21d2\u27f9]": "write `implies`",
    r"&&?|/\\|\u2227": "write `and`",
    r"\|\|?|\\/|\u2228": "write `or`",
    r"[!~\u00ac]": "write `not`",
    r"\^": "write `and`; for exactly one of two, write `not (a iff b)`",
    r"==": "write `Together(a, b)` between points, or `iff` between formulas",
    r"!=": "write `Apart(a, b)` between points, or `not (a iff b)` between formulas",
    r"//.*|/\*.*": "comments start with `#`",
    r"[\[\]]": "sets are written with braces, `{1, 2, 3}`, and atoms with `(` and `)`",
    r"\.{3,}|\u2026": "a range is written with two dots: `3..7`",
    r";": "separate points with commas, and end a statement with a line break alone",
    r"'.*|[\u2018\u2019\u201c\u201d].*": 'ids are written in straight double quotes: "doc-17"',
    r"\\": "a statement continues inside brackets and after a trailing connective",
}

_NAME_HELP = 'a name has only letters, digits and `_`; an id goes in double quotes: "doc-17"'

_RESERVED_HELP = {
    "xor": "write `not (a iff b)`",
    **dict.fromkeys(("if", "then", "else"), "write `premise implies conclusion`"),
    "forall": LOOP_HELP,
    "exists": "to ask for some of a set in a cluster, write `size(1..) g in 3`",
}

# The first terminal that is expected says what kind of thing is missing.
_EXPECTED = (
    ("TOGETHER", "a formula"),
    ("STRING", "a point or a set"),
    ("LBRACE", "a set"),
    ("DECIMAL", "a number"),
    ("INT", "a whole number"),
    ("NAME", "a name"),
    ("_LPAR", "`(`"),
    ("_EQUALS", "`=`"),
)


def explain(read: Sequence[Token], found: Token | None, expected: Set[str]) -> Mistake:
    """`found` cannot follow the tokens `read`. None is the end of the item."""
    if mistake := explain_columns(read, found, expected):
        return mistake
    if found is not None and (mistake := _in_number(read, found) or _wrong_anywhere(read, found)):
        return mistake
    if mistake := _word_as_name(read, found, expected) or _misspelt(read, found, expected):
        return mistake
    if found is None:
        stop = extent(read[-1])[1]
        return Mistake(
            (stop, stop), f"expected {_describe_expected(expected)} after {quoted(read[-1])}"
        )
    message = f"expected {_describe_expected(expected)}, found {quoted(found)}"
    return Mistake(extent(found), message, _advice(read, found, expected))


def unclosed(opener: Token) -> Mistake:
    closer = ")" if opener == "(" else "}"
    return Mistake(extent(opener), f"this `{opener}` is never closed", f"add `{closer}`")


def _in_number(read: Sequence[Token], found: Token) -> Mistake | None:
    """A bound, a weight or a confidence that is written as it would be in prose."""
    at = extent(found)
    number = read[-1] if read and read[-1].type in ("INT", "DECIMAL") else None
    if number and len(read) > 1 and read[-2].type in ("WEIGHT", "CONFIDENCE"):
        word = read[-2].lower()
        if found == "%":
            return Mistake(
                at, f"a {word} is no percentage", f"write `{word} {float(number) / 100:g}`"
            )
        if found == "," and number.type == "INT":
            return Mistake(at, "unexpected `,`", f"decimals take a point: `{word} 0.8`")
    opening = [token for token in read[-5:] if token.type not in ("INT", "DOTS")][-2:]
    if [token.type for token in opening] not in (["SIZE", "_LPAR"], ["SPAN", "_LPAR"]):
        return None
    word = opening[0].lower()
    if found == "%" or found.type == "DECIMAL":
        if word == "span":
            return Mistake(at, "a bound of `span` is a whole number of clusters", _bounds(word))
        advice = "multiply the share by the set's number of points: 30% of 200 is 60"
        return Mistake(at, "a bound of `size` is a whole number of points, not a share", advice)
    if found.type == "STRAY" and not found.isprintable():
        return None
    return Mistake(at, f"{quoted(found)} does not belong in these bounds", _bounds(word))


def _bounds(word: str) -> str:
    return f"`{word}(7)` is at most 7, `{word}(3..)` is at least 3, and `{word}(3..7)` is both"


def _mark_advice(read: Sequence[Token], found: Token) -> str:
    """For a `-` or a `%`, whose meaning depends on what it follows."""
    joined = bool(read) and extent(read[-1])[1] == extent(found)[0]
    if found == "%":
        return "" if joined else "comments start with `#`"
    if not read:
        return "delete it; comments start with `#`"
    if read[-1].type == "INT":
        return "a range is written with two dots: `3..7`"
    return _NAME_HELP if joined and read[-1].type == "NAME" else ""


def _wrong_anywhere(read: Sequence[Token], found: Token) -> Mistake | None:
    at = extent(found)
    if found.type == "RESERVED":
        advice = _RESERVED_HELP.get(found.lower(), "it has no meaning yet, and cannot be a name")
        return Mistake(at, f"{quoted(found)} is a reserved word", advice)
    if found.type not in ("STRAY", "PERCENT", "COMPARISON"):
        return None
    if found.startswith("`"):
        return Mistake(at, "this column has no closing backtick", "end it on the same line")
    if found.startswith('"'):
        return Mistake(at, "this id has no closing quote", 'end it with `"` on the same line')
    if len(found) == 1 and not found.isprintable():
        name = unicodedata.name(found, "control character").lower()
        return Mistake(at, f"unexpected character U+{ord(found):04X} ({name})", "delete it")
    advice = next((text for form, text in _SYMBOL_HELP.items() if re.fullmatch(form, found)), "")
    if found in ("-", "\u2013", "%"):
        advice = _mark_advice(read, found)
    if found.type == "STRAY":
        return Mistake(at, f"{quoted(found)} is not part of the language", advice)
    advice = advice or "columns are compared in a set, as in `{where age >= 65}`" * (found != "%")
    return Mistake(at, f"{quoted(found)} does not belong here", advice)


def _is_keyword(token: Token) -> bool:
    return token.type != "NAME" and token.isalpha()


def _word_as_name(read: Sequence[Token], found: Token | None, expected: Set[str]) -> Mistake | None:
    if found is None:
        return None
    if found == ":" and len(read) == 1 and _is_keyword(read[0]):
        word = read[0]
        if word.type in ("CLUSTERS", "POINTS"):
            return None
    elif _is_keyword(found) and "NAME" in expected and "TOGETHER" not in expected:
        word = found
    else:
        return None
    return Mistake(
        extent(word),
        f"{quoted(word)} is a keyword, so it cannot be a name",
        "keywords ignore letter case; choose another name",
    )


def _misspelt(read: Sequence[Token], found: Token | None, expected: Set[str]) -> Mistake | None:
    if read and read[-1].type == "NAME" and "_COLON" in expected:
        word = read[-1]
        if found == "=":
            advice = "name a set with `group name = {1, 2}`, and give k with `clusters 10`"
            return Mistake(extent(word), "a definition needs a keyword", advice)
        guess = closest(word, _LINE_OPENERS + _PREDICATES)
        advice = f"did you mean `{guess}`?" if guess else "a statement looks like `Together(0, 1)`"
        return Mistake(extent(word), f"{quoted(word)} does not start a statement", advice)
    if found is not None and found.type == "NAME" and "_AND" in expected:
        guess = closest(found, (*_CONNECTIVES, "weight", "confidence"))
        if guess:
            return Mistake(
                extent(found), f"unknown word {quoted(found)}", f"did you mean `{guess}`?"
            )
    return None


def _describe_expected(expected: Set[str]) -> str:
    if "$END" in expected:
        return (
            "a connective or the end of the line" if "_AND" in expected else "the end of the line"
        )
    if kind := next((words for terminal, words in _EXPECTED if terminal in expected), None):
        return kind
    marks = (("_AND", "a connective"), ("_COMMA", "`,`"), ("RPAR", "`)`"), ("RBRACE", "`}`"))
    return " or ".join(words for terminal, words in marks if terminal in expected)


def _advice(read: Sequence[Token], found: Token, expected: Set[str]) -> str:
    if not read:
        if found.lower() in _CONNECTIVES:
            return f"to continue a statement, put {quoted(found)} at the end of the line before"
        return "a statement looks like `Together(0, 1)`"
    if read[-1].type in ("CLUSTERS", "POINTS"):
        return f"the number follows at once, as in `{read[-1].lower()} 10`"
    if read[0].type in ("CLUSTERS", "POINTS"):
        return "a header is a line of its own, with one plain number: `points 60000`"
    if found == "in":
        return "to name the clusters, write `In(points, {0, 3})` as an atom of its own"
    if found.type == "INT" and found.startswith("-") and (advice := _mark_advice(read, found)):
        return advice
    if found == ":" and "DOTS" in expected:
        return "a range is written with two dots: `3..7`"
    if found.type == "NAME" and read[-1].type == "INT" and extent(read[-1])[1] == extent(found)[0]:
        return "a row is written in digits alone; an id goes in double quotes"
    if found.type == "DECIMAL" and "STRING" in expected:
        return "rows are whole numbers; an id goes in double quotes"
    if "DECIMAL" in expected:
        return "write `weight 2` or `confidence 0.8`"
    if "$END" in expected and found.type in ("TOGETHER", "APART", "TRIPLET", "IN", "SPAN", "NOT"):
        return "join the two with `and` or `or`, or start a new line"
    if "$END" in expected and found in (")", "}"):
        return "nothing is open here; delete it"
    if "_COMMA" in expected and found.type in ("INT", "STRING", "NAME"):
        return "separate points with commas"
    if "LBRACE" in expected and "STRING" not in expected:
        return "a set is `{1, 2, 5..9}`, a group's name or `all`"
    return ""
