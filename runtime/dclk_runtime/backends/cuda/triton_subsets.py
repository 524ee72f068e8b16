"""The CUDA kernels for `SubsetSum`, which compute what `portable/subset_sums.py` does.

One launch multiplies the slots of each piece of each statement, so that a group of a million rows
is spread over the card. The next makes the losses, and the last the gradient. Within a launch, no
thread reads what another has written.
"""

from functools import partial

import numpy as np
import torch
import triton
import triton.language as tl
from torch import Tensor

from dclk_runtime.backends.cuda import triton_backend
from dclk_runtime.backends.portable import subset_sums
from dclk_runtime.backends.portable.subset_families import Family
from dclk_runtime.backends.portable.tensor_math import stretches
from dclk_runtime.backends.statement_tables import Indices
from dclk_runtime.devices import all_to_device
from dclk_runtime.ragged import places_within, starts_of

GRAIN = tl.constexpr(subset_sums.GRAIN)
PIECE = 256  # slots
_MOST_TERMS = 64  # in a tile
_MOST_ROWS = 32  # in a tile that one statement must fill


def score(
    family: Family, logs: Tensor, losses: Tensor, summed: Tensor | None, scales: Tensor | None
) -> None:
    """Fill in the family's losses, and add its gradient to `summed`."""
    heads, n_points, k = logs.shape
    clusters, coefficients, holders = family.forms
    _, width, n_terms = clusters.shape
    starts, bounds, first_pieces = family.derived("pieces", partial(_pieces, family))
    ordered = summed is not None and torch.are_deterministic_algorithms_enabled()
    members = triton.next_power_of_2(width)
    terms = min(triton.next_power_of_2(n_terms), _MOST_TERMS)
    rows = min(triton_backend.row_tile(terms * members)[0], _MOST_ROWS)
    named = logs, family.slots, family.owners, family.form_of, clusters

    needs = 8 * heads * ((3 * n_terms + 1) * starts + ordered * k * family.starts)
    for first, last in stretches(needs, triton_backend.MAX_SCRATCH_BYTES):
        first_piece, last_piece = starts[[first, last]].tolist()
        n_pieces = last_piece - first_piece
        count = last - first
        products = logs.new_empty(heads, n_pieces, 2, n_terms)
        shares = logs.new_empty(heads, count, n_terms + 1)
        with triton_backend.current(logs.device):
            multiply_pieces[(heads * n_pieces, triton.cdiv(n_terms, terms))](
                *(*named, bounds, products, first_piece, n_pieces, n_points, n_terms, width),
                *(k, rows, terms, members),
            )
            add_terms[(heads * count,)](
                *(products, first_pieces, family.form_of, coefficients, *family.statements),
                *(losses if scales is None else scales.contiguous(), losses, shares),
                *(first, count, n_pieces, losses.shape[1], n_terms, scales is not None, 8, terms),
            )
            if summed is None:
                continue
            start, stop = family.starts[[first, last]].tolist()
            columns = triton.next_power_of_2(k)
            lines = triton_backend.row_tile(k if n_terms == 1 else columns * members)[0]
            out = logs.new_zeros(heads, stop - start, k) if ordered else summed
            pull_rows[(triton.cdiv(heads * (stop - start), lines),)](
                *(*named, holders, shares, out, first, count, start, stop - start, heads, n_points),
                *(n_terms, width, holders.shape[1], k, lines, columns, members),
                *(n_terms == 1, ordered),
            )
        if ordered:  # atomic sums round by the order of arrival, and in this mode torch's do not
            summed.index_add_(1, family.slots[start:stop].clamp(min=0), out)


