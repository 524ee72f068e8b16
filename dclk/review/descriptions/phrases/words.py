"""Cuts a text into words, and tells which carry its meaning and which are forms of one word."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from enum import Enum, auto
from itertools import chain
from typing import NamedTuple

from dclk.review.descriptions.phrases.languages import ENGLISH, LANGUAGES, Language

NOT = "not"  # the stem of every negation

_HAN = "\u3400-\u9fff"
_HIRAGANA = "\u3041-\u309f"
_KATAKANA = "\u30a1-\u30fa\u30fc"
_UNSPACED = f"{_HAN}{_HIRAGANA}{_KATAKANA}"
_MARKS = "\u0300-\u036f\u0591-\u05c7\u064b-\u065f\u0900-\u0963\u0970-\u0e4e"  # which \w lacks
_LETTERS = rf"(?:[^\W_{_UNSPACED}]|[{_MARKS}])++"
_TOKEN = re.compile(
    rf"https?://\S++|[\w.]++@\S++|[Hh]ow (?:long|often|old|far)\b|{_LETTERS}(?:'{_LETTERS})?"
    rf"|[{_HAN}]|[{_HIRAGANA}]++|[{_KATAKANA}]++|[^\w\s'-]|\n"
)
_IS_UNSPACED = re.compile(f"[{_UNSPACED}]")
_IS_HIRAGANA = re.compile(f"[{_HIRAGANA}]")
_JAPANESE_NOT = re.compile("ない|ません|なかっ")
_SPELT_OUT = re.compile(r"(?i)\b(do|does|did) not\b")
# Before a participle a label says just "not": "card not working", but "card doesn't work".
_BEFORE_PARTICIPLE = re.compile(r"(?:is|are|was|were|has|have|had)n'?t")
_ENDING = re.compile(r"(?<=\w{3})(?:ations?|ings?|als?|ed|(?<![su])s)$")
_STEM_LETTERS = 6  # of a word in another language than English

_SPOKEN = 0.08  # the least share of the words that are a language's small ones, where it is used
_EVERYWHERE = 0.1  # the share of the texts from which on a short word is one of them


class Role(Enum):
    CONTENT = auto()
    NEGATION = auto()
    PARTICLE = auto()
    LINK = auto()
    FILLER = auto()
    BREAK = auto()  # which no phrase crosses, as with punctuation, numbers and addresses


class Word(NamedTuple):
    text: str
    role: Role
    stem: str = ""  # only of those that tell phrases apart
    may_end: bool = False  # a phrase, as "nicht" may and "not" may not


def tokens(text: str) -> list[str]:
    text = unicodedata.normalize("NFKC", text).replace("\u2019", "'")
    return _TOKEN.findall(_SPELT_OUT.sub(r"\1n't", text) if " not" in text else text)


def is_unspaced(text: str) -> bool:
    """Whether it is of a script that puts no spaces between its words."""
    return _IS_UNSPACED.match(text) is not None


def are_akin(stem: str, other: str) -> bool:
    """Whether a reader would take them for one word, as `deliver` and `delivery`."""
    shared = max(min(len(stem), len(other), _STEM_LETTERS), 4)
    return stem[:shared] == other[:shared]


def read_words(texts: Sequence[Sequence[str]]) -> dict[str, Word]:
    """What each of these texts' tokens is."""
    counts = Counter(chain.from_iterable(texts))
    languages = _languages(counts)
    roles = {} if languages else _small_words(counts, len(texts))
    for language in reversed(languages or [ENGLISH]):
        roles |= dict.fromkeys(language.breaks.split(), Role.BREAK)
        roles |= dict.fromkeys(language.fillers.split(), Role.FILLER)
        roles |= dict.fromkeys(language.links.split(), Role.LINK)
        roles |= dict.fromkeys(language.particles.split(), Role.PARTICLE)
        roles |= dict.fromkeys(language.negations.split(), Role.NEGATION)
    is_english = languages[:1] in ([], [ENGLISH])
    return {token: _word(token, roles, is_english) for token in counts}


def _languages(counts: Counter[str]) -> list[Language]:
    """The most used first. One counts only by the words that no earlier one has."""
    left: Counter[str] = Counter()
    for token, count in counts.items():
        left[token.lower()] += count * token.isalpha()
    least = _SPOKEN * left.total()
    found: list[Language] = []
    while True:
        uses = {each: sum(left[word] for word in each.words) for each in LANGUAGES}
        best = max(uses, key=uses.__getitem__)
        if uses[best] <= (least / 3 if found else least):
            return found
        found.append(best)
        for word in best.words:
            del left[word]


def _small_words(counts: Counter[str], n_texts: int) -> dict[str, Role]:
    """Those of a language that is not listed. They stay inside a phrase, as its negations must."""
    common = (token for token, count in counts.items() if count > _EVERYWHERE * n_texts)
    short = (token for token in common if len(token) <= 3 and not is_unspaced(token))
    return {token.lower(): Role.LINK for token in short}


def _word(token: str, roles: dict[str, Role], is_english: bool) -> Word:
    if _BEFORE_PARTICIPLE.fullmatch(token.lower()):
        return Word(NOT, Role.NEGATION, NOT)
    if token.lower().endswith("n't"):
        return Word(token, Role.NEGATION, NOT)
    before, _, after = token.partition("'")
    text = before if is_english else token
    lower = (after if len(after) > 2 and not is_english else before).lower()  # l'argent, card's
    if not any(map(str.isalpha, text)) or "@" in text or "://" in text:
        return Word(text, Role.BREAK)
    if _IS_HIRAGANA.match(text):
        role = Role.PARTICLE if _JAPANESE_NOT.search(text) else Role.LINK
        return Word(text, role, NOT, may_end=True) if role is Role.PARTICLE else Word(text, role)
    role = roles.get(lower, Role.FILLER if len(text) == 1 and text.isascii() else Role.CONTENT)
    if role is Role.NEGATION:
        return Word(text, role, NOT, may_end=not is_english and not is_unspaced(text))
    if role is Role.BREAK:
        return Word(text, role)
    if role in (Role.LINK, Role.FILLER):
        # In English a label leaves out "is" and "my". Elsewhere a phrase may need its articles.
        return Word(text, role if is_english or is_unspaced(text) else Role.LINK)
    if role is Role.PARTICLE:
        return Word(text, role, lower.removesuffix("s"), may_end=True)
    return Word(text, role, _english_stem(lower) if is_english else _stem(lower), may_end=True)


def _english_stem(word: str) -> str:
    """
    >>> {_english_stem(word) for word in ("charge", "charged", "charges", "charging")}
    {'charg'}
    """
    stem = _ENDING.sub("", word)
    stem = re.sub(r"(?<=\w{3})e$", "", stem)
    stem = re.sub(r"(?<=\w{2})(\w)\1$", r"\1", stem)
    return re.sub(r"(?<=\w{3})(y|ic)$", "i", stem)


def _stem(word: str) -> str:
    """Most languages change a word's end."""
    return re.sub(r"(?<=\w{4})[aeioаеиуыюя]?[sn]?$", "", word)[:_STEM_LETTERS]  # noqa: RUF001
