"""Partial labels, once they are read: the class of some of the rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True, eq=False)
class Classes:
    names: list[str]  # in order of first appearance
    class_of: NDArray[np.int64]  # for each row, its place in `names`, or -1 where that is unknown

    @classmethod
    def from_names(cls, names: Sequence[str]) -> Self:
        """`names` has each row's class, or an empty text."""
        places = {"": -1}
        class_of = [places.setdefault(name, len(places) - 1) for name in names]
        return cls(list(places)[1:], np.array(class_of, np.int64))

    def __len__(self) -> int:
        return len(self.names)

    @property
    def known(self) -> NDArray[np.intp]:
        """The rows that have a class."""
        return np.flatnonzero(self.class_of >= 0)

    def members(self) -> list[list[int]]:
        """Each class's rows, in order."""
        members: list[list[int]] = [[] for _ in self.names]
        for row, place in zip(self.known.tolist(), self.class_of[self.known].tolist(), strict=True):
            members[place].append(row)
        return members
