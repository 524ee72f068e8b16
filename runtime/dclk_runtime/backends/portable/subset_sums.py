"""Scores the closed form `SubsetSum`. On the CPU it takes only what the kernel leaves.

A product's log may be -1e7, where float64 resolves only 1e-9, and terms cancel. So each factor's
log is split into a coarse part, a multiple of 1 / GRAIN, and a fine one. Sums of coarse parts are
exact, and sums of fine ones stay small.
"""

import math

import torch
from torch import Tensor

from dclk_runtime.backends.portable.subset_families import Family
from dclk_runtime.backends.portable.tensor_math import CHUNK_ELEMENTS, stretches

GRAIN = 2**16


def score(
    family: Family, logs: Tensor, losses: Tensor, summed: Tensor | None, scales: Tensor | None
) -> None:
    """Fill in the family's losses, and add its gradient to `summed`."""
    heads, _, k = logs.shape
    _, width, n_terms = family.forms.clusters.shape
    # Cut by statements, and where they are still too much, by their slots as well.
    most = max(1, CHUNK_ELEMENTS // (heads * max(width * n_terms, k)))
    for first, last in stretches(family.starts, most):
        start, stop = family.starts[[first, last]].tolist()
        pieces = [slice(at, min(at + most, stop)) for at in range(start, stop, most)]
        products = logs.new_zeros(2, heads, last - first, n_terms)
        for piece in pieces:
            products.index_add_(2, family.owners[piece] - first, _log_masses(family, logs, piece))

        coarse, fine = products
        top = coarse.amax(-1, keepdim=True)
        terms = family.forms.coefficients[family.form_of[first:last]] * (coarse - top + fine).exp()
        total = terms.sum(-1, keepdim=True)
        log_scores = (top + total.log())[..., 0]
        pulls = family.statements.at(slice(first, last)).write(log_scores, losses, scales)
        if summed is None:
            continue
        shares = terms / total
        for piece in pieces:
            owners = family.owners[piece] - first
            slopes = _slopes(family, logs, piece, shares[:, owners]) * pulls[:, owners, None]
            slots = family.slots[piece]
            summed.index_add_(1, slots.clamp(min=0), slopes.where(slots[:, None] >= 0, 0))


def _members(family: Family, logs: Tensor, piece: slice) -> tuple[Tensor, Tensor, Tensor]:
    """The slots' rows, (heads, slots, k + 1), each term's places in them, and its entries there.

    The entries are (heads, slots, width, terms). Short terms point at the rows' padding.
    """
    rows = torch.nn.functional.pad(logs[:, family.slots[piece]], (0, 1), value=-math.inf)
    clusters = family.forms.clusters[family.form_of[family.owners[piece]]]
    places = clusters.flatten(1).expand(len(logs), -1, -1)
    return rows, places, rows.gather(-1, places).unflatten(-1, clusters.shape[1:])


def _log_masses(family: Family, logs: Tensor, piece: slice) -> Tensor:
    """Each slot's log mass on each term, as its coarse and fine parts: (2, heads, slots, terms)."""
    _, _, members = _members(family, logs, piece)
    top = members.amax(-2)
    parts = torch.stack([top, (members - top.unsqueeze(-2)).exp().sum(-2).log()])
    coarse = (parts * GRAIN).round() / GRAIN
    split = torch.stack([coarse.sum(0), (parts - coarse).sum(0)])
    return split.where(family.slots[piece, None] >= 0, 0)


def _slopes(family: Family, logs: Tensor, piece: slice, shares: Tensor) -> Tensor:
    """Minus the log score's gradient by the logits, given each term's signed share of the score."""
    rows, places, members = _members(family, logs, piece)
    parts = members.softmax(-2) * shares.unsqueeze(-2)
    return rows.exp().scatter_add_(-1, places, -parts.flatten(-2))[..., :-1]
