"""What a file of edits says. It is ordinary source, and its statements' names give their roles."""

import re
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from dclk.estimators.constraints import Source
from dclk.estimators.refitting.gone_rows import HOLDS, without_gone_rows
from dclk_compiler.combining import shape_builder
from dclk_compiler.solving.problem import Ints
from dclk_grammar.source import normalise
from dclk_runtime.circuits.circuits import Circuits
from dclk_runtime.circuits.formula import Apart, In, Size, Together, clusters_named
from dclk_runtime.errors import DclkError, DclkWarning, counted

_TIES = ("keep", "merge", "split")
# A labels file does not say what its fit was told, so the edits' heading does.
TALLY = "# Statements in the model's rules: {}. Those that it overruled: {}."
_TALLY = re.compile(TALLY.format(*["([0-9]{1,12})"] * 2))


class Pin(NamedTuple):
    """Each of these rows is in one of these clusters."""

    statement: int
    rows: Ints
    clusters: tuple[int, ...]


@dataclass(frozen=True, eq=False)
class EditStatements:
    source: Source  # without the rows that are gone
    circuits: Circuits  # an outline, which scores nothing
    n_earlier_rules: int = 0
    n_overruled: int = 0  # of those
    ties: list[Pin] = field(default_factory=list)  # each speaks for the whole cluster of its rows
    moves: list[Pin] = field(default_factory=list)
    locks: list[Pin] = field(default_factory=list)
    fences: list[Pin] = field(default_factory=list)  # of the rows that a lock was among
    answers: dict[tuple[int, int], bool] = field(default_factory=dict)  # whether they are together
    others: list[int] = field(default_factory=list)  # statements that someone added

    @classmethod
    def read(cls, source: Source, ids: Sequence[str] | None, n_rows: int) -> Self:
        if ids is not None:
            source = _for_present_rows(source, ids)
        tally = _TALLY.search(source.text)
        n_rules, n_overruled = map(int, tally.groups()) if tally else (0, 0)
        edits = cls(source, _outline(source, ids, n_rows), n_rules, n_overruled)
        for number in range(len(edits.circuits)):
            edits._sort(number)
        return edits

    @property
    def file(self) -> str:
        return self.source.file

    @property
    def k(self) -> int:
        return self.circuits.n_clusters

    @property
    def moved_rows(self) -> Ints:
        return np.concatenate([np.zeros(0, np.int64), *(move.rows for move in self.moves)])

    def build(self) -> Circuits:
        """Most shapes need no SDD, whose process can take longer to start than a refit does."""
        from dclk_compiler.building import rebuild

        outline = self.circuits
        shapes = []
        for number, shape in enumerate(outline.shapes):
            if isinstance(shape.formula, In | Size | Together):
                with shape_builder(self.k) as build:
                    shapes.append(build(shape.formula))
                continue
            own = outline.take(np.flatnonzero(outline.shape_of == number))
            if (built := rebuild(own, self.k)) is None:
                raise DclkError(
                    f"{self.file} makes {counted(self.k, 'cluster')}, with which this is too large "
                    f"or cannot hold:\n{own.describe([0])}\nhelp: undo it, or undo a merge"
                )
            shapes += built.shapes
        return replace(outline, shapes=tuple(shapes))

    def place(self, pin: Pin) -> str:
        return f"{Path(self.file).name}:{self.circuits.lines[pin.statement]}"

    def allowed(self, n_rows: int) -> NDArray[np.bool_]:
        """(n, k): where each row may be."""
        allowed = np.ones((n_rows, self.k), np.bool_)
        for pin in (*self.ties, *self.moves, *self.locks):
            allowed[pin.rows] &= np.isin(np.arange(self.k), pin.clusters)
        for fence in self.fences:
            inside = [lock.rows for lock in self.locks if lock.clusters == fence.clusters]
            outside = np.setdiff1d(fence.rows, np.concatenate([fence.rows[:0], *inside]))
            allowed[outside, fence.clusters[0]] = False
        return allowed

    def _sort(self, number: int) -> None:
        circuits = self.circuits
        name = circuits.names[number]
        rows = circuits.rows[slice(*circuits.offsets[number : number + 2])].astype(np.int64)
        match formula := circuits.shapes[circuits.shape_of[number]].formula:
            case In(_, clusters):
                pins = self.ties if name in _TIES else self.locks if name == "lock" else self.moves
                pins.append(Pin(number, rows, clusters))
            case Size(cluster=int(cluster)) if name == "lock":
                self.fences.append(Pin(number, rows, (cluster,)))
            case Size() if name == "split":
                pass  # it only keeps a part from being empty
            case Together((0, 1)) | Apart((0, 1)):
                self.answers[int(rows.min()), int(rows.max())] = isinstance(formula, Together)
            case _:
                self.others.append(number)


def _for_present_rows(source: Source, ids: Sequence[str]) -> Source:
    text = without_gone_rows(normalise(source.text), set(ids))
    if lost := source.text.count(HOLDS) - text.count(HOLDS):
        message = f"{source.file}: left out {counted(lost, 'edit')} of rows that the data lacks"
        warnings.warn(message, DclkWarning, stacklevel=1)
    return replace(source, text=text)


def _outline(source: Source, ids: Sequence[str] | None, n_rows: int) -> Circuits:
    from dclk_compiler.pipeline import compile_source  # a saved model predicts without Lark

    elsewhere = "\nhelp: put that statement in a file of rules, and give `fit` both"
    if source.columns:
        raise DclkError(f"{source.file} holds edits, which read no column{elsewhere}")
    if "clusters" not in source.headers:
        raise DclkError(
            f"{source.file} holds edits, but does not give their number of clusters"
            "\nhelp: restore its line `clusters K`"
        )
    given = source.text, source.file, None, n_rows, ids
    outline = compile_source(*given, exact_points=True, outline=True)
    if len(soft := np.flatnonzero(outline.confidences < 1)):
        raise DclkError(
            f"{source.file} holds edits, which are hard and take no confidence:"
            f"\n{outline.describe(soft[:1].tolist())}{elsewhere}"
        )
    numbers = [j for shape in outline.shapes for own in clusters_named(shape.formula) for j in own]
    if max([0, *numbers, *outline.named_clusters.values()]) >= outline.n_clusters:
        compile_source(*given, exact_points=True)  # which shows where that number is
    return outline
