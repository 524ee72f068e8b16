"""The CPU kernel of the closed form `SubsetSum`, for statements of any sizes in one call.

The lanes are rows of one statement. A term's product over the rows would underflow, so it is kept
as a mantissa and a power of two. That takes no logarithm, and the powers add up exactly.
"""

import math
from typing import Any

import numpy as np

from dclk_runtime.backends.cpu.numba_math import split
from dclk_runtime.backends.cpu.numba_softmax import normalise, softmax
from dclk_runtime.backends.cpu.numba_tiles import add_to_rows, locate_rows, read_rows
from dclk_runtime.backends.cpu.numba_vectors import (
    LANES,
    Pointer,
    Vector,
    after,
    bits,
    filled,
    load,
    pointer,
    store,
    where,
)
from dclk_runtime.backends.job import SAFE_SCORE
from dclk_runtime.backends.numba_support import Floats, inline, inner, kernel

_LN2 = math.log(2)
_KEPT_ENTRIES = 2**15  # a statement's distributions are computed again if they would be more


@kernel
def run_subset_sums(
    x: Floats,
    settings: tuple[bool, float],
    statements: tuple[Any, ...],
    scales: Floats,
    losses: Floats,
    summed: Floats,
    skipped: Floats,
) -> None:
    """Write the `losses` of x, (heads, n, k), and add their gradient to `summed`, unless empty.

    `settings` holds logits and tiny. `scales`, `losses` and `skipped` are (heads, statements). A
    statement with a bad row, or a mass that may have underflowed, only gets a 1 in `skipped`.
    """
    runs, forms, clusters, coefficients, named, slots, places, weights, confidences = statements
    heads, n, k = x.shape
    most_terms = 0
    for run in range(len(runs)):
        most_terms = max(most_terms, forms[run, 1])
    tile = (k + 1) * LANES  # its last column stays 0, for short terms to point at
    kept = np.zeros(max(_KEPT_ENTRIES, tile))
    products = np.empty(2 * most_terms * LANES)
    shares = np.empty(2 * most_terms)
    slopes = np.empty(tile)
    lanes = np.empty(LANES)
    offsets = np.empty(LANES, np.int64)
    for lane in range(LANES):
        lanes[lane] = lane
    scratch = pointer(kept), pointer(products), pointer(slopes), pointer(lanes), pointer(offsets)

    for head in range(heads):
        source = after(pointer(x), head * n * k), k, settings
        target = after(pointer(summed), head * summed.shape[1] * k)
        for run in range(len(runs)):
            first_term, n_terms = forms[run, 0], forms[run, 1]
            terms = after(pointer(clusters), forms[run, 2]), n_terms, forms[run, 3]
            signs = after(pointer(coefficients), first_term)
            width = runs[run, 4]
            stride = tile if -(-width // LANES) * tile <= len(kept) else 0
            for done in range(runs[run, 2]):
                statement = runs[run, 1] + done
                place = places[statement]
                start = runs[run, 3] + done * width
                rows = after(pointer(named), start), width, stride
                log_score = math.nan
                if _multiply(source, rows, terms, scratch):
                    log_score = _add_terms(pointer(products), signs, n_terms, pointer(shares))
                if math.isnan(log_score):
                    skipped[head, place] = 1.0
                    continue
                loss, pull = _believe(log_score, confidences[statement])
                losses[head, place] = weights[statement] * loss
                if summed.size:
                    pull *= weights[statement] * scales[head, place]
                    points = target, after(pointer(slots), start)
                    _pull_rows(source, rows, terms, scratch, pointer(shares), pull, points)
    # The last use of an array frees it.
    kept[0] = products[0] = shares[0] = slopes[0] = lanes[0] = offsets[0] = 0


@inner
def _multiply(
    source: tuple[Any, ...], rows: tuple[Any, ...], terms: tuple[Any, ...], scratch: tuple[Any, ...]
) -> bool:
    """Leave each term's mantissas and powers in the products, and say whether they are sound."""
    named, width, stride = rows
    clusters, n_terms, term_width = terms
    kept, products, _, lanes, offsets = scratch
    for term in range(n_terms):
        store(products, 2 * term * LANES, filled(1.0))
        store(products, (2 * term + 1) * LANES, filled(0.0))
    bad = 0
    least = filled(1.0)
    for done in range(0, width, LANES):
        chances = after(kept, done // LANES * stride)
        bad |= _read_tile(source, after(named, done), width - done, offsets, chances)
        is_used = load(lanes, 0) < width - done
        for term in range(n_terms):
            mass = _mass(chances, after(clusters, term * term_width), term_width)
            least = where(mass < least, mass, least)
            product = after(products, 2 * term * LANES)
            mantissa, power = split(load(product, 0) * where(is_used, mass, 1.0))
            store(product, 0, mantissa)
            store(product, LANES, load(product, LANES) + power)
    return not bad | bits(least < SAFE_SCORE)


@inner
def _add_terms(products: Pointer, coefficients: Pointer, n_terms: int, shares: Pointer) -> float:
    """The log score, or NaN if it has none. `shares` gets each term's signed share of the score."""
    powers = after(shares, n_terms)
    top = -math.inf
    for term in range(n_terms):
        mantissa = 1.0
        power = 0.0
        for lane in range(LANES):
            mantissa *= products[2 * term * LANES + lane]
            power += products[(2 * term + 1) * LANES + lane]
        shares[term] = coefficients[term] * mantissa
        powers[term] = power
        top = max(top, power)
    total = 0.0
    for term in range(n_terms):
        shares[term] = math.ldexp(shares[term], int(max(powers[term] - top, -2000.0)))
        total += shares[term]
    if not 0 < total < math.inf:
        return math.nan
    for term in range(n_terms):
        shares[term] /= total
    mantissa, exponent = math.frexp(total)
    return math.log(mantissa) + (top + exponent) * _LN2


@inline
def _believe(log_score: float, confidence: float) -> tuple[float, float]:
    """The loss, and minus its derivative by the log score."""
    if confidence == 1:
        return max(0 - log_score, 0.0), 1.0
    # p s + (1 - p)(1 - s), regrouped so that nothing is subtracted from the score.
    believed = (2 * confidence - 1) * math.exp(log_score)
    total = believed + (1 - confidence)
    return max(0 - math.log(total), 0.0), believed / total


@inner
def _pull_rows(
    source: tuple[Any, ...],
    rows: tuple[Any, ...],
    terms: tuple[Any, ...],
    scratch: tuple[Any, ...],
    shares: Pointer,
    pull: float,
    points: tuple[Pointer, Pointer],
) -> None:
    """Add the gradient of `-pull * log(score)` by the rows' logits to the points' sums."""
    k = source[1]
    named, width, stride = rows
    clusters, n_terms, term_width = terms
    kept, _, slopes, lanes, offsets = scratch
    target, slots = points
    for done in range(0, width, LANES):
        chances = after(kept, done // LANES * stride)
        if not stride:
            _read_tile(source, after(named, done), width - done, offsets, chances)
        for j in range(k + 1):
            store(slopes, j * LANES, filled(0.0))
        for term in range(n_terms):
            members = after(clusters, term * term_width)
            slope = shares[term] / _mass(chances, members, term_width)
            for member in range(term_width):
                at = members[member] * LANES
                store(slopes, at, load(slopes, at) + slope)
        pulls = where(load(lanes, 0) < width - done, pull, 0.0)
        for j in range(k):
            part = load(chances, j * LANES) * (1.0 - load(slopes, j * LANES))
            store(slopes, j * LANES, part * pulls)
        locate_rows(offsets, after(slots, done), 1, width - done, k)
        add_to_rows(target, offsets, k, slopes)


@inner
def _read_tile(
    source: tuple[Any, ...], rows: Pointer, count: int, offsets: Pointer, chances: Pointer
) -> int:
    """Make distributions of the next rows. Returns a bit for each lane whose row is bad."""
    matrix, k, (logits, tiny) = source
    locate_rows(offsets, rows, 1, count, k)
    read_rows(matrix, offsets, k, chances)
    return softmax(chances, k, tiny) if logits else normalise(chances, k, tiny)


@inline
def _mass(chances: Pointer, clusters: Pointer, count: int) -> Vector:
    mass = load(chances, clusters[0] * LANES)
    for member in range(1, count):
        mass = mass + load(chances, clusters[member] * LANES)
    return mass
