"""Words for a syntax error in a condition, a loop, a measure, `names` or an open `clusters`."""

import re
from collections.abc import Sequence, Set

from lark import Token

from dclk_grammar.builder import extent
from dclk_grammar.contextual_words import MEASURE_WORDS, TERMINALS
from dclk_grammar.diagnostics import Mistake, closest, quoted

LOOP_HELP = "a loop looks like `for each g by household: Together(g)`"
MEASURE_EXAMPLES = {
    "total": "`total(..120) demand`",
    "share": '`share(30%..60%) {where sex == "F"}`',
    "mean": "`mean(6.5..7.5) grade`",
}

_CONDITION_HELP = 'a condition looks like `age >= 65 and town in {"Lyon", "Nice"}`'
_BACKTICKS = "a name with spaces or signs goes in backticks, as in {where `home town` is missing}"
_TEXT_HELP = 'a text goes in straight double quotes: "Lyon"'
_NUMBER_HELP = "a number has a decimal point, and no mark between its thousands: 1200.5"
_IN_A_CONDITION = {
    r"<>": "write `!=`",
    r"=>": "write `>=`",
    r"\u2264": "write `<=`",
    r"\u2265": "write `>=`",
    r"\u2260": "write `!=`",
    r"&&?": "write `and`",
    r"\|\|?": "write `or`",
    r"[!~]": "write `not`",
    r"%": "write the number as the column holds it, with no `%`",
    r"\[": 'a list of values is written with braces: `town in {"Lyon", "Nice"}`',
    r"\.\.|(?i:between)": "for a range, write `age >= 18 and age <= 65`",
    r"[+*/]": "a condition has no arithmetic; add the result to the data as a column",
    r"'.*|[\u2018\u2019\u201c\u201d].*": _TEXT_HELP,
    r"(?i:implies|iff|xor)": "conditions are joined by `and`, `or` and `not` alone",
    r"(?i:where)": "one `where` is enough: join its conditions with `and`",
}
_AFTER_A_MEASURE = ("DOTS", "PERCENT", "COMPARISON", "NAME", "COLUMN", "LBRACE", "DECIMAL", "IN")
_OTHER_WORDS = {
    **dict.fromkeys(("sum", "capacity"), "total"),
    **dict.fromkeys(("average", "avg"), "mean"),
    **dict.fromkeys(("ratio", "fraction", "proportion"), "share"),
    "count": "size",
}
_RECENT = 40  # tokens, within which a loop's or a measure's word is looked for


def explain_columns(
    read: Sequence[Token], found: Token | None, expected: Set[str]
) -> Mistake | None:
    """None unless the error is in one of these parts, and more can be said than of any error."""
    if found is not None and found.type == "STRAY" and not _is_visible_sign(found):
        return None
    if mistake := _keyword_as_column(read, found, expected) or _measure_as_call(read, found):
        return mistake
    for advise in (_in_condition, _in_loop, _in_measure, _in_header, _out_of_place):
        if read and (words := advise(read, found, expected)):
            wanted, advice = words
            if found is not None:
                return Mistake(extent(found), f"expected {wanted}, found {quoted(found)}", advice)
            stop = extent(read[-1])[1]
            return Mistake((stop, stop), f"expected {wanted} after {quoted(read[-1])}", advice)
    return None


def _is_visible_sign(stray: Token) -> bool:
    """Not an unclosed quote, a foreign comment or a control character, which are alike anywhere."""
    return stray.isprintable() and not stray.startswith(('"', "`", "//", "/*"))


def _is_keyword(token: Token) -> bool:
    return token.isalpha() and token.type not in ("NAME", "STRAY", *TERMINALS.values())


def _keyword_as_column(
    read: Sequence[Token], found: Token | None, expected: Set[str]
) -> Mistake | None:
    word = None
    if found is not None and _is_keyword(found) and found.type not in ("_AND", "_OR", "IN"):
        takes_column = "COLUMN" in expected or _ends_with_call_of_total(read)
        word = found if takes_column and not _follows_share(read) else None
    if read and read[-1].type in ("WEIGHT", "CONFIDENCE") and _ends_with_call_of_total(read[:-1]):
        word = read[-1]
    if word is None:
        return None
    message = f"{quoted(word)} is a keyword, so a column of that name needs backticks"
    return Mistake(extent(word), message, f"write it with its backticks: `{word}`")


