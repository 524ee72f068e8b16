"""Opens a file of labels as a table. No flag says where its rows start, so no advice names one."""

import re
from dataclasses import replace

from dclk.data.columns.result_columns import ID_PROPERTY
from dclk.data.formats.columnar import PARQUET, read_parquet
from dclk.data.formats.content import is_workbook
from dclk.data.formats.csv_table import read_sheet
from dclk.data.formats.delimited import Body
from dclk.data.formats.workbooks.book import Book
from dclk.data.formats.workbooks.sheet_table import read_table
from dclk.data.options import Options
from dclk.data.provenance import LABELS
from dclk.data.tables import Table
from dclk_runtime.errors import DclkError
from dclk_runtime.files import PathLike

CLUSTER_NAMES = ("cluster", "label")

_SLIP = re.compile(r"^#[A-Z]|\s\d+$")  # a label such as `#VALUE!` or `about 3` is no header
_OPTIONS = Options(columns=CLUSTER_NAMES)


def open_labels(content: bytes, path: PathLike, encoding: str | None) -> tuple[Table, str | None]:
    """The table, and the name of its id column if the file itself says that."""
    if content.startswith(PARQUET):
        return read_parquet(content, path), None
    try:
        if is_workbook(content):
            book = Book(content, path)
            own = LABELS.sheet if LABELS.sheet in book.sheet_names else None
            return read_table(book.sheet(own), _OPTIONS), book.custom_property(ID_PROPERTY)
        body = Body(content, path, Options(encoding=encoding))
        first = body.dialect.records[0]
        is_slip = first.reach == 1 and _SLIP.search(first.cells[0])
        return read_sheet(
            body, replace(_OPTIONS, header=False if is_slip else None), typed=False
        ), None
    except DclkError as error:
        cause, _, advice = str(error).partition("\nhelp:")
        if "--sheet" in advice:
            advice = f"name the sheet that has the labels {LABELS.sheet!r}"
        elif any(flag in advice for flag in ("--header", "--skip-lines", "--delimiter")):
            advice = (
                "start the file with a header that has a column `cluster`, and leave only rows "
                "below it"
            )
        else:
            raise
        raise DclkError(f"{cause}\nhelp: {advice}") from None
