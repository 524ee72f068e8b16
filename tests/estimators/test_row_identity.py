"""A constraint never lands on the wrong row: a frame's index, and the ids of circuits."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import make_blobs

import dclk
from helpers import quick, refusal

X, CLASSES = make_blobs(60, centers=[[0, 0], [9, 0], [0, 9]], random_state=0)
FRAME = pd.DataFrame(X, columns=["spend", "visits"])
NAMES = [f"shop-{row}" for row in range(60)]
SHUFFLED = FRAME.sample(frac=1, random_state=0)
FILTERED = FRAME[FRAME.index % 3 != 1]


def model():
    return quick("linear", n_init=1, n_steps=2, enforce=True)


def points(fitted):
    circuits = fitted.circuits_
    return [circuits.statement(index).points for index in range(len(circuits))]


def rows_of(data, **keywords):
    return points(model().fit(data, **keywords))


@pytest.mark.parametrize("frame", [SHUFFLED, FILTERED, pd.DataFrame(X).iloc[::-1]])
def test_numbers_beside_an_integer_index_are_refused_and_both_ways_work(frame):
    pairs = [(3, 8)]
    message = refusal(model().fit, frame, must_link=pairs)
    assert f"the row at position 3 has the label {frame.index[3]}" in message

    assert "fit on frame.reset_index(drop=True)" in message
    assert rows_of(frame.reset_index(drop=True), must_link=pairs) == [(3, 8)]

    assert "ids=frame.index, and the pairs as text: np.array(pairs).astype(str)" in message
    (by_label,) = rows_of(frame, ids=frame.index, must_link=np.array(pairs).astype(str))
    assert frame.index[list(by_label)].tolist() == [3, 8]


def test_every_way_of_giving_row_numbers_is_checked(tmp_path):
    source = tmp_path / "rules.dclk"
    source.write_text('Apart(3, 8)  # see "notes"')
    circuits = dclk.compile_file(source, 3)
    with_ids = FILTERED.assign(shop=NAMES[:40])
    for data, keywords in [
        (FILTERED, {"constraints": source}),
        (FILTERED, {"constraints": circuits}),
        (FILTERED, {"cannot_link": iter([(3, 8)])}),
        (FILTERED, {"cannot_link": [(53, 59)]}),
        (FILTERED.iloc[20:], {"cannot_link": [(3, 8)]}),
        (SHUFFLED, {"constraints": dclk.compile_file(source, 3, 60)}),
        (FILTERED.set_axis(FILTERED.index.astype(float)), {"cannot_link": [(3, 8)]}),
        (dclk.read_data(FILTERED), {"cannot_link": [(3, 8)]}),
        (with_ids, {"cannot_link": [(3, 8)], "ids": "shop"}),
    ]:
        assert "could be a position or a label" in refusal(model().fit, data, **keywords)

    advice = "constraints=circuits.by_row(len(whole))[frame.index]"
    assert advice in refusal(model().fit, FILTERED, constraints=circuits)
    (found,) = rows_of(FILTERED, constraints=circuits.by_row(len(FRAME))[FILTERED.index])
    assert FILTERED.index[list(found)].tolist() == [3, 8]


def test_what_is_not_ambiguous_is_taken(tmp_path):
    assert rows_of(FRAME.drop(index=50), must_link=[(3, 8)]) == [(3, 8)]
    assert rows_of(FRAME.set_axis(NAMES).iloc[::-1], must_link=[(3, 8)]) == [(3, 8)]
    assert rows_of(FILTERED, constraints=dclk.compile("Apart(3, 8)", 3, 40)) == [(3, 8)]
    source = tmp_path / "rules.dclk"
    source.write_text("size(20) all")
    assert np.bincount(model().fit_predict(SHUFFLED, constraints=source)).tolist() == [20] * 3
    source.write_text('Apart("shop-3", "shop-8")')
    assert rows_of(SHUFFLED, ids=NAMES, constraints=source) == [(3, 8)]


def test_numbers_that_could_be_other_rows_ids_are_refused_and_both_ways_work():
    ids, numbers = list(range(1, 61)), [(3, 8)]
    message = refusal(model().fit, X, ids=ids, must_link=numbers)
    assert "3 in must_link could be row 3, or the id of row 2" in message
    assert rows_of(X, ids=ids, must_link=np.array(numbers).astype(str)) == [(2, 7)]
    assert rows_of(X, ids=ids, must_link=np.take(ids, numbers).astype(str)) == [(3, 8)]


BY_ID = dclk.compile('Together("shop-0", "shop-1")', 3, ids=NAMES)
REVERSED = FRAME.assign(name=NAMES).iloc[::-1].reset_index(drop=True)


def test_circuits_find_the_column_that_has_their_ids():
    read_first = dclk.read_data(REVERSED, ignore_columns=["name"])
    assert rows_of(read_first, constraints=BY_ID) == [(59, 58)]
    fitted = model().fit(REVERSED, constraints=BY_ID)
    assert (points(fitted), fitted.layout_.id_column) == ([(59, 58)], "name")


def test_ids_that_are_numbers_are_found_and_not_clustered_on():
    tickets = np.arange(1, 61)
    circuits = dclk.compile('Together("1", "2")', 3, ids=tickets)
    frame = FRAME.assign(ticket=tickets[::-1])
    fitted = model().fit(frame, constraints=circuits)
    assert (points(fitted), fitted.n_features_in_) == ([(59, 58)], 2)
    for indexed in (FRAME.set_axis(tickets[::-1]), pd.DataFrame(X, index=tickets[::-1])):
        assert rows_of(indexed, constraints=circuits) == [(59, 58)]

    counted = FRAME.assign(line=range(60))
    assert "holds only 59 of those ids" in refusal(model().fit, counted, constraints=circuits)
    twice = frame.assign(parent=tickets)
    assert "'ticket', 'parent' each hold" in refusal(model().fit, twice, constraints=circuits)
    with pytest.warns(dclk.DclkWarning, match="'parent' counts the rows"):
        assert rows_of(twice, ids="ticket", constraints=circuits) == [(59, 58)]


def test_other_ids_are_refused_and_no_ids_go_by_position():
    other = FRAME.assign(name=[f"order-{row}" for row in range(60)])
    data = dclk.read_data(other, ignore_columns=["name"])
    assert "has others, such as 'order-0'" in refusal(model().fit, data, constraints=BY_ID)
    numbered = dclk.read_data(FRAME.assign(id=range(1001, 1061)), ignore_columns=["id"])
    assert "has others, such as '1001'" in refusal(model().fit, numbered, constraints=BY_ID)
    assert rows_of(data, ids=BY_ID.ids, constraints=BY_ID) == [(0, 1)]
    with pytest.warns(dclk.DclkWarning, match="the data has no ids, so its rows are taken"):
        assert rows_of(X, constraints=BY_ID) == [(0, 1)]


def test_a_fold_with_ids_goes_by_them():
    fold = REVERSED.iloc[30:]
    assert rows_of(fold, constraints=BY_ID.by_row()[30:]) == [(29, 28)]


@pytest.mark.parametrize(("name", "flags"), [("id", ""), ("name", ""), ("name", "--joint")])
def test_the_command_matches_a_reversed_table_by_the_circuits_ids(dclkc, name, flags):
    other = NAMES[np.argmax(CLASSES[0] != CLASSES)]
    Path("rules.dclk").write_text(f'clusters 3\nTogether("shop-0", "{other}")')
    Path("ids.txt").write_text("\n".join(NAMES))
    assert dclkc("compile rules.dclk --ids ids.txt")[0] == 0
    table = REVERSED.rename(columns={"name": name})
    table.to_csv("shops.csv", index=False)
    command = f"fit shops.csv rules.dclkc -o labels.csv --n-init 1 --n-steps 12 {flags}"
    status, _, errors = dclkc(command)
    labels = pd.read_csv("labels.csv").set_axis(NAMES[::-1])
    assert labels.cluster["shop-0"] == labels.cluster[other]
    assert (status, errors, labels[name].tolist()) == (0, "", NAMES[::-1])

    table.assign(**{name: "x" + table[name]}).to_csv("shops.csv", index=False)
    status, _, errors = dclkc(f"{command} --ignore-columns {name}")
    assert (status, "has others, such as 'xshop-59'" in errors) == (1, True)


def test_labels_beside_names_are_not_read_in_the_files_order(dclkc):
    Path("rules.dclk").write_text("clusters 2\nTogether(0, 1)")
    Path("labels.csv").write_text("cluster,name\n0,Ann\n1,Cy\n0,Bo\n")
    status, _, errors = dclkc("check rules.dclk --labels labels.csv")
    assert (status, "say which row each id is" in errors) == (1, True)
    Path("ids.txt").write_text("Ann\nBo\nCy\n")
    assert dclkc("check rules.dclk --labels labels.csv --ids ids.txt")[0] == 0