def _measure_as_call(read: Sequence[Token], found: Token | None) -> Mistake | None:
    """A word has been taken for a name, but bounds, a subject or a comparison follow it."""
    if found is None or found.type not in _AFTER_A_MEASURE:
        return None
    if len(read) == 1 and read[0].type == "NAME" and read[0].lower() in MEASURE_WORDS:
        word = read[0]
    else:
        opened = [place for place in range(-min(len(read), 6), 0) if read[place].type == "_LPAR"]
        if not opened or opened[-1] == -len(read) or read[opened[-1] - 1].type != "NAME":
            return None
        word = read[opened[-1] - 1]
        if read[-1].type not in ("_LPAR", "RPAR", "DOTS") and found.type != "PERCENT":
            return None
    if (name := word.lower()) in MEASURE_WORDS:
        message = f"`{name}` takes its bounds in brackets, and then its subject"
        advice = f"it looks like {MEASURE_EXAMPLES[name]}; {_bounds_help(name)}"
        return Mistake(extent(found), message, advice)
    if guess := _OTHER_WORDS.get(name) or closest(name, (*MEASURE_WORDS, "size", "span")):
        return Mistake(extent(word), f"unknown word {quoted(word)}", f"did you mean `{guess}`?")
    return None


def _ends_with_call_of_total(read: Sequence[Token]) -> bool:
    """`total(120)`, which has been taken for a call since no subject came next."""
    types = [token.type for token in read[-4:]]
    return types == ["NAME", "_LPAR", "INT", "RPAR"] and read[-4].lower() in ("total", "mean")


def _follows_share(read: Sequence[Token]) -> bool:
    return read[-1].type == "RPAR" and _recent_measure(read) == "share"


def _recent_measure(read: Sequence[Token]) -> str:
    return next((each.lower() for each in reversed(read[-_RECENT:]) if each.type == "MEASURE"), "")


def _is_in_condition(read: Sequence[Token]) -> bool:
    closed = 0
    for token in reversed(read):
        if token.type == "WHERE" and not closed:
            return True
        if token.type == "RBRACE":
            closed += 1
        elif token.type == "LBRACE" and closed:
            closed -= 1
    return False


def _in_condition(
    read: Sequence[Token], found: Token | None, expected: Set[str]
) -> tuple[str, str] | None:
    if found is None or not _is_in_condition(read):
        return None
    advice = next((text for form, text in _IN_A_CONDITION.items() if re.fullmatch(form, found)), "")
    last = read[-1]
    if "MISSING" in expected:
        return "`missing`", "write `is missing` or `is not missing`; to compare, write `==`"
    if "IS" in expected:
        if found.type in ("RBRACE", "RPAR", "_AND", "_OR"):
            advice = f"say what it must be, as in {{where {last[:40]} == true}}"
        return "a comparison", advice or _BACKTICKS
    if "COMPARISON" in expected:
        return "a comparison", advice or _CONDITION_HELP
    if last.type == "IN":
        return "`{`", 'a list of values is written with braces: `town in {"Lyon", "Nice"}`'
    if expected == {"IN"}:
        return "`in`", "write `not in {...}`, `is not missing` or `!=`"
    if "COLUMN" in expected:
        if "TRUE" not in expected:
            return "a column", advice or "one side is a column, written bare or in backticks"
        return "a condition" if "NOT" in expected else "a value", advice or _CONDITION_HELP
    if "TRUE" in expected:
        return "a value", advice or _TEXT_HELP
    if "_COMMA" in expected:
        return "`,` or `}`", advice or "separate values with commas"
    if found.type == "COMPARISON":
        advice = "compare two things at a time: `age >= 18 and age <= 65`"
    elif found.type == "INT" and found.startswith("-"):
        advice = 'a date goes in double quotes: "2024-03-01"; there is no arithmetic'
    elif found == ",":
        advice = "`where` runs to the closing brace; join conditions with `and`"
        advice += f"; {_NUMBER_HELP}" * (last.type == "INT")
    elif last.type == "NAME":
        advice = advice or _TEXT_HELP
    closer = "`)`" if "RPAR" in expected else "`}`"
    return f"`and`, `or` or {closer}", advice


