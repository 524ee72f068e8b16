"""Opens the constraints that `fit` is given, and tells what they say before they are compiled."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from dclk.core.rule_column import RuleColumn, merge_uses
from dclk.importing import OPENING
from dclk_runtime import container
from dclk_runtime.circuits import unpacking
from dclk_runtime.circuits.by_row import CircuitsByRow
from dclk_runtime.circuits.circuits import Circuits
from dclk_runtime.circuits.statement_table import MAX_CLUSTERS
from dclk_runtime.errors import DclkError, counted
from dclk_runtime.files import PathLike

_NOT_SOURCE = (".csv", ".tsv", ".json", ".parquet", ".npy", ".npz", ".xlsx")
_OPENING_LENGTH = 10_000  # characters

EDITS_OPENING = "# Edits to a clustering"  # of the source that `Edits` writes

OpenCount = str | tuple[int, int]  # "auto", or a range


@dataclass(frozen=True)
class Source:
    file: str
    text: str
    joint: bool = False  # whether the circuits that it becomes part of get joint scores

    @property
    def is_import(self) -> bool:
        """Whether `dclkc import` wrote it, so that no one chose the order of its names."""
        return self.text.startswith(OPENING)

    @property
    def is_edits(self) -> bool:
        """Whether it corrects an earlier fit. Someone may have put remarks above its opening."""
        return f"\n{EDITS_OPENING}" in "\n" + self.text[:_OPENING_LENGTH].lstrip("\ufeff")

    def without_comments(self) -> "Source":
        """Each line keeps its place, and the opening that tells its kind stays."""
        from dclk_grammar.source import normalise, strip_comments

        code = strip_comments(normalise(self.text))
        if self.is_edits:  # a hand may have put a statement above the opening
            code = re.sub("^$", EDITS_OPENING, code, count=1, flags=re.M)
        return replace(self, text=OPENING + code if self.is_import else code)

    @cached_property
    def headers(self) -> dict[str, int]:
        from dclk_grammar.parser import headers
        from dclk_grammar.source import normalise

        return headers(normalise(self.text))

    @cached_property
    def open_clusters(self) -> OpenCount | None:
        from dclk_grammar.parser import open_clusters
        from dclk_grammar.source import normalise

        return open_clusters(normalise(self.text))

    @cached_property
    def columns(self) -> tuple[RuleColumn, ...]:
        from dclk.compiling import columns_of_source

        return columns_of_source(self.text)


Opened = Circuits | CircuitsByRow[Circuits] | Source
Constraints = Opened | PathLike | Sequence[Opened | PathLike]


def wants_joint(given: Sequence[Opened]) -> bool:
    return any(isinstance(each, Source) and each.joint for each in given)


def open_all(constraints: Constraints | None) -> list[Opened]:
    if constraints is None:
        return []
    listed = constraints if isinstance(constraints, list | tuple) else [constraints]
    return [each if isinstance(each, CircuitsByRow) else opened(each) for each in listed]


def known_ids(given: Sequence[Opened]) -> list[str] | None:
    """The ids of the first circuits that have any."""
    compiled = (each.whole if isinstance(each, CircuitsByRow) else each for each in given)
    ids = (each.ids for each in compiled if isinstance(each, Circuits) and each.ids is not None)
    return next(map(list, ids), None)


def rule_columns(given: Sequence[Opened]) -> tuple[RuleColumn, ...]:
    """The columns that any of the rules read, whether they are compiled or not."""
    uses: list[RuleColumn] = []
    for each in given:
        if isinstance(each, Source):
            uses += each.columns
        else:
            circuits = each if isinstance(each, Circuits) else each.whole
            uses += [RuleColumn(name, frozenset([role])) for name, role in circuits.columns]
    return merge_uses(uses)


def source_columns(given: Sequence[Opened]) -> tuple[RuleColumn, ...]:
    """Those whose cells are still needed."""
    return rule_columns([each for each in given if isinstance(each, Source)])


def opened(given: object, encoding: str | None = None) -> Circuits | Source:
    if isinstance(given, Circuits | Source):
        return given
    if not isinstance(given, str | os.PathLike):
        raise DclkError(
            f"constraints= takes circuits, a path or a list of them, not {type(given).__name__}; "
            "for arrays of pairs, use must_link= and cannot_link="
        )
    is_text = isinstance(given, str) and ("\n" in given or given.endswith(")"))
    if is_text and not os.path.lexists(given):
        raise DclkError("constraints= takes a path or circuits; for source text, use dclk.compile")
    if Path(given).suffix == ".dclkc" or container.is_container(given):
        return unpacking.load(given)
    if Path(given).suffix.lower() in _NOT_SOURCE:
        raise DclkError(
            f"{given} is neither `.dclk` source nor circuits"
            f"\nhelp: if it holds judgements or labels, convert it with `dclkc import {given}`"
        )
    from dclk_compiler.pipeline import read_source

    return Source(str(given), read_source(given, encoding=encoding))


def shared_clusters(given: Sequence[Opened]) -> int | None:
    """The number of clusters on which all agree that name one."""
    first_with = _fixed_clusters(given)
    _require_one({str(k): title for k, title in first_with.items()})
    return next(iter(first_with), None)


def left_open(given: Sequence[Opened]) -> tuple[OpenCount, str] | None:
    """What `clusters auto` or `clusters 5..30` leaves to `fit`, and the first file that says so."""
    first_with: dict[OpenCount, str] = {}
    for each in given:
        if isinstance(each, Source) and each.open_clusters is not None:
            first_with.setdefault(each.open_clusters, each.file)
    if not first_with:
        return None
    spelt = {spell_count(count): file for count, file in first_with.items()}
    compiled = [each for each in given if not isinstance(each, Source)]
    if fixed := _fixed_clusters(compiled):
        k, title = next(iter(fixed.items()))
        count, file = next(iter(spelt.items()))
        raise DclkError(
            f"{file} has `clusters {count}`, but {title} were compiled for {counted(k, 'cluster')}"
            f"\nhelp: give their `.dclk` source; or take that number, with --clusters {k} or "
            f"n_clusters={k}"
        )
    _require_one({**spelt, **{str(k): file for k, file in _fixed_clusters(given).items()}})
    return next(iter(first_with.items()))


def spell_count(count: OpenCount) -> str:
    return count if isinstance(count, str) else f"{count[0]}..{count[1]}"


def _fixed_clusters(given: Sequence[Opened]) -> dict[int, str]:
    """Each number that is named, with the first that names it."""
    first_with: dict[int, str] = {}
    for each in given:
        if not isinstance(each, Source):
            circuits = each if isinstance(each, Circuits) else each.whole
            first_with.setdefault(circuits.n_clusters, title_of(circuits))
        elif 1 <= (k := each.headers.get("clusters", 0)) <= MAX_CLUSTERS:
            first_with.setdefault(k, each.file)
    return first_with


def _require_one(first_with: dict[str, str]) -> None:
    if len(first_with) > 1:
        found = ", and ".join(f"{count} in {title}" for count, title in first_with.items())
        raise DclkError(
            f"the number of clusters is {found}"
            "\nhelp: choose one with --clusters or n_clusters=, which overrides `.dclk` source"
        )


def title_of(circuits: Circuits) -> str:
    files = " and ".join(file for file, _ in circuits.origins if file)
    return f"the constraints of {files}" if files else "the constraints"
