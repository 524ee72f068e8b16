"""A selection of statements, laid out for the kernels."""

import numbers
from collections.abc import Callable, Hashable, Iterator
from typing import Any, TypeVar

import numpy as np
import torch
from numpy.typing import NDArray

from dclk_runtime.circuits import Circuits
from dclk_runtime.errors import DclkError
from dclk_runtime.ragged import ranges
from dclk_runtime.shapes import Program

T = TypeVar("T")


class Cached:
    """Keeps what is derived from an object, such as copies on a device, out of its pickle."""

    _derived: dict[Hashable, Any]

    def derived(self, key: Hashable, make: Callable[[], T]) -> T:
        cache = self.__dict__.setdefault("_derived", {})
        if key not in cache:
            cache[key] = make()
        value: T = cache[key]
        return value

    def on(self, device: torch.device, name: str) -> torch.Tensor:
        """The array attribute `name` as a tensor on `device`."""
        return self.derived((name, device), lambda: to_device(getattr(self, name), device))

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in self.__dict__.items() if name != "_derived"}


def working_dtype(device: torch.device) -> torch.dtype:
    """float64, where the device has it."""
    return torch.float32 if device.type == "mps" else torch.float64


def to_device(array: NDArray[Any], device: torch.device) -> torch.Tensor:
    dtype = working_dtype(device) if array.dtype.kind == "f" else None
    return torch.tensor(array, dtype=dtype, device=device)


class Library(Cached):
    """Every shape's program end to end, so that one kernel call can run them all."""

    def __init__(self, circuits: Circuits) -> None:
        self.circuits = circuits
        k = circuits.n_clusters
        codes = [np.zeros((0, 3), np.int32)]
        # For each shape: first step, steps, slots read, root. Other forms have zeros.
        self.programs = np.zeros((len(circuits.shapes), 4), np.int64)
        self.n_values = np.zeros(len(circuits.shapes), np.int64)
        start = 0
        for number, shape in enumerate(circuits.shapes):
            if isinstance(program := shape.form, Program):
                self.programs[number] = start, len(program.code), program.n_slots, program.root
                self.n_values[number] = program.n_values(k)
                codes.append(program.code)
                start += len(program.code)
        self.code = np.concatenate(codes)


class Batch(Cached):
    """Some statements, and the rows that they need. `ExpertLoss.batches` makes these.

    `points` holds the rows: sorted, unique, int64, on the CPU. `statements` holds the statements'
    numbers, in the order of the losses under `reduction="none"`.
    """

    def __init__(self, library: Library, statements: NDArray[np.int64]) -> None:
        """`statements` must hold the whole of every joint group that it touches."""
        circuits = library.circuits
        self.library = library
        self.statements = torch.from_numpy(statements)

        # From here on statements are sorted by shape. `places` leads back to the caller's order.
        # Those of joint groups come last, whatever their shapes.
        shapes = circuits.shape_of[statements]
        n_alone = len(statements)
        if circuits.joint:
            group_of = circuits.joint.group_of[statements]
            shapes = np.where(group_of < 0, shapes, len(circuits.shapes))
            n_alone = int((group_of < 0).sum())
        self.places = np.argsort(shapes, kind="stable")
        statements, shapes = statements[self.places], shapes[self.places[:n_alone]]
        self.grouped = statements[n_alone:]
        self.weights = circuits.weights[statements]
        self.confidences = circuits.confidences[statements]

        # Statement i's slot s is the row `used[slots[starts[i] + s]]`.
        widths = circuits.offsets[statements + 1] - circuits.offsets[statements]
        self.starts = np.cumsum(widths) - widths
        named = circuits.rows[ranges(circuits.offsets[statements], widths)]
        used, self.slots = np.unique(named, return_inverse=True)
        self.used = used.astype(np.int64)
        self.compact = np.arange(len(used))
        self.points = torch.from_numpy(self.used.copy())

        # Stretches of one shape, as rows of (shape, first statement, statements).
        firsts = np.flatnonzero(np.diff(shapes, prepend=-1))
        runs = np.stack([shapes[firsts], firsts, np.diff(firsts, append=len(shapes))], axis=1)
        is_program = library.n_values[runs[:, 0]] > 0
        self.program_runs, self.other_runs = runs[is_program], runs[~is_program]
        self.most_values = int(library.n_values[runs[:, 0]].max(initial=0))

    def __len__(self) -> int:
        return len(self.places)

    def __repr__(self) -> str:
        return f"<Batch: {len(self):,} statements on {len(self.used):,} points>"

    def shard(self, rank: int, world_size: int) -> "Batch":
        """One of `world_size` processes' share of these statements. It may be empty."""
        return Batch(
            self.library, share(self.library.circuits, self.statements.numpy(), rank, world_size)
        )

    def blocks(self, lanes: int) -> NDArray[np.int64]:
        """`program_runs` cut into pieces of at most `lanes` statements."""
        shapes, firsts, counts = self.program_runs.T
        pieces = -(-counts // lanes)
        run = np.repeat(np.arange(len(pieces)), pieces)
        skipped = (np.arange(len(run)) - (np.cumsum(pieces) - pieces)[run]) * lanes
        lengths = np.minimum(counts[run] - skipped, lanes)
        return np.stack([shapes[run], firsts[run] + skipped, lengths], axis=1)

    def slot_table(self, device: torch.device, first: int, count: int, width: int) -> torch.Tensor:
        """The first `width` slots of `count` statements, (count, width), as indices into `used`."""
        starts = self.on(device, "starts")[first : first + count, None]
        return self.on(device, "slots")[starts + torch.arange(width, device=device)]


def cut(circuits: Circuits, order: NDArray[np.int64], size: int) -> Iterator[NDArray[np.int64]]:
    """These statements in stretches of `size`, or longer where that keeps a joint group whole."""
    if not circuits.joint:
        yield from (order[start : start + size] for start in range(0, len(order), size))
        return
    # A group stands where its leader does.
    place = np.zeros(len(circuits), np.int64)
    place[order] = np.arange(len(order))
    keys = place[circuits.leaders[order]]
    order, keys = order[np.argsort(keys, kind="stable")], np.sort(keys)
    start = 0
    while start < len(order):
        stop = int(np.searchsorted(keys, keys[min(start + size, len(keys)) - 1], "right"))
        yield order[start:stop]
        start = stop


def completed(circuits: Circuits, statements: NDArray[np.int64]) -> NDArray[np.int64]:
    """These statements, and then the others of their joint groups."""
    if not circuits.joint:
        return statements
    groups = np.unique(circuits.joint.group_of[statements])
    missing = np.setdiff1d(circuits.joint.members(groups[groups >= 0]), statements)
    return np.concatenate([statements, missing])


def share(
    circuits: Circuits, statements: NDArray[np.int64], rank: int, world_size: int
) -> NDArray[np.int64]:
    """One of `world_size` nearly equal stretches. A joint group goes with its first member."""
    check_rank(rank, world_size)
    places = np.arange(len(statements))
    if circuits.joint:
        _, firsts, unit = np.unique(circuits.leaders[statements], True, True)
        places = firsts[unit]
    owners: NDArray[np.int64] = places * world_size // max(len(statements), 1)
    return statements[owners == rank]


def check_rank(rank: object, world_size: object) -> None:
    if not (
        isinstance(rank, numbers.Integral)
        and isinstance(world_size, numbers.Integral)
        and 0 <= int(rank) < int(world_size)
    ):
        raise DclkError(
            "rank and world_size must be whole numbers with 0 <= rank < world_size, "
            f"not {rank!r} and {world_size!r}"
        )
