"""Many strings as two arrays, so that a million of them save and load as tensors."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True, eq=False)
class Strings:
    data: NDArray[np.uint8]  # UTF-8, end to end
    ends: NDArray[np.int64]  # where each string stops in `data`

    @classmethod
    def pack(cls, strings: list[str]) -> Self:
        encoded = [string.encode(errors="replace") for string in strings]
        ends = np.cumsum(np.fromiter(map(len, encoded), np.int64, len(encoded)))
        return cls(np.frombuffer(b"".join(encoded), np.uint8), ends)

    @classmethod
    def blank(cls, count: int) -> Self:
        return cls(np.zeros(0, np.uint8), np.zeros(count, np.int64))

    def __len__(self) -> int:
        return len(self.ends)

    def __getitem__(self, index: int) -> str:
        start = self.ends[index - 1] if index else 0
        return self.data[start : self.ends[index]].tobytes().decode(errors="replace")

    def __iter__(self) -> Iterator[str]:
        return map(self.__getitem__, range(len(self)))
