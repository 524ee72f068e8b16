"""Lets edits outlive the rows that they name only in passing: typical ones, and those of a lock."""

import json
import re
from collections.abc import Collection
from contextlib import suppress

_ID = r'"(?:[^"\\\n]|\\.)*+"'
_LISTING = re.compile(
    rf"^((?:keep|merge): In\(|group (?:present|cluster\d+) = )\{{((?:{_ID}(?:, )?)++)\}}", re.M
)
_LOCK = re.compile(
    rf"^lock: In\(\{{?((?:{_ID}(?:, )?)++)\}}?, (\d+)\)\nlock: size\(\d+\) present in \2$", re.M
)


def without_gone_rows(text: str, ids: Collection[str]) -> str:
    """Each line keeps its place. A move, an answer or a whole tie is left to be refused."""

    def is_present(literal: str) -> bool:
        with suppress(ValueError):  # a bad escape is for the compiler to report
            return json.loads(literal) in ids
        return True

    def present(listing: str) -> list[str]:
        return list(filter(is_present, re.findall(_ID, listing)))

    def cut_listing(found: re.Match[str]) -> str:
        return f"{found[1]}{{{', '.join(present(found[2])) or found[2]}}}"

    def cut_lock(found: re.Match[str]) -> str:
        if ", ".join(rows := present(found[1])) == found[1]:
            return found[0]
        pin = f"lock: In({{{', '.join(rows)}}}, {found[2]})" if rows else ""
        return f"{pin}\nlock: size({len(rows)}) present in {found[2]}"

    return _LOCK.sub(cut_lock, _LISTING.sub(cut_listing, text))
