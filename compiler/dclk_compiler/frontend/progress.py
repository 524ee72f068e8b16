"""A progress bar that appears only once the work has taken a while."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

DELAY_SECONDS = 1.0
REFRESH_SECONDS = 0.1


@contextmanager
def progress_bar(title: str, total: int, unit: str) -> Iterator[Callable[[int], object]]:
    """Gives the function that advances a bar on standard error, if a person is watching."""
    if not _is_watched():
        yield lambda count: None
        return
    from tqdm import tqdm  # only now, so that a script does not pay for it

    with tqdm(
        desc=title,
        total=total,
        unit=unit,
        leave=False,
        delay=DELAY_SECONDS,
        mininterval=REFRESH_SECONDS,
    ) as bar:
        yield bar.update


def _is_watched() -> bool:
    """A terminal or a notebook, unless DCLK_PROGRESS says otherwise. A log gets no bar."""
    if sys.stderr is None:
        return False
    if (choice := os.environ.get("DCLK_PROGRESS")) in ("0", "1"):
        return choice == "1"
    try:
        return "ipykernel" in sys.modules or sys.stderr.isatty()
    except (AttributeError, ValueError):  # a logger's stand-in, or a closed stream
        return False
