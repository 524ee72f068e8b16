"""Compiled constraints: a few shapes, and for each statement a shape and the rows that fill it."""

import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple, Self, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from dclk_runtime.circuits.cluster_names import ClusterName
from dclk_runtime.circuits.formula import render
from dclk_runtime.circuits.plans import Plans
from dclk_runtime.circuits.shapes import Shape
from dclk_runtime.circuits.truth import OUTLIER, holds, holds_with_outliers
from dclk_runtime.errors import DclkError, counted
from dclk_runtime.ids import Suggestions, index_ids
from dclk_runtime.ragged import ranges, starts_of
from dclk_runtime.strings import Strings

MAX_CLUSTERS = 10_000
MAX_ROWS = 2**31 - 1
# What a rule can do with a column: group by it, sum it, take a share by it, or only select by it.
ROLES = ("key", "summed", "share", "condition")


class ColumnUse(NamedTuple):
    name: str
    role: str  # one of `ROLES`


@dataclass(frozen=True)
class Statement:
    """One statement, as `Circuits.statement` gives it.

    Attributes
    ----------
    text : str
        Its source, or its formula written out if it came from arrays.
    name : str
        The name before its colon, or empty.
    line : int
        Its line, from 1, or 0 where that is not known.
    points : tuple of int
        The rows that it names.
    weight : float
        Multiplies its loss.
    confidence : float
        The probability that it is right: 1 for a hard statement.
    shape : int
        The number of its shape. Statements that differ only in their points share one.
    file : str
        Its file, or empty where that is not known.

    Examples
    --------
    >>> import dclk
    >>> statement = dclk.compile("hunch: Apart(1, 2) confidence 0.9", n_clusters=3).statement(0)
    >>> statement.name, statement.line, statement.points, statement.confidence
    ('hunch', 1, (1, 2), 0.9)
    """

    text: str
    name: str
    line: int
    points: tuple[int, ...]
    weight: float
    confidence: float
    shape: int
    file: str = field(default="", compare=False)  # it changes when circuits are saved and loaded


@dataclass(frozen=True, eq=False, repr=False)
class Joint:
    r"""The groups of hard statements that are scored by their joint probability.

    This is `Circuits.joint`. `len` gives the number of groups.

    Attributes
    ----------
    group_of : ndarray of shape (statements,)
        Each statement's group, or -1 where it is scored alone.
    sizes : ndarray of shape (groups,)
        Each group's number of statements.
    too_wide : int
        The number of groups that stay in product form since they are too wide.
    contradictory : int
        The number that do so since their statements cannot all hold.

    Examples
    --------
    >>> import dclk
    >>> source = "Apart(0, 1)\nApart(1, 2)\nApart(3, 4) confidence 0.9"
    >>> dclk.compile(source, n_clusters=3, joint=True).joint.group_of.tolist()
    [0, 0, -1]
    """

    group_of: NDArray[np.int32]  # for each statement, or -1 where it is scored alone
    rows: NDArray[np.int32]  # every group's points in slot order, end to end
    plans: Plans  # one for each group
    too_wide: int  # groups that stay in product form, as do the next
    contradictory: int

    def __len__(self) -> int:
        return len(self.plans)

    def __repr__(self) -> str:
        return f"<Joint: {self}>"

    def __str__(self) -> str:
        scored = counted(int(self.sizes.sum()), "statement")
        return (
            f"{counted(len(self), 'group')} of {scored} scored jointly; left in product form: "
            f"{self.too_wide:,} too wide, {self.contradictory:,} contradictory"
        )

    @cached_property
    def sizes(self) -> NDArray[np.int64]:
        """Each group's number of statements."""
        return np.bincount(self.group_of + 1, minlength=len(self) + 1)[1:]

    def members(self, groups: NDArray[np.integer]) -> NDArray[np.int64]:
        """The statements of these groups, end to end."""
        order, starts = self._members
        return order[ranges(starts[groups], self.sizes[groups])]

    def points(self, groups: NDArray[np.integer]) -> NDArray[np.int32]:
        """The rows of these groups, end to end."""
        return self.rows[ranges(self.plans.starts.slots[groups], self.plans.plans[groups, 0])]

    @cached_property
    def _members(self) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        alone = len(self.group_of) - self.sizes.sum()
        return np.argsort(self.group_of, kind="stable")[alone:], starts_of(self.sizes)


