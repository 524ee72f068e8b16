"""Decoding and conflicts under `total`, `share`, `mean` and `Apart` of sets."""

import itertools
import random
import warnings
from fractions import Fraction

import numpy as np
import pytest
from scipy.optimize import Bounds, LinearConstraint, milp

import dclk
from dclk_compiler.solving.budget import Budget
from dclk_compiler.solving.decoding import best_labels, network_problem
from dclk_compiler.solving.network import Networks
from dclk_compiler.solving.search import solve
from helpers import seeds
from oracle import Case, assignments, listed, random_atom, random_pair, source, truth_table


def random_sum(rng, n, k, values):
    word = rng.choice(["total", "share", "mean"])
    rows = rng.sample(range(n), rng.randint(3, n))
    own = [Fraction(value > 0) for value in values] if word == "share" else values
    ends = range(11) if word == "share" else range(-15, 45 if word == "total" else 25)
    low, high = sorted(Fraction(end, 10) for end in rng.choices(ends, k=2))
    low, high = rng.choice([(low, high), (None, high), (low, None)])
    cluster = rng.choice([None, None, rng.randrange(k)])

    def fits(there):
        total = sum(own[row] for row in there)
        times = 1 if word == "total" else len(there)
        return (low is None or low * times <= total) and (high is None or total <= high * times)

    clusters = range(k) if cluster is None else [cluster]
    bounds = "..".join("" if end is None else str(float(end)) for end in (low, high))
    subject = "{where v > 0}" if word == "share" else "v"
    text = f"{word}({bounds}) {subject} of {{{listed(rows)}}}"
    return Case(
        text if cluster is None else f"{text} in {cluster}",
        lambda y: all(fits([row for row in rows if y[row] == j]) for j in clusters),
    )


def random_sets_apart(rng, n):
    a, b, c, d, e = rng.sample(range(n), 5)
    sets = rng.choice([[[a, b], [c, d, e]], [[a, b], [c], [d, e]]])
    return Case(
        f"Apart({listed(f'{{{listed(rows)}}}' for rows in sets)})",
        lambda y: (
            sum(len({y[row] for row in rows}) for rows in sets)
            == len({y[row] for rows in sets for row in rows})
        ),
    )


def random_rules(seed, count):
    """Cases that may well conflict, their truth in every world, and their circuits."""
    rng = random.Random(seed)
    n, k = rng.choice([(8, 2), (6, 3)])
    values = [Fraction(rng.randint(-10, 25), 10) for _ in range(n - 1)] + [Fraction(1)]
    makers = [
        *[lambda: random_sum(rng, n, k, values)] * 3,
        lambda: random_sets_apart(rng, n),
        lambda: random_pair(rng, n),
        lambda: random_atom(rng, n, k),
    ]
    cases = []
    while len(cases) < count:
        case = rng.choice(makers)()
        if 0 < truth_table([case], n, k).mean() < 1:
            case.confidence = 0.9 if rng.random() < 0.2 else 1.0
            cases.append(case)
    data = {"v": list(map(float, values))}
    return truth_table(cases, n, k), dclk.compile(source(cases), k, data=data, check=False)


@pytest.mark.parametrize("seed", seeds(16))
def test_against_enumeration(seed, every_method):
    truth, circuits = random_rules(seed, 2 + seed % 4)
    n, k = circuits.n_points, circuits.n_clusters
    worlds = assignments(n, k)
    z = np.random.default_rng(seed).normal(size=(n, k))
    hard = circuits.confidences == 1
    possible = truth[hard].all(0)
    costs = np.log(9) * (~truth[~hard]).sum(0) - z[np.arange(n), worlds].sum(1)
    for _ in every_method:
        found = dclk.find_conflict(circuits)
        assert found.status == ("consistent" if possible.any() else "conflict")
        if possible.any():
            best = dclk.decode(circuits, logits=z, time_limit=None)
            world = worlds.index(tuple(best.labels))
            assert best.optimal
            assert possible[world]
            assert costs[world] == pytest.approx(costs[possible].min(), abs=1e-6)
            continue
        assert not truth[found.statements].all(0).any()
        for spared in itertools.combinations(found.statements, len(found.statements) - 1):
            assert truth[list(spared)].all(0).any()
        assert "cannot all hold" in str(found)


