"""Prepares a file's content for the parser."""

import re

# A line's code, and then a comment that is not plain ASCII.
_COMMENTED = re.compile(
    rb'(?<![^\r\n])((?:[^"`#\r\n\0]++|"(?:[^"\\\r\n\0]++|\\[^\r\n])*+"|`[^`\r\n\0]*+`)*+)'
    rb"(#[^\r\n\0\x80-\xff]*+[\x80-\xff][^\r\n\0]*+)(?!\0)"
)
_QUOTED = r'("(?:[^"\\\n]|\\.)*+"|`[^`\n]*+`)'
_QUOTED_OR_GAP = re.compile(rf"{_QUOTED}|(?:\s|#.*)++")
_QUOTED_OR_COMMENT = re.compile(rf"{_QUOTED}|#.*")


def mask_comments(data: bytes) -> bytes:
    """A comment may hold any bytes. Those that are not UTF-8 become `?`.

    So a remark that was pasted in another encoding has no say in how the ids are read.
    """

    def mask(line: re.Match[bytes]) -> bytes:
        return line[1] + line[2].decode(errors="surrogateescape").encode(errors="replace")

    return data if data.isascii() else _COMMENTED.sub(mask, data)


def one_line(code: str) -> str:
    """A part of a statement without its comments, and with every run of white space as one."""
    return _QUOTED_OR_GAP.sub(lambda found: found[1] or " ", code)


def strip_comments(text: str) -> str:
    """Each line keeps its place."""
    return _QUOTED_OR_COMMENT.sub(r"\1", text)


def normalise(text: str) -> str:
    """The text with one kind of line break and no byte-order mark."""
    return text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
