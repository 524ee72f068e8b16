"""From a file to its bytes, and from bytes to text."""

import gzip
import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from dclk_runtime.errors import DclkError
from dclk_runtime.files import PathLike, reporting
from dclk_runtime.text import to_utf8

MAX_UNZIPPED_BYTES = 2**32

_CHUNK = 2**24
_END = 2**16


def read_bytes(path: PathLike, *, unzip: bool = True, most: int | None = None) -> bytes:
    """The content, unzipped if it is gzip. More than `most` bytes are refused."""
    with reporting("read", path), Path(path).open("rb") as file:
        content = file.read() if most is None else _at_most(most, file, path)
    if not unzip or not content.startswith(b"\x1f\x8b"):
        return content
    with reporting_damage(path), gzip.open(io.BytesIO(content)) as unzipped:
        return _at_most(most or MAX_UNZIPPED_BYTES, unzipped, path)


def _at_most(most: int, file: io.BufferedIOBase, path: PathLike) -> bytes:
    content = io.BytesIO()
    while content.write(file.read(_CHUNK)):
        if content.tell() > most:
            raise DclkError(f"{path} has over {most:,} bytes, which is more than can be read")
    return content.getvalue()


@contextmanager
def reporting_damage(path: PathLike) -> Iterator[None]:
    try:
        yield
    except DclkError:
        raise
    except MemoryError:
        raise DclkError(f"{path} is damaged, or too large for this machine's memory") from None
    except Exception as error:  # NumPy, zipfile and gzip raise a dozen kinds for a damaged file
        if "allow_pickle" in str(error) or "Python objects" in str(error):
            raise DclkError(f"{path} holds Python objects; save it as an array of floats") from None
        raise DclkError(f"{path} is truncated or damaged: {error}") from None


def is_workbook(content: bytes) -> bool:
    """Whether it is .xlsx, .xlsb, .ods or .xls, or one of them that is cut short or encrypted."""
    if content.startswith(b"PK\x03\x04"):
        is_excel = b"xl/workbook" in content or b"xl/worksheets/" in content
        return is_excel or b"opendocument.spreadsheet" in content[:200]
    return content.startswith(b"\xd0\xcf\x11\xe0")


def is_workbook_file(path: PathLike) -> bool:
    """By its two ends, where a zip file lists its parts. A pipe is not asked."""
    if not Path(path).is_file():
        return False
    with reporting("read", path), Path(path).open("rb") as file:
        start = file.read(_END)
        file.seek(max(file.seek(0, io.SEEK_END) - _END, 0))
        return is_workbook(start + file.read())


def as_utf8(content: bytes, path: PathLike, encoding: str | None = None) -> bytes:
    """`to_utf8` for a file of rows, which must be no workbook and have no hole in it."""
    if is_workbook(content):
        raise DclkError(f"{path} is a workbook, and a text file is needed here")
    text = to_utf8(content, path, encoding)
    if (hole := text.find(0)) >= 0:  # a crash leaves zeros where rows were
        line = text.count(b"\n", 0, hole) + 1
        raise DclkError(
            f"{path}:{line}: this is not text, or it is damaged: the line holds a zero byte"
            "\nhelp: remove such bytes, or export the file again as UTF-8"
        )
    return text
