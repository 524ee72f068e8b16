"""An independent reference: random formulas, and their loss by enumerating every assignment."""

import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass

import mpmath
import numpy as np
import torch


@dataclass
class Case:
    text: str
    holds: Callable  # from one assignment, a tuple of clusters, to a bool
    weight: float = 1.0
    confidence: float = 1.0
    parts: list | None = None

    @property
    def line(self):
        return f"{self.text} weight {self.weight} confidence {self.confidence}"


def listed(items):
    return ", ".join(map(str, items))


def random_atom(rng, n, k):
    points = rng.sample(range(n), rng.randint(2, min(n, 4)))
    kind = rng.choice(["together", "apart", "triplet", "in", "span"])
    if kind == "together":
        return Case(f"Together({listed(points)})", lambda y: len({y[p] for p in points}) == 1)
    if kind == "apart":
        return Case(
            f"Apart({listed(points)})", lambda y: len({y[p] for p in points}) == len(points)
        )
    if kind == "triplet":
        a, p, q = rng.choices(range(n), k=3)
        return Case(f"Triplet({a}, {p}, {q})", lambda y: y[a] != y[q] or y[a] == y[p])
    if kind == "in":
        points = points[: rng.randint(1, 2)]
        clusters = rng.sample(range(k), rng.randint(1, k))
        text = f"In({{{listed(points)}}}, {{{listed(clusters)}}})"
        return Case(text, lambda y: all(y[p] in clusters for p in points))
    points = rng.sample(range(n), rng.randint(2, n))
    low, high = sorted(rng.choices(range(1, k + 1), k=2))
    bounds, low, high = rng.choice(
        [(f"{high}", 0, high), (f"{low}..", low, k), (f"{low}..{high}", low, high)]
    )
    text = f"span({bounds}) {{{listed(points)}}}"
    return Case(text, lambda y: low <= len({y[p] for p in points}) <= high)


def random_formula(rng, n, k, depth):
    if depth == 0 or rng.random() < 0.2:
        return random_atom(rng, n, k)
    word = rng.choice(["not", "and", "or", "implies", "iff"])
    a, b = (random_formula(rng, n, k, depth - 1) for _ in range(2))
    if word == "not":
        return Case(f"not ({a.text})", lambda y: not a.holds(y))
    meaning = {
        "and": lambda y: a.holds(y) and b.holds(y),
        "or": lambda y: a.holds(y) or b.holds(y),
        "implies": lambda y: not a.holds(y) or b.holds(y),
        "iff": lambda y: a.holds(y) == b.holds(y),
    }
    return Case(f"({a.text}) {word} ({b.text})", meaning[word])


def random_pair(rng, n, together=0.35):
    a, b = rng.sample(range(n), 2)
    if rng.random() < together:
        return Case(f"Together({a}, {b})", lambda y: y[a] == y[b])
    return Case(f"Apart({a}, {b})", lambda y: y[a] != y[b])


def random_size(rng, n, k):
    """Under `parts` it has the one-cluster statements whose scores multiply to its own."""
    points = rng.sample(range(n), rng.randint(2, n))
    low, high = sorted(rng.choices(range(len(points) + 1), k=2))
    text = f"size({low}..{high}) {{{listed(points)}}}"
    parts = [
        Case(f"{text} in {j}", lambda y, j=j: low <= sum(y[p] == j for p in points) <= high)
        for j in range(k)
    ]
    if rng.random() < 0.5:
        return rng.choice(parts)
    return Case(text, lambda y: all(part.holds(y) for part in parts), parts=parts)


def mixed_cases(rng, n, k, count, soft=0.25):
    """Statements of every kind, none of them constant. Together they may well conflict."""
    makers = [
        *[lambda: random_pair(rng, n)] * 3,
        lambda: random_size(rng, n, k),
        lambda: random_atom(rng, n, k),
        lambda: random_formula(rng, n, k, 2),
    ]
    cases = []
    while len(cases) < count:
        case = rng.choice(makers)()
        if 0 < truth_table([case], n, k).mean() < 1:
            case.weight = rng.choice([1.0, 1.0, 0.5, 3.0])
            case.confidence = rng.choice([0.6, 0.9]) if rng.random() < soft else 1.0
            cases.append(case)
    return cases


def source(cases):
    return "\n".join(case.line for case in cases)


def assignments(n, k):
    return list(itertools.product(range(k), repeat=n))


def truth_table(cases, n, k):
    """(statements, k^n)."""
    worlds = assignments(n, k)
    return np.array([[case.holds(world) for world in worlds] for case in cases])


def random_cases(rng, n, k, count):
    """Statements that are neither always true nor always false."""
    cases = []
    while len(cases) < count:
        case = random_formula(rng, n, k, rng.randint(0, 3))
        truth = truth_table([case], n, k)
        if truth.any() and not truth.all():
            case.weight = rng.choice([1.0, 1.0, 0.5, 3.0])
            case.confidence = rng.choice([1.0, 1.0, 1.0, 0.8])
            cases.append(case)
    return cases


def enumerated_losses(cases, logits):
    """(..., statements) in float64, differentiable, for logits of shape (..., n, k)."""
    n, k = logits.shape[-2:]
    worlds = torch.tensor(assignments(n, k))
    logs = logits.double().log_softmax(-1)[..., torch.arange(n), worlds].sum(-1)
    losses = []
    for case, truth in zip(cases, torch.from_numpy(truth_table(cases, n, k)), strict=True):
        score = logs[..., truth].logsumexp(-1)
        against = logs[..., ~truth].logsumexp(-1)
        if case.parts:
            score = -enumerated_losses(case.parts, logits).sum(-1)
            against = (-score.expm1()).clamp(min=1e-300).log()
        if case.confidence < 1:
            against = against + math.log(1 - case.confidence)
            score = torch.stack([score + math.log(case.confidence), against]).logsumexp(0)
        losses.append(-case.weight * score)
    return torch.stack(losses, -1)


def span_loss(logits, m):
    """Minus log P(at most m clusters), by a recursion over the set of clusters used so far.

    It only adds, and keeps 40 digits, so it shares no weakness with the closed form.
    Returns the loss and its gradient.
    """
    n, k = logits.shape
    with mpmath.workdps(40):
        rows = [[mpmath.exp(z) for z in row] for row in logits.double().tolist()]
        rows = [[p / sum(row) for p in row] for row in rows]
        states = [
            frozenset(c) for size in range(m + 1) for c in itertools.combinations(range(k), size)
        ]
        moves = {s: [(j, s | {j}) for j in range(k) if len(s | {j}) <= m] for s in states}
        after = [dict.fromkeys(states, mpmath.mpf(1))]
        for row in reversed(rows):
            later = after[-1]
            after.append({s: mpmath.fsum(row[j] * later[t] for j, t in moves[s]) for s in states})
        after.reverse()
        score = after[0][frozenset()]
        before = {frozenset(): mpmath.mpf(1)}
        gradient = []
        for i, row in enumerate(rows):
            through, reached = [0] * k, {}
            for state, mass in before.items():
                for j, target in moves[state]:
                    through[j] += mass * row[j] * after[i + 1][target]
                    reached[target] = reached.get(target, 0) + mass * row[j]
            gradient.append([float(row[j] - through[j] / score) for j in range(k)])
            before = reached
        return float(-mpmath.log(score)), torch.tensor(gradient, dtype=torch.float64).view(n, k)
