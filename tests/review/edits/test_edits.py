"""`Edits`: what each one does, what is refused, and the file."""

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_digits, make_moons

import dclk
from edit_cases import fit, members, reasons, table
from helpers import refusal

DATA = table()


@pytest.fixture(scope="module")
def model():
    return fit(DATA)


def test_no_edits_change_nothing(model):
    again = dclk.Edits(model).refit(DATA)
    assert again.labels_.tolist() == model.labels_.tolist()
    assert again.changes_.column_names == ["row", "before", "after", "reason", "id"]
    assert (len(again.changes_), model.changes_) == (0, None)


def test_a_move_holds_and_is_learnt_and_the_first_model_stays(model):
    row = members(model, 0)[0]
    before = model.labels_.copy()
    edits = dclk.Edits(model).move(f"t-{row}", to=4)
    second = edits.refit(DATA)
    line = edits.source.split("\n").index(f'move: In("t-{row}", 4)') + 1
    assert second.changes_.to_pylist() == [
        {
            "row": row,
            "before": 0,
            "after": 4,
            "reason": f"moved by edits.dclk:{line}",
            "id": f"t-{row}",
        }
    ]
    assert second.predict(DATA).tolist() == second.labels_.tolist()
    assert model.labels_.tolist() == model.predict(DATA).tolist() == before.tolist()


def test_right_moves_mend_more_rows_than_themselves():
    X, digits = load_digits(return_X_y=True)
    first = dclk.ConstrainedClustering(10, random_state=0).fit(X)
    home = np.array([np.bincount(first.labels_[digits == j]).argmax() for j in range(10)])[digits]
    moved = np.random.default_rng(0).choice(np.flatnonzero(first.labels_ != home), 10, False)
    edits = dclk.Edits(first)
    for row in moved:
        edits.move(row, home[row])
    second = edits.refit(X)
    was_right, is_right = first.labels_ == home, second.labels_ == home
    assert is_right[moved].all()
    assert is_right.sum() > was_right.sum() + 10
    assert np.mean(was_right & ~is_right) < 0.005
    for row, reason in reasons(second).items():
        if row not in moved:
            assert second.labels_[int(reason.removeprefix("follows row "))] == second.labels_[row]


def test_a_copy_follows_unless_it_is_locked_in(model):
    row = members(model, 0)[0]
    data = pd.concat([DATA, DATA.iloc[[row]].assign(id="copy")], ignore_index=True)
    first = fit(data)
    home = first.labels_[row]
    edits = dclk.Edits(first).move(row, (home + 1) % 5)
    assert reasons(edits.refit(data))[len(DATA)] == f"follows t-{row}"
    assert list(reasons(edits.lock(home).refit(data))) == [row]


def test_a_crowd_of_copies_stays():
    copies = DATA.iloc[[0] * 30].assign(id=[f"c-{n}" for n in range(30)])
    data = pd.concat([DATA, copies], ignore_index=True)
    first = fit(data)
    second = dclk.Edits(first).move(0, (first.labels_[0] + 1) % 5).refit(data)
    assert list(reasons(second)) == [0]
    assert second.predict(copies[:1]) == first.labels_[0]


def test_a_refit_is_a_whole_model(model, tmp_path):
    for edits in dclk.Edits(model), dclk.Edits(model).merge(0, 1).split(2, 3).lock(3):
        edits.refit(DATA).save(tmp_path / "second.dclkm")
        second = dclk.load_model(tmp_path / "second.dclkm")
        second.report(DATA, tmp_path / "report.html")
        assert second.describe(DATA)["size"].to_pylist() == np.bincount(second.labels_).tolist()
        assert second.labels_[second.exemplars_].tolist() == list(range(second.n_clusters_))


def test_a_merge_lists_its_rows_and_not_those_that_are_renumbered(model):
    second = dclk.Edits(model).rename(4, "last").merge(2, 1).refit(DATA)
    assert second.labels_.tolist() == np.array([0, 1, 1, 3, 2])[model.labels_].tolist()
    assert reasons(second) == dict.fromkeys(members(model, 2), "merged")
    assert second.cluster_names_.tolist() == ["0", "1", "last", "3"]