def _pieces(family: Family) -> tuple[Indices, Tensor, Tensor]:
    """Each statement's first piece; each piece's first slot; and the former on the device."""
    counts = -(-np.diff(family.starts) // PIECE)
    firsts = np.repeat(family.starts[:-1], counts) + places_within(counts) * PIECE
    arrays = np.append(firsts, family.starts[-1]), starts_of(counts)
    bounds, first_pieces = all_to_device(arrays, family.slots.device)
    return arrays[1], bounds, first_pieces


@triton.jit(do_not_specialize=["first_piece", "n_pieces", "n_points", "n_terms", "width"])
def multiply_pieces(
    logs: tl.tensor,
    slots: tl.tensor,
    owners: tl.tensor,
    form_of: tl.tensor,
    clusters: tl.tensor,
    bounds: tl.tensor,
    products: tl.tensor,
    first_piece: tl.tensor,
    n_pieces: tl.tensor,
    n_points: tl.tensor,
    n_terms: tl.tensor,
    width: tl.tensor,
    K: tl.constexpr,
    ROWS: tl.constexpr,
    TERMS: tl.constexpr,
    MEMBERS: tl.constexpr,
) -> None:
    """Fill `products`, (heads, pieces, 2, terms), with the coarse and fine parts of their logs."""
    task = tl.program_id(0).to(tl.int64)
    piece = bounds + first_piece + task % n_pieces
    done, end = tl.load(piece), tl.load(piece + 1)
    term = tl.program_id(1) * TERMS + tl.arange(0, TERMS)
    form = tl.load(form_of + tl.load(owners + done))
    named = clusters + form * width * n_terms + tl.minimum(term, n_terms - 1)[None, :]
    coarse = tl.zeros((ROWS, TERMS), tl.float64)
    fine = tl.zeros((ROWS, TERMS), tl.float64)
    while done < end:
        at = done + tl.arange(0, ROWS)
        slot = tl.load(slots + at, mask=at < end, other=-1)[:, None]
        row = logs + (task // n_pieces * n_points + tl.maximum(slot, 0)) * K
        top, above = _log_masses(row, named, n_terms, width, K, MEMBERS)
        coarse_top, coarse_above = _coarse(top), _coarse(above)
        coarse += tl.where(slot >= 0, coarse_top + coarse_above, 0)
        fine += tl.where(slot >= 0, (top - coarse_top) + (above - coarse_above), 0)
        done += ROWS
    target = products + task * 2 * n_terms + term
    tl.store(target, tl.sum(coarse, 0), mask=term < n_terms)
    tl.store(target + n_terms, tl.sum(fine, 0), mask=term < n_terms)


@triton.jit(do_not_specialize=["first", "count", "n_pieces", "n_statements", "n_terms"])
def add_terms(
    products: tl.tensor,
    first_pieces: tl.tensor,
    form_of: tl.tensor,
    coefficients: tl.tensor,
    places: tl.tensor,
    weights: tl.tensor,
    confidences: tl.tensor,
    scales: tl.tensor,
    losses: tl.tensor,
    shares: tl.tensor,
    first: tl.tensor,
    count: tl.tensor,
    n_pieces: tl.tensor,
    n_statements: tl.tensor,
    n_terms: tl.tensor,
    SCALED: tl.constexpr,
    ROWS: tl.constexpr,
    TERMS: tl.constexpr,
) -> None:
    """Write the losses, and `shares`, (heads, count, terms + 1).

    A statement's last entry there is its pull, and the others are each term's signed share of it.
    """
    task = tl.program_id(0).to(tl.int64)
    head, i = task // count, first + task % count
    piece = tl.load(first_pieces + i)
    own = products + (head * n_pieces + piece - tl.load(first_pieces + first)) * 2 * n_terms
    factors = coefficients + tl.load(form_of + i) * n_terms
    statement = own, tl.load(first_pieces + i + 1) - piece, factors, n_terms

    top = tl.full((), -float("inf"), tl.float64)
    total = tl.zeros((), tl.float64)
    done = n_terms * 0
    while done < n_terms:
        coarse, factor = _terms(statement, done + tl.arange(0, TERMS), ROWS, TERMS)
        higher = tl.maximum(top, tl.max(coarse, 0))
        total = total * tl.exp(top - higher) + tl.sum(factor * tl.exp(coarse - higher), 0)
        top = higher
        done += TERMS

    # p s + (1 - p)(1 - s), regrouped so that nothing is subtracted from the score.
    weight, confidence = tl.load(weights + i), tl.load(confidences + i)
    believed = tl.where(confidence < 1, (2 * confidence - 1) * total * tl.exp(top), 1)
    mixed = (1 - confidence) + believed
    log_score = tl.where(confidence < 1, tl.log(mixed), top + tl.log(total))
    place = head * n_statements + tl.load(places + i)
    tl.store(losses + place, weight * tl.where(log_score > 0, 0, 0 - log_score))  # NaN is kept
    pull = weight * believed / mixed
    if SCALED:
        pull *= tl.load(scales + place)

    target = shares + task * (n_terms + 1)
    tl.store(target + n_terms, pull)
    done = n_terms * 0
    while done < n_terms:
        term = done + tl.arange(0, TERMS)
        coarse, factor = _terms(statement, term, ROWS, TERMS)
        tl.store(target + term, factor * tl.exp(coarse - top) / total * pull, mask=term < n_terms)
        done += TERMS


_SIZES = ["first", "count", "start", "n_slots", "heads", "n_points", "n_terms", "width", "depth"]


@triton.jit(do_not_specialize=_SIZES)
def pull_rows(
    logs: tl.tensor,
    slots: tl.tensor,
    owners: tl.tensor,
    form_of: tl.tensor,
    clusters: tl.tensor,
    holders: tl.tensor,
    shares: tl.tensor,
    out: tl.tensor,
    first: tl.tensor,
    count: tl.tensor,
    start: tl.tensor,
    n_slots: tl.tensor,
    heads: tl.tensor,
    n_points: tl.tensor,
    n_terms: tl.tensor,
    width: tl.tensor,
    depth: tl.tensor,
    K: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
    MEMBERS: tl.constexpr,
    ONE_TERM: tl.constexpr,
    ORDERED: tl.constexpr,
) -> None:
    """Add the gradient to `out`, (heads, points, k). If `ORDERED`, it is (heads, slots, k)."""
    item = tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS)[:, None]
    j = tl.arange(0, COLUMNS)[None, :]
    head = tl.minimum(item // n_slots, heads - 1)
    slot, i = tl.load(slots + start + item % n_slots), tl.load(owners + start + item % n_slots)
    live = (item // n_slots < heads) & (slot >= 0) & (j < K)
    row = (head * n_points + tl.maximum(slot, 0)) * K
    entries = tl.load(logs + row + j, mask=j < K, other=0)
    form = tl.load(form_of + i)
    own = shares + (head * count + i - first) * (n_terms + 1)

    slopes = tl.exp(entries) * tl.load(own + n_terms)
    layer = depth * 0
    while layer < depth:
        holder = tl.load(holders + (form * depth + layer) * K + j, mask=j < K, other=-1)
        held = tl.where(holder >= 0, entries, -float("inf"))
        term = tl.maximum(holder, 0)
        if ONE_TERM:  # it may be as wide as the row, so its mass is found once and not for each j
            top = tl.max(held, 1)[:, None]
            above = tl.log(tl.sum(tl.exp(held - top), 1))[:, None]
        else:
            named = clusters + form * width * n_terms + term
            top, above = _log_masses(logs + row, named, n_terms, width, K, MEMBERS)
        slopes -= tl.load(own + term) * tl.exp(held - top - above)
        layer += 1
    if ORDERED:
        tl.store(out + item * K + j, slopes, mask=live)
    else:
        tl.atomic_add(out + row + j, slopes, mask=live, sem="relaxed")


@triton.jit
def _log_masses(
    row: tl.tensor,
    named: tl.tensor,
    n_terms: tl.tensor,
    width: tl.tensor,
    K: tl.constexpr,
    MEMBERS: tl.constexpr,
) -> tl.tuple:
    """For rows and terms: the largest log among the term's clusters, and what the others add."""
    if MEMBERS == 1:
        top = tl.load(row + tl.load(named))
        above = tl.zeros(top.shape, tl.float64)
    else:
        member = tl.arange(0, MEMBERS)[None, None, :]
        cluster = tl.load(named[:, :, None] + member * n_terms, mask=member < width, other=K)
        logs = tl.load(row[:, :, None] + cluster, mask=cluster < K, other=-float("inf"))
        top = tl.max(logs, 2)
        above = tl.log(tl.sum(tl.exp(logs - top[:, :, None]), 2))
    return top, above


@triton.jit
def _coarse(values: tl.tensor) -> tl.tensor:
    return tl.floor(values * GRAIN + 0.5) * (1 / GRAIN)


@triton.jit
def _terms(
    statement: tl.tuple, term: tl.tensor, ROWS: tl.constexpr, TERMS: tl.constexpr
) -> tl.tuple:
    """These terms, as a coarse log and a factor. Beyond the last term, the factor is 0."""
    products, n_pieces, coefficients, n_terms = statement
    columns = products + tl.minimum(term, n_terms - 1)[None, :]
    coarse = tl.zeros((ROWS, TERMS), tl.float64)
    fine = tl.zeros((ROWS, TERMS), tl.float64)
    done = n_pieces * 0
    while done < n_pieces:
        piece = done + tl.arange(0, ROWS)[:, None]
        coarse += tl.load(columns + piece * 2 * n_terms, mask=piece < n_pieces, other=0)
        fine += tl.load(columns + (piece * 2 + 1) * n_terms, mask=piece < n_pieces, other=0)
        done += ROWS
    coefficient = tl.load(coefficients + term, mask=term < n_terms, other=0)
    return tl.sum(coarse, 0), coefficient * tl.exp(tl.sum(fine, 0))
