"""Round after round of random edits, of which each must hold or be refused."""

import re

import numpy as np
import pytest

import dclk
from edit_cases import apply, fit, members, random_action, reasons, table
from helpers import refusal, seeds

DATA = table()
pytestmark = pytest.mark.filterwarnings("ignore:only . of the", "ignore:only .. of the")


@pytest.fixture(scope="module")
def first():
    return fit(DATA)


def _check(model, edits, refitted, path):
    before = model.labels_
    after = refitted.labels_
    circuits = refitted.circuits_
    assert len(circuits) == len(re.findall(r"^\w+: ", path.read_text("utf-8"), re.M))
    assert circuits.satisfied(after).all()
    for cluster in edits._ledger.locked:
        rows = np.flatnonzero(edits._ledger.labels() == cluster).tolist()
        assert not rows or members(refitted, after[rows[0]]) == rows
    assert set(filter(None, edits._ledger.names)) <= set(refitted.cluster_names_)

    # Beside the listed rows, the clusters are the same ones under other numbers.
    listed = refitted.changes_["row"].to_numpy()
    assert refitted.changes_["before"].to_pylist() == before[listed].tolist()
    assert refitted.changes_["after"].to_pylist() == after[listed].tolist()
    pairs = set(zip(np.delete(before, listed), np.delete(after, listed), strict=True))
    assert len(pairs) == len({old for old, _ in pairs}) == len({new for _, new in pairs})
    renumbered = [old for old, new in pairs if old != new and new in before]
    assert all(old >= refitted.n_clusters_ for old in renumbered), edits.source


@pytest.mark.filterwarnings("ignore:.*always holds")
def test_random_edits_hold_in_three_rounds(first, tmp_path):
    path = tmp_path / "edits.dclk"
    refits = 0
    for seed in seeds(6):
        rng = np.random.default_rng(seed)
        model = first
        for _ in range(3):
            edits = dclk.Edits(model)
            for _ in range(5):
                apply(edits, random_action(rng, model))
            edits.save(path)
            try:
                refitted = edits.refit(DATA)
            except dclk.DclkError as error:
                if "answer: " not in str(error):  # only those can be in a conflict that is unseen
                    raise
                break
            _check(model, edits, refitted, path)
            assert dclk.Edits.load(model, path)._ledger.k == refitted.n_clusters_
            model = refitted
            refits += 1
    assert refits >= 2 * len(seeds(6))


def test_a_user_may_change_their_mind(first):
    row, locked_row = members(first, 0)[0], members(first, 3)[0]
    second = dclk.Edits(first).move(row, 4).merge(1, 2).lock(3).rename(4, "old").refit(DATA)
    assert second.cluster_names_.tolist() == ["0", "1", "old", "3"]
    assert "cluster 3 is locked" in refusal(dclk.Edits(second).move, locked_row, 0)

    exemplar = dclk.Edits(second)._ledger.ties[1][0]
    edits = dclk.Edits(second).move(row, 0).split(1).unlock(3).move(locked_row, 0)
    third = edits.move(exemplar, 3).rename("old", "new").refit(DATA)
    assert third.labels_[[row, locked_row, exemplar]].tolist() == [0, 0, 3]
    assert third.cluster_names_.tolist() == ["0", "1", "new", "3", "4"]
    others = np.delete(np.arange(len(DATA)), [locked_row, exemplar])
    assert dclk.metrics.accuracy(first.labels_[others], third.labels_[others]) == 1
    assert reasons(third)[row].startswith("moved by edits2.dclk:")


def test_the_newest_file_holds_the_earlier_rounds(first, tmp_path):
    row, other = members(first, 0)[:2]
    second = dclk.Edits(first).move(row, 4).merge(1, 2).refit(DATA)
    second.save(tmp_path / "second.dclkm")
    edits = dclk.Edits(dclk.load_model(tmp_path / "second.dclkm")).move(other, 3)
    edits.save(path := tmp_path / "edits2.dclk")
    third = edits.refit(DATA)
    assert list(reasons(third)) == [other]
    from_the_first = fit(DATA, None, constraints=path, init=first.labels_)
    assert from_the_first.labels_.tolist() == third.labels_.tolist()
    assert not len(fit(DATA, None, constraints=path, init=third.labels_).changes_)

    twice = refusal(fit, DATA, None, constraints=[path, path], init=first.labels_)
    assert "both hold edits\nhelp: give only the newest" in twice


def test_a_statement_that_was_added_by_hand_is_carried_on(first, tmp_path):
    rows = [first.ids_[row] for row in members(first, 0)[:3]]
    added = 'odd: Apart("{}", "{}", "{}")'.format(*rows)
    (path := tmp_path / "edits.dclk").write_text(f"# mine\n{dclk.Edits(first).source}{added}\n")
    second = dclk.Edits.load(first, path).refit(DATA)
    assert list(reasons(second).values()) == [f"to keep {added}"] * 2
    assert added in dclk.Edits(second).merge(3, 4).source
    assert added in dclk.Edits.load(first, path).lock(4).source
