"""The chosen pairs, and the sheet on which a person answers them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from dclk.data.writing import write_csv
from dclk_runtime.errors import DclkError, counted
from dclk_runtime.files import PathLike


@dataclass(frozen=True, eq=False, repr=False)
class Questions:
    """Pairs of rows, best first. Each asks: do these two belong in one cluster?"""

    pairs: NDArray[np.int64]  # (m, 2) row numbers
    ids: list[tuple[str, str]] | None  # the same pairs, if the rows have ids
    _n_rows: int = field(kw_only=True)

    def __len__(self) -> int:
        return len(self.pairs)

    def __repr__(self) -> str:
        return f"<Questions: {counted(len(self), 'pair')} among {counted(self._n_rows, 'row')}>"

    def save(self, path: PathLike, show: Mapping[str, Sequence[object]] | None = None) -> None:
        """Write a CSV file with an empty `answer` column, which `dclkc import` reads back.

        `show` maps a column's name to its text for every row of the data; a DataFrame will do.
        The model's own guess is left out, so that it cannot sway whoever answers.
        """
        key = "row" if self.ids is None else "id"
        named = self.pairs.tolist() if self.ids is None else self.ids
        header = [f"{key}_a", f"{key}_b", "answer"]
        columns = [[str(pair[side]) for pair in named] for side in range(2)] + [[""] * len(self)]
        if show is not None and not hasattr(show, "items"):
            raise DclkError(
                f"show must map each column's name to its values, not be a {type(show).__name__}"
                '\nhelp: for example, show={"text": texts}'
            )
        for name, values in () if show is None else show.items():
            if f"{name}_a" in header:
                raise DclkError(
                    f"the questions already have the columns {name}_a and {name}_b"
                    f"\nhelp: leave {name!r} out of the columns to show, or rename it"
                )
            header += [f"{name}_a", f"{name}_b"]
            columns += self._shown(name, values)
        write_csv(path, header, columns)

    def _shown(self, name: str, values: Sequence[object]) -> list[list[str]]:
        count = len(values) if hasattr(values, "__len__") and not isinstance(values, str) else 1
        if count != self._n_rows:
            raise DclkError(
                f"the column {name!r} to show has {counted(count, 'value')}, but the data has "
                f"{counted(self._n_rows, 'row')}\nhelp: give its text for every row of the data"
            )
        by_position = getattr(values, "iloc", values)  # pandas would go by its index
        return [[_text(by_position[row]) for row in side] for side in self.pairs.T.tolist()]


def _text(value: object) -> str:
    missing = value is None or (isinstance(value, float | np.floating) and np.isnan(value))
    return "" if missing else str(value)
