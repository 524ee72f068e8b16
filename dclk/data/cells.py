"""Reads a file, or some columns of a table, as text."""

from collections.abc import Sequence

from dclk.core.layout import Layout
from dclk.data.formats.content import as_utf8, read_bytes
from dclk.data.formats.opening import open_table
from dclk.data.options import Options
from dclk_compiler import limits
from dclk_grammar.source import normalise
from dclk_runtime.files import PathLike


def read_text(path: PathLike, *, encoding: str | None = None) -> str:
    """A text file, perhaps gzipped, with `\\n` as its line break."""
    content = read_bytes(path, most=limits.MAX_FILE_BYTES)
    return normalise(as_utf8(content, path, encoding).decode())


def read_columns(
    path: PathLike,
    names: Sequence[str],
    *,
    header: bool | None = None,
    delimiter: str | None = None,
    encoding: str | None = None,
    skip_lines: int | None = None,
    sheet: str | None = None,
    layout: Layout | None = None,
) -> dict[str, list[str]]:
    """Some columns of a table as text, with the rows that `read_data` finds there.

    Each of `names` may be a list, `a,b`. A model's `layout` tells whether empty lines are rows.
    """
    options = Options(
        ignore_columns=names,
        header=header,
        delimiter=delimiter,
        encoding=encoding,
        skip_lines=skip_lines,
        sheet=sheet,
        layout=layout,
    )
    table = open_table(path, options)
    return {table.names[place]: table.cells(place) for place in table.find(names)}
