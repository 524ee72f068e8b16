"""Writes the descriptions to a file, and knows that file again while no one has worked on it."""

import csv
import zlib
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

import pyarrow as pa

from dclk.data.provenance import FileKind
from dclk.data.results.saving import names_workbook, write_table
from dclk.data.writing import unguard

_HEADER = "cluster,name,size,summary,exemplars,rule,precision,recall,checksum\n"


def save_descriptions(path: Path, table: pa.Table, kind: FileKind) -> None:
    """CSV gets a `checksum` of each row's texts, since a corrected name changes no form."""
    exemplars = [", ".join(map(str, rows)) for rows in table["exemplars"].to_pylist()]
    table = table.set_column(table.column_names.index("exemplars"), "exemplars", [exemplars])
    if not names_workbook(path):
        table = table.append_column("checksum", [list(map(_checksum, table.to_pylist()))])
    write_table(path, table, kind)


def is_untouched(path: Path) -> bool:
    with suppress(UnicodeError, csv.Error), path.open(encoding="utf-8", newline="") as file:
        if file.readline(len(_HEADER)) != _HEADER:
            return False
        names = _HEADER.rstrip().split(",")
        rows = list(csv.reader(file))
        if all(len(row) == len(names) for row in rows):
            read = (dict(zip(names, map(unguard, row), strict=True)) for row in rows)
            return all(row["checksum"] == _checksum(row) for row in read)
    return False


def _checksum(row: Mapping[str, str | None]) -> str:
    """A letter leads it, or a spreadsheet would take some for numbers."""
    texts = "\n".join(row[name] or "" for name in ("name", "summary", "exemplars", "rule"))
    return f"c{zlib.crc32(texts.encode()):08x}"
