"""Row ids: the names by which constraints may point at rows."""

from collections.abc import Iterable

from dclk_runtime.errors import DclkError


def index_ids(ids: Iterable[object]) -> dict[str, int]:
    """Each id, as text, with its row."""
    if isinstance(ids, str | bytes) or not isinstance(ids, Iterable):
        raise DclkError(f"ids must be a sequence with one id for each row, not {ids!r}")
    rows: dict[str, int] = {}
    for row, name in enumerate(map(str, ids)):
        if rows.setdefault(name, row) != row:
            raise DclkError(f"the id {name!r} names both row {rows[name]} and row {row}")
    if not rows:
        raise DclkError("the list of ids is empty")
    return rows
