"""Writes a table in the format that the file's name asks for."""

from pathlib import Path

import pyarrow as pa

from dclk.data.provenance import FileKind
from dclk.data.results.workbook import sheet_cells, write_workbook
from dclk.data.writing import write_csv
from dclk_runtime.errors import DclkError
from dclk_runtime.files import PathLike

_OTHER_WORKBOOKS = (".xls", ".xlsm", ".xlsb", ".ods")


def names_workbook(path: PathLike) -> bool:
    return Path(path).suffix.lower() == ".xlsx"


def write_table(path: PathLike, table: pa.Table, kind: FileKind) -> None:
    """A workbook if the name ends in `.xlsx`, and otherwise CSV. `kind` must have a sheet."""
    if (suffix := Path(path).suffix.lower()) in _OTHER_WORKBOOKS:
        raise DclkError(
            f"cannot write {path}: dclk writes no {suffix} files\nhelp: name it .xlsx or .csv"
        )
    if names_workbook(path):
        write_workbook(path, table.column_names, list(map(sheet_cells, table.columns)), kind)
    else:
        write_csv(path, table.column_names, [column.combine_chunks() for column in table.columns])
