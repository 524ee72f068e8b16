"""The chosen pairs, and the sheet on which a person answers them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from dclk.data.frames import places_by_id
from dclk.data.provenance import QUESTIONS, check_replaceable
from dclk.data.results.saving import write_table
from dclk_runtime.errors import DclkError, counted
from dclk_runtime.files import PathLike


@dataclass(frozen=True, eq=False, repr=False)
class Questions:
    """Pairs of rows, best first. Each asks: do these two belong in one cluster?

    An estimator's `suggest` makes these. `len` gives their number.

    Attributes
    ----------
    pairs : ndarray of shape (m, 2)
        The pairs, as row numbers.
    ids : list of pairs of str, or None
        The same pairs as ids, or `None` if the rows have none.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> import dclk
    >>> from sklearn.datasets import load_iris
    >>> X = load_iris().data
    >>> model = dclk.DiscriminativeClustering(3, n_init=1, n_steps=10, random_state=0).fit(X)
    >>> questions = model.suggest(X, 5)
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     sheet = pathlib.Path(folder, "questions.csv")
    ...     questions.save(sheet, show={"petal": X[:, 2]})
    ...     print(sheet.read_text("utf-8-sig").splitlines()[0])
    row_a,row_b,answer,petal_a,petal_b
    """

    pairs: NDArray[np.int64]  # (m, 2) row numbers
    ids: list[tuple[str, str]] | None  # the same pairs, if the rows have ids
    _n_rows: int = field(kw_only=True)

    def __len__(self) -> int:
        return len(self.pairs)

    def __repr__(self) -> str:
        return f"<Questions: {counted(len(self), 'pair')} among {counted(self._n_rows, 'row')}>"

    def save(
        self,
        path: PathLike,
        show: Mapping[str, Sequence[object]] | None = None,
        *,
        force: bool = False,
    ) -> None:
        """Write a table with an empty `answer` column, which `dclkc import` reads back.

        The model's own guess is left out, so that it cannot sway whoever answers.

        Parameters
        ----------
        path : path
            The file to write: a workbook if its name ends in `.xlsx`, and otherwise CSV.
        show : DataFrame or mapping, optional
            Columns to show beside each pair: a name, and a value for every row of the data. A
            pandas index of ids is matched by them.
        force : bool, default=False
            Without it, no file is replaced but a sheet on which nobody has written.
        """
        key = "row" if self.ids is None else "id"
        named = self.pairs.tolist() if self.ids is None else self.ids
        header = [f"{key}_a", f"{key}_b", "answer"]
        columns = [[pair[side] for pair in named] for side in range(2)] + [[""] * len(self)]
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
        if not force:
            check_replaceable(path, QUESTIONS, "force=True (--force)")
        try:
            table = pa.table(columns, names=header)
        except UnicodeError as error:
            raise DclkError(f"cannot write {path}: {error}") from None
        write_table(path, table, QUESTIONS)

    def _shown(self, name: str, values: Sequence[object]) -> list[list[str]]:
        is_column = hasattr(values, "__len__") and hasattr(values, "__getitem__")
        count = len(values) if is_column and not isinstance(values, str) else 1
        if count != self._n_rows:
            raise DclkError(
                f"the column {name!r} to show has {counted(count, 'value')}, but the data has "
                f"{counted(self._n_rows, 'row')}\nhelp: give its text for every row of the data"
            )
        rows = self.pairs.ravel().tolist()
        if self.ids and (places := places_by_id(values, [each for p in self.ids for each in p])):
            rows = places
        if -1 in rows:
            raise DclkError(f"the column {name!r} to show lacks some of the data's ids")
        by_position = getattr(values, "iloc", values)
        return [[_text(by_position[row]) for row in rows[side::2]] for side in range(2)]


def _text(value: object) -> str:
    is_nan = isinstance(value, float | np.floating) and np.isnan(value)
    return "" if is_nan or type(value).__name__ in ("NoneType", "NAType", "NaTType") else str(value)
