"""Estimates how many suspect judgements are wrong, and how far to follow them against a model.

Each judgement is predicted without itself: from the model's probabilities and from the other
judgements, by belief propagation. The share that this gets wrong estimates the share of wrong ones.
A model may be too sure or too unsure, and one that was trained on the judgements has counted them
once already. So several blends of the two are tried, and the one that predicts best is kept.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dclk_compiler.solving.problem import Flags, Floats, Ints
from dclk_runtime.circuits.circuits import Circuits
from dclk_runtime.circuits.formula import Formula
from dclk_runtime.circuits.kinds import kind_of, triplet_slots
from dclk_runtime.circuits.truth import holds

_SHARPNESSES = (2.0, 1.0, 4.0, 0.5, 8.0)  # factors for the model's logits; the first is the usual
_ROUNDS = 6
_MOST_ENTRIES = 1_000_000  # judgements x clusters that are looked at
_FEWEST_SAMPLED = 100  # of each origin
# Before any evidence, one judgement in ten is wrong, and that counts as much as ten judgements.
_PRIOR_WRONG = 1
_PRIOR_COUNT = 10
_MOST_WRONG = 0.45  # at a half, a judgement would say nothing


@dataclass(frozen=True, eq=False)
class Trust:
    wrong_share: float
    penalties: Floats  # for violating each suspect, in the units of the costs


@dataclass(frozen=True, eq=False)
class _JudgementTable:
    """The judgements of one shape."""

    formula: Formula
    rows: Ints  # (slots, judgements)
    origins: Ints  # (judgements,)


class _HeldOut(NamedTuple):
    shares: Floats  # for each origin, of the judgements that are contradicted
    misses: float  # all of those, and half of the triplets that hold only by default


def estimate_trust(circuits: Circuits, suspects: Flags, costs: Floats) -> Trust:
    """`costs` is minus log S, (n, k). Each file, and each call's arrays, has a share of its own."""
    if not suspects.any():
        return Trust(0.0, np.zeros(0))
    listed = list(circuits.tables(_sample(circuits, suspects)))
    used = np.unique(np.concatenate([rows.ravel() for _, _, rows in listed]))
    tables = [
        _JudgementTable(shape.formula, np.searchsorted(used, rows.T), circuits.origin_of[numbers])
        for shape, numbers, rows in listed
    ]
    origins = circuits.origin_of[suspects]
    tried = {sharpness: _held_out(tables, -sharpness * costs[used]) for sharpness in _SHARPNESSES}
    sharpness = min(tried, key=lambda sharpness: tried[sharpness].misses)
    usual = tried[_SHARPNESSES[0]].misses
    if tried[sharpness].misses > usual - np.sqrt(usual):  # a lead that chance could give
        sharpness = _SHARPNESSES[0]
    shares = tried[sharpness].shares[origins]
    with np.errstate(over="ignore"):
        penalties = circuits.weights[suspects] * np.log((1 - shares) / shares) / sharpness
    return Trust(float(shares.mean()), penalties)


def _sample(circuits: Circuits, suspects: Flags) -> Ints:
    """All the suspects, or as many as can be afforded, evenly from each origin."""
    origins = np.unique(circuits.origin_of[suspects])
    most = max(_MOST_ENTRIES // (circuits.n_clusters * len(origins)), _FEWEST_SAMPLED)
    shuffled = np.random.default_rng(0).permutation(np.flatnonzero(suspects))
    return np.concatenate([shuffled[circuits.origin_of[shuffled] == o][:most] for o in origins])


def _held_out(tables: list[_JudgementTable], logits: Floats) -> _HeldOut:
    """How well the logits and the other judgements predict each one."""
    k = logits.shape[1]
    origins = np.concatenate([table.origins for table in tables])
    counts = np.bincount(origins)
    # The logarithm of what each judgement tells each of its rows: (slots, judgements, k).
    messages = [np.zeros((*table.rows.shape, k)) for table in tables]
    for _ in range(_ROUNDS + 1):
        beliefs = logits.copy()
        for table, message in zip(tables, messages, strict=True):
            np.add.at(beliefs, table.rows, message)
        held_out = [beliefs[table.rows] - own for table, own in zip(tables, messages, strict=True)]

        predicted = [(t.formula, b.argmax(2)) for t, b in zip(tables, held_out, strict=True)]
        contradicted = [~holds(formula, labels.T, k) for formula, labels in predicted]
        wrong = np.bincount(origins, np.concatenate(contradicted))
        shares: Floats = np.minimum((wrong + _PRIOR_WRONG) / (counts + _PRIOR_COUNT), _MOST_WRONG)

        messages = []
        for table, belief in zip(tables, held_out, strict=True):
            share = shares[table.origins, None]
            chance = _chance_to_hold(table.formula, _softmax(belief))
            messages.append(np.log(share + (1 - 2 * share) * chance))
    undecided = sum(_count_undecided(formula, labels) for formula, labels in predicted)
    return _HeldOut(shares, wrong.sum() + undecided / 2)


def _count_undecided(formula: Formula, labels: Ints) -> int:
    """Triplets that would hold the other way round too, as all do in one single cluster."""
    if (slots := triplet_slots(formula)) is None:
        return 0
    anchor, positive, negative = labels[list(slots)]
    return int(np.count_nonzero((anchor == positive) == (anchor == negative)))


def _chance_to_hold(formula: Formula, S: Floats) -> Floats:
    """If a slot takes a given cluster. S and the result are (slots, judgements, k)."""
    slots = triplet_slots(formula)
    if slots is None:
        return S[::-1] if kind_of(formula) == "must-link" else 1 - S[::-1]
    # A triplet fails where the anchor is with the negative, and not with the positive.
    anchor, positive, negative = slots
    with_negative = S[anchor] * S[negative]
    fails = np.empty_like(S)
    fails[anchor] = S[negative] * (1 - S[positive])
    fails[negative] = S[anchor] * (1 - S[positive])
    fails[positive] = with_negative.sum(1, keepdims=True) - with_negative
    return 1 - fails


def _softmax(logits: Floats) -> Floats:
    odds: Floats = np.exp(logits - logits.max(-1, keepdims=True))
    odds /= odds.sum(-1, keepdims=True)
    return odds