def decoded(circuits, costs, work=0.1):
    """By a count of work, so that it does not depend on the machine."""
    best, trouble = best_labels(circuits, costs, Budget(work=work, reserve=Budget(work=5)))
    assert (trouble, best.violated) == ("", [])
    return best.labels


def distances(rng, n, k):
    return np.linalg.norm(rng.random((n, 1, 2)) - rng.random((k, 2)), axis=2)


def test_tight_capacities_come_within_a_percent_of_the_linear_programs_bound():
    rng = np.random.default_rng(0)
    n, k = 400, 10
    demand = rng.integers(1, 100, n)
    capacity = demand.sum() // k + 2
    costs = distances(rng, n, k)
    labels = decoded(dclk.compile(f"total(..{capacity}) demand", k, data={"demand": demand}), costs)
    rows = LinearConstraint(np.kron(np.eye(n), np.ones(k)), 1, 1)
    loads = LinearConstraint(np.kron(demand, np.eye(k)), ub=capacity)
    bound = milp(costs.ravel(), bounds=Bounds(0, 1), constraints=[rows, loads]).fun
    assert np.bincount(labels, demand).max() <= capacity
    assert bound <= costs[np.arange(n), labels].sum() <= 1.01 * bound


def test_sizes_shares_a_mean_and_pairs_all_hold():
    rng = np.random.default_rng(0)
    n, k = 330, 12
    planted = rng.permutation(n) % k
    seat = np.argsort(np.argsort(planted, kind="stable")) % 28
    grade = rng.normal(0, 1.3, n)
    grade = (7 + grade - (np.bincount(planted, grade) / np.bincount(planted))[planted]).round(1)
    data = {"girl": seat % 2 == 0, "support": seat % 7 == 0, "grade": grade}
    rules = """size(27..28) all
        share(48%..52%) {where girl == true}
        share(10%..15%) {where support == true}
        mean(6.97..7.03) grade"""
    pairs = dclk.simulate.pair_arrays(planted, 100, must_share=0.5, random_state=0)
    circuits = dclk.compile(rules, k, data=data) + dclk.from_pairs(*pairs, k)
    assert circuits.satisfied(planted).all()
    costs = np.abs(grade[:, None] - np.linspace(4, 10, k))  # which would sort them by grade
    labels = decoded(circuits, costs)
    assert np.abs(np.bincount(labels, grade) / np.bincount(labels) - 7).max() <= 0.03 + 1e-9
    assert dclk.find_conflict(circuits).status == "consistent"


def test_households_stay_whole_in_exact_sizes():
    rng = np.random.default_rng(0)
    sizes = np.tile([1, 2, 2, 3, 3, 4, 5], 30)
    household = np.repeat(np.arange(len(sizes)), sizes)
    rules = "size(100..100) all\nfor each g by household: Together(g)"
    circuits = dclk.compile(rules, 6, data={"household": household})
    labels = decoded(circuits, distances(rng, len(sizes), 6)[household])
    assert np.bincount(labels).tolist() == [100] * 6


def test_other_formulas_hold_beside_a_capacity():
    rng = np.random.default_rng(1)
    demand = rng.integers(1, 50, 200)
    lines = [f"total(..{demand.sum() // 5 + 5}) demand", "span(2) {0..39}", "In({40..49}, {0, 1})"]
    lines += [f"Triplet({a}, {b}, {c})" for a, b, c in rng.permutation(200)[:90].reshape(-1, 3)]
    circuits = dclk.compile("\n".join(lines), 5, data={"demand": demand})
    assert len(set(decoded(circuits, distances(rng, 200, 5))[:40])) <= 2


