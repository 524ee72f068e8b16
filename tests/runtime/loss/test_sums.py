"""The scores of `total`, `share`, `mean` and `Apart` of sets. All tables are generated."""

import math
import random
import warnings

import mpmath
import numpy as np
import pyarrow as pa
import pytest
import torch

import dclk
from dclk_runtime.backends.cpu import host_forms
from dclk_runtime.backends.cpu.tallies import diagrams, estimates, sweep
from dclk_runtime.backends.jit import kernels
from helpers import assert_exact, loss_and_gradient, normal, seeds
from oracle import Case, enumerated_losses, listed, source, truth_table
from recursions import needs_extended_precision, sum_reference


def compiled(text, k, **columns):
    return dclk.compile(text, k, data=pa.table(columns), check=False)


def random_whole(rng, tenths, flags, k):
    """Values and bounds are whole tenths here, and decimals in the source."""
    rows = rng.sample(range(len(tenths)), rng.randint(3, len(tenths)))
    word = rng.choice(["total", "total", "mean", "share", "Apart"])
    if word == "Apart":
        cuts = sorted(rng.sample(range(1, len(rows)), rng.randint(1, min(k, 3) - 1)))
        sets = [rows[a:b] for a, b in zip([0, *cuts], [*cuts, None], strict=True)]
        text = f"Apart({', '.join(f'{{{listed(each)}}}' for each in sets)})"
        parts = [
            Case("", lambda y, j=j: sum(any(y[row] == j for row in own) for own in sets) <= 1)
            for j in range(k)
        ]
        return Case(text, lambda y: all(part.holds(y) for part in parts), parts=parts)

    values = [10 * flag for flag in flags] if word == "share" else tenths
    start = rng.randint(0, 8) if word == "share" else rng.randint(-15, 25)
    end = min(start + rng.choice([0, 1, 2, 12]), 10 if word == "share" else 99)
    low, high = rng.choice([(start, end), (start, end), (-math.inf, end), (start, math.inf)])
    bounds = "..".join("" if math.isinf(each) else f"{each / 10}" for each in (low, high))
    subject = "{where flag == 1}" if word == "share" else "value"
    text = f"{word}({bounds}) {subject} of {{{listed(rows)}}}"

    def holds_in(y, j):
        there = [values[row] for row in rows if y[row] == j]
        if word == "total":
            return low <= sum(there) <= high
        return not there or low * len(there) <= sum(there) <= high * len(there)

    parts = [Case(f"{text} in {j}", lambda y, j=j: holds_in(y, j)) for j in range(k)]
    if rng.random() < 0.5:
        return rng.choice(parts)
    return Case(text, lambda y: all(part.holds(y) for part in parts), parts=parts)


def random_problem(seed):
    rng = random.Random(seed)
    n, k = [(8, 2), (5, 3), (4, 4)][seed % 3]
    tenths = [rng.randint(-12, 25) for _ in range(n)]
    flags = [1, 0, *rng.choices([0, 1], k=n - 2)]
    cases = [random_whole(rng, tenths, flags, k) for _ in range(30)]
    cases = [case for case in cases if 0 < truth_table([case], n, k).mean() < 1]
    for case in cases:
        case.weight, case.confidence = rng.choice([(1.0, 1.0), (2.5, 1.0), (2.0, 0.8)])
    circuits = compiled(source(cases), k, value=[each / 10 for each in tenths], flag=flags)
    return cases, circuits, n, k


@pytest.mark.parametrize("seed", seeds(3))
def test_against_enumeration(seed, backend, device):
    cases, circuits, n, k = random_problem(seed)
    assert len(cases) > 8
    z = normal(5, n, k, seed=seed) * torch.tensor([0, 1, 30, 3000, 1])[:, None, None]
    z[4, :, 0] -= 1e4  # an empty cluster
    z.requires_grad_()
    losses = dclk.ExpertLoss(circuits, "none", backend)(logits=z.to(device)).cpu()
    expected = enumerated_losses(cases, z)
    torch.testing.assert_close(losses, expected, rtol=1e-10, atol=1e-10)
    upstream = normal(*losses.shape, seed=1)
    got, wanted = (torch.autograd.grad(y, z, upstream) for y in (losses, expected))
    torch.testing.assert_close(got, wanted, rtol=0, atol=1e-9)


