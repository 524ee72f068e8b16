"""A refit keeps all that its model was told, with every estimator."""

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import make_blobs

import dclk
from dclk.estimators.refitting.edit_statements import TALLY
from edit_cases import fit, members, reasons, table
from helpers import refusal

DATA = table()
LOADED = DATA.assign(load=2)


@pytest.fixture
def rules(tmp_path):
    def write(text):
        (path := tmp_path / "rules.dclk").write_text(text)
        return path

    return write


@pytest.fixture(scope="module")
def blobs():
    """Each one's rows."""
    model = fit(DATA)
    return [members(model, cluster) for cluster in range(5)]


def _reloaded(model, folder):
    model.save(folder / "model.dclkm")
    return dclk.load_model(folder / "model.dclkm")


def test_every_estimator_takes_edits(make, blobs, tmp_path):
    first = make(5).fit(DATA)
    row = members(first, 0)[0]
    second = dclk.Edits(first).move(row, 3).merge(1, 2).lock(4).refit(DATA)
    assert (type(second), second.n_clusters_, second.labels_[row]) == (type(first), 4, 3)
    assert members(second, 2) == members(first, 4)
    assert np.mean(second.predict(DATA) == second.labels_) >= 0.8
    loaded = _reloaded(second, tmp_path)
    assert loaded.changes_.equals(second.changes_)
    assert len(loaded.suggest(DATA, 3)) == 3


@pytest.mark.parametrize("estimator", [dclk.ConstrainedClustering, dclk.ConstrainedKMeans])
def test_a_full_cluster_lets_one_row_go(estimator, rules, tmp_path):
    first = fit(LOADED, estimator=estimator, constraints=rules("total(..48) load"))
    first = _reloaded(first, tmp_path)
    row = members(first, 0)[0]
    second = dclk.Edits(first).move(row, 1).refit(LOADED)
    assert np.bincount(second.labels_).tolist() == [24] * 5
    assert sorted(reasons(second).values())[1:] == ["to keep total(..48) load"]

    message = refusal(dclk.Edits(first).move(row, 1).lock(1).refit, LOADED)
    assert "rules.dclk, line 1: total(..48) load" in message
    assert "lock: In(" in message
    assert "edits.dclk changes the number of clusters from 5 to 4" in refusal(
        dclk.Edits(first).merge(0, 1).refit, LOADED
    )


def test_rules_over_columns_apply_to_new_rows(rules, blobs):
    new = LOADED.iloc[blobs[0][:4]].assign(id=list("abcd"))
    data = pd.concat([LOADED, new], ignore_index=True)
    first = fit(LOADED, estimator=dclk.ConstrainedKMeans, constraints=rules("total(..52) load"))
    second = dclk.Edits(first).refit(data)
    assert np.bincount(second.labels_).max() == 26
    assert list(reasons(second).values()) == ["to keep total(..52) load"] * 2

    compiled = fit(LOADED, constraints=dclk.compile("total(..52) load", 5, data=LOADED))
    assert "would leave out 4 new rows" in refusal(dclk.Edits(compiled).refit, data)


@pytest.mark.parametrize("given", ["pairs", "circuits", "source", "labels"])
def test_a_must_link_holds_after_loading_sorting_and_a_change_of_k(given, rules, blobs, tmp_path):
    pair = [f"t-{row}" for row in blobs[0][:2]]
    text = 'clusters 5\nTogether("{}", "{}")'.format(*pair)
    arguments = {
        "pairs": {"must_link": [blobs[0][:2]]},
        "circuits": {"constraints": dclk.compile(text, ids=DATA.id)},
        "source": {"constraints": rules(text)},
        "labels": {"labels": np.where(DATA.id.isin(pair), "pair", "")},
    }[given]
    first = _reloaded(fit(DATA, **arguments), tmp_path)
    home = first.labels_[blobs[0][0]]
    data = DATA.sort_values("x")
    second = _reloaded(dclk.Edits(first).split(home, 8).refit(data), tmp_path)
    third = dclk.Edits(second).split(first.labels_[blobs[1][0]]).refit(data)
    assert third.n_clusters_ == 13
    assert len(set(third.labels_[data.id.isin(pair)])) == 1

    torn = dclk.Edits(third).move(pair[0], first.labels_[blobs[2][0]])
    torn.move(pair[1], first.labels_[blobs[3][0]])
    assert refusal(torn.refit, data).startswith("the edits contradict the rules")


