"""From a file's bytes to the text that the parser reads."""

import json

UNDECODABLE = "\ufffd"


def decode(data: bytes) -> str:
    """UTF-8, -16 or -32, with or without a byte-order mark.

    A byte that is none of these becomes `UNDECODABLE`: harmless in a comment, an error elsewhere.
    """
    return data.decode(json.detect_encoding(data), errors="replace")


def normalise(text: str) -> str:
    """The text with one kind of line break and no byte-order mark."""
    return text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
