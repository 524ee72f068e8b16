"""One --encoding for a command that reads several files, such as a table and its earlier labels."""

import argparse
import gzip
from pathlib import Path

from dclk_runtime.files import reporting

_BINARY = (b"\x93NUMPY", b"PK\3\4", b"PAR1", b"\0\0")  # the last is idx
_MARKED = (b"\xff\xfe", b"\xfe\xff", b"\0\0\xfe\xff")


def add_encoding(parser: "argparse._ActionsContainer") -> None:
    parser.add_argument(
        "--encoding",
        type=_known,
        metavar="NAME",
        help="of each text file that is not Unicode, such as cp1251 or shift_jis",
    )


def encoding_for(path: Path, encoding: str | None) -> str | None:
    """None for a file that the flag cannot mean: what dclk itself wrote is UTF-8."""
    if encoding is None or not path.is_file():  # a pipe can be read only once
        return encoding
    from dclk.data.text import read_bytes

    if is_binary(path) or (content := read_bytes(path)).startswith(_MARKED):
        return None
    try:
        content.decode()
    except UnicodeDecodeError:
        return encoding
    # UTF-16 and ISO-2022 may be valid as UTF-8 too.
    return encoding if b"\0" in content or b"\x1b" in content else None


def is_binary(path: Path) -> bool:
    """Whether it is an array or a Parquet file."""
    from dclk.data.text import reporting_damage

    if not path.is_file():
        return False
    with reporting("read", path), path.open("rb") as file:
        if not file.peek().startswith(b"\x1f\x8b"):
            return file.peek().startswith(_BINARY)
        with reporting_damage(path), gzip.open(file) as unzipped:
            return unzipped.read(8).startswith(_BINARY)


def _known(name: str) -> str:
    try:
        "a".encode(name)
    except (LookupError, ValueError):
        raise argparse.ArgumentTypeError(f"{name} is not a known encoding of text") from None
    return name
