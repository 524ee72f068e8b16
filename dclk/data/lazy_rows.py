"""Tables that are one tensor for data in memory, and are computed on demand from a memory map."""

import math
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from dclk.data.memory_maps import block_rows, is_mapped
from dclk_runtime.devices import move_tensor

RowMap = Callable[[Tensor], Tensor]  # each row of its result depends on that row of its input alone

_MOST_HELD_BYTES = 2**28


class Rows:
    """Indexed and split as a tensor is, but only the rows that are asked for ever exist."""

    def __init__(self, count: int, read: Callable[[NDArray[np.int64]], Tensor], block: int) -> None:
        """`read` takes row numbers. A pass over the table gives it at most `block` at once."""
        first = read(np.zeros(1, np.int64))
        self.read = read
        self.block = min(block, block_rows(first))
        self.shape = (count, *first.shape[1:])
        self.dtype = first.dtype
        self.device = first.device

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: Tensor | slice) -> Tensor:
        if isinstance(rows, slice):
            numbers = np.arange(*rows.indices(len(self)))
        else:
            numbers = rows.cpu().numpy()
        if len(numbers) <= self.block:
            return self.read(numbers)
        parts = np.split(numbers, range(self.block, len(numbers), self.block))
        found = torch.empty(len(numbers), *self.shape[1:], dtype=self.dtype, device=self.device)
        return _fill(found, map(self.read, parts))

    def split(self, size: int) -> Iterator[Tensor]:
        """Stretches of at most `size` rows."""
        size = min(size, self.block)
        return (self[start : start + size] for start in range(0, len(self), size))


Table = Tensor | Rows


def converted(X: NDArray[Any], convert: Callable[[NDArray[Any]], Tensor]) -> Table:
    """`convert(X)`, which for a memory map is put off until rows are asked for."""
    if not is_mapped(X):
        return convert(X)
    return Rows(len(X), lambda rows: convert(X[rows]), block_rows(X))


def on_demand(table: Table) -> Rows:
    """The same table, in the form from which `derived` makes no whole copy."""
    if isinstance(table, Rows):
        return table
    return Rows(len(table), lambda rows: taken(table, torch.from_numpy(rows)), block_rows(table))


def derived(table: Table, change: RowMap) -> Table:
    """`change(table)`, put off if the table is."""
    if isinstance(table, Tensor):
        return change(table)
    return Rows(len(table), lambda rows: change(table.read(rows)), table.block)


def placed(table: Table, device: torch.device) -> Table:
    if isinstance(table, Tensor):
        return table.to(device)  # once, and too large to pin
    return derived(table, lambda rows: move_tensor(rows, device))


def taken(table: Table, rows: Tensor) -> Tensor:
    """`table[rows]`, for row numbers on any device."""
    if isinstance(table, Tensor):
        return table.index_select(0, move_tensor(rows, table.device))
    return table[rows]


def subset(table: Table, rows: Tensor) -> Table:
    """`table[rows]`, put off if the table is."""
    if isinstance(table, Tensor):
        return table[rows]
    numbers = rows.cpu().numpy()
    return Rows(len(numbers), lambda places: table.read(numbers[places]), table.block)


def collected(table: Table, change: RowMap, size: int | None = None) -> Tensor:
    """`change(table)` as one tensor, from at most `size` rows at a time."""
    size = size or len(table)
    if isinstance(table, Tensor) and size >= len(table):
        return change(table)
    parts = map(change, table.split(size))
    first = next(parts)
    shape = len(table), *first.shape[1:]
    whole = allocate(shape, first, spill=isinstance(table, Rows))
    whole[: len(first)] = first
    _fill(whole[len(first) :], parts)
    return whole


def column_means(table: Table) -> Tensor:
    if isinstance(table, Tensor):
        return table.mean(0)
    total = sum(part.cpu().double().sum(0) for part in table.split(table.block))
    return torch.as_tensor(total / len(table)).to(table.device, table.dtype)


def column_variances(table: Table) -> Tensor:
    """Over n, and not n - 1."""
    if isinstance(table, Tensor):
        return table.var(0, correction=0)
    means = column_means(table)
    return column_means(derived(table, lambda rows: (rows - means).square()))


def allocate(shape: Sequence[int], like: Tensor, *, spill: bool) -> Tensor:
    """An unset tensor. With `spill`, a large one lies in a temporary file if there is room.

    The system can then page it out, as it can the memory map that it was computed from.
    """
    size = math.prod(shape) * like.element_size()
    if spill and size > _MOST_HELD_BYTES and like.device.type == "cpu":
        # A full disk under a map is a fatal signal, and not an exception.
        with suppress(OSError), tempfile.TemporaryFile() as file:
            if shutil.disk_usage(tempfile.gettempdir()).free > 2 * size:
                memory = np.memmap(file, np.uint8, "w+", shape=size)
                return torch.from_numpy(memory).view(like.dtype).view(*shape)
    return like.new_empty(*shape)


def _fill(whole: Tensor, parts: Iterable[Tensor]) -> Tensor:
    start = 0
    for part in parts:
        whole[start : start + len(part)] = part
        start += len(part)
    return whole
