"""Reads the ids that --ids gives."""

from dataclasses import replace

from dclk.data.cells import read_text
from dclk.data.formats.content import is_workbook_file
from dclk.data.formats.opening import open_table
from dclk.data.options import Options
from dclk_runtime.errors import DclkError
from dclk_runtime.files import PathLike


def read_ids(path: PathLike, column: str | None, options: Options | None = None) -> list[str]:
    """One id from each line, or from each row of a table's column."""
    options = options or Options()
    if column:
        table = open_table(path, replace(options, id_column=column))
        return table.ids(table.place(column))
    if is_workbook_file(path):
        table = open_table(
            path, replace(options, header=False) if options.header is None else options
        )
        if len(table.names) > 1:
            raise DclkError(
                f"{table.title} has {len(table.names)} columns\nhelp: name that of the ids with "
                "--id-column"
            )
        return table.ids(0)
    ids = [line.strip() for line in read_text(path, encoding=options.encoding).rstrip().split("\n")]
    if "" in ids:
        raise DclkError(f"{path}:{ids.index('') + 1}: this line has no id; each line names one row")
    return ids
