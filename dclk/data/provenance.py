"""Tells the files that dclk wrote, and that nobody has worked on since, from all others.

Only the file itself is asked, so the answer stays right after it is copied or moved. Text that can
hold a comment carries a checksum on its first line, and a workbook in its zip file's comment. CSV
must have just the form that dclk writes, which an added column, an answer, or saving it from a
spreadsheet all change.
"""

import mmap
import re
import sys
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from dclk_runtime.errors import DclkError
from dclk_runtime.files import PathLike, is_stream, reporting

_CHECKSUM = re.compile(rb"(.*) Checksum: ([0-9a-f]{8})\r?")
_LONGEST_LINE = 2**12

_CELL = rb'(?:"(?:[^"]|"")*+"|[^",\r\n]*+)'
_LABEL = rb"%s,(?:-1|\d++),[\d.e-]++" % _CELL
_LABELS = rb"%s,cluster,probability\n(?:%s\n)*+" % (_CELL, _LABEL)
_NAMED_LABELS = rb"%s,cluster,probability,name\n(?:%s,%s\n)*+" % (_CELL, _LABEL, _CELL)
_CLUSTER_AND_NAME = re.compile(rb"%s,(-1|\d++),[\d.e-]++,(%s)\n" % (_CELL, _CELL))
_SHOWN = rb',([^",\r\n]*)_a,\1_b|,"((?:[^"]|"")*)_a","\2_b"'
_QUESTIONS = re.compile(rb"(?:row_a,row_b|id_a,id_b),answer(?:%s)*\n" % _SHOWN)
_REPORT = rb'(?s)\s*<!DOCTYPE html>.{,1000}<meta name="generator" content="dclk .*</html>\s*'


@dataclass(frozen=True)
class FileKind:
    name: str  # with its article
    is_untouched: Callable[[Path], bool]
    sheet: str | None = None  # its name in a workbook, if the file may be one


def check_replaceable(path: PathLike, kind: FileKind, flag: str = "--force") -> None:
    """Refuse to write where that would lose anything but an earlier file of this kind."""
    if is_foreign(path, kind):
        raise DclkError(
            f"cannot write {path}: it is not {kind.name} as dclk left it, so it may hold "
            f"someone's work\nhelp: choose another name; or to replace it, give {flag}"
        )


def is_foreign(path: PathLike, kind: FileKind) -> bool:
    with reporting("write", path):
        file = Path(path)
        if is_stream(file) or not file.is_file() or not file.stat().st_size:
            return False
        return not (_is_sealed_workbook(file, kind) or kind.is_untouched(file))


def seal_workbook(content: bytes, kind: FileKind) -> bytes:
    """`content` is a zip file with no comment, so it ends in that comment's length."""
    archive = content[:-2]
    return archive + _workbook_seal(zlib.crc32(archive), kind)


def _workbook_seal(checksum: int, kind: FileKind) -> bytes:
    comment = f"dclk {kind.sheet} {checksum:08x}".encode()
    return len(comment).to_bytes(2, "little") + comment


def _is_sealed_workbook(path: Path, kind: FileKind) -> bool:
    if kind.sheet is None:
        return False
    size = len(_workbook_seal(0, kind))
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        if content[:2] != b"PK" or content[-size:-8] != _workbook_seal(0, kind)[:-8]:
            return False
        return content[-size:] == _workbook_seal(zlib.crc32(content[:-size]), kind)


def seal(text: str) -> str:
    """With a checksum at the end of its first line, which must be a comment."""
    first, _, rest = text.partition("\n")
    return f"{first} Checksum: {_checksum(text.encode())}\n{rest}"


def sealed_kind(name: str, opening: str) -> FileKind:
    """The files from `seal` that start with `opening`."""

    def is_untouched(path: Path) -> bool:
        with path.open("rb") as file:
            found = _CHECKSUM.fullmatch(file.readline(_LONGEST_LINE).removesuffix(b"\n"))
            if found is None or not found[1].startswith(opening.encode()):
                return False
            return _checksum(found[1] + b"\n" + file.read()) == found[2].decode()

    return FileKind(name, is_untouched)


def _checksum(content: bytes) -> str:
    # Git changes the line breaks on Windows.
    plain = content.replace(b"\r\n", b"\n")
    return f"{zlib.crc32(plain):08x}"


def _container_kind(name: str, kind: str) -> FileKind:
    def is_untouched(path: Path) -> bool:
        from dclk_runtime import container

        try:
            with container.read(path, kind, version=sys.maxsize):
                return True
        except DclkError:
            return False

    return FileKind(name, is_untouched)


def _matches(path: Path, pattern: bytes, start: int = 0) -> bool:
    """Mapped, since a slip in a name may lead to a file that is larger than the memory."""
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        return re.compile(pattern).fullmatch(content, start) is not None


def _has_no_answers(path: Path) -> bool:
    with path.open("rb") as file:
        header = file.readline(_LONGEST_LINE)
    if not _QUESTIONS.fullmatch(header):
        return False
    shown = len(re.findall(rb",%s" % _CELL, header)) - 2
    rows = rb"(?:%s,%s,(?:,%s){%d}\n)*+" % (_CELL, _CELL, _CELL, shown)
    return _matches(path, rows, start=len(header))


def _is_labels(path: Path) -> bool:
    """A name that someone has corrected in some rows leaves its cluster with two."""
    if not _matches(path, _NAMED_LABELS):
        return _matches(path, _LABELS)
    content = path.read_bytes()
    named = {
        found.groups() for found in _CLUSTER_AND_NAME.finditer(content, content.index(b"\n") + 1)
    }
    return len(named) == len({cluster for cluster, _ in named})


LABELS = FileKind("a file of labels", _is_labels, "Labels")
QUESTIONS = FileKind("a sheet of unanswered questions", _has_no_answers, "Questions")
REPORT = FileKind("a report", lambda path: _matches(path, _REPORT))
CIRCUITS = _container_kind("a file of circuits", "circuit")
MODEL = _container_kind("a model", "model")
AUTOENCODER = _container_kind("an autoencoder", "autoencoder")
CHECKPOINT = _container_kind("a checkpoint", "checkpoint")
