"""`init=`: the labels of an earlier round, as a start for training."""

import math
from dataclasses import dataclass, field

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor

from dclk.core.fitted_model import FittedModel
from dclk.data.frames import places_by_id
from dclk.data.lazy_rows import Table, subset, taken
from dclk.data.reading import Data
from dclk.features.nearest.neighbours import nearest
from dclk.training.starts.k_means import first_centres
from dclk_runtime.circuits.statement_table import MAX_CLUSTERS
from dclk_runtime.errors import DclkError, counted

Labels = NDArray[np.int64]  # one for each row; in an `init`, -1 is unknown

_SAMPLE_ROWS = 2000
_CLEAR = 6.0  # the logit of a row's own cluster, over those of the others


@dataclass(frozen=True, eq=False)
class Start:
    """An `init`, with what else the earlier fit's labels file or model tells."""

    labels: Labels
    known: NDArray[np.bool_]  # whether each row was in that fit. Its -1 is then an outlier.
    names: dict[int, str] = field(default_factory=dict)  # of the clusters that have one
    model: FittedModel | None = None

    @property
    def k(self) -> int:
        return self.model.n_clusters_ if self.model else int(self.labels.max()) + 1


def read_start(init: ArrayLike | Start, data: Data, n_rows: int) -> Start:
    if isinstance(init, Start):
        _checked_init(init.labels, data, n_rows)
        return init
    labels = _checked_init(init, data, n_rows)
    return Start(labels, labels >= 0)


def _checked_init(init: ArrayLike, data: Data, n_rows: int) -> Labels:
    """A pandas Series with ids as its index is matched by them."""
    wanted = "init must hold a cluster number for each row, or -1 where that is unknown"
    try:
        values = np.asarray(init, np.float64)
    except (ValueError, TypeError, OverflowError, RuntimeError) as error:
        raise DclkError(f"{wanted}: {error}") from None
    if values.ndim != 1:
        raise DclkError(f"{wanted}, but it has shape {values.shape}")
    id_column = data.layout.id_column if data.layout else None
    if data.ids and (places := places_by_id(init, data.ids, id_column)):
        values = np.append(values, -1)[places]
    if len(values) != n_rows:
        raise DclkError(
            f"the data has {counted(n_rows, 'row')} but init has {len(values):,}"
            "\nhelp: give -1 for each new row"
        )
    values = np.where(np.isnan(values), -1, values)
    if (bad := (values < -1) | (values >= MAX_CLUSTERS) | (values != values.round())).any():
        raise DclkError(f"{wanted}, but row {bad.argmax()} has {values[bad][0]:g}")
    if (values < 0).all():
        raise DclkError(
            "init gives no row a cluster\nhelp: check that it is for this data, or leave it out"
        )
    return values.astype(np.int64)


def check_room(init: Labels, k: int, *, inferred: bool) -> None:
    """Every number of `init` must be one that the fit can keep. k may be `inferred` from them."""
    used = np.unique(init[init >= 0])
    if inferred and used[0]:
        message = f"init has no cluster 0, and its numbers up to {k - 1} make {k} clusters"
        advice = "if it counts from 1, subtract 1; or else give --clusters or n_clusters="
        raise DclkError(f"{message}\nhelp: {advice}")
    if len(used) > k:
        raise DclkError(
            f"init has {len(used)} clusters, but the fit has only {k}"
            f"\nhelp: ask for {used[-1] + 1} clusters, merge some in init, or leave init out"
        )
    if used[-1] >= k:
        raise DclkError(
            f"init uses the cluster number {used[-1]}, but {counted(k, 'cluster')} "
            f"have the numbers 0 to {k - 1}\nhelp: renumber init, counting from 0, "
            f"or ask for {used[-1] + 1} clusters"
        )


def completed(init: Labels, points: Table, k: int) -> Tensor:
    """A cluster for every row, on the points' device.

    An unknown row takes that of a near known one. Each number that `init` leaves free goes to a
    part of the cluster that gains most from being cut in two.
    """
    labels = torch.tensor(init, device=points.device)
    known = np.flatnonzero(init >= 0)
    if len(known) < len(init):
        firsts = known[np.unique(init[known], return_index=True)[1]]
        guides = torch.from_numpy(np.union1d(firsts, _thinned(known, max(_SAMPLE_ROWS, 20 * k))))
        others = torch.from_numpy(np.flatnonzero(init < 0))
        found = nearest(subset(points, others), taken(points, guides), 1)[1][:, 0]
        labels[others] = labels[guides][found]
    used = np.unique(init[known]).tolist()
    cuts: dict[int, tuple[float, Tensor]] = {}
    for free in np.setdiff1d(np.arange(k), used).tolist():
        cuts |= {c: _cut(points, labels == c) for c in used if c not in cuts}
        donor = max(cuts, key=lambda cluster: cuts[cluster][0])
        gain, halves = cuts.pop(donor)
        if not gain:
            break
        rows = (labels == donor).nonzero()[:, 0]
        leaves = nearest(subset(points, rows), halves, 1)[1][:, 0] == 1
        earlier = labels.new_tensor(init[rows.cpu().numpy()]) == donor
        if (leaves & earlier).sum() > (~leaves & earlier).sum():
            leaves = ~leaves
        labels[rows[leaves]] = free
        used.append(free)
    return labels


def clear_logits(labels: Tensor, k: int) -> Tensor:
    """(n, k), in float32."""
    logits = torch.zeros(len(labels), k, dtype=torch.float32, device=labels.device)
    return logits.scatter_(1, labels[:, None], _CLEAR)


def cluster_means(codes: Tensor, labels: Tensor, k: int) -> NDArray[np.float32]:
    """(k, code width). An empty cluster lies at the origin."""
    sums = codes.new_zeros(k, codes.shape[1], dtype=torch.float64)
    sums.index_add_(0, labels, codes.double())
    return (sums / labels.bincount(minlength=k).clamp(min=1)[:, None]).float().numpy()


def _cut(points: Table, members: Tensor) -> tuple[float, Tensor]:
    """The squared distance that two centres save over one, and those centres."""
    rows = members.nonzero()[:, 0].cpu().numpy()
    if len(rows) < 2:
        return 0.0, points[:1]
    sample = taken(points, torch.from_numpy(_thinned(rows, _SAMPLE_ROWS)))
    halves = sample.new_tensor(first_centres(sample.cpu().numpy(), 2, None, 3, False, 0))
    saved = sample.var(0, correction=0).sum() - nearest(sample, halves, 1)[0].mean()
    return max(len(rows) * float(saved), 0.0), halves


def _thinned(rows: NDArray[np.intp], most: int) -> NDArray[np.intp]:
    return rows[:: math.ceil(len(rows) / most)].copy()
