"""Reads the ids that `dclkc compile --ids` is given."""

from pathlib import Path

from dclk.data.tables import read_table
from dclk_grammar.source import decode, normalise
from dclk_runtime.errors import DclkError
from dclk_runtime.files import PathLike, reporting


def read_ids(path: PathLike, column: str | None) -> list[str]:
    """One id from each line, or from each row of a table's column."""
    with reporting("read", path):
        content = Path(path).read_bytes()
    if column:
        return read_table(content, path).ids(column)
    ids = [line.strip() for line in normalise(decode(content)).rstrip().split("\n")]
    if "" in ids:
        raise DclkError(f"{path}:{ids.index('') + 1}: this line has no id; each line names one row")
    return ids
