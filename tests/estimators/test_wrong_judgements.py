"""Hard pairs and triplets that cannot all hold, because some are wrong."""

import json
import re
import warnings
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
from scipy.special import softmax
from sklearn.datasets import make_blobs, make_circles

import dclk
from dclk.metrics import ari
from dclk_compiler.solving import decoding, trust
from dclk_compiler.solving.conflicts import glance
from dclk_compiler.solving.problem import Outcome
from dclk_runtime.circuits.formula import Apart, Implies, Not, Together
from dclk_runtime.circuits.truth import holds
from helpers import quick
from oracle import assignments

X, CLASSES = make_blobs(120, centers=[[0, 0], [9, 0], [0, 9]], random_state=3)
FIRST, SECOND, THIRD = (np.flatnonzero(label == CLASSES) for label in range(3))
CLEAR = 6.0 * np.eye(3)[CLASSES]  # logits


def noisy_pairs(flipped=0.1, seed=0, classes=CLASSES):
    return dclk.simulate.pairs(classes, 2 * len(classes), flipped=flipped, random_state=seed)


def wrong_in(circuits, classes=CLASSES):
    return np.flatnonzero(~circuits.satisfied(classes)).tolist()


def decoded(circuits, logits=CLEAR, **keywords):
    with pytest.warns(dclk.ConflictWarning) as caught:
        best = dclk.decode(circuits, logits=logits, **keywords)
    assert len(caught) == 1
    return best, str(caught[0].message)


def test_a_tenth_of_wrong_pairs_leaves_the_labels_right():
    rings, ring = make_circles(240, noise=0.04, factor=0.4, random_state=1)
    must, cannot = dclk.simulate.pair_arrays(ring, 400, flipped=0.1, random_state=1)
    model = dclk.ConstrainedClustering(2, n_init=1, n_steps=60, random_state=0)
    with pytest.warns(dclk.ConflictWarning) as caught:
        model.fit(rings, must_link=must, cannot_link=cannot)
    assert ari(ring, model.labels_) >= 0.97

    (warning,) = caught
    wrong = wrong_in(model.circuits_, ring)
    assert model.decoding_.overruled == wrong
    assert model.decoding_.wrong_share == pytest.approx(0.1, abs=0.01)
    assert f"overrule 40 of them:\n{model.circuits_.describe(wrong, 10)}" in str(warning.message)
    assert (model.circuits_.confidences == 1).all()


@pytest.mark.parametrize("flipped", [0.05, 0.2])
def test_the_share_is_estimated_although_the_model_errs_too(flipped):
    classes = np.arange(900) % 3
    logits = np.random.default_rng(0).normal(size=(900, 3)) + 2.5 * np.eye(3)[classes]
    circuits = dclk.simulate.pairs(classes, 4000, flipped=flipped, random_state=0)
    assert np.mean(~circuits.satisfied(logits.argmax(1))) > flipped + 0.04
    best, _ = decoded(circuits, logits, time_limit=0)
    assert best.wrong_share == pytest.approx(flipped, abs=0.02)
    assert ari(classes, best.labels) > ari(classes, logits.argmax(1)) + 0.1


def test_one_slip_among_good_judgements_does_not_discredit_them():
    logits = np.random.default_rng(0).normal(size=(120, 3)) + CLEAR / 3
    right = dclk.simulate.pairs(CLASSES, 700, random_state=0)
    slip = [right.statement(0).points]
    must, cannot = dclk.simulate.pair_arrays(CLASSES, 700, random_state=0)
    best, _ = decoded(dclk.from_pairs(must, [*cannot, *slip], 3), logits, time_limit=0)
    assert ari(CLASSES, logits.argmax(1)) < 0.8
    assert best.overruled == [700]


def test_wrong_triplets():
    rows = np.column_stack([FIRST[:20], FIRST[20:], SECOND[:20]])
    rows = np.concatenate(
        [rows, [[FIRST[0], SECOND[0], FIRST[20]], [FIRST[1], THIRD[0], FIRST[2]]]]
    )
    lines = [f"Together({a}, {n}) implies Together({a}, {p})" for a, p, n in rows]
    lines += [f"Together({FIRST[0]}, {FIRST[20]})", f"Apart({FIRST[0]}, {SECOND[0]})"]
    best, _ = decoded(dclk.compile("\n".join(lines), 3, check=False))
    assert best.overruled == [20, 21]  # the second is wrong too, and in no conflict


