"""Numbers and names as the page shows them."""

import math
import re

LONGEST_TEXT = 160  # of a statement

# Controls, halves of surrogate pairs, and the marks that would reverse the text after them.
_UNPRINTABLE = re.compile("[\0-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\u202a-\u202e\u2066-\u2069]")


def clipped(text: str, most: int) -> str:
    """A user's text. Its middle goes first, since ids and paths tend to differ at their ends.

    >>> clipped("reviews/2026/batch-7.dclk", 20)
    'reviews/2…tch-7.dclk'
    """
    if len(text) > most:
        text = f"{text[: (most - 1) // 2]}…{text[-(most // 2) :]}"
    return _UNPRINTABLE.sub("\ufffd", text)


def opening(text: str, most: int) -> str:
    """A user's sentence, which is read from its start.

    >>> opening("My card has not come yet", 12)
    'My card has…'
    """
    return clipped(text if len(text) <= most else f"{text[: most - 1]}…", most)


def percent(share: float) -> str:
    """Never rounded to all or to nothing.

    >>> [percent(share) for share in (0, 1e-9, 0.0312, 0.5, 0.9972, 0.99999, 1)]
    ['0%', '<0.1%', '3.1%', '50%', '99.7%', '>99.9%', '100%']
    """
    if 0 < share < 0.001:
        return "<0.1%"
    if 0.999 < share < 1:
        return ">99.9%"
    return f"{share:.1%}" if 0 < share < 0.0995 or 0.99 < share < 1 else f"{share:.0%}"


def figure(value: float) -> str:
    """Short enough for an axis.

    >>> [figure(value) for value in (0.0, 0.012345, 12.345, 12345.6, -3e7)]
    ['0', '0.0123', '12.3', '12,346', '-3e+07']
    """
    return f"{value:,.0f}" if 100 <= math.fabs(value) < 1e5 else f"{value:.3g}"
