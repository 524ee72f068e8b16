"""`Circuits.by_row`, in scikit-learn's splitters."""

import pickle

import pandas as pd
import pytest
from sklearn.datasets import make_blobs
from sklearn.model_selection import GridSearchCV, KFold, cross_validate, train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import dclk
from dclk.estimators.constraints import gather
from helpers import quick, refusal

X, CLASSES = make_blobs(60, centers=[[0, 0], [9, 0], [0, 9]], random_state=0)
FRAME = pd.DataFrame(X, columns=["spend", "visits"])
PAIRS = dclk.simulate.pairs(CLASSES, 90, random_state=0)


def model():
    return quick("linear", n_init=1, n_steps=2)


def points(circuits):
    return [circuits.statement(index).points for index in range(len(circuits))]


def expected_within(rows):
    place = {row: number for number, row in enumerate(rows)}
    return [tuple(map(place.get, each)) for each in points(PAIRS) if set(each) <= set(place)]


@pytest.mark.parametrize("data", [X, FRAME])
def test_each_fold_gets_the_statements_that_lie_within_it(data):
    results = cross_validate(
        model(),
        data,
        CLASSES,
        cv=KFold(3, shuffle=True, random_state=0),
        scoring="adjusted_rand_score",
        params={"constraints": PAIRS.by_row()},
        return_estimator=True,
        return_indices=True,
    )
    assert len(results["estimator"]) == 3
    for fitted, rows in zip(results["estimator"], results["indices"]["train"], strict=True):
        assert points(fitted.circuits_) == expected_within(rows) != []
        assert fitted.circuits_.satisfied(CLASSES[rows]).all()


def test_a_search_over_a_pipeline_and_a_split_by_hand():
    search = GridSearchCV(
        make_pipeline(StandardScaler(), model()),
        {"discriminativeclustering__n_init": [1, 2]},
        scoring="adjusted_rand_score",
        cv=2,
        error_score="raise",
    )
    search.fit(X, CLASSES, discriminativeclustering__constraints=PAIRS.by_row())
    assert len(search.best_estimator_[-1].circuits_) == 90

    train, _, by_row, _ = train_test_split(FRAME, PAIRS.by_row(), random_state=0)
    fitted = model().fit(train, constraints=pickle.loads(pickle.dumps(by_row)))
    assert points(fitted.circuits_) == expected_within(train.index)


def test_a_fold_keeps_what_its_statements_came_with(tmp_path):
    source = tmp_path / "rules.dclk"
    source.write_text("span(2) {0..9}\nodd: Apart(10, 11) weight 2 confidence 0.8\nsize(30) all")
    circuits = dclk.compile_file(source, 3, 60) + dclk.from_pairs([(20, 21), (21, 22)], None, 3)
    rows = [22, 21, 20, 11, 10, 10, 1, 2]
    by_row = dclk.combine(circuits, joint=True).by_row()[rows]
    with pytest.warns(dclk.DclkWarning, match="left out of a fit on 8:\n.*line 3: size"):
        fold = gather(by_row, None, None, None, len(rows), None)
    odd = fold.statement(0)
    assert (odd.name, odd.line, odd.weight, odd.confidence) == ("odd", 2, 2, 0.8)
    assert (odd.points, odd.file, fold.statement(1).file) == ((4, 3), str(source), "")
    assert (len(fold), fold.joint.sizes.tolist()) == (3, [2])
    none_within = dclk.compile("Apart(0, 40)", 3).by_row(60)[30:]
    assert len(model().fit(X[30:], constraints=none_within).circuits_) == 0


def test_what_cannot_be_cut_is_refused():
    assert "by_row(len(X))" in refusal(dclk.compile("Apart(0, 1)", 3).by_row)
    assert "declare 60 points" in refusal(PAIRS.by_row, 50)
    assert "but by_row() has 60" in refusal(model().fit, X[:40], constraints=[PAIRS.by_row()])
    with pytest.raises(dclk.DclkError, match=r"give constraints=circuits\.by_row"):
        model().fit(X[:40], constraints=PAIRS)
