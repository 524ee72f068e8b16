"""Words that are keywords only where no name could stand, so that they are still good names."""

from collections.abc import Container, Sequence

from lark import Token

MEASURE_WORDS = ("total", "share", "mean")

# Each with the terminal that it becomes. dclk.lark declares them, and its lexer makes none.
TERMINALS = {
    **dict.fromkeys(MEASURE_WORDS, "MEASURE"),
    **{word: word.upper() for word in ("auto", "names", "where", "missing", "by", "of", "is")},
}

_STARTS_A_SUBJECT = {"NAME", "COLUMN", "LBRACE", "ALL"}
_FOLLOWS_A_COLUMN = {"COMPARISON", "_EQUALS", "IN"}
END = Token("$END", "")  # of the item


def is_contextual(token: Token) -> bool:
    return token.type == "NAME" and token.lower() in TERMINALS


def terminal_of(tokens: Sequence[Token], expected: Container[str]) -> str | None:
    """What the first token is, where the parser has `expected`. None if later tokens must tell."""
    word, *following = tokens
    if not is_contextual(word) or (terminal := TERMINALS[word.lower()]) not in expected:
        return word.type
    if "NAME" not in expected:
        return terminal
    if not following:
        return None
    is_keyword = _TESTS[terminal](following) if terminal in _TESTS else False
    if is_keyword is None:
        return None
    return terminal if is_keyword else "NAME"


def _opens_names(following: Sequence[Token]) -> bool:
    return following[0].type not in ("_LPAR", "_COLON", "_EQUALS")


def _opens_condition(following: Sequence[Token]) -> bool | None:
    """`{where}` holds a group, and so does `{where where age > 3}`."""
    if following[0].lower() != "where":
        return following[0].type not in ("_COMMA", "RBRACE", "RPAR")
    # The second `where` is a column if a test of it follows.
    match [token.lower() for token in following[1:]]:
        case [] | ["not" | "is"]:
            return None
        case ["not", "in", *_] | ["is", "not" | "missing", *_]:
            return True
    return following[1].type in _FOLLOWS_A_COLUMN


def _opens_measure(following: Sequence[Token]) -> bool | None:
    """`total(3)` calls a def unless a subject follows. No def takes `..` or a fraction."""
    match [token.type for token in following]:
        case ["_LPAR"] | ["_LPAR", "INT"] | ["_LPAR", "INT", "RPAR"]:
            return None
        case ["_LPAR", "INT", "RPAR", after, *_]:
            return after in _STARTS_A_SUBJECT
        case ["_LPAR", "INT", after, *_]:
            return after not in ("_COMMA", END.type)
        case ["_LPAR", first, *_]:
            return first in ("DOTS", "DECIMAL", "COMPARISON")
    return False


_TESTS = {"NAMES": _opens_names, "WHERE": _opens_condition, "MEASURE": _opens_measure}
