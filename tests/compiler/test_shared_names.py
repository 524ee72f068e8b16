"""Cluster names, where sets of circuits are combined."""

import itertools
import operator

import numpy as np
import pytest
import torch

import dclk
from dclk_compiler.form_choice import export_sdd
from dclk_runtime.circuits.plans import Plans
from dclk_runtime.circuits.shapes import Program, SubsetSum, Tally
from helpers import loss_and_gradient, normal, refusal

JOINS = pytest.mark.parametrize("join", [operator.add, dclk.combine])
RULES = """
In(0, {a}) or (In(1, {{{b}, 4}}) and Together(1, 2))
In(3, {b})
In({{0..39}}, {{{a}, 4}}) confidence 0.8
In({{0..39}}, {b}) implies Together({{5..44}})
size(3..20) {{0..44}} in {a}
"""
CLASSES = 'names "x", "y", "z"\nIn({0, 1}, "x")\nIn({2}, "y")\nIn({3}, "z")'


def compiled(text, k=3):
    return dclk.compile(text, k, check=False)


def solutions(circuits, n):
    every = itertools.product(range(circuits.n_clusters), repeat=n)
    return {labels for labels in every if circuits.satisfied(labels).all()}


def are_classes(labels):
    return labels[0] == labels[1] and len(set(labels[1:4])) == 3


@JOINS
def test_renumbered_circuits_score_as_if_compiled_with_those_numbers(join, tmp_path):
    named = compiled('names "a", "b"' + RULES.format(a='"a"', b='"b"'), 6)
    assert {type(shape.form) for shape in named.shapes} == {Program, SubsetSum, Plans, Tally}
    first = compiled('names "c", "b"\nIn(50, 0)\nIn(51, "c") or In(52, "b")', 6)
    last = compiled('names "c" = 5\nIn(53, 1)', 6)
    join(join(first, named), last).save(tmp_path / "all.dclkc")
    found = dclk.load(tmp_path / "all.dclkc")
    assert found.named_clusters == {"c": 5, "b": 2, "a": 3}
    assert found.statement(3).text == 'In(3, "b")'

    plain = compiled(f"In(50, 0)\nIn(51, 5) or In(52, 2){RULES.format(a=3, b=2)}In(53, 1)", 6)
    assert [shape.formula for shape in found.shapes] == [shape.formula for shape in plain.shapes]
    logits = normal(54, 6)
    logits[:40, 2] += 5  # so that the premise of the implication counts
    scores = [
        loss_and_gradient(dclk.ExpertLoss(c, "none"), logits, logits=True) for c in (found, plain)
    ]
    torch.testing.assert_close(*scores)
    assert export_sdd(found.shapes[2], 6, found.shapes) == export_sdd(plain.shapes[2], 6)


def test_joint_scores_follow_the_new_numbers():
    named = dclk.compile('names "a"\nIn(0, "a")\nTogether(0, 1)', 3, joint=True)
    found = dclk.combine(named, compiled("not In(1, 0)"))
    S = normal(2, 3).softmax(1)
    assert float(dclk.ExpertLoss(found)(S)) == pytest.approx(-float(S[:, 1].log().sum()))


def test_a_name_may_turn_out_to_be_a_number_that_its_own_file_uses():
    rules = compiled('names "a"\nIn(0, "a") iff In(1, 2)')
    fixed = compiled('names "a" = 2')
    assert "dclk.combine" in refusal(operator.add, rules, fixed)
    S = normal(2, 3).softmax(1)
    expected = dclk.ExpertLoss(compiled("In(0, 2) iff In(1, 2)"))(S)
    torch.testing.assert_close(dclk.ExpertLoss(dclk.combine(rules, fixed))(S), expected)
    never = refusal(dclk.combine, compiled('names "a"\nIn(0, "a") and not In(0, 2)'), fixed)
    assert "can never hold:\n  line 2: In(0," in never


@JOINS
@pytest.mark.parametrize(
    ("first", "second", "words"),
    [
        ('names "a" = 0', 'names "a" = 1', '"a" is cluster 0 in set 1, but "a" is cluster 1 in'),
        ('names "a" = 0', 'names "b" = 0', 'but "b" is cluster 0 in set 2'),
        ('names "a", "b"', 'names "c", "d"', 'left for "d": with 3 clusters, the sets have 4'),
        ('names "a", "b"', "In(0, {0, 1})", "use 2 other clusters by number\nhelp: ask for 4"),
    ],
)
def test_names_that_clash_are_refused(join, first, second, words):
    assert words in refusal(join, compiled(first), compiled(second))


@JOINS
@pytest.mark.parametrize(
    ("k", "other", "holds"),
    [
        (3, "In(4, 0)", lambda labels: labels[4] == 0),
        (3, "size(1) {0..4} in 0", lambda labels: labels.count(0) <= 1),
        (4, "In(1, 0)", lambda labels: labels[1] == 0),
        (4, "In(4, 0)", lambda labels: labels == (1, 1, 2, 3, 0)),
        (3, 'names "p", "q"\nIn(0, "p")\nIn(4, "q")', lambda labels: labels[0] != labels[4]),
        (5, 'names "p", "q"\nIn(0, "p")\nIn(4, "q")', lambda labels: labels[0] != labels[4]),
        (3, 'names "y", "q"\nIn(4, "y")\nIn(0, "q")', lambda labels: labels[2] == labels[4]),
        (3, 'names "y"\nnot In(4, "y")\nnot In(4, 0)', lambda own: own[2] == 1 and own[4] == 2),
    ],
)
def test_classes_do_without_numbers_where_they_must(join, k, other, holds):
    found = join(compiled(CLASSES, k), compiled(other, k))
    every = itertools.product(range(k), repeat=5)
    assert solutions(found, 5) == {each for each in every if are_classes(each) and holds(each)}
    assert found.statement(0).text == 'In({0, 1}, "x")'
    assert dclk.ExpertLoss(found)(normal(5, k).softmax(1)).isfinite()


def test_a_class_without_a_number_is_still_the_cluster_of_its_name(tmp_path):
    (compiled(CLASSES) + compiled("In(4, 0)")).save(tmp_path / "loose.dclkc")
    found = dclk.load(tmp_path / "loose.dclkc") + compiled('names "z" = 2')
    assert solutions(found, 5) == {(0, 0, 1, 2, 0), (1, 1, 0, 2, 0)}


def test_files_that_share_their_names_disagree_in_earnest():
    found = compiled(CLASSES) + compiled('names "y", "x"\nIn(0, "y")\nIn(2, "x")')
    assert found.named_clusters == {"x": 0, "y": 1, "z": 2}
    assert dclk.find_conflict(found).status == "conflict"


def test_soft_classes_do_without_numbers_row_by_row():
    lines = [f'In({row}, "{name}") confidence 0.9' for row, name in enumerate("xxyz")]
    soft = compiled("\n".join(['names "x", "y", "z"', *lines]))
    found = dclk.combine(soft, compiled("In(4, 0)"))
    assert all(are_classes(labels) for labels in solutions(found, 5))
    assert len(solutions(found, 5)) == 6
    assert dclk.decode(found, np.eye(3)[[0, 1, 2, 1, 0]]).labels.tolist() == [0, 1, 2, 1, 0]


@pytest.mark.parametrize("other", ["", "In(4, 0)"])
def test_a_fold_keeps_the_labelled_rows_that_it_has(other):
    fold = (compiled(CLASSES) + compiled(other)).by_row(5)[[3, 1]].within()
    assert solutions(fold, 2) == (set(itertools.permutations(range(3), 2)) if other else {(2, 0)})