@pytest.mark.parametrize(
    "formula",
    [
        Together((0, 1)),
        Not((Together((0, 1)),)),
        Implies((Together((0, 1)), Together((0, 2)))),
        Implies((Together((0, 1)), Together((2, 1)))),
        Implies((Apart((0, 1)), Apart((0, 2)))),
    ],
)
def test_messages_against_enumeration(formula):
    width = 3 if isinstance(formula, Implies) else 2
    S = softmax(np.random.default_rng(0).normal(size=(width, 1, 4)), 2)
    worlds = np.array(assignments(width, 4))
    mass = S[np.arange(width), 0, worlds].prod(1) * holds(formula, worlds, 4)
    expected = [np.bincount(worlds[:, slot], mass) / S[slot, 0] for slot in range(width)]
    np.testing.assert_allclose(trust._chance_to_hold(formula, S)[:, 0], expected)


def test_a_set_that_is_in_no_conflict_stays_hard():
    noisy = noisy_pairs(classes=CLASSES[:100])
    a, b = FIRST[-1], SECOND[-1]
    own = dclk.from_pairs([(a, b), (a, FIRST[0])], None, 3)
    best, _ = decoded(own + replace(noisy, n_points=None))
    assert min(a, b) >= 100
    assert own.satisfied(best.labels).all()
    assert best.overruled


def test_a_second_annotator_who_contradicts_only_the_first_is_doubted_too():
    second = dclk.simulate.pairs(CLASSES, 30, flipped=0.1, random_state=1)
    assert dclk.find_conflict(second).status == "consistent"
    both = dclk.simulate.pairs(CLASSES, 400, flipped=0.1, random_state=0) + second
    assert decoded(both)[0].overruled == wrong_in(both)


def test_right_judgements_are_not_doubted_because_the_time_ran_out(monkeypatch):
    classes = np.arange(600) % 4
    logits = np.random.default_rng(0).normal(size=(600, 4)) + 1.5 * np.eye(4)[classes]
    circuits = dclk.simulate.pairs(classes, 3000, must_share=0, random_state=0)
    monkeypatch.setattr(decoding, "_feasible", lambda *_: Outcome(None, False))
    with warnings.catch_warnings(action="ignore", category=dclk.ConflictWarning):
        best = dclk.decode(circuits, logits=logits, time_limit=0)
    assert best.wrong_share == 0
    assert len(best.violated) <= 30