@pytest.mark.parametrize("into", [2, 6])
def test_a_split_changes_only_its_cluster(model, into):
    second = dclk.Edits(model).split(1, into).refit(DATA)
    inside = model.labels_ == 1
    assert set(second.labels_[inside]) == {1, *range(5, 4 + into)}
    assert second.labels_[~inside].tolist() == model.labels_[~inside].tolist()
    assert set(reasons(second).values()) == {"split"}


def test_a_split_follows_the_shapes():
    X, moon = make_moons(300, noise=0.05, random_state=0)
    one = dclk.ConstrainedClustering(1, random_state=0).fit(X)
    assert dclk.metrics.accuracy(moon, dclk.Edits(one).split(0).refit(X).labels_) == 1


def test_an_answer_moves_one_of_its_rows(model):
    first, second = members(model, 0)[0], members(model, 1)[0]
    refitted = dclk.Edits(model).answer(first, second, same=True).refit(DATA)
    assert refitted.labels_[first] == refitted.labels_[second]
    assert (
        sum(each.startswith("to keep answer: Together") for each in reasons(refitted).values()) == 1
    )


def test_edits_outlive_new_sorted_and_gone_rows(model):
    row = members(model, 0)[0]
    edits = dclk.Edits(model).move(row, 3).merge(1, 2).lock(4)
    expected = dict(zip(DATA.id, edits.refit(DATA).labels_, strict=True))
    gone = [members(model, 4)[0], edits._ledger.ground.typical[2][0]]
    new = DATA.iloc[members(model, 4)[1:3]].assign(id=["n-1", "n-2"], x=lambda rows: rows.x + 0.1)
    data = pd.concat([DATA.drop(gone), new]).sample(frac=1, random_state=0)
    second = edits.refit(data)
    assert second.labels_.tolist() == [expected.get(name, 2) for name in data.id]
    assert not {"n-1", "n-2"} & set(second.changes_["id"].to_pylist())
    assert f'unknown id "t-{row}"' in refusal(edits.refit, DATA.drop(row)).replace("`", '"')


def test_rows_without_ids_must_be_in_their_order():
    X = DATA[["x", "y"]].to_numpy()
    edits = dclk.Edits(fit(X)).lock(0)
    assert len(edits.refit(np.r_[X, X[:3] + 0.1]).labels_) == len(X) + 3
    assert "in another order" in refusal(edits.refit, X[::-1])
    assert "cannot be matched" in refusal(edits.refit, X[1:])


def test_outliers_stay_out_until_they_are_moved():
    X = np.r_[DATA[["x", "y"]].to_numpy(), [[900, 900], [-800, 600]]]
    first = dclk.ConstrainedClustering(5, outliers=True, n_init=1, random_state=0).fit(X)
    second = dclk.Edits(first).lock(0).move(120, 1).refit(np.r_[X, [[500, -900]]])
    assert second.labels_[-3:].tolist() == [1, -1, -1]
    assert second.changes_.select(["row", "before"]).to_pylist() == [{"row": 120, "before": -1}]


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda e: e.move(["t-1", "t-1x"], 0), 'no row with the id "t-1x"\nhelp: did you mean'),
        (lambda e: e.move(120, 0), "no row 120\nhelp: its rows are 0 to 119"),
        (lambda e: e.move(-1, 0), "no row -1"),
        (lambda e: e.move(1.5, 0), "no row 1.5"),
        (lambda e: e.move(0, 5), "no cluster 5\nhelp: its clusters are 0 to 4"),
        (lambda e: e.lock("refund"), 'no cluster "refund"\nhelp: did you mean "refunds"?'),
        (lambda e: e.move(range(120), 0), "cluster 4 is locked, so"),
        (lambda e: e.merge(0, 1, 4), "cluster 4 is locked, so it cannot be merged"),
        (lambda e: e.merge(1, 1), "with itself"),
        (lambda e: e.split(0, 100), "too few to split into 100"),
        (lambda e: e.unlock(0), "cluster 0 is not locked"),
        (lambda e: e.rename(0, "refunds"), 'cluster 3 is already called "refunds"'),
        (lambda e: e.rename(0, "a\nb"), "one line of text"),
    ],
)
def test_a_refused_edit_loses_nothing(model, edit, message):
    edits = dclk.Edits(model).lock(4).rename(3, "refunds")
    source = edits.source
    assert message in refusal(edit, edits)
    assert edits.source == source


