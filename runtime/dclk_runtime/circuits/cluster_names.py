"""Named clusters, and the numbers that they take."""

from collections.abc import Collection, Mapping
from itertools import count
from typing import NamedTuple


class ClusterName(NamedTuple):
    name: str
    number: int
    is_fixed: bool  # whether the source gave the number; any other may change when files combine


def number_names(
    declared: Mapping[str, int | None], used: Collection[int]
) -> tuple[ClusterName, ...]:
    """A name without a number takes the lowest that is free. The caller compares them with k.

    `used` are the clusters that statements speak of by number.
    """
    taken = {*used, *declared.values()}
    free = (number for number in count() if number not in taken)
    return tuple(
        ClusterName(name, next(free) if number is None else number, number is not None)
        for name, number in declared.items()
    )
