"""A progress bar that appears only once the work has taken a while."""

import os
import sys
import time
from typing import Any, Self

DELAY_SECONDS = 1.0


class Progress:
    """A context manager. The bar goes to standard error, if a person is likely to be watching."""

    def __init__(self, title: str, total: int, unit: str) -> None:
        self.title, self.total, self.unit = title, total, unit
        self._due = time.monotonic() + DELAY_SECONDS if _watched() else None
        self._done = 0
        self._bar: Any = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar is not None:
            self._bar.close()

    def advance(self, count: int = 1) -> None:
        self._done += count
        if self._bar is not None:
            self._bar.update(count)
        elif self._due is not None and time.monotonic() >= self._due:
            from tqdm import tqdm  # only now, so that a small file does not pay for it

            self._bar = tqdm(
                desc=self.title, total=self.total, unit=self.unit, initial=self._done, leave=False
            )


def _watched() -> bool:
    """A terminal or a notebook, unless DCLK_PROGRESS says otherwise. A log gets no bar."""
    if sys.stderr is None:
        return False
    if (choice := os.environ.get("DCLK_PROGRESS")) in ("0", "1"):
        return choice == "1"
    try:
        return "ipykernel" in sys.modules or sys.stderr.isatty()
    except (AttributeError, ValueError):  # a logger's stand-in, or a closed stream
        return False
