"""Shapes, variable orders, and the tensorizer against the SDD that it came from."""

import random
import sys
from functools import reduce
from operator import and_, or_

import numpy as np
import pytest
import torch
from pysdd.sdd import SddManager, Vtree

import dclk
from dclk_compiler import form_choice
from dclk_compiler.counting import chains
from dclk_compiler.form_choice import export_sdd
from dclk_compiler.sdd.isolation import SddWorker
from helpers import loss_and_gradient, normal, refusal
from oracle import random_cases

SIX_POINTS = (
    "Together(0, 1) and Together(2, 3) and Apart(0, 4) implies Together(4, 5) and Apart(2, 4)"
)


def read_back(shape, k, folder, among=()):
    exported = export_sdd(shape, k, among)
    (folder / "s.sdd").write_text(exported.sdd)
    (folder / "s.vtree").write_text(exported.vtree)
    manager = SddManager.from_vtree(Vtree.from_file(bytes(folder / "s.vtree")))
    return manager, manager.read_sdd_file(bytes(folder / "s.sdd"))


def weighted_model_count(manager, root, probs):
    """PySDD's own count, with the weights of the paper's Eq. 5."""
    k = probs.shape[1]
    counter = root.wmc(log_mode=False)
    for variable in range(1, manager.var_count() + 1):
        slot, j = divmod(variable - 1, k - 1)
        weight = float(probs[slot, j] / (1 - probs[slot, :j].sum()))
        counter.set_literal_weight(variable, weight)
        counter.set_literal_weight(-variable, 1 - weight)
    return counter.propagate()


@pytest.mark.parametrize(("n", "k"), [(6, 2), (5, 3), (4, 6)])
def test_scores_equal_pysdds_weighted_model_count(n, k, tmp_path):
    lines = [case.text for case in random_cases(random.Random(k), n, k, 15)]
    lines += [SIX_POINTS, "span(1..1) {0..5} or In(6, 1)"]
    circuits = dclk.compile("\n".join(lines), k, check=False)
    S = normal(7, k).softmax(1)
    scores = (-dclk.ExpertLoss(circuits, "none")(S)).exp()
    for number, score in enumerate(scores):
        statement = circuits.statement(number)
        manager, root = read_back(circuits.shapes[statement.shape], k, tmp_path)
        count = weighted_model_count(manager, root, S[list(statement.points)])
        assert float(score) == pytest.approx(count, rel=1e-10), statement.text


def test_a_symmetric_shape_exports_its_own_sdd_in_the_order_that_it_shares(tmp_path):
    first = "Apart(0, 1) and Together(1, 2) and Together(3, 0) implies Apart(2, 4)"
    second = "Together(4, 2) and Together(3, 0) and Together(2, 1) implies not Apart(1, 0)"
    circuits, S = dclk.compile(f"{first}\n{second}", 4), normal(5, 4).softmax(1)
    manager, root = read_back(circuits.shapes[1], 4, tmp_path, circuits.shapes)
    assert root.size() == circuits.shapes[1].sdd_size == circuits.shapes[0].sdd_size
    assert root.size() != dclk.compile(second, 4).shapes[0].sdd_size
    count = weighted_model_count(manager, root, S[list(circuits.statement(1).points)])
    assert float((-dclk.ExpertLoss(circuits, "none")(S)[1]).exp()) == pytest.approx(count)


def test_the_sdds_are_those_of_theorem_1(tmp_path):
    """SDDs are canonical, so equal formulas are one node."""
    k = 5
    for shape, negated in zip(
        dclk.from_pairs([(0, 1)], [(0, 1)], k).shapes, (False, True), strict=True
    ):
        manager, root = read_back(shape, k, tmp_path)

        def beta(i, j, manager=manager):
            b = [manager.literal(i * (k - 1) + t + 1) for t in range(k - 1)]
            return reduce(and_, [~earlier for earlier in b[:j]] + b[j : j + 1])

        together = reduce(or_, [beta(0, j) & beta(1, j) for j in range(k)])
        assert root.id == (~together if negated else together).id


def assert_as_exported(circuits, folder):
    """Each statement scores what PySDD counts in its SDD. Gives the sizes of those SDDs."""
    k = circuits.n_clusters
    circuits.save(folder / "a.dclkc")
    S = (normal(40, k) + 3 * (torch.arange(k) < 2)).softmax(1)
    scores = (-dclk.ExpertLoss(dclk.load(folder / "a.dclkc"), "none", backend="torch")(S)).exp()
    sizes = []
    for number, score in enumerate(scores):
        statement = circuits.statement(number)
        manager, root = read_back(circuits.shapes[statement.shape], k, folder)
        count = weighted_model_count(manager, root, S[list(statement.points)])
        assert float(score) == pytest.approx(count, rel=1e-10), statement.text
        sizes.append(root.size())
    return sizes


