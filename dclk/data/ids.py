"""Reads the ids that `dclkc compile --ids` is given."""

from pathlib import Path

from dclk.data.reading import read_bytes
from dclk.data.tables import read_table
from dclk_compiler import limits
from dclk_grammar.source import decode, normalise
from dclk_runtime.errors import DclkError
from dclk_runtime.files import PathLike, reporting


def read_ids(path: PathLike, column: str | None) -> list[str]:
    """One id from each line, or from each row of a table's column."""
    if column:
        return read_table(read_bytes(path), path).ids(column)
    with reporting("read", path), Path(path).open("rb") as file:
        content = file.read(limits.MAX_FILE_BYTES + 1)
    if len(content) > limits.MAX_FILE_BYTES:
        raise DclkError(f"{path} has over {limits.MAX_FILE_BYTES:,} bytes, too many for ids")
    if "\0" in (text := decode(content)):
        raise DclkError(f"{path} is not text; it must hold one id on each line")
    ids = [line.strip() for line in normalise(text).rstrip().split("\n")]
    if "" in ids:
        raise DclkError(f"{path}:{ids.index('') + 1}: this line has no id; each line names one row")
    return ids
