"""Many strings as two arrays, so that a million of them save and load as tensors."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Self

import numpy as np
from numpy.typing import NDArray

from dclk_runtime.ragged import ranges


@dataclass(frozen=True, eq=False)
class Strings:
    data: NDArray[np.uint8]  # UTF-8, end to end
    ends: NDArray[np.int64]  # where each string stops in `data`

    @classmethod
    def pack(cls, strings: Sequence[str]) -> Self:
        whole = "".join(strings)
        # In ASCII each character is one byte, so no string needs encoding by itself.
        sized = strings if whole.isascii() else (each.encode(errors="replace") for each in strings)
        ends = np.cumsum(np.fromiter(map(len, sized), np.int64, len(strings)))
        return cls(np.frombuffer(whole.encode(errors="replace"), np.uint8), ends)

    @classmethod
    def join(cls, parts: Sequence["Strings"]) -> Self:
        parts = [cls.blank(0), *parts]
        starts = accumulate((len(part.data) for part in parts), initial=0)
        ends = [part.ends + start for part, start in zip(parts, starts, strict=False)]
        return cls(np.concatenate([part.data for part in parts]), np.concatenate(ends))

    @classmethod
    def blank(cls, count: int) -> Self:
        return cls(np.zeros(0, np.uint8), np.zeros(count, np.int64))

    def repeated(self, count: int) -> Self:
        starts = len(self.data) * np.arange(count)
        return type(self)(np.tile(self.data, count), (starts[:, None] + self.ends).ravel())

    def take(self, indices: NDArray[np.int64]) -> Self:
        lengths = np.diff(self.ends, prepend=0)[indices]
        data = self.data[ranges(self.ends[indices] - lengths, lengths)]
        return type(self)(data, np.cumsum(lengths))

    def __len__(self) -> int:
        return len(self.ends)

    def __getitem__(self, index: int) -> str:
        start = self.ends[index - 1] if index else 0
        return self.data[start : self.ends[index]].tobytes().decode(errors="replace")

    def __iter__(self) -> Iterator[str]:
        data = self.data.tobytes()
        stretches = pairwise([0, *self.ends.tolist()])
        return (data[start:stop].decode(errors="replace") for start, stop in stretches)

    def equals(self, other: "Strings") -> bool:
        return np.array_equal(self.ends, other.ends) and np.array_equal(self.data, other.data)
