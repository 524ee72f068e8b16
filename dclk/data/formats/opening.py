"""Opens a data file, recognising its format by its first bytes."""

import os

from dclk.core.matrix import Matrix
from dclk.data.formats import array_files
from dclk.data.formats.columnar import PARQUET, Frame, from_frame, is_frame, read_parquet
from dclk.data.formats.content import is_workbook, read_bytes
from dclk.data.formats.csv_table import read_sheet
from dclk.data.formats.delimited import Body
from dclk.data.formats.workbooks.book import Book
from dclk.data.formats.workbooks.sheet_table import read_table
from dclk.data.options import OF_TEXT, Options
from dclk.data.tables import FRAME, Table
from dclk_runtime.errors import DclkError
from dclk_runtime.files import PathLike


def open_table(path: PathLike, options: Options) -> Table:
    if not isinstance(table := open_data(path, options, None), Table):
        raise DclkError(f"{path} is an array and has no named columns")
    return table


def open_data(path: PathLike | Frame, options: Options, array: str | None) -> Table | Matrix:
    """A table or an array. The file's bytes are let go on return, before a matrix is made."""
    if is_frame(path):
        refuse_sheet(FRAME, options)
        return _not_text(from_frame(path), options)
    if not isinstance(path, str | os.PathLike):
        raise DclkError(f"read_data takes a path or a DataFrame, not {type(path).__name__}")
    if not array and (values := array_files.map_npy(path)) is not None:
        refuse_sheet(path, options)
        return values
    content = read_bytes(path)
    if is_workbook(content) and not array:
        return read_table(Book(content, path).sheet(options.sheet), options)
    refuse_sheet(path, options)
    if (values := array_files.decode_array(content, path, array)) is not None:
        return values
    if content.startswith(PARQUET):
        return _not_text(read_parquet(content, path), options)
    body = Body(content, path, options)
    del content  # the body has a copy
    return read_sheet(body, options)


def refuse_sheet(path: PathLike, options: Options) -> None:
    if options.sheet is not None:
        raise DclkError(f"{path} is not a workbook, so leave out --sheet")


def _not_text(table: Table, options: Options) -> Table:
    if given := options.given_flags(*OF_TEXT):
        raise DclkError(f"{table.title} is not a CSV file, so leave out {given}")
    return table
