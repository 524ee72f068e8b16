"""From a file's bytes to the text that the parser reads."""

import json


def decode(data: bytes) -> str:
    """UTF-8, -16 or -32, with or without a byte-order mark.

    A byte that is none of these becomes U+FFFD: harmless in a comment, an error elsewhere.
    """
    return data.decode(json.detect_encoding(data), errors="replace")


def normalise(text: str) -> str:
    """The text with one kind of line break and no byte-order mark."""
    text = text.removeprefix("\ufeff").replace("\r\n", "\n")
    for line_break in "\r\x85\u2028\u2029":
        text = text.replace(line_break, "\n")
    return text
