"""Nearest neighbours, by exhaustive search among few rows and by cells among many."""

import math

import torch
from torch import Tensor

from dclk.data.lazy_rows import Rows, Table, subset

EXACT_ROWS = 12_000
PROBES = 12  # cells searched for each query
_BLOCK = 2**22  # distances held at once
_FEW_COLUMNS = 4  # in which points lie too close for float32, as streets do on a map of the world
_FEWEST_IN_A_PASS = 256  # points of a memory map, since each pass reads all the queries again


class Index:
    """Euclidean search among `points`, (n, d).

    Above `EXACT_ROWS` the points are cut into about 2√n k-means cells, and a query searches the
    nearest few. That takes time in n^1.5, and may miss a neighbour.
    """

    def __init__(self, points: Table, generator: torch.Generator) -> None:
        self.points = points
        self.centres: Tensor | None = None
        if len(points) > EXACT_ROWS:
            self.centres = centres(points, 2 * math.isqrt(len(points)), generator)
            self.cells = members(nearest(points, self.centres, 1)[1][:, 0], len(self.centres))

    def query(self, queries: Table, count: int) -> tuple[Tensor, Tensor]:
        """Squared distances and row numbers, each (queries, count), nearest first."""
        if self.centres is None:
            return nearest(queries, self.points, count)
        probes = nearest(queries, self.centres, PROBES)[1]
        distances = self.centres.new_full((len(queries), count), math.inf)
        rows = probes.new_zeros(len(queries), count)
        for cell, visits in zip(self.cells, members(probes.ravel(), len(self.cells)), strict=True):
            if len(cell) and len(askers := visits // PROBES):
                asking = subset(queries, askers)
                near, found = nearest(asking, self.points[cell], min(count, len(cell)))
                best = torch.cat([distances[askers], near], 1).topk(count, largest=False)
                rows[askers] = torch.cat([rows[askers], cell[found]], 1).gather(1, best.indices)
                distances[askers] = best.values
        if (short := distances[:, -1].isinf()).any():  # their cells held too few points
            asking = subset(queries, short.nonzero()[:, 0])
            distances[short], rows[short] = nearest(asking, self.points, count)
        return distances, rows


def without_self(rows: Tensor) -> Tensor:
    """From the points' own `query`, (n, count + 1), to their other neighbours, (n, count)."""
    own = rows == torch.arange(len(rows), device=rows.device)[:, None]
    own[:, -1] |= ~own.any(1)  # among equal rows, a point may not find itself
    return rows[~own].view(len(rows), -1)


def centres(points: Table, count: int, generator: torch.Generator) -> Tensor:
    """A rough k-means: a few rounds on a sample, enough to spread centres over the data."""
    order = torch.randperm(len(points), generator=generator, device="cpu").to(points.device)
    sample = subset(points, order[: 40 * count])
    found = points[order[:count]]
    for _ in range(5):
        cell = nearest(sample, found, 1)[1][:, 0]
        step = sample.block if isinstance(sample, Rows) else len(sample)
        for cells, rows in zip(cell.split(step), sample.split(step), strict=True):
            found = found.index_add(0, cells, rows)
        found = found / (1 + cell.bincount(minlength=count))[:, None]
    return found


def by_locality(points: Tensor, generator: torch.Generator) -> Tensor:
    """An order of the points in which near ones often come close together."""
    found = centres(points, math.isqrt(len(points)) // 2 + 1, generator)
    return nearest(points, found, 1)[1][:, 0].argsort(stable=True)


def members(cell_of: Tensor, n_cells: int) -> tuple[Tensor, ...]:
    sizes = cell_of.bincount(minlength=n_cells).tolist()
    return tuple(cell_of.argsort(stable=True).split(sizes))


def nearest(queries: Table, points: Table, count: int) -> tuple[Tensor, Tensor]:
    """`Index.query`, by exhaustive search."""
    if isinstance(points, Rows):
        return _nearest_by_blocks(queries, points, count)
    dtype = points.dtype
    if points.shape[1] <= _FEW_COLUMNS and points.is_cpu:
        points = points.double()
    lengths = points.square().sum(1)
    distances = []
    rows = []
    for given in queries.split(max(_BLOCK // len(points), 1)):
        block = given.to(points.dtype)
        best = torch.addmm(lengths, block, points.T, alpha=-2).topk(count, largest=False)
        distances.append((best.values + block.square().sum(1, keepdim=True)).clamp(min=0))
        rows.append(best.indices)
    return torch.cat(distances).to(dtype), torch.cat(rows)


def _nearest_by_blocks(queries: Table, points: Rows, count: int) -> tuple[Tensor, Tensor]:
    distances = torch.empty(len(queries), 0, dtype=points.dtype, device=points.device)
    rows = distances.long()
    step = max(points.block, _FEWEST_IN_A_PASS)
    for start in range(0, len(points), step):
        block = points[start : start + step]
        near, found = nearest(queries, block, min(count, len(block)))
        distances = torch.cat([distances, near], 1)
        rows = torch.cat([rows, start + found], 1)
        distances, best = distances.topk(min(count, rows.shape[1]), largest=False)
        rows = rows.gather(1, best)
    return distances, rows
