"""From a file to its bytes, and from bytes to text."""

import gzip
import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import charset_normalizer
import pyarrow as pa

from dclk_runtime.errors import DclkError
from dclk_runtime.files import PathLike, reporting

MAX_UNZIPPED_BYTES = 2**32

_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
_MARK = "\ufeff".encode()
_CHUNK = 2**24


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


def refuse_workbook(content: bytes, path: PathLike) -> None:
    zipped = content.startswith(b"PK\x03\x04")
    if content.startswith(b"\xd0\xcf\x11\xe0") or (
        zipped and (b"xl/workbook" in content or b"opendocument.spreadsheet" in content[:200])
    ):
        raise DclkError(
            f"{path} is a spreadsheet's workbook, which dclk does not read"
            "\nhelp: save the sheet as CSV"
        )


def as_utf8(content: bytes, path: PathLike, encoding: str | None = None) -> bytes:
    """Text in UTF-8, UTF-16, Windows-1252 or `encoding`, as UTF-8 without a byte-order mark."""
    refuse_workbook(content, path)
    if encoding is not None:
        try:
            content = content.decode(encoding).encode()
        except LookupError:
            raise DclkError(f"--encoding {encoding} is not a known encoding of text") from None
        except ValueError as error:
            raise DclkError(f"{path} is not in --encoding {encoding}: {error}") from None
    elif b"\0" in content or not _is_utf8(content):
        # Tables are not prose, so no amount of punctuation rules an encoding out.
        found = charset_normalizer.from_bytes(
            content, cp_isolation=_ENCODINGS, threshold=1e9, preemptive_behaviour=False
        ).best()
        content = found.output() if found else b"\0"
    if b"\0" in content:
        raise DclkError(
            f"{path} is not text in UTF-8, UTF-16 or Windows-1252, nor another format that fits "
            "here\nhelp: save it as UTF-8; for a data file, --encoding names any other encoding"
        )
    return content.removeprefix(_MARK).removesuffix(b"\x1a")


def _is_utf8(content: bytes) -> bool:
    """Checked in place, where decoding would copy it."""
    ends = pa.array([0, len(content)], pa.int64()).buffers()[1]
    try:
        pa.LargeStringArray.from_buffers(1, ends, pa.py_buffer(content)).validate(full=True)
    except pa.ArrowInvalid:
        return False
    return True
