"""A file's statements as columns, since it may hold millions."""

from array import array
from bisect import bisect_right
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dclk_grammar import syntax
from dclk_grammar.syntax import Extent
from dclk_runtime.circuits.formula import Formula, count_slots, renumber
from dclk_runtime.strings import Strings

# Shape, weight, confidence, line, start, stop, name and text.
StatementRecord = tuple[int, float, float, int, int, int, str, str]

_NUMBERS = {
    "shape_of": np.int32,
    "weights": np.float64,
    "confidences": np.float64,
    "lines": np.int32,
    "starts": np.int32,
    "stops": np.int32,
}


class LoopStatements(NamedTuple):
    formulas: Sequence[Formula | None]  # of each pattern; None where it makes no statement
    pattern_of: NDArray[np.int32]  # for each statement
    rows: Sequence[int]
    texts: Strings
    body_length: int  # of each text, before `for household = 17`


class _Loop(NamedTuple):
    first: int  # of its statements
    texts: Strings
    body_length: int


@dataclass
class Statements:
    """To add one, extend `rows` and append to `records`. `pack` moves those into the columns."""

    shapes: dict[Formula, int] = field(default_factory=dict)
    rows: "array[int]" = field(default_factory=lambda: array("i"))
    records: list[StatementRecord] = field(default_factory=list)
    selected: list[slice] = field(default_factory=list)  # the parts of `rows` that the data chose
    _loops: list[_Loop] = field(default_factory=list)
    _numbers: dict[str, bytearray] = field(
        default_factory=lambda: {n: bytearray() for n in _NUMBERS}
    )
    _names: list[Strings] = field(default_factory=list)
    _texts: list[Strings] = field(default_factory=list)

    def pack(self) -> None:
        if not self.records:
            return
        *numbers, names, texts = zip(*self.records, strict=True)
        for (name, dtype), values in zip(_NUMBERS.items(), numbers, strict=True):
            self._numbers[name] += np.fromiter(values, dtype, len(values)).data
        self._names.append(Strings.pack(names))
        self._texts.append(Strings.pack(texts))
        self.records.clear()

    def add_loop(
        self, made: LoopStatements, statement: syntax.Statement, weight: float, confidence: float
    ) -> None:
        self.pack()
        count = len(made.pattern_of)
        shapes = [-1 if each is None else self.shape_number(each) for each in made.formulas]
        shape_of = np.array(shapes, np.int32)[made.pattern_of]
        self._loops.append(_Loop(len(self.column("lines")), made.texts, made.body_length))
        numbers = (shape_of, weight, confidence, statement.line, *statement.at)
        for (name, dtype), values in zip(_NUMBERS.items(), numbers, strict=True):
            self._numbers[name] += np.full(count, values, dtype).data
        self.rows.extend(made.rows)
        self._names.append(Strings.pack([statement.name]).repeated(count))
        self._texts.append(made.texts)

    def shape_number(self, formula: Formula) -> int:
        return self.shapes.setdefault(formula, len(self.shapes))

    def renumber_clusters(self, numbers: Mapping[int, int]) -> None:
        """Shapes that then are equal become one."""
        formulas = [renumber(formula, numbers) for formula in self.shapes]
        self.shapes = {}
        moved = np.array([self.shape_number(formula) for formula in formulas], np.int32)
        shape_of = self.column("shape_of")
        shape_of[:] = moved[shape_of]

    def is_looped(self) -> NDArray[np.bool_]:
        """For each statement, whether a loop made it."""
        looped = np.zeros(len(self.column("lines")), np.bool_)
        for first, texts, _ in self._loops:
            looped[first : first + len(texts)] = True
        return looped

    def group_label(self, index: int) -> str:
        """Such as `for household = 17, `, to open a message. Empty if no loop made it."""
        if after := bisect_right(self._loops, index, key=lambda loop: loop.first):
            first, texts, body_length = self._loops[after - 1]
            if index - first < len(texts):
                return f"{texts[index - first][body_length:]}, "
        return ""

    def written_rows(self, numbered: Sequence[int], n_rows: int | None) -> NDArray[np.int32]:
        """The rows that the data did not choose. `numbered` has those that stand beside some.

        `n_rows` are the data's, if any is read. Then `all` is the data's choice too.
        """
        rows = np.frombuffer(self.rows, np.int32)
        if n_rows is None:
            return rows
        widths = np.array([count_slots(formula) for formula in self.shapes], np.int64)
        widths = widths[self.column("shape_of")]
        is_written = np.repeat(widths < n_rows, widths)
        for part in self.selected:
            is_written[part] = False
        return np.append(rows[is_written], np.asarray(numbered, np.int32))

    def column(self, name: str) -> NDArray[Any]:
        return np.frombuffer(self._numbers[name], _NUMBERS[name])

    def extent(self, index: int) -> Extent:
        return int(self.column("starts")[index]), int(self.column("stops")[index])

    def fields(self, kept: NDArray[np.bool_] | None = None) -> dict[str, Any]:
        """What `Circuits` holds for each of the kept statements. Shapes keep their numbers."""
        numbers = {n: self.column(n) for n in ("shape_of", "weights", "confidences", "lines")}
        strings = {"names": Strings.join(self._names), "texts": Strings.join(self._texts)}
        rows = np.frombuffer(self.rows, np.int32)
        if kept is None or kept.all():
            return {**numbers, **strings, "rows": rows}
        widths = np.array([count_slots(formula) for formula in self.shapes])[numbers["shape_of"]]
        return {
            **{name: values[kept] for name, values in numbers.items()},
            **{name: _keep(values, kept) for name, values in strings.items()},
            "rows": rows[np.repeat(kept, widths)],
        }


def _keep(strings: Strings, kept: NDArray[np.bool_]) -> Strings:
    """With a byte of work for each byte, where `Strings.take` needs an index for each."""
    lengths = np.diff(strings.ends, prepend=0)
    return Strings(strings.data[np.repeat(kept, lengths)], np.cumsum(lengths[kept]))
