"""From bytes to text, in the same way for every file that users bring."""

import codecs

import charset_normalizer

from dclk_runtime.errors import DclkError
from dclk_runtime.files import PathLike

# A table is not prose, and often looks more chaotic to the library than its own mojibake does. So
# each encoding adds this to its chaos: bytes are not valid UTF-8 by chance, as they are UTF-16.
_HANDICAPS = {
    **dict.fromkeys(["ascii", "utf_8", "utf_16", "utf_32"], -3.0),
    "cp1252": 0.0,
    "cp1251": 0.05,
    **dict.fromkeys(["utf_32_le", "utf_32_be"], 3.0),
    **dict.fromkeys(["utf_16_le", "utf_16_be"], 3.5),
}
# Greek, Hebrew and Chinese look like clean Cyrillic too, so this match only says "not Western".
_ANOTHER_SCRIPT = ["cp1251"]
_MOST_CHAOS = 3.0  # UTF-16 that is read a byte at a time has 4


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
        cp_isolation=list(_HANDICAPS),
        preemptive_behaviour=False,
        enable_fallback=False,
    )
    best = min(matches, key=_doubt, default=None)
    is_unicode = best is not None and (best.encoding == "utf_8" or best.bom)
    if encoding is not None and not is_unicode:
        content = _from_named(content, path, encoding)
    elif best is None or best.could_be_from_charset == _ANOTHER_SCRIPT:
        naming = f", or name its encoding (cp1251, gbk, ...) with {option}" if option else ""
        raise DclkError(
            f"{path} is not text that can be recognised as UTF-8, UTF-16 or Windows-1252"
            f"\nhelp: if it is text, save it as UTF-8{naming}"
        )
    elif best.encoding not in ("ascii", "utf_8"):
        content = best.output()
    return content.removeprefix(codecs.BOM_UTF8).removesuffix(b"\x1a")  # DOS's end of a file


def _doubt(match: charset_normalizer.CharsetMatch) -> float:
    return match.chaos + min(_HANDICAPS[name] for name in match.could_be_from_charset)


def _from_named(content: bytes, path: PathLike, encoding: str) -> bytes:
    try:
        return content.decode(encoding).encode()
    except LookupError:
        raise DclkError(f"--encoding {encoding} is not a known encoding of text") from None
    except ValueError as error:
        raise DclkError(f"{path} is not in --encoding {encoding}: {error}") from None
