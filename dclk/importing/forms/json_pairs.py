"""Reads JSON with lists of pairs under `ml`, `cl`, `sml` and `scl`."""

import json
import re
from collections.abc import Iterator
from typing import Any

from dclk.importing.import_job import Job, Translation
from dclk.importing.judgement_source import Judgements
from dclk.importing.settings import CANNOT, MUST
from dclk.importing.words import fold
from dclk_grammar.diagnostics import quoted
from dclk_runtime.errors import counted

_HARD = {"ml": MUST, "mustlink": MUST, "cl": CANNOT, "cannotlink": CANNOT}
_SOFT = {"sml": MUST, "scl": CANNOT}
_KINDS = _HARD | _SOFT
_EXAMPLE = 'write it as `{"ml": [[9, 25]], "cl": [[8, 30]], "sml": [[1, 4]], "sml_proba": [0.8]}`'
_START = re.compile(r"[^\s,:]")

Lists = dict[str, tuple[int, list[tuple[int, Any]]]]  # a key's line, and its items after theirs


class _Number(str):
    """A number as the file spells it."""


_DECODER = json.JSONDecoder(parse_int=_Number, parse_float=_Number, parse_constant=_Number)
_SKIMMER = json.JSONDecoder(parse_int=len, parse_float=len)  # quick, with any number of digits


def read_json(job: Job) -> Translation:
    judgements = Judgements(job)
    by = "row"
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
    return judgements.translate("json", by)


def _chances(job: Job, lists: Lists, key: str) -> list[str]:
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


def _lists(job: Job) -> Lists:
    """Those under the known keys."""
    try:
        if not isinstance(json.loads(job.text, parse_int=len, parse_float=len), dict):
            raise job.refusal("is JSON, but not an object with lists of pairs", _EXAMPLE)
    except json.JSONDecodeError as error:
        job.error(error.lineno, f"this is not JSON: {error.msg}, at column {error.colno}", _EXAMPLE)
        job.deliver()
    except RecursionError:
        raise job.refusal("is nested too deeply", _EXAMPLE) from None
    lists: Lists = {}
    ignored = []
    members = _members(job.text, job.text.index("{"), _SKIMMER)
    for (line, _, name), (_, start, value) in zip(members, members, strict=True):
        key = fold(name)
        if key.removesuffix("proba") not in _KINDS:
            ignored.append((line, name))
        elif key in lists or not isinstance(value, list):
            fault = "is given twice" if key in lists else "is not a list"
            job.error(line, f"{quoted(name)} {fault}", _EXAMPLE, name)
        else:
            lists[key] = line, [(at, item) for at, _, item in _members(job.text, start, _DECODER)]
    for line, name in ignored:
        tell = job.warn if lists else job.error
        tell(line, f"the key {quoted(name)} is unknown, and is not read", _EXAMPLE, name)
    return lists


def _members(text: str, opening: int, decoder: json.JSONDecoder) -> Iterator[tuple[int, int, Any]]:
    """The line, offset and value of a list's items, or of an object's keys and values by turns.

    The text is valid JSON. `json.loads` tells no value's line, and hides a key that comes twice.
    """
    line = 1
    counted_to = 0
    stop = opening + 1
    while (found := _START.search(text, stop)) and found[0] not in "]}":
        start = found.start()
        line += text.count("\n", counted_to, start)
        counted_to = start
        value, stop = decoder.raw_decode(text, start)
        yield line, start, value
