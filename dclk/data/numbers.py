"""Numbers as people write them."""

import re

MISSING = ("", "na", "n/a", "#n/a", "nan", "-nan", "<na>", "null", "none", "?", "-", "\\n", ".")

_NUMBER = re.compile(
    r"[-+\u2212]?(?:[.,]?\d[\d.,' \u00a0\u202f\u2019]*(?:e[-+]?\d+)?|inf|infinity)", re.IGNORECASE
)


def is_number(cell: str) -> bool:
    """In any country's spelling."""
    return bool(_NUMBER.fullmatch(cell))


def is_name(cell: str) -> bool:
    return cell.lower() not in MISSING and not is_number(cell)