def test_a_moved_row_takes_its_household_even_if_that_is_typical(blobs):
    plain = fit(DATA)
    pair = dclk.Edits(plain)._ledger.ground.typical[0][:2]
    first = fit(DATA, must_link=[pair, *(blobs[0][at : at + 2] for at in range(0, 24, 2))])
    second = dclk.Edits(first).move(pair[0], first.labels_[blobs[4][0]]).refit(DATA)
    assert reasons(second)[pair[1]].startswith("to keep Together(")


def test_a_merge_that_a_cannot_link_forbids_is_refused(blobs):
    pair = blobs[0][0], blobs[1][0]
    first = fit(DATA, cannot_link=[pair])
    edits = dclk.Edits(first).merge(*first.labels_[list(pair)])
    assert f'which contradicts:\n  statement 0: Apart("t-{pair[0]}"' in refusal(edits.refit, DATA)
    assert edits.move(pair[0], first.labels_[blobs[2][0]]).refit(DATA).n_clusters_ == 4


def test_overruled_judgements_stay_so_and_no_edit_is_overruled(blobs):
    a, b, c = blobs[0][:3]
    with pytest.warns(dclk.ConflictWarning):
        first = fit(DATA, must_link=[(a, b), (b, c)], cannot_link=[(a, c)])
    assert not len(dclk.Edits(first).refit(DATA).changes_)
    second = dclk.Edits(first).answer(a, b, same=False).refit(DATA)
    assert second.labels_[a] != second.labels_[b]


def test_k_does_not_change_against_a_compiled_file(tmp_path):
    dclk.compile("size(1..) all", 5, n_points=120).save(path := tmp_path / "rules.dclkc")
    edits = dclk.Edits(fit(DATA, constraints=path)).merge(0, 1)
    assert "rules.dclkc were compiled for 5\nhelp: " in refusal(edits.refit, DATA)
    assert edits.split(2).refit(DATA).n_clusters_ == 5


def test_a_cluster_that_a_rule_names_keeps_its_number_and_name(rules):
    first = fit(DATA, constraints=rules('names "a"\nIn("t-0", "a")\nsize(1..) all in 4'))
    assert "gives cluster 4 the number 2" in refusal(dclk.Edits(first).merge(1, 2).refit, DATA)
    assert "size(1..) all in 4" in refusal(dclk.Edits(first).merge(3, 4).refit, DATA)
    assert 'is "a" in rules.dclk' in refusal(dclk.Edits(first).rename, "a", "b")
    second = dclk.Edits(first).move(members(first, 1)[0], "a").refit(DATA)
    assert (second.cluster_names_[0], len(second.changes_)) == ("a", 1)


def test_a_class_may_be_renamed(blobs):
    labels = np.full(len(DATA), "", object)
    labels[blobs[0][:2]], labels[blobs[1][:2]] = "a", "b"
    first = fit(DATA, labels=labels)
    second = dclk.Edits(first).rename("a", "c").refit(DATA)
    third = dclk.Edits(second).refit(DATA)
    assert third.cluster_names_[third.labels_[[blobs[0][0], blobs[1][0]]]].tolist() == ["c", "b"]
    assert third.labels_.tolist() == first.labels_.tolist()
    assert 'Apart(class "a", class "b")' in refusal(dclk.Edits(third).merge("c", "b").refit, DATA)


def test_rules_by_row_number_are_not_applied_to_other_rows(rules, blobs):
    first = fit(DATA, constraints=rules("Together({}, {})".format(*blobs[0][:2])))
    data = DATA.sort_values("x", ignore_index=True)
    assert "by its number, and that row has another place" in refusal(dclk.Edits(first).refit, data)


def test_weights_are_kept(tmp_path):
    weights = np.arange(len(DATA)) + 1.0
    first = fit(DATA, estimator=dclk.ConstrainedKMeans, sample_weight=weights)
    edits = dclk.Edits(_reloaded(first, tmp_path))
    assert edits.refit(DATA[::-1]).inertia_ == pytest.approx(first.inertia_)
    more = pd.concat([DATA, DATA[:1].assign(id="new")], ignore_index=True)
    assert "none for 1 new row\nhelp: give sample_weight" in refusal(edits.refit, more)


