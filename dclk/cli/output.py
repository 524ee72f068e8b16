"""What the subcommands share: checking where results go, and laying them out."""

import argparse
import os
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TextIO

from dclk_runtime.errors import DclkError

AddParser = Callable[..., argparse.ArgumentParser]


@dataclass(frozen=True)
class Outcome:
    """A command's summary: as text for people, and as plain data for `--json`."""

    text: str
    facts: Mapping[str, Any]
    status: int = 0
    stream: TextIO | None = None  # from `summary_stream`; else standard output


def check_outputs(outputs: Sequence[Path | None], inputs: Sequence[Path | None]) -> None:
    """Refuse before the work, not after it, and never write over an input."""
    taken = {os.path.realpath(path): "an input" for path in inputs if path}
    for path in filter(None, outputs):
        target = Path(os.path.realpath(path))
        if role := taken.get(str(target)):
            raise DclkError(f"cannot write {path}: it is also {role}; choose another name")
        taken[str(target)] = "another output"
        if os.path.isdir(path):  # noqa: PTH112 (Path.is_dir raises on a name that is too long)
            raise DclkError(f"cannot write {path}: it is a folder")
        if os.path.exists(path) and not os.path.isfile(path):  # noqa: PTH110, PTH113
            continue  # a pipe or a device
        if not os.path.isdir(target.parent):  # noqa: PTH112
            raise DclkError(f"cannot write {path}: the folder {path.parent} does not exist")
        if not os.access(target.parent, os.W_OK):
            raise DclkError(f"cannot write {path}: the folder {path.parent} is read-only")


def summary_stream(output: Path) -> TextIO:
    """Standard output, unless the result itself goes there, as with `-o /dev/stdout`."""
    with suppress(OSError, ValueError):
        if os.path.samestat(output.stat(), os.fstat(sys.stdout.fileno())):
            return sys.stderr
    return sys.stdout


def table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> str:
    """Aligned columns. Whole numbers stand to the right, with separators."""
    cells = [list(header), *([f"{c:,}" if isinstance(c, int) else str(c) for c in r] for r in rows)]
    lines = [""] * len(cells)
    for number, column in enumerate(zip(*cells, strict=True)):
        width = max(map(len, column))
        align = str.rjust if any(isinstance(row[number], int) for row in rows) else str.ljust
        lines = [f"{line}  {align(cell, width)}" for line, cell in zip(lines, column, strict=True)]
    return "\n".join(line[2:].rstrip() for line in lines)
