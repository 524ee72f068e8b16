"""Reads the small files beside the data, as text: judgements, labels and answers."""

from collections.abc import Sequence
from dataclasses import dataclass

import pyarrow.compute as pc

from dclk.core.layout import Layout
from dclk.data.formats.content import as_utf8, read_bytes
from dclk.data.formats.delimited import Body
from dclk.data.names import find_columns
from dclk.data.options import Options
from dclk.data.reading import open_table
from dclk_compiler import limits
from dclk_runtime.files import PathLike


@dataclass(frozen=True, eq=False)
class Cells:
    path: PathLike
    rows: list[list[str]]  # equally long, with no spaces around a cell; the header too, if any
    lines: list[int]  # on which each row starts, from 1
    delimiter: str

    def column(self, name: str) -> int:
        """Its place in the first row."""
        return find_columns([name], self.rows[0], self.path)[0]


def read_text(path: PathLike, *, encoding: str | None = None) -> str:
    """A text file, perhaps gzipped, with `\\n` as its line break."""
    text = as_utf8(read_bytes(path, most=limits.MAX_FILE_BYTES), path, encoding).decode()
    return text.replace("\r\n", "\n").replace("\r", "\n")


def read_cells(
    path: PathLike,
    *,
    delimiter: str | None = None,
    encoding: str | None = None,
    skip_lines: int | None = None,
) -> Cells:
    """Every record that is not blank, without the titles above the table. Short ones are padded.

    `skip_lines=0` takes no line for a title.
    """
    content = read_bytes(path, most=limits.MAX_FILE_BYTES)
    options = Options(delimiter=delimiter, encoding=encoding, skip_lines=skip_lines)
    return parse_cells(content, path, options)


def parse_cells(content: bytes, path: PathLike, options: Options) -> Cells:
    body = Body(content, path, options)
    grid = body.texts(body.dialect.records[0])
    grid = grid.without(grid.blank)
    columns = [pc.utf8_trim_whitespace(column).to_pylist() for column in grid.table.columns]
    rows = list(map(list, zip(*columns, strict=True)))
    return Cells(path, rows, grid.lines.tolist(), body.dialect.delimiter)


def read_columns(
    path: PathLike,
    names: Sequence[str],
    *,
    header: bool | None = None,
    delimiter: str | None = None,
    encoding: str | None = None,
    skip_lines: int | None = None,
    layout: Layout | None = None,
) -> dict[str, list[str]]:
    """Some columns of a CSV or Parquet file as text, with the rows that `read_data` finds there.

    Each of `names` may be a list, `a,b`. A model's `layout` tells whether empty lines are rows.
    """
    options = Options(
        ignore_columns=names,
        header=header,
        delimiter=delimiter,
        encoding=encoding,
        skip_lines=skip_lines,
        layout=layout,
    )
    table = open_table(path, options)
    return {table.names[place]: table.text(place).to_pylist() for place in table.find(names)}