def test_edits_hold_in_a_fit_with_no_start(tmp_path):
    first = fit(DATA)
    dclk.Edits(first).move(members(first, 0)[0], 3).merge(1, 2).save(path := tmp_path / "e.dclk")
    linear = dclk.DiscriminativeClustering(n_init=1, n_steps=10, random_state=0, device="cpu")
    linear.fit(DATA, constraints=path)
    assert (linear.n_clusters_, linear.changes_) == (4, None)
    assert linear.circuits_.satisfied(linear.labels_).all()
    assert "7 clusters were asked for" in refusal(fit, DATA, 7, constraints=path)


def test_a_model_that_kept_only_its_circuits_keeps_those(blobs):
    """As one from a file of version 2 has."""
    first = fit(DATA, must_link=[blobs[0][:2]])
    first._rules = None
    second = dclk.Edits(first).move(blobs[0][0], first.labels_[blobs[1][0]]).split(2).refit(DATA)
    assert second.labels_[blobs[0][0]] == second.labels_[blobs[0][1]]


def _halves():
    """The data pairs four blobs by x, and the judgements will pair them by y. A fifth is far."""
    centres = [(0, 0), (0, 8), (20, 0), (20, 8), (60, 4)]
    X, blob = make_blobs(200, centers=centres, cluster_std=0.8, random_state=0)
    return X, blob, [np.flatnonzero(blob == each) for each in range(5)]


@pytest.mark.parametrize("given", ["answers", "soft rules"])
def test_new_judgements_regroup_the_rows_that_they_speak_for(given, rules, tmp_path):
    X, blob, rows = _halves()
    model = fit(X, 3)
    pairs = [(rows[a][n], rows[a + 2][n]) for a in (0, 1) for n in range(12)]
    edits = dclk.Edits(model).lock(model.labels_[rows[4][0]])
    if given == "answers":
        for first, second in pairs:
            edits.answer(first, second, True)
        second = edits.refit(X)
    else:
        edits.save(path := tmp_path / "edits.dclk")
        soft = rules("\n".join(f"Together({a}, {b}) confidence 0.95" for a, b in pairs))
        second = fit(X, 3, constraints=[soft, path], init=model.labels_)
    assert dclk.metrics.accuracy(np.array([0, 1, 0, 1, 2])[blob], second.labels_) == 1
    assert reasons(second).keys() == set(np.flatnonzero(second.labels_ != model.labels_))
    assert "regrouped by new answers or rules" in reasons(second).values()


def test_a_new_soft_statement_is_heard_and_an_overruled_one_is_not(rules, tmp_path):
    X = np.r_[np.linspace(0, 1, 40), 1.45, np.linspace(2, 3, 40)][:, None]
    model = fit(X, 2)
    other = 0 if model.labels_[0] != model.labels_[40] else 80
    soft = rules(f"Together(40, {other}) confidence 0.9")
    source = dclk.Edits(model).source
    (path := tmp_path / "edits.dclk").write_text(source)
    heard = fit(X, 2, constraints=[soft, path], init=model.labels_)
    assert list(reasons(heard)) == [40]
    path.write_text(f"{source}{TALLY.format(1, 1)}")
    assert not reasons(fit(X, 2, constraints=[soft, path], init=model.labels_))
    with pytest.warns(dclk.DclkWarning, match="made under rules"):
        fit(X, 2, constraints=path, init=model.labels_)


def test_a_model_file_holds_no_comment(rules, tmp_path):
    data = LOADED.assign(**{"a#b": ["#1", "#2"] * 60})
    text = '# secret\ntotal(..120) load  # secret\nsize(50) {where `a#b` == "#1"} # secret'
    model = fit(data, constraints=rules(text))
    (path := tmp_path / "edits.dclk").write_text(f"# secret\n{dclk.Edits(model).lock(0).source}")
    second = _reloaded(dclk.Edits.load(model, path).refit(data), tmp_path)
    assert "secret" not in second._rules.parts[0].text + second._rules.edits.text
    third = dclk.Edits(second).refit(data)
    assert third.circuits_.lines[:2].tolist() == [2, 3]
    assert repr(dclk.Edits(third)) == "<Edits: 1 lock>"
