"""The estimators compile source against their own table, and leave its columns to the rules."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.model_selection import GridSearchCV, KFold

import dclk
from dclk.estimators.constraints import Source
from helpers import quick, refusal

RULES = """clusters 2
for each g by household_id: Together(g)
total(..40) load
share(25%..75%) {where sex == "F"}
span(1) {where joined < "2024-01-05" and town == "Lyon" and x < 2}
"""


@pytest.fixture
def frame():
    rows = np.arange(24)
    noise = np.random.default_rng(0).normal(size=(2, 24))
    return pd.DataFrame(
        {
            "household_id": rows // 2,
            "x": 6 * (rows >= 12) + noise[0] / 2,
            "load": 1.0 + rows % 5,
            "y": noise[1],
            "sex": ["F", "M"] * 12,
            "town": "Lyon",
            "joined": pd.date_range("2024-01-01", periods=24),
        }
    )


@pytest.fixture
def rules(tmp_path):
    def write(text=RULES, name="rules.dclk"):
        (tmp_path / name).write_text(text)
        return tmp_path / name

    return write


def k_means(n_clusters=None):
    return dclk.ConstrainedKMeans(n_clusters, n_init=1, n_swaps=0, random_state=0)


def test_every_estimator_reads_its_own_table(make, frame, rules):
    model = make(2).fit(frame, constraints=rules())
    assert model.feature_names_in_.tolist() == ["x", "y"]
    assert len(model.circuits_) == 15


@pytest.mark.parametrize("compiled", [False, True])
@pytest.mark.parametrize("form", ["pandas", "polars", "read", "file"])
def test_the_features_are_the_same_however_the_table_comes(frame, rules, form, compiled, tmp_path):
    frame.to_csv(tmp_path / "t.csv", index=False)
    chosen = {"ignore_columns": ["household_id", "town", "joined"], "categories": ["sex"]}
    X = {
        "pandas": frame,
        "polars": pl.from_pandas(frame),
        "read": dclk.read_data(frame, **chosen),
        "file": dclk.read_data(tmp_path / "t.csv", **chosen),
    }[form]
    circuits = dclk.compile(RULES, data=frame)
    model = k_means().fit(X, constraints=circuits if compiled else rules())
    assert model.layout_.features == ["x", "y"]
    assert model.cluster_centers_.shape == (2, 2)
    assert np.array_equal(model.circuits_.rows, circuits.rows)
    assert np.array_equal(model.predict(X), model.predict(frame[["y", "x"]]))


def test_a_column_that_is_asked_for_is_a_feature_all_the_same(frame, rules):
    data = dclk.read_data(frame, columns=["x", "LOAD"], categories=["town"])
    model = k_means().fit(data, constraints=rules())
    assert model.layout_.features == ["x", "load", "town=Lyon"]


def test_a_filled_cell_is_still_missing_to_a_total(frame, rules):
    frame.loc[5, "load"] = np.nan
    data = dclk.read_data(frame, columns=["x", "load"], missing="mean")
    message = refusal(k_means(2).fit, data, constraints=rules("total(40) load"))
    assert "rules.dclk:1:" in message
    assert "row 5" in message


@pytest.mark.parametrize("read", [dclk.read_data, pd.DataFrame])
def test_a_table_with_no_other_column_is_refused(frame, rules, read):
    message = refusal(k_means(2).fit, read(frame[["load"]]), constraints=rules("total(40) load"))
    assert "no column left to cluster on, beside the rules' 'load'" in message
    assert "columns=" in message


def test_an_array_has_no_columns(frame, rules):
    message = refusal(k_means().fit, frame[["x", "y"]].to_numpy(), constraints=rules())
    assert "rules.dclk:2:" in message
    assert "DataFrame" in message


@pytest.mark.parametrize(
    ("right", "wrong", "words"),
    [
        ("sex", "sx", "rules.dclk:4:24: error: unknown column `sx`"),
        ("where sex", "wher sex", "rules.dclk:4:"),
    ],
)
def test_a_slip_in_a_rule_is_not_blamed_on_its_column(frame, rules, right, wrong, words):
    assert words in refusal(k_means().fit, frame, constraints=rules(RULES.replace(right, wrong)))


def test_a_rule_may_read_the_labels_column(frame, rules):
    frame = frame[["x", "y"]].assign(kind=["a", *[None] * 22, "b"])
    source = rules("size(11) {where kind is missing}")
    model = k_means(2).fit(frame, labels=frame["kind"], constraints=source)
    assert model.circuits_.statement(0).points == tuple(range(1, 23))


def test_a_slip_in_a_rule_is_located_beside_the_labels_column(frame, rules):
    frame = frame.assign(kind=["a", *[None] * 22, "b"])
    source = rules(RULES.replace("sex", "sx") + "size(11) {where kind is missing}")
    message = refusal(k_means().fit, frame, labels=frame["kind"], constraints=source)
    assert "rules.dclk:4:24: error: unknown column `sx`" in message
    assert message.count("error:") == 1


def test_what_follows_a_fit_agrees_with_it(frame, rules, tmp_path):
    k_means().fit(frame, constraints=rules()).save(tmp_path / "m.dclkm")
    model = dclk.load_model(tmp_path / "m.dclkm")
    assert model.feature_names_in_.tolist() == ["x", "y"]
    assert len(model.suggest(frame, 2)) == 2
    model.report(frame, tmp_path / "report.html")

    later = frame[:4].assign(household_id=[0, 1, 0, 1])
    apart = rules("for each g by household_id: Apart(g)", "later.dclk")
    assert len(set(model.predict(later))) == 1
    labels = model.predict(later, constraints=apart)
    assert (labels[:2] != labels[2:]).all()
    assert model.score(frame, constraints=rules()) > 0 > model.score(frame, constraints=apart)


def test_selected_rows_are_positions_in_any_frame(frame, rules):
    shuffled = frame.sample(20, random_state=0)
    shuffled["number"] = np.arange(20)[::-1]
    source = rules(RULES + "size(15) all")
    for constraints in source, dclk.compile_file(source, data=shuffled):
        labels = k_means().fit_predict(shuffled, constraints=constraints, ids="number")
        assert shuffled.assign(c=labels).groupby("household_id").c.nunique().max() == 1


@pytest.mark.parametrize("line", ["Apart(0, 1)", "Together({0, 1 where x < 99})"])
def test_a_written_number_is_still_ambiguous(frame, rules, line):
    source = rules(f"{RULES}size(15) all\n{line}")
    assert "could be a position or a label" in refusal(
        k_means().fit, frame[::-1], constraints=source
    )


@pytest.mark.parametrize("rule", RULES.splitlines()[1:])
def test_compiled_rules_notice_another_table(frame, rule, tmp_path):
    (dclk.compile("", 2) + dclk.compile(rule, 2, data=frame)).save(tmp_path / "r.dclkc")
    read = {"columns": ["x", "y"]}
    frame.assign(load=frame.load / 7).to_csv(tmp_path / "t.csv", date_format="%d.%m.%Y")
    for alike in dclk.read_data(tmp_path / "t.csv", **read), frame[["x", "y"]]:
        model = k_means().fit(alike, constraints=tmp_path / "r.dclkc")
    shuffled = dclk.read_data(frame.sample(frac=1, random_state=0), **read)
    for run in k_means().fit, model.predict:
        with pytest.warns(dclk.DclkWarning, match="were compiled for a table with other cells"):
            run(shuffled, constraints=tmp_path / "r.dclkc")


def test_compiled_rules_with_ids_notice_other_cells_in_any_order(frame):
    frame = frame[["x", "y", "load"]].set_axis([f"r{row}" for row in range(24)])
    circuits = dclk.compile("total(..40) load", 2, data=frame)
    shuffled = frame.sample(frac=1, random_state=0)
    k_means().fit(shuffled, constraints=circuits)
    shuffled.loc["r3", "load"] = 30
    with pytest.warns(dclk.DclkWarning, match="other cells in 'load', and still"):
        k_means().fit(shuffled, constraints=circuits)


def test_a_search_compiles_the_source_for_each_fold(frame, rules):
    source = rules(RULES.rsplit("span", 1)[0].replace("..40", "10..40"))
    folds = KFold(2, shuffle=True, random_state=0)
    search = GridSearchCV(k_means(), {"centers": ["mean", "medoid"]}, cv=folds, error_score="raise")
    search.fit(frame.drop(columns=["town", "joined"]), constraints=source)
    assert search.best_estimator_.layout_.features == ["x", "y"]


@pytest.mark.parametrize(("line", "tried"), [("auto", {2, 8}), ("3..4", {3, 4})])
def test_source_may_leave_k_open(frame, line, tried):
    given = [Source("a", f"clusters {line}\ntotal(..40) load"), Source("b", "Apart(0, 23)")]
    X = frame[["x", "y", "load"]]
    ks = [record["k"] for record in quick("default", None).fit(X, constraints=given).k_evidence_]
    assert {min(ks), max(ks)} == tried
    assert k_means(5).fit(X, constraints=given).n_clusters_ == 5


@pytest.mark.parametrize(
    ("model", "other", "words"),
    [
        (k_means(), "", "a has `clusters 2..4`, but ConstrainedKMeans cannot choose"),
        (quick("default", None), "clusters 3", "is 2..4 in a, and 3 in b"),
        (quick("default", None), "clusters auto", "is 2..4 in a, and auto in b"),
        (quick("default", None), None, "but the constraints were compiled for 3 clusters"),
    ],
)
def test_an_open_k_that_cannot_be_had_is_refused(frame, model, other, words):
    second = dclk.compile("Apart(0, 1)", 3) if other is None else Source("b", other)
    given = [Source("a", "clusters 2..4"), second]
    assert words in refusal(model.fit, frame[["x", "y"]], constraints=given)


def test_a_cluster_that_training_empties_for_a_share_is_filled_again():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(120, 2)) + 4 * rng.integers(0, 3, (120, 2))
    data = {"east": X[:, 0] > np.median(X[:, 0])}
    circuits = dclk.compile("share(45%..55%) {where east == true}", 4, data=data)
    model = quick("linear", 4, enforce=True).fit(X, constraints=circuits)
    assert len(set(model.predict(X))) < 4
    assert len(set(model.labels_)) == 4
    assert circuits.satisfied(model.labels_).all()
