"""Numbers the cluster names of several tables, so that equal names are one cluster."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from dclk_runtime.circuits.cluster_names import ClusterName, number_names
from dclk_runtime.circuits.formula import In, Together, clusters_named
from dclk_runtime.circuits.merging.classes import loose_classes, loosen, pinned_classes, quote
from dclk_runtime.circuits.merging.renumbering import Build, renumber_shape
from dclk_runtime.circuits.merging.splicing import Addition, splice
from dclk_runtime.circuits.statement_table import StatementTable, TableT
from dclk_runtime.errors import DclkError, counted


def share_names(
    parts: Sequence[TableT], titles: list[str], k: int, build: Build, *, outline: bool = False
) -> list[TableT]:
    """The parts, each with all the names."""
    names = _number(parts, titles)
    loose = _could_be_loose(parts)
    if loose and (not _have_room(names, k) or _pins_clash(parts, loose)):
        parts = [loosen(part, loose, build) for part in parts]
        names = _number(parts, titles)
    if not _have_room(names, k):
        raise _no_room(names, k)
    numbers = {each.name: each.number for each in names}
    parts = [_renumber(part, numbers, None if outline else k, build) for part in parts]
    parts = [replace(part, cluster_names=names) for part in parts]
    return _tie_loose_classes(parts, numbers, build)


def numbers_used(part: StatementTable) -> set[int]:
    """The clusters that its statements speak of by number, and not by a name."""
    spoken = {j for shape in part.shapes for own in clusters_named(shape.formula) for j in own}
    return spoken - {each.number for each in part.cluster_names}


def _number(parts: Sequence[StatementTable], titles: list[str]) -> tuple[ClusterName, ...]:
    declared: dict[str, int | None] = {}
    first_with: dict[str | int, tuple[ClusterName, str]] = {}  # each fixed name, and each number
    for part, title in zip(parts, titles, strict=True):
        for each in part.cluster_names:
            declared.setdefault(each.name, None)
            if not each.is_fixed:
                continue
            declared[each.name] = each.number
            for key in (each.name, each.number):
                other, where = first_with.setdefault(key, (each, title))
                if other != each:
                    raise DclkError(
                        f"{quote(other.name)} is cluster {other.number} in {where}, but "
                        f"{quote(each.name)} is cluster {each.number} in {title}\nhelp: a name has "
                        "one number, and a cluster one name; change a number, or leave it out"
                    )
    return number_names(declared, set().union(*map(numbers_used, parts))) if declared else ()


def _have_room(names: Sequence[ClusterName], k: int) -> bool:
    return all(each.number < k for each in names)


def _no_room(names: Sequence[ClusterName], k: int) -> DclkError:
    left = next(each.name for each in names if each.number >= k)
    by_number = k - sum(each.number < k for each in names)
    others = f", and statements use {counted(by_number, 'other cluster')} by number"
    advice = f"or give a name its number, as in `names {quote(left)} = 0`"
    return DclkError(
        f"no cluster is left for {quote(left)}: with {counted(k, 'cluster')}, the sets have "
        f"{counted(len(names), 'name')}{others if by_number else ''}"
        f"\nhelp: ask for {max(each.number for each in names) + 1} clusters, "
        f"{advice if by_number else 'or spell alike the names that mean one cluster'}"
    )


def _could_be_loose(parts: Sequence[StatementTable]) -> set[str]:
    """The names that are a class wherever they are declared."""
    declared = [{each.name for each in part.cluster_names} for part in parts]
    others = [own - pinned_classes(part) for own, part in zip(declared, parts, strict=True)]
    return set().union(*declared).difference(*others)


def _pins_clash(parts: Sequence[StatementTable], classes: set[str]) -> bool:
    """Whether one part gives a row one of these classes, and another gives it a number or a name.

    Parts that share a name speak of the same classes, so their other names disagree in earnest.
    """
    pinned = [_pinned_rows(part) for part in parts]
    for part, own in zip(parts, pinned, strict=True):
        declared = {each.name for each in part.cluster_names}
        rows = [rows for where, rows in own if len(where) == 1 and where <= classes]
        for other, theirs in zip(parts, pinned, strict=True) if rows else ():
            known = {each.name for each in other.cluster_names}
            earnest = known if known & declared else set()
            rivals = [rows for where, rows in theirs if not where & earnest]
            if other is not part and rivals and np.isin(np.hstack(rivals), np.hstack(rows)).any():
                return True
    return False


def _pinned_rows(part: StatementTable) -> list[tuple[set[str | int], NDArray[np.int32]]]:
    """For each shape of `In`, its clusters by name or else by number, and its hard rows."""
    name_of = {each.number: each.name for each in part.cluster_names}
    is_pin = np.array([isinstance(shape.formula, In) for shape in part.shapes], np.bool_)
    hard = np.flatnonzero(is_pin[part.shape_of] & (part.confidences == 1))
    return [
        ({name_of.get(j, j) for j in clusters_named(shape.formula)[0]}, rows.ravel())
        for shape, _, rows in part.tables(hard)
    ]


def _renumber(part: TableT, numbers: dict[str, int], k: int | None, build: Build) -> TableT:
    moves = {n.number: numbers[n.name] for n in part.cluster_names if n.number != numbers[n.name]}
    if not moves:
        return part
    shapes = []
    for number, shape in enumerate(part.shapes):
        try:
            shapes.append(renumber_shape(shape, moves, k, build))
        except DclkError as error:
            cause, _, advice = str(error).partition("\nhelp:")
            statement = part.describe([int((part.shape_of == number).argmax())])
            raise DclkError(f"{cause}:\n{statement}\nhelp:{advice}") from None
    return replace(part, shapes=tuple(shapes))


def _tie_loose_classes(
    parts: Sequence[TableT], numbers: dict[str, int], build: Build
) -> list[TableT]:
    """Put a row of each with the cluster of its name, or with an earlier part's class of it."""
    anchors: dict[str, tuple[int, float]] = {}  # a row, and the confidence in its class
    tied = []
    for part in parts:
        ties = []
        for name, statements in loose_classes(part).items():
            first = int(statements[0])
            row = int(part.rows[part.offsets[first]])
            confidence = float(part.confidences[first])
            anchor, earlier = anchors.setdefault(name, (row, confidence))
            if name in numbers:
                ties.append(
                    Addition(first, In((0,), (numbers[name],)), [[row]], "", "", confidence)
                )
            elif anchor != row:
                least = min(confidence, earlier)
                ties.append(Addition(first, Together((0, 1)), [[anchor, row]], "", "", least))
        tied.append(splice(part, [], ties, build) if ties else part)
    return tied
