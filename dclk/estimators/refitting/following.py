"""The rows that are so like a moved one that the same mistake has most likely placed them."""

import numpy as np
import torch
from scipy.spatial.distance import cdist

from dclk.estimators.refitting.terrain import Terrain
from dclk.features.nearest.neighbours import nearest
from dclk_compiler.solving.problem import Flags, Floats, Ints

_MOST_FOLLOWERS = 20  # of one row, beside its copies
_MOST_SHARE = 0.2  # of its cluster
_POOL = 64  # of its nearest rows there, among which those that stay are looked for
# Of a follower's squared distance to its own centre:
_TO_LEADER = 0.8
_TO_NEW_CENTRE = 4.0


def find_followers(terrain: Terrain, before: Ints, after: Ints, leaders: Ints) -> dict[int, int]:
    """Each follower with its leader, nearest first. The leaders are rows whose labels changed.

    A few copies of the leader follow. Another row of its cluster does if the leader is nearer to it
    than its centre is and than any row that stays, and if the new cluster is not far. So a clump in
    the wrong cluster moves, while an exception at a border hardly shifts the border.
    """
    leaders = leaders[before[leaders] >= 0]
    if not len(leaders) or not terrain.shows_likeness:
        return {}
    points = terrain.points
    centres = terrain.centres(before)
    found: list[tuple[float, int, int]] = []
    for cluster in np.unique(before[leaders]):
        own = leaders[before[leaders] == cluster]
        if not len(members := np.flatnonzero((before == cluster) & (after == cluster))):
            continue
        found += _copies(terrain, members, own)
        most = min(_MOST_FOLLOWERS, int(_MOST_SHARE * len(members)))
        sides = torch.from_numpy(points[own]), torch.from_numpy(points[members])
        pools = members[nearest(*sides, min(_POOL, len(members)))[1].numpy()]
        for leader, pool in zip(own.tolist(), pools, strict=True):
            marks = [points[leader], centres[cluster], centres[after[leader]]]
            to_leader, to_centre, to_new = cdist(marks, points[pool[:most]], "sqeuclidean")
            likely = (to_leader < _TO_LEADER * to_centre) & (to_new < _TO_NEW_CENTRE * to_centre)
            goes = _peel(likely, to_leader, cdist(points[pool[:most]], points[pool], "sqeuclidean"))
            found += [(to_leader[place], int(pool[place]), leader) for place in goes]
    followers: dict[int, int] = {}
    for _, follower, leader in sorted(found):
        followers.setdefault(follower, leader)
    return followers


def _copies(terrain: Terrain, members: Ints, leaders: Ints) -> list[tuple[float, int, int]]:
    at_node = terrain.rows.placed.at_node[:, 0].numpy()
    node_of = terrain.rows.node_of
    leader_at = {node_of[leader]: leader for leader in leaders[at_node[leaders]].tolist()}
    copies = members[at_node[members] & np.isin(node_of[members], list(leader_at))]
    # Among many equal rows, the moved one differs by something that the data does not show.
    copies = copies[np.bincount(node_of[copies])[node_of[copies]] <= _MOST_FOLLOWERS]
    return [(0.0, copy, leader_at[node_of[copy]]) for copy in copies.tolist()]


def _peel(goes: Flags, to_leader: Floats, to_pool: Floats) -> Ints:
    """Those of the pool's first rows that no row which stays holds back. Each that is, stays."""
    while goes.any():
        staying = np.delete(to_pool, np.flatnonzero(goes), axis=1)
        if not (held := goes & (staying.min(1) <= to_leader)).any():
            break
        goes = goes & ~held
    return np.flatnonzero(goes)
