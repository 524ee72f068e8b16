"""Reads JSON with lists of pairs under `ml`, `cl`, `sml` and `scl`."""

import json
import re
from collections.abc import Iterator
from typing import Any

from dclk.importing.import_job import Body, Job
from dclk.importing.judgement_source import Judgements
from dclk.importing.settings import CANNOT, MUST
from dclk.importing.words import folded
from dclk_grammar.diagnostics import quoted
from dclk_runtime.errors import counted

_HARD = {"ml": MUST, "mustlink": MUST, "cl": CANNOT, "cannotlink": CANNOT}
_SOFT = {"sml": MUST, "scl": CANNOT}
_KINDS = _HARD | _SOFT
_EXAMPLE = 'write it as `{"ml": [[9, 25]], "cl": [[8, 30]], "sml": [[1, 4]], "sml_proba": [0.8]}`'
_GAP = re.compile(r"[\s,:]*")

Item = tuple[int, Any]  # a value, after its line


class _Number(str):
    """A number as the file spells it."""


_DECODER = json.JSONDecoder(parse_int=_Number, parse_float=_Number, parse_constant=_Number)


def read_document(job: Job) -> Body:
    judgements, by = Judgements(job), "row"
    lists = _lists(job)
    for key, (line, pairs) in lists.items():
        if key not in _KINDS:
            if key.removesuffix("proba") not in lists and pairs:
                job.error(line, "these probabilities have no list of pairs", _EXAMPLE)
            continue
        chances = _chances(job, lists, key)
        for (at, pair), chance in zip(pairs, chances, strict=False):
            if not (
                type(pair) is list and len(pair) == 2 and all(isinstance(p, str) for p in pair)
            ):
                found = quoted(json.dumps(pair).replace('"', ""))
                job.error(at, f"{found} is not a pair", "a pair is two rows or two ids: `[9, 25]`")
                continue
            by = "id" if str in map(type, pair) else by
            judgements.add(at, _KINDS[key], pair, confidence=chance)
    return judgements.body("json", by)


def _chances(job: Job, lists: dict[str, tuple[int, list[Item]]], key: str) -> list[str]:
    """A cell for each pair of this list, empty where it has no probability."""
    line, pairs = lists[key]
    if f"{key}proba" not in lists:
        if key in _SOFT and pairs and job.settings.confidence is None:
            advice = f"add `{key}_proba`, or give all pairs one with --confidence"
            job.error(line, f"`{key}` is soft, but has no probabilities", advice, key)
        return [""] * len(pairs)
    line, chances = lists[f"{key}proba"]
    if len(chances) != len(pairs):
        found = f"`{key}_proba` has {counted(len(chances), 'value')}"
        message = f"{found}, but `{key}` has {counted(len(pairs), 'pair')}"
        job.error(line, message, "give one for each pair", f"{key}_proba")
    return [
        value if value and isinstance(value, str) else json.dumps(value) for _, value in chances
    ]


def _lists(job: Job) -> dict[str, tuple[int, list[Item]]]:
    """The known keys, each with its line and its items."""
    try:
        if not isinstance(json.loads(job.text, parse_int=len, parse_float=len), dict):
            raise job.refusal("is JSON, but not an object with lists of pairs", _EXAMPLE)
    except json.JSONDecodeError as error:
        job.error(error.lineno, f"this is not JSON: {error.msg}, at column {error.colno}", _EXAMPLE)
        job.deliver()
    except RecursionError:
        raise job.refusal("is nested too deeply", _EXAMPLE) from None
    lists: dict[str, tuple[int, list[Item]]] = {}
    cursor, ignored = _Cursor(job.text), []
    for line, name in cursor.members():
        key = folded(name)
        if key.removesuffix("proba") not in _KINDS:
            ignored.append((line, name))
            cursor.value()
        elif key in lists or cursor.peek() != "[":
            fault = "is given twice" if key in lists else "is not a list"
            job.error(line, f"{quoted(name)} {fault}", _EXAMPLE, name)
            cursor.value()
        else:
            lists[key] = line, list(cursor.members())
    for line, name in ignored:
        tell = job.warn if lists else job.error
        tell(line, f"the key {quoted(name)} is unknown, and is not read", _EXAMPLE, name)
    return lists


class _Cursor:
    """Walks JSON that is known to be valid. The library's parser does not tell a value's line."""

    def __init__(self, text: str) -> None:
        self._text, self._at, self._line = text, 0, 1

    def peek(self) -> str:
        gap = _GAP.match(self._text, self._at)
        assert gap
        self._move(gap.end())
        return self._text[self._at]

    def value(self) -> Item:
        self.peek()
        line = self._line
        value, stop = _DECODER.raw_decode(self._text, self._at)
        self._move(stop)
        return line, value

    def members(self) -> Iterator[Item]:
        """A list's items, or an object's keys. The caller reads each key's value."""
        self.peek()
        self._at += 1
        while self.peek() not in "]}":
            yield self.value()
        self._at += 1

    def _move(self, to: int) -> None:
        self._line += self._text.count("\n", self._at, to)
        self._at = to
