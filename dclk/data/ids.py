"""Reads the ids that `dclkc compile --ids` is given."""

from pathlib import Path

from dclk.data.tables import read_table
from dclk_compiler.pipeline import read_source
from dclk_grammar.source import normalise
from dclk_runtime.errors import DclkError
from dclk_runtime.files import PathLike, reporting


def read_ids(path: PathLike, column: str | None) -> list[str]:
    """One id from each line, or from each row of a table's column."""
    if column:
        with reporting("read", path):
            return read_table(Path(path).read_bytes(), path).ids(column)
    ids = [line.strip() for line in normalise(read_source(path)).rstrip().split("\n")]
    if "" in ids:
        raise DclkError(f"{path}:{ids.index('') + 1}: this line has no id; each line names one row")
    return ids