@dataclass(frozen=True, eq=False, repr=False)
class StatementTable:
    """The contents of `Circuits`, and all that can be read off them."""

    n_clusters: int
    n_points: int | None
    ids: Strings | None
    shapes: tuple[Shape, ...]
    rows: NDArray[np.int32]  # every statement's points in slot order, end to end
    # One entry for each statement:
    shape_of: NDArray[np.int32]
    weights: NDArray[np.float64]
    confidences: NDArray[np.float64]
    lines: NDArray[np.int32]
    names: Strings
    texts: Strings
    joint: Joint | None = None
    # Each file's name and its first statement, in order. They are not saved.
    origins: tuple[tuple[str, int], ...] = ()
    cluster_names: tuple[ClusterName, ...] = ()  # in the order in which they were declared
    columns: tuple[ColumnUse, ...] = ()  # of the data, that the source's rules read
    checksums: tuple[tuple[str, int], ...] = ()  # of such columns, by name, as they were compiled

    def __len__(self) -> int:
        return len(self.shape_of)

    @cached_property
    def offsets(self) -> NDArray[np.int64]:
        """Statement i's points are `rows[offsets[i]:offsets[i + 1]]`."""
        widths = np.array([shape.n_slots for shape in self.shapes], np.int64)
        return starts_of(widths[self.shape_of])

    @cached_property
    def min_rows(self) -> int:
        """The fewest rows that hold every point named."""
        return int(self.rows.max(initial=-1)) + 1

    @cached_property
    def leaders(self) -> NDArray[np.int64]:
        """For each statement, the first of its joint group, or else itself."""
        leaders = np.arange(len(self))
        if self.joint:
            members = self.joint.members(np.arange(len(self.joint)))
            sizes = self.joint.sizes
            leaders[members] = np.repeat(members[starts_of(sizes)[:-1]], sizes)
        return leaders

    @cached_property
    def origin_of(self) -> NDArray[np.int64]:
        """For each statement, a number that it shares with the others of its file or arrays."""
        firsts = [first for _, first in self.origins]
        return np.searchsorted(firsts, np.arange(len(self)), side="right")

    def statement(self, index: int) -> Statement:
        r"""One statement's text, place, points, weight and confidence.

        Parameters
        ----------
        index : int
            Its number, from 0. A negative one counts from the end.

        Returns
        -------
        Statement
            A record of it.

        Examples
        --------
        >>> import dclk
        >>> circuits = dclk.compile("Together(0, 1)\nApart(1, 2)", n_clusters=3)
        >>> circuits.statement(1).text
        'Apart(1, 2)'
        """
        if not -len(self) <= index < len(self):
            raise DclkError(f"there is no statement {index} among {len(self):,}; they count from 0")
        index %= len(self)
        points = tuple(self.rows[self.offsets[index] : self.offsets[index + 1]].tolist())
        shape = int(self.shape_of[index])
        return Statement(
            self.texts[index]
            or render(self.shapes[shape].formula, lambda s: self._point(points[s])),
            self.names[index],
            int(self.lines[index]),
            points,
            float(self.weights[index]),
            float(self.confidences[index]),
            shape,
            self._file_of(index),
        )

    def with_own_places(self) -> Self:
        """For messages: a statement with no line gets ~number, which its parts then inherit."""
        numbers = np.arange(len(self), dtype=np.int32)
        return replace(self, lines=np.where(self.lines > 0, self.lines, ~numbers))

    def _place(self, index: int) -> str:
        """`line 7` or `statement 6`, after the file's name where there are several sources."""
        line = int(self.lines[index])
        place = f"line {line}" if line > 0 else f"statement {~line if line else index}"
        file = self._file_of(index) if len(self.origins) > 1 else ""
        return f"{file}, {place}" if file else place

    def describe(self, statements: Sequence[int], most: int | None = None) -> str:
        r"""Some statements' lines and text, for a report.

        Parameters
        ----------
        statements : sequence of int
            Their numbers.
        most : int, optional
            The most to list. The rest are counted.

        Returns
        -------
        str
            An indented line for each.

        Examples
        --------
        >>> import dclk
        >>> circuits = dclk.compile("Together(0, 1)\nApart(1, 2)", n_clusters=3)
        >>> print(circuits.describe([0, 1], most=1))
          line 1: Together(0, 1)
          and 1 more
        """
        lines = []
        for index in statements[:most]:
            text = self.statement(index).text
            lines.append(
                f"  {self._place(index)}: {text if len(text) <= 200 else f'{text[:197]}...'}"
            )
        if len(lines) < len(statements):
            lines.append(f"  and {len(statements) - len(lines):,} more")
        return "\n".join(lines)

    def tables(
        self, numbers: NDArray[np.int64] | None = None
    ) -> Iterator[tuple[Shape, NDArray[np.int64], NDArray[np.int32]]]:
        """Each shape with its statements' numbers, and their rows as (statements, slots).

        With `numbers`, only those statements are listed.
        """
        numbers = np.arange(len(self)) if numbers is None else numbers
        order = numbers[np.argsort(self.shape_of[numbers], kind="stable")]
        firsts = np.flatnonzero(np.diff(self.shape_of[order], prepend=-1))
        for statements in np.split(order, firsts)[1:]:
            shape = self.shapes[self.shape_of[statements[0]]]
            rows = self.rows[self.offsets[statements, None] + np.arange(shape.n_slots)]
            yield shape, statements, rows

    def take(self, numbers: NDArray[np.int64]) -> Self:
        """Just these statements, whose numbers must be in order, and without joint scores."""
        used, shape_of = np.unique(self.shape_of[numbers], return_inverse=True)
        widths = np.diff(self.offsets)[numbers]
        return replace(
            self,
            shapes=tuple(self.shapes[shape] for shape in used),
            rows=self.rows[ranges(self.offsets[numbers], widths)],
            shape_of=shape_of.astype(np.int32),
            weights=self.weights[numbers],
            confidences=self.confidences[numbers],
            lines=self.lines[numbers],
            names=self.names.take(numbers),
            texts=self.texts.take(numbers),
            joint=None,
            origins=tuple(
                (file, int(np.searchsorted(numbers, first))) for file, first in self.origins
            ),
        )

    def satisfied(self, labels: ArrayLike) -> NDArray[np.bool_]:
        r"""Whether each statement holds under these labels.

        Parameters
        ----------
        labels : array-like or Tensor of shape (n,)
            Each row's cluster, from 0 to k - 1, or -1 for an outlier. An outlier counts in no
            `size`, `total`, `share` or `mean`. To other statements it is alone: apart from every
            row, `In` no cluster, and one more in a `span`.

        Returns
        -------
        ndarray of shape (statements,)
            A bool for each statement.

        Examples
        --------
        >>> import dclk
        >>> circuits = dclk.compile("Together(0, 1)\nApart(1, 2)", n_clusters=3)
        >>> circuits.satisfied([0, 1, 2]).tolist()
        [False, True]
        """
        checked = self._check_labels(labels)
        result = np.empty(len(self), np.bool_)
        test = holds_with_outliers if (checked == OUTLIER).any() else holds
        for shape, statements, rows in self.tables():
            result[statements] = test(shape.formula, checked[rows], self.n_clusters)
        return result

    def check_rows(self, n_rows: int, what: str) -> None:
        """Raise unless `what`, which has `n_rows` rows, fits these statements."""
        if n_rows >= self.min_rows and self.n_points in (None, n_rows):
            return
        has = f"{what} has {counted(n_rows, 'row')}"
        if self.n_points is not None and n_rows != self.n_points:
            raise DclkError(f"{has}, but the constraints declare {counted(self.n_points, 'point')}")
        message = (
            f"{has}, but the constraints need {self.min_rows:,}: "
            f"{self._where(int(self.rows.argmax()))} uses row {self.min_rows - 1}"
        )
        if n_rows == self.min_rows - 1:
            message += "\nhelp: rows count from 0; if these count from 1, subtract 1 from each"
        raise DclkError(message)

    def match_ids(self, ids: Iterable[object]) -> Self:
        """The same statements, for data that has the ids in another order.

        Parameters
        ----------
        ids : iterable
            The id of each of the data's rows.

        Returns
        -------
        Circuits
            With the points numbered as those rows.

        Raises
        ------
        DclkError
            If the circuits have no ids, or the data lacks one that a statement uses.

        Examples
        --------
        >>> import dclk
        >>> circuits = dclk.compile('Apart("a", "b")', n_clusters=2, ids=["a", "b", "c"])
        >>> circuits.match_ids(["c", "a", "b"]).statement(0).points
        (1, 2)
        """
        if self.ids is None:
            raise DclkError("these circuits were compiled without ids, so there are none to match")
        row_of = index_ids(ids)
        moved = np.array([row_of.get(name, -1) for name in self.ids], np.int32)
        rows = moved[self.rows]
        if rows.min(initial=0) < 0:
            position = int(rows.argmin())
            name = self.ids[int(self.rows[position])]
            raise DclkError(
                f"the data has no id {name!r}, which {self._where(position)} uses"
                f"\nhelp: {Suggestions(row_of).advice(name)}"
            )
        self.check_rows(len(row_of), "the data")
        joint = replace(self.joint, rows=moved[self.joint.rows]) if self.joint else self.joint
        return replace(self, rows=rows, ids=Strings.pack(list(row_of)), joint=joint)

    def _where(self, position: int) -> str:
        """Names the statement that owns `rows[position]`."""
        index = int(np.searchsorted(self.offsets, position, side="right")) - 1
        return f"{self._place(index)}, `{self.statement(index).text[:80]}`,"

    def _point(self, row: int) -> str:
        return str(row) if self.ids is None else json.dumps(self.ids[row], ensure_ascii=False)

    def _file_of(self, index: int) -> str:
        after = self.origin_of[index]
        return self.origins[after - 1][0] if after else ""

    def _check_labels(self, labels: ArrayLike) -> NDArray[np.int64]:
        array = np.asarray(labels.detach().cpu() if hasattr(labels, "detach") else labels)
        if array.ndim != 1 or array.dtype.kind not in "biuf":
            raise DclkError(
                "labels must hold one cluster number for each row, "
                f"but they have shape {array.shape} and type {array.dtype}"
            )
        self.check_rows(len(array), "labels")
        used = array[self.rows]
        bad = ~((used >= OUTLIER) & (used < self.n_clusters) & (used == np.floor(used)))
        if bad.any():
            row = self.rows[bad.argmax()]
            raise DclkError(
                f"row {row} has the label {array[row]}, "
                f"but clusters are numbered 0 to {self.n_clusters - 1}, and an outlier is -1"
            )
        with np.errstate(invalid="ignore"):  # rows that no statement uses may hold NaN
            return array.astype(np.int64)


TableT = TypeVar("TableT", bound=StatementTable)
