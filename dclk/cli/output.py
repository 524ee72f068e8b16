"""What the subcommands share: checking where results go, and laying them out."""

import argparse
import os
import stat
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, TextIO

from dclk.data.provenance import FileKind, check_replaceable
from dclk_runtime.errors import DclkError
from dclk_runtime.files import check_writable

AddParser = Callable[..., argparse.ArgumentParser]

_STANDARD_OUTPUT = Path("/dev/stdout")
_FORMATS = (".dclk", ".parquet", ".npy", ".npz", ".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")


@dataclass(frozen=True)
class Outcome:
    """A command's summary: as text for people, and as plain data for `--json`."""

    text: str
    facts: Mapping[str, Any]
    status: int = 0
    stream: TextIO | None = None  # from `summary_stream`; else standard output
    error: str = ""  # what went wrong, where there is a summary all the same


class Output(NamedTuple):
    path: Path | None  # None if it was not asked for
    kind: FileKind


def add_force(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--force", action="store_true", help="also replace files that someone wrote or edited"
    )


def output_file(text: str) -> Path:
    """A flag's value. `-` is standard output."""
    if text.endswith(("/", os.sep)):
        raise argparse.ArgumentTypeError(f"{text} is a folder; give the name of a file")
    return _STANDARD_OUTPUT if text == "-" else Path(text)


def check_outputs(
    outputs: Sequence[Output],
    inputs: Sequence[Path | None],
    *,
    force: bool,
    formats: Sequence[str] = (),
) -> None:
    """Refuse before the work, not after it. `formats` are the suffixes that it does write."""
    taken = {_identity(path): "an input" for path in inputs if path}
    for path, kind in outputs:
        if path is None:
            continue
        if role := taken.get(identity := _identity(path)):
            raise DclkError(f"cannot write {path}: it is also {role}; choose another name")
        written = [*formats, ".xlsx"] if kind.sheet else formats
        if (suffix := path.suffix.lower()) in _FORMATS and suffix not in written:
            advice = "name it .csv or .xlsx" if kind.sheet else "give it a name of its own"
            raise DclkError(
                f"cannot write {path}: this output is not a {suffix} file\nhelp: {advice}"
            )
        taken[identity] = "another output"
        check_writable(path)
        if not force:
            check_replaceable(path, kind)


def _identity(path: Path) -> object:
    """Equal for two names of one file: through a link, or where letter case does not count."""
    with suppress(OSError):
        if (status := path.stat()).st_ino and stat.S_ISREG(status.st_mode):
            return status.st_dev, status.st_ino
    name = os.path.normcase(os.path.realpath(path))
    return name.casefold() if sys.platform == "darwin" else name


def summary_stream(*outputs: Path | None) -> TextIO:
    """Standard output, unless a result itself goes there, as with `-o /dev/stdout`."""
    return sys.stderr if any(map(is_standard_output, filter(None, outputs))) else sys.stdout


def is_standard_output(path: Path) -> bool:
    with suppress(OSError, ValueError):
        return os.path.samestat(path.stat(), os.fstat(sys.stdout.fileno()))
    return path == _STANDARD_OUTPUT


def open_clusters(text: str) -> int | str | tuple[int, int]:
    """The value of `fit --clusters`."""
    if text == "auto":
        return text
    try:
        low, *rest = map(int, text.split("..", 1))
    except ValueError:
        raise argparse.ArgumentTypeError(
            f"{text!r} is not a number, auto, or a range such as 5..30"
        ) from None
    if rest and not 1 <= low <= rest[0]:
        raise argparse.ArgumentTypeError(f"the range {text} must rise, from 1 or more")
    return (low, rest[0]) if rest else low


def fixed_clusters(text: str) -> int:
    """The value of `--clusters` in the other commands."""
    if text == "auto" or ".." in text:
        raise argparse.ArgumentTypeError(
            f"this command needs one number; only `dclkc fit` can choose, and takes {text!r}"
        )
    try:
        return int(text)
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number") from None


def seconds(text: str) -> float:
    """A flag's value."""
    with suppress(ValueError):
        if (value := float(text)) >= 0:
            return value
    raise argparse.ArgumentTypeError(f"{text!r} is not a number of seconds")


def table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> str:
    """Aligned columns. Whole numbers stand to the right, with separators."""
    cells = [list(header), *([f"{c:,}" if isinstance(c, int) else str(c) for c in r] for r in rows)]
    lines = [""] * len(cells)
    for number, column in enumerate(zip(*cells, strict=True)):
        width = max(map(len, column))
        align = str.rjust if any(isinstance(row[number], int) for row in rows) else str.ljust
        lines = [f"{line}  {align(cell, width)}" for line, cell in zip(lines, column, strict=True)]
    return "\n".join(line[2:].rstrip() for line in lines)
