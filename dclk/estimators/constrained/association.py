"""How far a table's columns go together, beyond chance, whatever their kinds."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.stats import chi2, norm
from torch.nn.functional import normalize

from dclk.estimators.constrained.relevance import FEW_VALUES, FEWEST_TESTED, has_valley
from dclk.estimators.constrained.search.cloud import Floats, Ints
from dclk.features.nearest.neighbours import nearest

Flags = NDArray[np.bool_]
Weights = NDArray[np.float64]

_QUANTILES = 5
_ARCS = 6
_FEWEST_ALIKE = 10  # rows
_MOST_CODES = 20
_LEVEL = 0.01  # the chance that any two idle columns pass for dependent
_NEIGHBOURS = 5
_JOINED = 10  # neighbours in the graph
_CLOSE = 0.3  # the association below which no category can restate another
_SLIPS = 0.05
_MOST_AXES = 8
_ONE_CLOUD = 0.96  # at least, of a ratio of distances that is 0.7 to 0.9 where there are clusters
_CLUSTERS = 0.92
_SURE = 4.0  # standard errors


@dataclass(frozen=True, eq=False)
class Evidence:
    """Of each variable of a table, but for the embeddings."""

    strengths: Weights  # (variables, variables), from 0 to 1
    is_measure: Flags
    is_coded: Flags  # a category, or a number with few values
    is_date: Flags
    has_valley: Flags

    @classmethod
    def gather(cls, kinds: NDArray[np.str_], blocks: list[Floats]) -> Self:
        is_number = kinds == "number"
        is_date = (kinds == "days") | (kinds == "cycle")
        is_few = np.array([len(np.unique(block[:, 0])) <= FEW_VALUES for block in blocks])
        is_measure = is_number & ~is_few
        is_coded = (kinds == "category") | (is_number & is_few)
        valleys = np.array([has_valley(block[:, 0]) for block in blocks]) & ~is_few

        codes = list(map(_codes, kinds, blocks))
        strengths = _associations(list(map(_without_rare, codes)))
        strengths[np.ix_(is_date, is_date)] = 0  # what is opened late is closed late
        found = cls(strengths, is_measure, is_coded, is_date, valleys)
        if found.is_telling.any() or (kinds == "embedding").any():
            are_close = np.outer(kinds == "category", is_coded) & (strengths > _CLOSE)
            for first, second in np.argwhere(are_close):
                if _restate(codes[first], codes[second]):
                    strengths[first, second] = strengths[second, first] = 0
        return found

    @property
    def is_telling(self) -> Flags:
        """The measures that have two peaks, or go with another column."""
        return np.asarray(self.is_measure & (self.has_valley | self.strengths.any(1)))

    def support(self) -> Weights:
        """From 0 to 1: how much structure each shows. Codes show it only with other codes."""
        of_codes = np.square(2 * self._strongest(self.is_coded))
        of_dates = 2 * self._strongest(~self.is_date)
        found = np.select([self.is_coded, self.is_date], [of_codes, of_dates], self.is_telling)
        return np.asarray(found.clip(max=1))

    def echoes(self) -> Weights:
        """From 0 to 1: how far each code repeats what the measures and dates say."""
        return np.asarray(self.is_coded * self._strongest(~self.is_coded))

    def _strongest(self, among: Flags) -> Weights:
        return np.asarray((self.strengths * among).max(1))


def _codes(kind: str, block: Floats) -> Ints:
    """A few groups of rows that are alike in this block. An embedding has just one."""
    if kind == "embedding":
        return np.zeros(len(block), np.int64)
    if kind == "category":
        return np.asarray((block > block.min(0)) @ np.arange(1, block.shape[1] + 1))
    if kind == "cycle":
        centred = block - (block.min(0) + block.max(0)) / 2
        angles = np.arctan2(centred[:, 0], centred[:, -1])
        return np.asarray(np.floor(angles / (2 * np.pi) * _ARCS) % _ARCS, np.int64)
    edges = np.unique(block)
    if len(edges) > _QUANTILES:
        edges = np.quantile(block, np.arange(1, _QUANTILES) / _QUANTILES)
    return np.searchsorted(edges, block[:, 0])


def _without_rare(codes: Ints) -> Ints:
    """From 0 on. Rare values share a code, since two rows alone would look like an association."""
    _, places, counts = np.unique(codes, return_inverse=True, return_counts=True)
    ranks = np.argsort(np.argsort(-counts, kind="stable"))
    n_common = min(int(np.count_nonzero(counts >= _FEWEST_ALIKE)), _MOST_CODES)
    return np.asarray(np.minimum(ranks, n_common)[places])


def _restate(first: Ints, second: Ints) -> bool:
    """Whether one follows from the other, as a region does from a town."""
    counts = np.zeros((first.max() + 1, second.max() + 1))
    np.add.at(counts, (first, second), 1)
    return min(_errors_left(counts[1:]), _errors_left(counts[1:].T)) <= _SLIPS  # 0 is an empty cell


def _errors_left(counts: Weights) -> float:
    """Of a guess at the column of this cross table, once the row is known."""
    total = counts.sum()
    return float((total - counts.max(1).sum()) / max(total - counts.sum(0).max(), 1))


def _associations(codes: list[Ints]) -> NDArray[np.float64]:
    """Cramér's V of each two columns, from 0 to 1. It is 0 where Pearson's test finds nothing."""
    n_rows = len(codes[0])
    sizes = np.array([each.max() + 1 for each in codes])
    starts = np.cumsum(sizes) - sizes
    marks = np.zeros((n_rows, sizes.sum()), np.float32)
    marks[np.arange(n_rows), np.array(codes) + starts[:, None]] = 1
    counts = marks.sum(0)
    scores = (marks - counts / n_rows) / np.sqrt(counts)
    statistics = np.array(
        [
            n_rows * np.add.reduceat(np.square(own.T @ scores).sum(0), starts)
            for own in np.split(scores, starts[1:], axis=1)
        ]
    )
    np.fill_diagonal(statistics, 0)
    freedoms, places = np.unique(np.outer(sizes - 1, sizes - 1).clip(min=1), return_inverse=True)
    is_sure = statistics > chi2.isf(_LEVEL / len(codes) ** 2, freedoms)[places]
    most = n_rows * np.minimum.outer(sizes - 1, sizes - 1).clip(min=1)
    return np.asarray(np.sqrt(is_sure * statistics / most))


def neighbour_agreement(embedding: Floats, blocks: list[Floats]) -> NDArray[np.float64]:
    """For each block, its correlation between rows that are neighbours in the embedding.

    That is Moran's I, and 0 if chance could explain it.
    """
    points = normalize(torch.from_numpy(embedding - embedding.mean(0)))
    rows = nearest(points, points, _NEIGHBOURS + 1)[1].numpy()
    is_other = rows != np.arange(len(rows))[:, None]
    found = np.zeros(len(blocks))
    for place, block in enumerate(blocks):
        centred = block - block.mean(0)
        if (variance := np.square(centred).sum(1).mean()) > 0:
            products = np.einsum("nd,nkd->nk", centred, centred[rows])[is_other] / variance
            # Each pair may count from both its ends.
            error = products.std() * math.sqrt(2 / len(products))
            found[place] = products.mean() if products.mean() > _SURE * error else 0
    return found.clip(max=1)


def neighbour_distance(points: Floats) -> float:
    """The usual distance from a row to the farthest that the graph joins it to."""
    return float(_farthest_joined(points).median().sqrt())


def bunching(measures: Floats) -> float:
    """From 0 to 1: how far the rows lie in bunches, where the columns may only rise together.

    They are compared with one cloud that has the same values in each column, and the same
    correlations: a draw from their Gaussian copula.
    """
    rng = np.random.default_rng(0)
    rows = rng.permutation(np.unique(measures, axis=0))  # a customer's figures may repeat
    if len(rows) < FEWEST_TESTED:
        return 1.0
    scores = norm.ppf((_ranks(rows) + 0.5) / len(rows))
    _, lengths, axes = np.linalg.svd(scores, full_matrices=False)
    drawn = np.linalg.qr(rng.normal(size=(len(rows), len(lengths))))[0] * lengths @ axes
    cloud = np.take_along_axis(np.sort(rows, axis=0), _ranks(drawn), axis=0)
    projection = axes[:_MOST_AXES].T / rows.std(0)[:, None]
    own, usual = (
        float(_farthest_joined(each @ projection).clamp(min=1e-12).log().mean()) / 2
        for each in (rows, cloud)
    )
    return float(np.interp(math.exp(own - usual), [_CLUSTERS, _ONE_CLOUD], [1, 0]))


def _ranks(rows: NDArray[np.floating]) -> Ints:
    return np.asarray(rows.argsort(0, kind="stable").argsort(0))


def _farthest_joined(points: NDArray[np.floating]) -> torch.Tensor:
    """Each row's squared distance to it."""
    rows = torch.from_numpy(points.astype(np.float32))
    return nearest(rows, rows, _JOINED + 1)[0][:, -1]
