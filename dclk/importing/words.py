"""What people and tools write in cells and headers, and how text is written in source."""

import json
from functools import lru_cache

from dclk.data.numbers import number
from dclk.importing.settings import CANNOT, MUST

_NOT = ("!", "~", "\u00ac")

_TAGS = {
    **dict.fromkeys(("ml", "must", "mustlink", "same", "together", "similar", "match"), MUST),
    **dict.fromkeys(("cl", "cannot", "cannotlink", "different", "diff", "apart"), CANNOT),
    **dict.fromkeys(("notsame", "dissimilar", "nomatch"), CANNOT),
}
_ANSWERS = {
    **_TAGS,
    **dict.fromkeys(("yes", "y", "true", "t", "s"), MUST),
    **dict.fromkeys(("no", "n", "false", "f", "d"), CANNOT),
}
UNANSWERED = {"", "unsure", "notsure", "skip", "skipped", "unknown", "dontknow", "maybe", "na"}

LABEL_NAMES = ("label", "labels", "class", "category", "cluster", "target", "y")
RELATION_NAMES = (
    *("answer", "relation", "relationship", "constraint", "constrainttype", "link", "linktype"),
    *("judgement", "judgment", "sign", "same", "type", "kind", "label", "value"),
)
CONFIDENCE_NAMES = ("confidence", "conf", "probability", "proba", "prob", "p")
WEIGHT_NAMES = ("weight", "w")
_REMARKS = ("note", "remark", "comment", "reason", "annotator", "checked")


def fold(cell: str) -> str:
    """Without letter case, spaces and punctuation: `Must-Link` is `mustlink`."""
    return "".join(filter(str.isalnum, cell.casefold()))


def is_label_name(name: str) -> bool:
    """Whether a column of this name can only hold classes. A `y` may be a coordinate."""
    return fold(name) in LABEL_NAMES and fold(name) != "y"


def is_remark(name: str) -> bool:
    """Whether a column of this name is for people to read, and says nothing about the rows."""
    return fold(name).removesuffix("s") in _REMARKS


@lru_cache(maxsize=1024)
def tag(cell: str) -> str | None:
    return None if cell.startswith(_NOT) else _TAGS.get(fold(cell))


@lru_cache(maxsize=1024)
def answer(cell: str) -> str | None:
    """A kind of pair, an empty string for no answer, or None for what cannot be read."""
    if (value := number(cell)) is not None:
        return {1.0: MUST, 0.0: CANNOT, -1.0: CANNOT}.get(value)
    word = fold(cell)
    if "?" in cell or (word in UNANSWERED and (word or not cell.strip("-_. "))):
        return ""
    return None if cell.startswith(_NOT) else _ANSWERS.get(word)


def asks(name: str) -> str | None:
    """The kind that a yes means under this heading, such as `is_duplicate` or `cannot link`."""
    name = fold(name).removeprefix("is")
    return MUST if name in ("duplicate", "samecluster", "sameclass") else _TAGS.get(name)


def literal(text: str) -> str:
    """A string of the language, on one line whatever it holds. It is safe in a comment too."""
    visible = text.isprintable() and "\ufffd" not in text
    return json.dumps(text, ensure_ascii=not visible)
