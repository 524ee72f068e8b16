"""Lets edits outlive the rows that are gone, wherever the refit does not need them."""

import json
import re
from collections.abc import Collection
from contextlib import suppress

_ID = r'"(?:[^"\\\n]|\\.)*+"'
HOLDS = "  # holds already"  # ends a move or an answer that asks for no change
_NEEDLESS = re.compile(rf"^(?:move|answer): .*{HOLDS}$|^keep: In\(.*, \d+\)$", re.M)
_LISTING = re.compile(
    rf"^((?:keep|merge): In\(|group (?:present|cluster\d+) = )\{{((?:{_ID}(?:, )?)++)\}}", re.M
)
_LOCK = re.compile(
    rf"^lock: In\(\{{?((?:{_ID}(?:, )?)++)\}}?, (\d+)\)\nlock: size\(\d+\) present in \2$", re.M
)


def without_gone_rows(text: str, ids: Collection[str]) -> str:
    """Each line keeps its place. An edit that would change something is left to be refused."""

    def is_present(literal: str) -> bool:
        if "\\" not in literal:
            return literal[1:-1] in ids
        with suppress(ValueError):  # a bad escape is for the compiler to report
            return json.loads(literal) in ids
        return True

    def present(listing: str) -> list[str]:
        return list(filter(is_present, re.findall(_ID, listing)))

    def cut_needless(found: re.Match[str]) -> str:
        return found[0] if all(map(is_present, re.findall(_ID, found[0]))) else ""

    def cut_listing(found: re.Match[str]) -> str:
        rows = present(found[2])
        if found[1] == "group present = " and len(set(rows)) == len(ids):
            return f"{found[1]}all"  # which takes no time to parse, nor room in a model's file
        return f"{found[1]}{{{', '.join(rows) or found[2]}}}"

    def cut_lock(found: re.Match[str]) -> str:
        if ", ".join(rows := present(found[1])) == found[1]:
            return found[0]
        pin = f"lock: In({{{', '.join(rows)}}}, {found[2]})" if rows else ""
        return f"{pin}\nlock: size({len(rows)}) present in {found[2]}"

    text = _LOCK.sub(cut_lock, _LISTING.sub(cut_listing, text))
    return _NEEDLESS.sub(cut_needless, text)