@pytest.mark.parametrize("seed", range(3))
def test_large_sets_get_the_best_clusters_to_themselves(seed):
    n, k = 600, 7
    costs = distances(np.random.default_rng(seed), n, k)
    circuits = dclk.compile("Apart({0..199}, {200..449})", k, n)
    labels = decoded(circuits, costs, work=0.001)
    least = min(
        costs[:200, list(own)].min(1).sum() + np.delete(costs[200:450], own, 1).min(1).sum()
        for count in range(1, k)
        for own in itertools.combinations(range(k), count)
    )
    assert costs[np.arange(450), labels[:450]].sum() == pytest.approx(least, rel=0.01)


def test_a_set_gets_as_many_clusters_as_its_load_needs():
    costs = distances(np.random.default_rng(0), 600, 6)
    costs[:500, 2:] += 5
    circuits = dclk.compile("Apart({0..499}, {500..599})\nsize(100) all", 6, 600)
    assert len(set(decoded(circuits, costs, work=0.001)[:500])) == 5


@pytest.mark.parametrize(
    ("rules", "why"),
    [
        (
            "total(..70) load\ntotal(..10) load in 0",
            "load sums to 174, and the 3 clusters hold 150",
        ),
        (
            "total(50..) load\ntotal(80..) load in 1",
            "load sums to 174, and the 3 clusters need 180",
        ),
        ("total(..70) load\ntotal(75..) load in 2", "in cluster 2, no total of load meets all"),
        ("total(..70) load\nTogether(0, 1)", "must take 2 rows, whose total of load is 80"),
        (
            "total(..70) load\nIn({0, 1}, 2)",
            "2 must hold 2 rows, whose total of load is 80",
        ),
        ("total(..65) load\nTogether(3, 4, 5)", "of the 4 largest groups of linked rows, some"),
        ("mean(30..) load in 1\nIn({6..19}, 1)", "but its mean must be at least 30"),
        ("size(7) all\nTogether({10..17})", "one cluster must take 8 rows of the set"),
    ],
)
def test_a_conflict_says_why_in_the_rules_terms(rules, why):
    data = {"load": [40, 40, 40, 20, 10, 10] + [1] * 14}
    with warnings.catch_warnings(record=True, action="always") as caught:
        circuits = dclk.compile(rules, 3, data=data)
    assert why in str(caught[0].message).split("\nwhy: ")[1]
    assert dclk.find_conflict(circuits).statements == [0, 1]


def test_linked_rows_in_two_sets_that_are_apart():
    lines = [
        "Apart({0..99}, {100..199})",
        "Together(5, 300)",
        "Together(7, 8)",
        "Together(300, 150)",
    ]
    circuits = dclk.compile("\n".join(lines), 4, check=False)
    assert dclk.find_conflict(circuits).statements == [0, 1, 3]


@pytest.mark.parametrize(
    ("rules", "why"),
    [
        ("total(..70) kg\ntotal(..10000) grams in 0", "the clusters must share 20 rows, whose"),
        (
            'names "van"\ntotal(..70) kg\ntotal(..50000) grams in "van"\nIn({0, 3}, "van")',
            'cluster "van" must hold 2 rows, whose total of grams is 60,000, but its total must be '
            "at most 50,000",
        ),
    ],
)
def test_a_reason_mixes_no_units_and_uses_the_clusters_names(rules, why):
    kg = np.array([40, 40, 40, 20, 10, 10] + [1] * 14)
    with pytest.warns(dclk.ConflictWarning, match=f"why: {why}"):
        dclk.compile(rules, 3, data={"kg": kg, "grams": 1000 * kg})


def test_no_work_goes_into_packing_what_the_clusters_cannot_hold():
    load = np.tile([1, 2], 200)
    circuits = dclk.compile("total(..150) v\ntotal(..149) v in 0", 4, data={"v": load}, check=False)
    costs = distances(np.random.default_rng(0), 400, 4)
    budget = Budget(work=0.1, reserve=Budget(work=1))
    found = solve(network_problem(Networks(circuits).of(np.arange(2)), costs), budget)
    assert (found.labels, found.proven, budget.reserve.work) == (None, True, 1)