@pytest.mark.parametrize(
    ("k", "text"),
    [
        (2, "Together(0, 1); Together({0..4}); In(0, 1)"),
        (
            6,
            "Together({0..31}); In(0, 5); In(0, {0, 1}); In({0..8}, {1, 3}); In({0..2}, {0, 4, 5})",
        ),
    ],
)
def test_a_known_sdd_is_the_one_that_pysdd_builds(k, text, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.delattr(SddWorker, "call")
        circuits = dclk.compile(text.replace(";", "\n"), k, check=False)
    assert assert_as_exported(circuits, tmp_path) == [shape.sdd_size for shape in circuits.shapes]


def test_a_chain_scores_as_the_sdd_of_its_size(tmp_path):
    bodies = [
        "span(2..3) {0..8}",
        "span(3..) {0..9}",
        "not Together({0..11}) and In({0..11}, {0..2})",
    ]
    circuits = dclk.compile("\n".join(bodies), 5, check=False)
    assert not any(shape.order for shape in circuits.shapes)
    assert_as_exported(circuits, tmp_path)


@pytest.mark.parametrize("body", ["span(3) g", "span(2..) g", "Together(g) or In(g, {0, 1})"])
def test_a_loop_over_many_sizes_shares_one_chain(body, monkeypatch):
    monkeypatch.delattr(SddWorker, "call")
    monkeypatch.delattr(form_choice, "sweep")
    chains._chain.cache_clear()
    homes = np.repeat(np.arange(9, 60), np.arange(9, 60))
    circuits = dclk.compile(f"for each g by home: {body}", 5, data={"home": homes})
    assert (len(circuits.shapes), chains._chain.cache_info().misses) == (51, 1)


@pytest.mark.parametrize(
    "text", ["span(2) {0..39}", "not span(2) {0..39}", "Apart(0, 1) implies span(2..3) {1..39}"]
)
def test_a_large_form_equals_the_count_of_an_sdd(text, tmp_path, monkeypatch):
    large = dclk.compile(text, 5)
    assert "too large for one" in refusal(export_sdd, large.shapes[0], 5)
    monkeypatch.setattr(form_choice, "_is_large", lambda *_: False)
    small = dclk.compile(text, 5)
    S = (normal(40, 5) + torch.tensor([3, 3, 0, 0, 0])).softmax(1)
    rows = list(small.statement(0).points)
    count = weighted_model_count(*read_back(small.shapes[0], 5, tmp_path), S[rows])
    assert float((-dclk.ExpertLoss(large)(S)).exp()) == pytest.approx(count, rel=1e-10)


def test_statements_share_shapes():
    text = """
        Together(5, 9)
        Apart(1, 2) weight 3
        name: Together({7, 3}) confidence 0.9
        Triplet(0, 2, 9)
        Together(4, 8) implies Together(6, 4)
    """
    assert dclk.compile(text, 10).shape_of.tolist() == [0, 1, 0, 2, 2]


@pytest.mark.parametrize(
    ("text", "k", "order", "most_elements"),
    [
        ("Together(0, 1)", 10, "cluster by cluster", 34),
        ("Apart(0, 1)", 100, "cluster by cluster", 394),
        ("Triplet(0, 1, 2)", 10, "cluster by cluster", 102),
        (SIX_POINTS, 10, "point by linked point", 876),
        (SIX_POINTS, 50, "cluster by cluster", 5000),
        ("Together(0, 1) and Apart(2, 3) and Apart(4, 5) implies Apart(6, 7)", 10, "cluster", 484),
        (" and ".join(f"Apart({i}, {i + 1})" for i in range(60)), 5, "point by point", 3000),
    ],
    ids=range(7),
)
def test_the_order_suits_the_shape(text, k, order, most_elements):
    (shape,) = dclk.compile(text, k).shapes
    assert shape.order.startswith(order)
    assert 0 < shape.sdd_size <= most_elements


def test_shapes_that_differ_in_a_word_hash_differently():
    text = "Together(0, 1)\nApart(0, 1)\nIn(0, 0) and In(1, 0)\nIn(0, 0) or In(1, 0)"
    assert len({hash(shape.formula) for shape in dclk.compile(text, 2, check=False).shapes}) == 4


def test_an_open_span_costs_what_its_negation_does():
    first, second = dclk.compile("span(3..) {0..5}\nnot span(2) {0..5}", 8).shapes
    assert first.sdd_size == second.sdd_size > 0


def test_a_must_link_becomes_a_dot_product():
    assert dclk.compile("Together(0, 1)", 37).shapes[0].cost == 37


@pytest.mark.parametrize("k", [2, 3, 100, 1000])
def test_pairs_triplets_and_implications_at_any_k(k):
    text = f"Together(0, 1)\nApart(0, 1)\nTriplet(0, 1, 2)\n{SIX_POINTS}"
    circuits = dclk.compile(text, k, check=False)
    z = (normal(6, k) + 3 * normal(1, k, seed=1)).requires_grad_()
    a, b, c, d, e, f = z.softmax(1)
    ab, cd = a * b, c * d
    premise = (ab.sum() - ab) * cd.sum() * e  # for each cluster of point 4
    conclusion = (ab.sum() - ab) * (cd.sum() - cd) * e * f
    scores = [ab.sum(), 1 - ab.sum(), 1 - (a * c * (1 - b)).sum(), 1 - (premise - conclusion).sum()]
    expected = -torch.stack(scores).log()
    for backend in ("numba", "torch"):
        losses, gradient = loss_and_gradient(
            dclk.ExpertLoss(circuits, "none", backend), z, logits=True
        )
        torch.testing.assert_close(losses, expected.detach(), rtol=0, atol=1e-11)
        wanted = torch.autograd.grad(expected.sum(), z, retain_graph=True)[0]
        torch.testing.assert_close(gradient, wanted, rtol=0, atol=1e-11)


def test_one_cluster(backend, device):
    with pytest.warns(dclk.DclkWarning, match="always holds with 1 cluster"):
        circuits = dclk.compile(f"Together(0, 1)\nTriplet(0, 1, 2)\n{SIX_POINTS}", 1)
    expert = dclk.ExpertLoss(circuits, "none", backend)
    losses, gradient = loss_and_gradient(expert, torch.ones(6, 1), device=device)
    assert losses.tolist() == [0, 0, 0]
    assert not gradient.any()
    assert "never hold with 1 cluster" in refusal(dclk.compile, "Apart(0, 1)", 1)


class TestFromPairs:
    def test_equals_source(self):
        pairs = dclk.from_pairs([(4, 1), (2, 3)], np.array([[0, 4]]), 3, [1, 0.9, 0.8], weight=2)
        text = "Together(4, 1)\nTogether(2, 3) confidence 0.9\nApart(0, 4) confidence 0.8"
        S = normal(5, 3).softmax(1)
        losses = [
            dclk.ExpertLoss(circuits, "none")(S) for circuits in (pairs, dclk.compile(text, 3))
        ]
        assert torch.equal(losses[0], 2 * losses[1])
        assert pairs.statement(2).text == "Apart(0, 4)"

    def test_no_python_runs_for_each_pair(self):
        from_pairs = dclk.from_pairs  # the import is not to be counted
        pairs, events = np.arange(200_000).reshape(-1, 2), []

        def trace(frame, event, argument):
            events.append(event)
            return trace

        before = sys.gettrace()
        sys.settrace(trace)
        try:
            from_pairs(pairs, pairs + 1, 3, np.full(200_000, 0.9))
        finally:
            sys.settrace(before)
        assert 0 < len(events) < len(pairs) / 10

    @pytest.mark.parametrize("nothing", [None, [], np.zeros((0, 2))])
    def test_either_kind_may_be_missing(self, nothing):
        assert dclk.from_pairs(nothing, [(0, 1)], 2).satisfied([0, 1]).tolist() == [True]
        assert dclk.from_pairs([(0, 1)], nothing, 2).satisfied([0, 1]).tolist() == [False]
        assert len(dclk.from_pairs(nothing, nothing, 2)) == 0

    def test_a_point_linked_to_itself_keeps_its_place(self):
        with pytest.warns(dclk.DclkWarning, match=r"must_link\[1\] is \[2, 2\]"):
            circuits = dclk.from_pairs([(0, 1), (2, 2), (1, 2)], [(0, 2)], 2)
        assert circuits.satisfied([0, 1, 1]).tolist() == [False, True, True, True]

    @pytest.mark.parametrize(
        ("arguments", "words"),
        [
            ({"must_link": [0, 1]}, "shape (m, 2), not (2,)"),
            ({"must_link": [(0, 1), (2,)]}, "differ in length"),
            ({"must_link": [(0, 1), (0, -1)]}, "must_link[1] is [0, -1]"),
            ({"must_link": [(0, 1.5)]}, "whole numbers"),
            ({"must_link": [(0, np.nan)]}, "whole numbers"),
            ({"must_link": np.float32([(0, 2**31)])}, "from 0 to 2147483646"),
            ({"must_link": [("a", "b")]}, "row numbers"),
            ({"must_link": [(0, 5)], "n_points": 5}, "from 0 to 4"),
            ({"cannot_link": [(3, 3)]}, "can never hold"),
            ({"must_link": [(0, 1)], "confidence": 0.5}, "above 0.5"),
            ({"must_link": [(0, 1)], "confidence": [1, 1]}, "shape (2,), but there are 1 pair"),
            ({"must_link": [(0, 1)], "weight": np.nan}, "finite"),
        ],
    )
    def test_refusals(self, arguments, words):
        assert words in refusal(dclk.from_pairs, n_clusters=2, **arguments)
