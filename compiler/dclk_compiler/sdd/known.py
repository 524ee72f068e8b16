"""The SDDs of a lone `Together` or `In`, which are known for every size without building them.

A loop has one of each size, and labels have one for each class. Tests hold the sizes and the scores
equal to PySDD's, which builds such an SDD only for export.
"""

from typing import NamedTuple, TypeGuard

import numpy as np

from dclk_runtime.circuits.formula import Formula, In, Together
from dclk_runtime.circuits.shapes import Program
from dclk_runtime.circuits.value_numbers import FIRST_INPUT, ONE, ZERO

_ORDER = "cluster by cluster"


class KnownSdd(NamedTuple):
    program: Program
    order: str
    size: int  # in elements


def is_known(formula: Formula, n_slots: int) -> TypeGuard[Together | In]:
    """`formula` has been through `simplify`."""
    return isinstance(formula, Together | In) and len(set(formula.slots)) == n_slots


def known_sdd(atom: Together | In, k: int) -> KnownSdd:
    """Each node has two elements, but for a last one that is a literal."""
    n = len(set(atom.slots))
    if isinstance(atom, Together):
        # In each cluster: one node for the first point, and a chain for each of its two answers.
        return KnownSdd(_together(n, k), _ORDER, 2 * ((2 * n - 2) * (k - 1) - 1))
    is_allowed = np.zeros(k, np.bool_)
    is_allowed[list(atom.clusters)] = True
    # A point has a node for each cluster, until all that are left give the same answer.
    nodes = int(np.flatnonzero(is_allowed != is_allowed[-1])[-1]) + 1
    return KnownSdd(_within(n, atom.clusters, k), _ORDER, 2 * (n * nodes - 1))


def _together(n_slots: int, k: int) -> Program:
    """`sum_j prod_i S_ij`, for two or more slots."""
    inputs = FIRST_INPUT + np.arange(n_slots * k).reshape(n_slots, k)
    results = FIRST_INPUT + inputs.size + np.arange((n_slots - 1) * k).reshape(n_slots - 1, k)
    products = np.vstack([inputs[:1], results[:-1]])  # of the slots so far, in each cluster
    addends = np.full_like(results, ZERO)
    addends[-1, 1:] = results[-1, :-1]  # the last slot's steps also sum over the clusters
    code = np.stack([inputs[1:], products, addends], axis=-1).reshape(-1, 3)
    return Program(n_slots, code.astype(np.int32), int(results[-1, -1]))


def _within(n_slots: int, clusters: tuple[int, ...], k: int) -> Program:
    """`prod_i sum_(j in clusters) S_ij`."""
    first_result = FIRST_INPUT + n_slots * k
    inputs = FIRST_INPUT + k * np.arange(n_slots) + np.array(clusters)[:, None]  # (clusters, slots)
    sums = first_result + np.arange(inputs[1:].size).reshape(inputs[1:].shape)
    so_far = np.vstack([inputs[:1], sums])
    masses = so_far[-1]
    products = np.append(masses[0], first_result + sums.size + np.arange(n_slots - 1))
    adding = np.stack([np.full_like(sums, ONE), inputs[1:], so_far[:-1]], axis=-1)
    multiplying = np.stack([masses[1:], products[:-1], np.full(n_slots - 1, ZERO)], axis=-1)
    code = np.vstack([adding.reshape(-1, 3), multiplying])
    return Program(n_slots, code.astype(np.int32), int(products[-1]))