def _in_loop(
    read: Sequence[Token], found: Token | None, expected: Set[str]
) -> tuple[str, str] | None:
    types = [token.type for token in read[:_RECENT]]
    if "FOR" not in types or (types == ["FOR"] and found == ":"):
        return None
    if found is not None and found.type == "FOR":
        return "a formula", "loops do not nest; give several columns: `for each g by ward, shift:`"
    if "_COLON" in types[types.index("FOR") :]:
        is_named = found == ":" and read[-1].type == "NAME"
        return ("`(`", "a statement's name stands before `for`") if is_named else None
    if "RBRACE" in expected or "STRING" in expected:
        return None
    if "_COLON" in expected and found is not None and found.type in ("NAME", "STRAY"):
        if found.lower() != "where":
            return "`:`", f"separate columns with commas; {_BACKTICKS}"
        return "`:`", "to choose the rows, write `for each g by ward in {where age >= 65}:`"
    marks = {"EACH": "`each`", "BY": "`by`", "_COLON": "`:`", "COLUMN": "a column", "ALL": "a set"}
    return next((words for mark, words in marks.items() if mark in expected), "a name"), LOOP_HELP


def _in_measure(
    read: Sequence[Token], found: Token | None, expected: Set[str]
) -> tuple[str, str] | None:
    if read[-1].type == "IN" and "INT" in expected:
        advice = (
            "`in` takes one cluster's number or quoted name; write a statement for each cluster"
        )
        return "a cluster", advice
    if not (word := _recent_measure(read)):
        return None
    if "COLUMN" in expected:
        subject = "a set" if word == "share" else "a column"
        if found is not None and found.type == "STRING" and word != "share":
            return subject, f"a column is written bare or in backticks: `{found[1:-1][:40]}`"
        if found is not None and found.type == "INT" and word != "share":
            return subject, f"a column whose name is a number goes in backticks: `{found[:40]}`"
        return subject, f"it looks like {MEASURE_EXAMPLES[word]}"
    opened = [token.type for token in read[-_RECENT:] if token.type in ("MEASURE", "RPAR")]
    if opened[-1] == "MEASURE":
        advice = _bounds_help(word) + f"; {_NUMBER_HELP}" * (found == ",")
        return "`)`" if "RPAR" in expected else "a number or `..`", advice
    if found is None or found.lower() == "where":
        return None
    if found.lower() in ("by", "per") and "$END" in expected:
        advice = "for each value of a column: `for each g by ward: total(..120) demand of g`"
        return "the end of the line", advice
    if word == "share" and (read[-1].lower() == "where" or found.type in ("COMPARISON", "_EQUALS")):
        return "the end of the line", f"a condition stands in braces: {MEASURE_EXAMPLES[word]}"
    if "OF" in expected and found.type in ("NAME", "STRAY", "LBRACE", "ALL"):
        return "`of`, `in` or the end of the line", f"a set follows `of`; {_BACKTICKS}"
    if found.lower() == "of" and "$END" in expected:
        return "the end of the line", "`of` comes once, before `in`, `weight` and `confidence`"
    return None


def _bounds_help(word: str) -> str:
    low, high = ("30%", "60%") if word == "share" else ("6.5", "1200")
    return (
        f"`{word}(..{high})` is at most {high}, `{word}({low}..)` is at least {low}, "
        f"and `{word}({low}..{high})` is both"
    )


def _in_header(
    read: Sequence[Token], found: Token | None, expected: Set[str]
) -> tuple[str, str] | None:
    if read[0].type == "NAMES":
        wanted = "a name in double quotes" if "STRING" in expected else "`,`"
        example = '`names "refunds", "delivery", "spam" = 11`'
        return "a cluster's number" if "INT" in expected else wanted, f"it looks like {example}"
    is_range = read[-1].type == "DOTS" or (found is not None and found.startswith(("..", "-")))
    if read[0].type == "CLUSTERS" and (is_range or (found is not None and found.type == "NAME")):
        wanted = "a whole number" if "INT" in expected else "the end of the line"
        return wanted, "write `clusters 10`, `clusters 5..30` or `clusters auto`"
    return None


def _out_of_place(
    read: Sequence[Token], found: Token | None, expected: Set[str]
) -> tuple[str, str] | None:
    if found is None:
        return None
    wanted = "the end of the line" if "$END" in expected else "`,` or a closing bracket"
    if found.lower() == "where" and "RBRACE" not in expected:
        wanted = "`{`" if "LBRACE" in expected else wanted
        return wanted, "`where` stands inside a set's braces: `{seniors where age >= 80}`"
    if read[-1].lower() == "where" and found.type in ("NAME", "COLUMN"):
        return wanted, "`where` stands inside a set's braces: `{where age >= 65}`"
    if found.type == "FOR" and "NAME" not in expected:
        return wanted, f"it opens the statement: {LOOP_HELP}"
    if found.type == "COLUMN" and "LBRACE" in expected:
        return "a set", "a column selects rows through a condition: `{where age >= 65}`"
    return None
