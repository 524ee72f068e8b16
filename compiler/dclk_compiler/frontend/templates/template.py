"""What the literals of a line are for, and what such lines have come to so far."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace
from operator import itemgetter
from typing import Any, NamedTuple, Self

Getter = Callable[[Sequence[Any]], Any]


class Instance(NamedTuple):
    shape: int
    rows: Getter | None  # from the points, then the fixed rows; None is the points as they are
    fixed: Collection[int]  # the rows that no literal names by itself, as an ordered set
    nodes: int
    points: int


@dataclass(slots=True)
class Template:
    """What each literal of a skeleton is for."""

    points: Getter
    row_of: Callable[[str], int]
    setting_places: list[int]  # of clusters, bounds and the ends of ranges
    # The place of each among the literals, or None where it is the same on every line.
    weight_at: int | None
    confidence_at: int | None
    weight: float
    confidence: float
    name: str | None  # None where it is the first literal
    commented: bool
    pieces: list[str] | None  # of the statement's text, around its literals; None if it is the line
    before: int  # characters around the statement, without the comment
    after: int
    # By the settings, and by which points are equal.
    instances: dict[object, Instance] = field(default_factory=dict)
    settings: Getter | None = field(init=False)
    text: str | None = field(init=False)  # a % format

    def __post_init__(self) -> None:
        self.settings = getter(self.setting_places) if self.setting_places else None
        self.text = None
        if self.pieces is not None:
            text = "%s".join(piece.replace("%", "%%") for piece in self.pieces)
            self.text = text + "%.0s" * self.commented

    def key(self, literals: Sequence[str], points: list[int]) -> object:
        repeats = tuple(map(points.index, points)) if len(set(points)) < len(points) else None
        return (self.settings(literals), repeats) if self.settings else repeats

    def stretched(self, first: int, length: int, new_length: int) -> Self:
        """For another length of the list that holds all its points, from the literal `first` on."""

        def moved(place: int) -> int:
            return place if place < first else place + new_length - length

        pieces = self.pieces
        if pieces is not None:
            commas = [pieces[first + 1]] * (new_length - 1)
            pieces = [*pieces[: first + 1], *commas, *pieces[first + length :]]
        return replace(
            self,
            points=itemgetter(slice(first, first + new_length)),
            setting_places=list(map(moved, self.setting_places)),
            weight_at=None if self.weight_at is None else moved(self.weight_at),
            confidence_at=None if self.confidence_at is None else moved(self.confidence_at),
            pieces=pieces,
            instances={},
        )


def getter(places: Sequence[int]) -> Getter:
    """Takes these places from a tuple, and gives a tuple however many they are."""
    if len(places) > 1:
        return itemgetter(*places)
    return itemgetter(slice(places[0], places[0] + 1) if places else slice(0))
