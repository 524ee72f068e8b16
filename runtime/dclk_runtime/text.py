"""From bytes to text, in the same way for every file that users bring."""

import codecs
import re

import charset_normalizer

from dclk_runtime.errors import DclkError
from dclk_runtime.files import PathLike

# The first that fits is taken. The library's own choice is made for prose, and would often prefer
# the mojibake of a table in UTF-8. A file without a byte-order mark can fit either byte order.
_ENCODINGS = (
    ("ascii", "utf_8", "utf_16", "utf_32"),
    ("cp1252",),
    ("utf_32_le", "utf_32_be"),
    ("utf_16_le", "utf_16_be"),
)
_MOST_CHAOS = 3.0  # UTF-16 that is read a byte at a time has 4
# Nearly any bytes are valid Windows-1252, but its languages have no four accented letters in a row.
_ANOTHER_SCRIPT = re.compile(rb"[\xa1-\xff]{4}")


def to_utf8(
    content: bytes, path: PathLike, encoding: str | None = None, option: str | None = "--encoding"
) -> bytes:
    """Text as UTF-8 without a byte-order mark. What is not Unicode is `encoding` or Windows-1252.

    `option` is how the user can name this file's encoding, if there is a way.
    """
    matches = charset_normalizer.from_bytes(
        content,
        steps=4,
        chunk_size=2**15,  # some rows of a wide table, whose only letters may be its ids
        threshold=_MOST_CHAOS,
        cp_isolation=[name for names in _ENCODINGS for name in names],
        preemptive_behaviour=False,
        enable_fallback=False,
    )
    best = min(matches, key=_rank, default=None)
    is_unicode = best is not None and (best.encoding == "utf_8" or b"\0" in content)
    if encoding is not None and not is_unicode:
        content = _from_named(content, path, encoding)
    elif best is None or (best.encoding == "cp1252" and _ANOTHER_SCRIPT.search(content)):
        naming = f", or name its encoding (cp1251, cp1252, ...) with {option}" if option else ""
        raise DclkError(
            f"{path} is not text that can be recognised as UTF-8, UTF-16 or Windows-1252"
            f"\nhelp: if it is text, save it as UTF-8{naming}"
        )
    elif best.encoding not in ("ascii", "utf_8"):
        content = best.output()
    return content.removeprefix(codecs.BOM_UTF8).removesuffix(b"\x1a")  # DOS's end of a file


def _rank(match: charset_normalizer.CharsetMatch) -> tuple[int, float]:
    fits = [not set(names).isdisjoint(match.could_be_from_charset) for names in _ENCODINGS]
    return fits.index(True), match.chaos


def _from_named(content: bytes, path: PathLike, encoding: str) -> bytes:
    try:
        return content.decode(encoding).encode()
    except LookupError:
        raise DclkError(f"--encoding {encoding} is not a known encoding of text") from None
    except ValueError as error:
        raise DclkError(f"{path} is not in --encoding {encoding}: {error}") from None