def test_the_gradient_by_tiny_probabilities_and_in_batches():
    cases, circuits, n, k = random_problem(1)
    S = (normal(3, n, k) * torch.tensor([1, 20, 100])[:, None, None]).softmax(-1)
    logs = S.log().requires_grad_()
    expected = enumerated_losses(cases, logs).sum()
    expected.backward()
    expert = dclk.ExpertLoss(circuits)
    S.requires_grad_()
    loss = sum(expert(S[:, batch.points], batch).sum() for batch in expert.batches(4))
    loss.backward()
    assert loss.item() == pytest.approx(expected.item(), rel=1e-12)
    torch.testing.assert_close(S.grad, logs.grad / S.detach(), rtol=1e-4, atol=1e-4)


def households():
    """Of many lengths, so that every method has some. Their rows overlap, and are out of order."""
    rng = np.random.default_rng(0)
    lines = []
    for n in [*range(6, 24), 40, 70, 256, 257]:
        rows = rng.permutation(300)[:n]
        lines += [
            f"total({2 * n}..{6 * n}) value of {{{listed(rows)}}}",
            f"size({n // 6}..{n // 2}) {{{listed(rows)}}}",
            f"size({n // 3}) {{{listed(rows)}}} in 1",
            f"mean(8..10) value of {{{listed(rows)}}} in 2",
            f"Apart({{{listed(rows[:2])}}}, {{{listed(rows[2:])}}})",
        ]
    return lines, rng.integers(20, size=300)


def test_statements_of_many_lengths_share_a_few_launches(monkeypatch):
    lines, values = households()
    z = normal(7, 300, 3)  # more items than a vector has lanes
    alone = [
        loss_and_gradient(dclk.ExpertLoss(compiled(line, 3, value=values)), z, logits=True)
        for line in lines
    ]
    launches = []
    launch = kernels.launch
    monkeypatch.setattr(kernels, "launch", lambda *given: launches.append(launch(*given)))
    expert = dclk.ExpertLoss(compiled("\n".join(lines), 3, value=values), "sum")
    expected = tuple(map(sum, zip(*alone, strict=True)))
    torch.testing.assert_close(loss_and_gradient(expert, z, logits=True), expected)
    assert 0 < len(launches) < 20

    monkeypatch.setattr(host_forms, "_MOST_ODDS", 5000)
    torch.testing.assert_close(loss_and_gradient(expert, z, logits=True), expected)


def test_under_torch_compile():
    text = "total(9) value\nmean(1..3) value of {0..5}\nApart({0, 1}, {2, 3})"
    expert = dclk.ExpertLoss(compiled(text, 4, value=np.arange(20) % 3))
    traced = torch.compile(expert, backend="aot_eager", fullgraph=True)
    z = normal(2, 20, 4)
    got, wanted = (loss_and_gradient(each, z, logits=True) for each in (traced, expert))
    torch.testing.assert_close(got, wanted, rtol=0, atol=0)


def test_few_rows_are_never_rounded():
    values = [1e9, 0.001, 123456.789, -1e9, 0.002]
    circuits = compiled("total(0.003..0.003) value in 0", 2, value=values)
    assert dclk.ExpertLoss(circuits)(torch.ones(5, 2)).item() == pytest.approx(math.log(32 / 2))


