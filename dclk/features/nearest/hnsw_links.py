"""A small-world graph as plain arrays, to and from the buffer that USearch saves and loads.

USearch follows a buffer's numbers without looking, so no stored buffer is ever given to it: one is
put together here, from arrays that `Links.check` has passed.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

LINKS = 16  # of a point on each level, and twice as many on the lowest

_MOST_LEVELS = 32
_OPENING = np.dtype([("count", "<u4"), ("row_bytes", "<u4")])
_HEAD = np.dtype(
    [
        *(("signature", "V17"), ("present", "<u8"), ("rest", "V39")),
        *((name, "<u8") for name in ("count", "links", "lowest_links", "top", "entry")),
    ]
)
# A point's record is one `_LOWEST`, and then one `_UPPER` for each of its further levels.
_LOWEST = np.dtype(
    [("key", "<u8"), ("level", "<i2"), ("degree", "<u4"), ("targets", "<u4", 2 * LINKS)]
)
_UPPER = np.dtype([("degree", "<u4"), ("targets", "<u4", LINKS)])


@dataclass(frozen=True, eq=False)
class Links:
    """Points are numbered by their places, which is the order in which they went in."""

    keys: NDArray[np.int32]  # the row at each place
    levels: NDArray[np.uint8]  # each place's highest
    degrees: NDArray[np.uint8]  # of each place on level 0, and then of each on its further levels
    targets: NDArray[np.int32]  # the places that those lists lead to, end to end
    entry: int  # where a search starts

    def check(self) -> None:
        n = len(self.keys)
        levels = self.levels.astype(np.int64)
        _require(np.array_equal(np.sort(self.keys), np.arange(n)), "nodes")
        _require(len(levels) == n and levels.max() < _MOST_LEVELS, "levels")
        _require(0 <= self.entry < n and levels[self.entry] == levels.max(), "entry")
        _require(len(self.degrees) == n + levels.sum(), "degrees")
        lowest = self.degrees[:n]
        upper = self.degrees[n:]
        _require((lowest <= 2 * LINKS).all() and (upper <= LINKS).all(), "degrees")
        _require(len(self.targets) == self.degrees.sum(dtype=np.int64), "links")
        _require(self.targets.min(initial=0) >= 0 and self.targets.max(initial=0) < n, "links")
        # A link on some level may lead only to a point that has a list on that level.
        level_of = 1 + np.arange(len(upper)) - np.repeat(levels.cumsum() - levels, levels)
        reached = levels[self.targets[lowest.sum(dtype=np.int64) :]]
        _require((reached >= np.repeat(level_of, upper)).all(), "links")


def unpack_links(saved: Any, width: int) -> tuple[NDArray[np.float32], Links]:
    """The points, by row, and the links of a buffer that USearch has just written."""
    opening, vectors, head, levels, tape = _parts(saved, _count(saved), width)
    is_lowest = _lowest_words(levels)
    lists = tape[is_lowest].view(_LOWEST), tape[~is_lowest].view(_UPPER)
    links = Links(
        lists[0]["key"].astype(np.int32),
        levels.astype(np.uint8),
        np.concatenate([each["degree"] for each in lists]).astype(np.uint8),
        np.concatenate([each["targets"][_used(each)] for each in lists]).view(np.int32),
        int(head["entry"][0]),
    )
    points = np.empty((opening["count"][0], width), np.float32)
    points[links.keys] = vectors
    return points, links


def pack_links(points: NDArray[np.float32], links: Links, empty: Any) -> bytearray:
    """`empty` is what USearch saves of an index without points. It lends its signature."""
    links.check()
    ((n, width)) = points.shape
    n_upper = len(links.degrees) - len(points)
    size = len(empty) + n * (4 * width + 2 + _LOWEST.itemsize) + n_upper * _UPPER.itemsize
    opening, vectors, head, levels, tape = _parts(buffer := bytearray(size), n, width)
    opening[:] = (n, 4 * width)
    head[:] = _parts(empty, 0, width)[2]
    head["present"] = head["count"] = n
    head["top"] = links.levels.max()
    head["entry"] = links.entry
    levels[:] = links.levels
    points.take(links.keys, 0, vectors, "clip")  # the default mode would make a copy first
    lowest = np.zeros(n, _LOWEST)
    upper = np.zeros(n_upper, _UPPER)
    lowest["key"] = links.keys
    lowest["level"] = links.levels
    lowest["degree"], upper["degree"] = np.split(links.degrees, [n])
    targets = np.split(links.targets.view(np.uint32), [lowest["degree"].sum(dtype=np.int64)])
    for lists, own in zip((lowest, upper), targets, strict=True):
        lists["targets"][_used(lists)] = own
    is_lowest = _lowest_words(levels)
    tape[is_lowest] = lowest.view("<u2")
    tape[~is_lowest] = upper.view("<u2")
    return buffer


def _count(saved: Any) -> int:
    return int(np.frombuffer(saved, _OPENING, 1)["count"][0])


def _parts(buffer: Any, n: int, width: int) -> tuple[NDArray[Any], ...]:
    """Views of the opening, the vectors, the head, the levels and the records' 16-bit words."""
    sizes = _OPENING.itemsize, 4 * n * width, _HEAD.itemsize, 2 * n
    pieces = np.split(np.frombuffer(buffer, np.uint8), np.cumsum(sizes))
    dtypes: list[Any] = [_OPENING, "<f4", _HEAD, "<i2", "<u2"]
    opening, vectors, *rest = (each.view(dtype) for each, dtype in zip(pieces, dtypes, strict=True))
    return opening, vectors.reshape(n, width), *rest


def _lowest_words(levels: NDArray[Any]) -> NDArray[np.bool_]:
    lengths = np.full((len(levels), 2), _LOWEST.itemsize // 2)
    lengths[:, 1] = levels.astype(np.int64) * (_UPPER.itemsize // 2)
    return np.repeat(np.tile([True, False], len(levels)), lengths.ravel())


def _used(lists: NDArray[Any]) -> NDArray[np.bool_]:
    used: NDArray[np.bool_] = np.arange(lists["targets"].shape[1]) < lists["degree"][:, None]
    return used


def _require(condition: object, what: str) -> None:
    if not condition:
        raise ValueError(f"the neighbour index's `{what}` is not valid")
