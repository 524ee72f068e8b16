"""Writes CSV in which no text can become a formula when a spreadsheet opens it."""

import re
from collections.abc import Iterable, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dclk.data.numbers import PLAIN
from dclk_runtime.errors import DclkError
from dclk_runtime.files import PathLike, write_atomically

_SIGNS = "=+@\uff1d\uff0b\uff0d\uff20-"  # and their full-width forms
# Where the list separator is a semicolon or a tab, a spreadsheet starts a cell after those too.
_START = r"(?:^|(?<=[;\t\r\n]))"
_FORMULA = rf"(?=['\"\s]*+[{_SIGNS}])"
_CONTROL = r"(?=['\s]*?[\t\r])"
_RISKY = re.compile(f"{_START}{_FORMULA}|^{_CONTROL}")
_GUARDED = re.compile(f"{_START}'{_FORMULA}|^'{_CONTROL}")


def guard(cell: str) -> str:
    """An apostrophe before all that could start a formula.

    >>> guard("=1+1"), guard("-5"), guard("'@me")
    ("'=1+1", '-5', "''@me")
    """
    return cell if PLAIN.fullmatch(cell) and "," not in cell else _RISKY.sub("'", cell)


def unguard(cell: str) -> str:
    """The text that `write_csv` was given."""
    return _GUARDED.sub("", cell) if "'" in cell else cell


def write_csv(path: PathLike, header: Sequence[str], columns: Sequence[Iterable[object]]) -> None:
    """Comma-separated UTF-8. A column is a list, range or array of numbers or of text.

    A float is written with all the digits that its type needs, and None as an empty cell.
    """
    try:
        names = _cells(list(header)).to_pylist()
        cells = [_cells(column) for _, column in zip(header, columns, strict=True)]
    except UnicodeError as error:
        raise DclkError(f"cannot write {path}: {error}") from None
    lines = _join(_join(*cells, ","), "", "\n")
    size = pc.sum(pc.binary_length(lines)).as_py()
    body = lines.buffers()[2][:size] if size else b""
    write_atomically(path, b"".join([",".join(names).encode(), b"\n", body]))


def _join(*parts: pa.Array | str) -> pa.Array:
    """Row by row. The last part goes between the others."""
    return pc.binary_join_element_wise(
        *(pa.scalar(part, pa.large_string()) if isinstance(part, str) else part for part in parts)
    )


def _cells(column: Iterable[object]) -> pa.Array:
    if isinstance(column, range):
        column = np.arange(column.start, column.stop, column.step)
    values = pa.array(column)
    cells = values.cast(pa.large_string()).fill_null("")
    if pa.types.is_integer(values.type) or pa.types.is_floating(values.type):
        return cells
    risky = pc.match_substring_regex(cells, f"(^|[;\n])[^0-9A-Za-z]*[{_SIGNS}]|[\t\r]")
    guarded = pa.array(map(guard, cells.filter(risky).to_pylist()), cells.type)
    cells = pc.replace_with_mask(cells, risky, guarded)
    if not pc.any(special := pc.match_substring_regex(cells, '[",;\t\r\n]')).as_py():
        return cells
    return pc.if_else(special, _join('"', pc.replace_substring(cells, '"', '""'), '"', ""), cells)