def test_two_files_that_contradict_only_each_other_are_both_soft(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    a, b, c = FIRST[:3]
    Path("ann.dclk").write_text(f"Together({a}, {b})\nApart({THIRD[0]}, {THIRD[1]})")
    Path("bo.dclk").write_text(f"Apart({a}, {b})")
    Path("own.dclk").write_text(f"Together({c}, {SECOND[0]})")
    files = [dclk.compile_file(name, 3) for name in ("ann.dclk", "bo.dclk", "own.dclk")]
    best, warning = decoded(dclk.combine(*files))
    assert best.overruled == [1, 2]
    assert "3 judgements of ann.dclk and bo.dclk were treated as soft" in warning


def test_a_rule_is_never_given_up_for_pairs():
    """The three pairs agree with the data, and each alone contradicts the rule."""
    rule = f"In({FIRST[0]}, 1)\nIn({{{FIRST[1]}, {FIRST[2]}, {FIRST[3]}}}, 0)"
    pairs = "".join(f"\nTogether({FIRST[0]}, {other})" for other in FIRST[1:4])
    best, _ = decoded(dclk.compile(rule + pairs, 3, check=False))
    assert best.violated == best.overruled == [2, 3, 4]


def test_sizes_hold_against_a_chain_that_only_the_solver_refutes():
    # Chains of 2, 2, 2, 2 and 2 rows pass every count, but cannot make 3 and 7.
    chains = [f"Together({a}, {a + 1})" for a in range(0, 10, 2)]
    circuits = dclk.compile("\n".join(["size(3..3) all in 0", *chains]), 2, 10)
    best, _ = decoded(circuits, 4.0 * np.eye(2)[[0] * 4 + [1] * 6])
    assert np.bincount(best.labels).tolist() == [3, 7]
    assert best.violated == best.overruled != []


def test_rules_that_contradict_each_other_cost_no_judgement():
    against_the_data = f"Together({FIRST[0]}, {SECOND[0]})"
    text = f"size(40) all\nsize(50..) all in 0\n{against_the_data}"
    best, warning = decoded(dclk.compile(text, 3, len(X), check=False))
    assert best.violated in ([0], [1])
    assert (best.overruled, best.wrong_share) == ([], 0)
    assert "soft" not in warning


def test_a_conflict_that_takes_a_solver_is_softened_before_training(monkeypatch):
    _, cannot = dclk.simulate.pair_arrays(CLASSES, 700, must_share=0, random_state=0)
    cannot = [*cannot, *zip(FIRST[:20], FIRST[20:], strict=True)]
    assert not glance(dclk.from_pairs(None, cannot, 3))
    model, seen = quick("default"), []
    train = type(model)._train
    monkeypatch.setattr(
        type(model), "_train", lambda *given: seen.append(given[2]) or train(*given)
    )
    with pytest.warns(dclk.ConflictWarning, match="cannot all hold"):
        model.fit(X, cannot_link=cannot)
    assert (seen[0].confidences < 1).all()
    assert model.decoding_.overruled == list(range(700, 720))


def test_joint_circuits_and_saved_models(tmp_path):
    with pytest.warns(dclk.ConflictWarning):
        model = quick("default").fit(X, constraints=dclk.combine(noisy_pairs(), joint=True))
    assert model.decoding_.overruled == wrong_in(noisy_pairs())
    model.save(tmp_path / "model.dclkm")
    loaded = dclk.load_model(tmp_path / "model.dclkm").decoding_
    assert vars(replace(loaded, labels=None)) == vars(replace(model.decoding_, labels=None))


def test_questions_are_not_ruled_out_by_an_overruled_judgement():
    """These must-links join all the rows, so by transitivity nothing would be left to ask."""
    chain = [(a, b) for rows in (FIRST, SECOND, THIRD) for a, b in pairwise(rows)]
    must = [*chain, (FIRST[0], SECOND[0]), (SECOND[0], THIRD[0])]
    with pytest.warns(dclk.ConflictWarning):
        model = quick("default").fit(X, must_link=must, cannot_link=[(FIRST[1], SECOND[1])])
    assert len(model.suggest(X, 2)) == 2


@pytest.fixture
def fit(dclkc):
    def run(lines, flags=""):
        np.save("X.npy", X)
        Path("pairs.dclk").write_text("\n".join(lines))
        short = "--clusters 3 --n-init 1 --n-steps 60"
        status, output, errors = dclkc(f"fit X.npy pairs.dclk -o labels.csv {short} {flags}")
        assert status == 0
        return output, errors

    return run


def test_the_command_and_its_report_name_what_was_overruled(fit):
    circuits = noisy_pairs()
    lines = [circuits.statement(index).text for index in range(len(circuits))]
    wrong = [number + 1 for number in wrong_in(circuits)]
    output, errors = fit(lines, "--report report.html --json")
    assert [each["line"] for each in json.loads(output)["overruled"]] == wrong
    assert errors.count("warning") == 1
    assert f"  line {wrong[0]}: {lines[wrong[0] - 1]}" in errors

    page = Path("report.html").read_text("utf-8")
    assert 'overrule <a href="#overruled">24 judgements</a>' in page
    section = page.partition('id="overruled"')[2].partition("</section>")[0]
    assert list(map(int, re.findall(r'pairs\.dclk<span class="line">:(\d+)', section))) == wrong


def test_statements_that_can_all_hold_are_enforced_and_the_doubted_ones_are_named(fit):
    right = [f"Together({a}, {b})" for a, b in zip(FIRST[1:11], FIRST[11:], strict=False)]
    odd = f"Together({FIRST[0]}, {SECOND[0]})"
    output, errors = fit([*right, odd])
    assert errors == ""
    assert "violated: 0 of 11" in output
    assert output.partition("speaks strongly against them:\n")[2] == f"  line 11: {odd}\n"
    assert "doubted" not in fit(right)[0]