def rows_of_kind(kind, values, k):
    """Logits that are flat or sharp. The last cluster is drawn to the greatest values."""
    n = len(values)
    labels = torch.tensor(np.argsort(np.argsort(values, kind="stable")) * k // n)
    favourite = torch.nn.functional.one_hot(labels, k)
    return {
        "flat": 0.1 * normal(n, k),
        "moderate": 6 * favourite + 2 * normal(n, k),
        "sharp": 3000 * normal(n, k),
        "tied": 9999.37 * favourite,
        "half sharp": 1e4 * favourite * (torch.arange(n)[:, None] % 2),
    }[kind].float()


RNG = np.random.default_rng(0)
SIGNED = RNG.integers(-20, 41, 80)
GAPPED = np.append(7 * RNG.integers(1, 6, 59), 1)
GRADES = RNG.integers(0, 5, 36)
FLAGS = RNG.integers(0, 2, 50)
# The source, its values, and whether it holds for a count of rows and their sum.
LONG = {
    "capacity": ("total(150) value", SIGNED, lambda _, total: total <= 150),
    "far floor": ("total(900..) value", SIGNED, lambda _, total: total >= 900),
    "one total": ("total(211..211) value", GAPPED, lambda _, total: total == 211),
    "mean": ("mean(1.5..2.5) value", GRADES, lambda n, t: (3 * n <= 2 * t) & (2 * t <= 5 * n)),
    "narrow": (
        "mean(2.4..2.45) value",
        GRADES,
        lambda n, t: (24 * n <= 10 * t) & (20 * t <= 49 * n),
    ),
    "share": ("share(41%..43%) {where value == 1}", FLAGS, lambda n, t: abs(100 * t - 42 * n) <= n),
}


def long_circuits(name):
    text, values, _ = LONG[name]
    return compiled(f"{text} in 3", 4, value=values)


def by_recursion(name, logits):
    text, values, accepts = LONG[name]
    counted = np.column_stack([np.full(len(values), int("total" not in text)), values])
    return sum_reference(logits, counted, accepts, 3)


@pytest.fixture
def no_diagrams(monkeypatch):
    """Short statements take the ways of long ones."""
    monkeypatch.setattr(diagrams, "_NODES_PER_CLUSTER", 0)


@needs_extended_precision
@pytest.mark.parametrize("kind", ["flat", "moderate", "sharp", "tied", "half sharp"])
@pytest.mark.parametrize("name", LONG)
def test_many_rows_against_a_dense_recursion(name, kind, monkeypatch):
    logits = rows_of_kind(kind, LONG[name][1], 4)
    expected = by_recursion(name, logits)
    for nodes in (0, 2**16):  # without a diagram, and with one
        monkeypatch.setattr(diagrams, "_NODES_PER_CLUSTER", nodes)
        assert_exact(long_circuits(name), logits, *expected)


@pytest.mark.parametrize("chance", [1e-10, 2e-22, 2e-26])
@pytest.mark.parametrize("rule", ["mean(1..3)", "mean(1..)", "total(3)"])
@pytest.mark.parametrize("n", [30, 300])
def test_the_gradient_by_the_chances_of_a_nearly_empty_cluster(chance, rule, n, no_diagrams):
    """It is 1 for each row that would break the rule if it were there alone."""
    values = np.arange(n) % 5
    S = torch.tensor([chance, 1.0], dtype=torch.float64).repeat(n, 1)
    expert = dclk.ExpertLoss(compiled(f"{rule} value in 0", 2, value=values))
    _, gradient = loss_and_gradient(expert, S, logits=False)
    breaks = (values == 0) & ("mean" in rule) | (values == 4) & ("3" in rule)
    assert gradient[:, 0].numpy() == pytest.approx(breaks.astype(float), abs=1e-4)


@needs_extended_precision
@pytest.mark.parametrize("name", ["capacity", "one total", "share"])
@pytest.mark.parametrize("least_core", [1, 1000])
def test_the_sweep_alone_on_a_short_tape(name, least_core, monkeypatch, no_diagrams):
    """Small problems take the ways of large ones: layers are made again, or a core is counted."""
    monkeypatch.setattr(estimates, "_FEW_UNCERTAIN", 1000)
    monkeypatch.setattr(sweep, "_LEAST_CORE", least_core)
    monkeypatch.setattr(sweep, "_TAPE_STATES", 20_000)
    logits = rows_of_kind("flat", LONG[name][1], 4)
    assert_exact(long_circuits(name), logits, *by_recursion(name, logits))


def test_a_sweep_that_gives_up_leaves_a_bound(monkeypatch, no_diagrams):
    logits = rows_of_kind("tied", GAPPED, 4).double()
    expert = dclk.ExpertLoss(compiled("total(211..211) value in 3", 4, value=GAPPED))
    exact = expert(logits=logits)
    monkeypatch.setattr(sweep, "_TAPE_STATES", 3)
    loss, gradient = loss_and_gradient(expert, logits, logits=True)
    assert 0 < loss < exact
    assert 0 < gradient.abs().max() <= 1


@pytest.mark.parametrize("gap", [0.0, 3.0, 1e4])
def test_a_share_of_many_tied_rows_against_binomials(gap):
    """Cluster 0 leans to the 4,000 flagged rows and from 40 others, and may have 97% of them."""
    flags = np.arange(4040) < 4000
    with mpmath.workdps(30):
        p = 1 / (1 + mpmath.exp(-gap))
        q = 1 / (1 + mpmath.exp(gap))
        below = [(mpmath.mpf(0), mpmath.mpf(0))]  # the chance of fewer flagged rows, and their mean
        term = q**4000
        for count in range(1300):
            below.append((below[-1][0] + term, below[-1][1] + count * term))
            term *= p / q * (4000 - count) / (count + 1)
        others = [mpmath.binomial(40, m) * q**m * p ** (40 - m) for m in range(41)]
        ways = [(m, others[m], *below[97 * m // 3 + 1]) for m in range(41)]
        score = sum(chance * fewer for _, chance, fewer, _ in ways)
        flagged = float(p - sum(chance * mean for _, chance, _, mean in ways) / score / 4000)
        other = float(q - sum(m * chance * fewer for m, chance, fewer, _ in ways) / score / 40)
        loss = float(-mpmath.log(score))
    sides = torch.tensor([1.0, -1.0], dtype=torch.float64)
    gradient = torch.tensor(np.where(flags, flagged, other))[:, None] * sides
    logits = torch.tensor(np.where(flags, gap, -gap))[:, None] * sides / 2
    circuits = compiled("share(..97%) {where flag == true} in 0", 2, flag=flags)
    assert_exact(circuits, logits, loss, gradient)


def test_sets_of_many_rows_at_the_widest_gaps():
    """Both sets lean to cluster 0 alike, so either may be the one that leaves it."""
    logits = torch.tensor([9999.37, 0.0], dtype=torch.float64).expand(40_000, 2)
    circuits = dclk.compile("Apart({0..19999}, {20000..39999})", 2)
    gradient = torch.tensor([0.5, -0.5]).expand(40_000, 2)
    assert_exact(circuits, logits, 20_000 * 9999.37 - math.log(2), gradient, single=False)


def scores_by_enumeration(values, logits, holds):
    """For cluster 0. `holds` takes arrays of counts and sums."""
    counts = sums = logs = np.zeros(1)
    for value, (inside, outside) in zip(values, logits.log_softmax(1).numpy(), strict=True):
        counts = np.append(counts, counts + 1)
        sums = np.append(sums, sums + value)
        logs = np.append(logs + outside, logs + inside)
    return np.exp(logs[holds(counts, sums)]).sum()


@pytest.mark.parametrize(("word", "low", "high"), [("total", 40, 40.3), ("mean", 4.9, 5.0)])
def test_rounding_widens_the_bounds_by_under_a_unit_for_each_row(word, low, high):
    values = np.random.default_rng(1).uniform(-2, 12, 18)
    circuits = compiled(f"{word}({low}..{high}) value in 0", 2, value=values)
    unit = circuits.shapes[0].form.unit
    assert 0 < unit <= 0.002
    logits = normal(18, 2)

    def within(slack):
        def holds(counts, sums):
            scale = counts if word == "mean" else 1
            return (low * scale - slack * counts <= sums) & (sums <= high * scale + slack * counts)

        return scores_by_enumeration(values, logits, holds)

    score = dclk.ExpertLoss(circuits)(logits=logits).neg().exp().item()
    assert within(0) < score < within(unit)


@pytest.mark.parametrize("seed", seeds(3))
def test_rounding_never_scores_a_true_labelling_0(seed):
    rng = np.random.default_rng(seed)
    values = rng.lognormal(3, 1, 600).round(6) * rng.choice([-1, 1, 1], 600)
    labels = rng.integers(3, size=600)
    totals = np.bincount(labels, values).round(6)
    means = totals / np.bincount(labels)
    text = f"""total({totals.min():.6f}..{totals.max():.6f}) value
        mean({means.min() - 1e-9:.10f}..{means.max() + 1e-9:.10f}) value"""
    circuits = compiled(text, 3, value=values)
    assert all(shape.form.unit for shape in circuits.shapes)
    assert circuits.satisfied(labels).all()
    assert dclk.ExpertLoss(circuits)(logits=1e4 * torch.eye(3)[labels]) < 1e-6


def test_rounding_lets_no_huge_value_into_the_bounds():
    values = np.append(np.linspace(1, 99, 19).round(4), 1e6)
    circuits = compiled("total(..300) value in 0", 2, value=values)
    assert circuits.shapes[0].form.unit
    alone = torch.eye(2, dtype=torch.float64)[[1] * 19 + [0]]
    assert dclk.ExpertLoss(circuits)(logits=50 * alone).item() == pytest.approx(50)


def test_one_huge_value_does_not_round_the_others_away():
    values = np.append(np.arange(200) % 9 + 1.0, 1e12)
    huge, plain = (
        compiled("total(300) value in 0", 3, value=each) for each in (values, values.clip(max=301))
    )
    assert huge.shapes[0].form.unit is None
    z = normal(201, 3)
    assert dclk.ExpertLoss(huge)(logits=z) == pytest.approx(dclk.ExpertLoss(plain)(logits=z))


@pytest.mark.parametrize("low", [-math.inf, -1e30, torch.finfo().min])
@pytest.mark.parametrize("n", [12, 300])
def test_masked_logits_give_no_nan(low, n):
    text = f"total({n}) value\nmean(1.5..2.1) value\nApart({{0..4}}, {{5..9}})"
    circuits = compiled(text, 3, value=np.arange(n) % 5)
    logits = torch.tensor([0, low, low]).repeat(n, 1)
    with warnings.catch_warnings(action="error"):
        loss, gradient = loss_and_gradient(dclk.ExpertLoss(circuits), logits.double(), logits=True)
    assert 100 < loss < math.inf
    assert gradient.isfinite().all()
