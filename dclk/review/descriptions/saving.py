"""Writes the descriptions to a file."""

import filecmp
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import pyarrow as pa

from dclk.data.provenance import FileKind, check_replaceable
from dclk.data.results.saving import write_table


def save_descriptions(path: Path, table: pa.Table, kind: FileKind, *, force: bool) -> None:
    """A corrected name leaves no trace in CSV, so only a copy of these very ones is dclk's own."""
    exemplars = [", ".join(map(str, rows)) for rows in table["exemplars"].to_pylist()]
    table = table.set_column(table.column_names.index("exemplars"), "exemplars", [exemplars])
    if not force:
        check_replaceable(path, replace(kind, is_untouched=partial(_holds, table, kind)))
    write_table(path, table, kind)


def _holds(table: pa.Table, kind: FileKind, path: Path) -> bool:
    with TemporaryDirectory() as folder:
        write_table(fresh := Path(folder, "descriptions.csv"), table, kind)
        return filecmp.cmp(fresh, path, shallow=False)