def test_edits_that_contradict_each_other_name_both(model):
    a, b, c = members(model, 0)[:3]
    edits = dclk.Edits(model).move(a, 1).move(c, 2)
    assert f'but "t-{a}" is moved to cluster 1, and "t-{c}"' in refusal(edits.answer, a, c, True)
    message = refusal(edits.answer(a, b, True).answer(b, c, True).refit, DATA)
    assert message.startswith("the edits contradict each other")
    assert (message.count("move: "), message.count("answer: ")) == (2, 2)


def test_a_merge_across_an_answer_is_refused_at_once(model):
    a, b = members(model, 0)[0], members(model, 1)[0]
    edits = dclk.Edits(model).answer(a, b, False)
    assert "are merged" in refusal(edits.merge, 0, 1)
    assert edits.move(a, 2).merge(0, 1).refit(DATA).n_clusters_ == 4


def test_ids_and_names_stay_text():
    ids = [f'x{row}", 0)\nIn(1, 1) # \\\u2028' for row in range(len(DATA))]
    X = DATA[["x", "y"]].to_numpy()
    name = '" = 0 # \\'
    edits = dclk.Edits(fit(X, ids=ids)).move(ids[0], 1).lock(1).rename(1, name)
    circuits = dclk.compile(edits.source, ids=ids)
    assert set(circuits.names) == {"move", "keep", "lock"}
    assert edits.refit(X).cluster_names_[1] == name


def test_a_file_is_loaded_and_is_replaced_only_if_untouched(model, tmp_path):
    edits = dclk.Edits(model).move(0, 3).merge(0, 1).split(2).lock(4).rename(3, "x")
    edits.save(path := tmp_path / "edits.dclk")
    loaded = dclk.Edits.load(model, path)
    assert repr(loaded) == repr(edits) == "<Edits: 1 move, 1 merge, 1 split, 1 lock, 1 rename>"
    assert loaded.refit(DATA).changes_.equals(edits.refit(DATA).changes_)
    further = (each.unlock(4).move(1, 3).refit(DATA).labels_.tolist() for each in (loaded, edits))
    assert next(further) == next(further)

    edits.save(path)
    path.write_text(text := path.read_text() + "# checked with Ada\n")
    assert "may hold someone's work" in refusal(edits.save, path)
    assert path.read_text() == text


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('move: In("t-0", 9)', "edits.dclk:5:"),
        ('move: In("nobody", 1)', "edits.dclk:5:"),
        ('Together("t-0", "t-1") confidence 0.9', "are hard and take no confidence"),
        ("Together({where x > 1})", "read no column"),
    ],
)
def test_a_mistake_in_the_file_is_refused(model, tmp_path, line, message):
    (path := tmp_path / "edits.dclk").write_text(dclk.Edits(model).source + line)
    assert message in refusal(dclk.Edits.load, model, path)


def test_a_row_of_an_earlier_round_s_edits_may_go(model, tmp_path):
    moved, asked = members(model, 0)[:2]
    second = dclk.Edits(model).move(moved, 3).answer(asked, moved, False).split(1).refit(DATA)
    edits = dclk.Edits(second).rename(4, "last")
    gone = [moved, *(tie[0] for tie in edits._ledger.ties if len(tie) == 1)]
    with pytest.warns(dclk.DclkWarning, match="left out 2 edits"):
        third = edits.refit(DATA.drop(gone))
    assert third.labels_.tolist() == np.delete(second.labels_, gone).tolist()
    third.save(tmp_path / "third.dclkm")
    assert repr(dclk.Edits(dclk.load_model(tmp_path / "third.dclkm"))) == "<Edits: none>"


def test_labels_of_rows_in_another_order_are_refused(tmp_path):
    X = DATA[["x", "y"]].to_numpy()
    first = fit(X)
    dclk.Edits(first).move(0, 4).lock(4).save(path := tmp_path / "edits.dclk")
    assert "may mean other rows" in refusal(fit, X[::-1], constraints=path, init=first.labels_)
    dclk.Edits(first).merge(0, 1).save(path)
    assert fit(X, constraints=path, init=first.labels_).n_clusters_ == 4
