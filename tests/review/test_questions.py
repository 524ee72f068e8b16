import csv
import itertools

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.datasets import make_blobs

import dclk
from dclk import metrics, simulate
from dclk.review.questions import choosing
from dclk.review.questions.knowledge import Knowledge
from helpers import quick, refusal

X, CLASSES = make_blobs(90, 4, centers=3, cluster_std=3, random_state=1)
IDS = [f"{row:03}" for row in range(len(X))]


@pytest.fixture(scope="module")
def model():
    return quick("default").fit(X, ids=IDS)


def as_set(pairs):
    return {frozenset(pair) for pair in np.asarray(pairs).tolist()}


def records(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.reader(file))


def test_every_estimator_asks_the_same_distinct_questions_once_it_is_loaded(make, tmp_path):
    fitted = make().fit(X, must_link=[(0, 1)], cannot_link=[(2, 3)])
    questions = fitted.suggest(X, 20)
    assert (len(questions), questions.pairs.dtype, questions.ids) == (20, np.int64, None)
    assert len(as_set(questions.pairs) - as_set([(0, 1), (2, 3)])) == 20
    fitted.save(tmp_path / "model")
    assert (dclk.load_model(tmp_path / "model").suggest(X, 20).pairs == questions.pairs).all()


def lead_over_random_questions(seed):
    # Ten classes of two blobs each, which lie near each other but not always nearest.
    rng = np.random.default_rng(seed)
    centres = np.repeat(6 * rng.normal(size=(10, 6)), 2, axis=0) + 4 * rng.normal(size=(20, 6))
    data, blob = make_blobs(400, centers=centres, random_state=0)
    classes = blob // 2

    def fitted(pairs, init=None):
        same = classes[pairs[:, 0]] == classes[pairs[:, 1]]
        model = quick("default", 10, n_steps=40)
        return model.fit(data, must_link=pairs[same], cannot_link=pairs[~same], init=init)

    pairs, model = np.zeros((0, 2), int), quick("default", 10, n_steps=40).fit(data)
    for _ in range(3):
        pairs = np.vstack([pairs, model.suggest(data, 15).pairs])
        model = fitted(pairs, model.labels_)
    drawn = (np.vstack(simulate.pair_arrays(classes, 45, random_state=seed)) for seed in range(3))
    by_chance = [metrics.accuracy(classes, fitted(pairs).labels_) for pairs in drawn]
    return metrics.accuracy(classes, model.labels_) - np.mean(by_chance)


def test_suggested_questions_beat_random_ones():
    assert np.mean([lead_over_random_questions(seed) for seed in range(4)]) > 0.05


@pytest.mark.parametrize(
    ("text", "k", "together", "apart"),
    [
        ("Together(0, 1)\nTogether(1, 2) confidence 0.7", 3, "01 02 12", ""),
        ("Together(0, 1)\nApart(1, 2)\nApart(2, 3)", 3, "01", "02 12 23"),
        ("Apart(0, 1)\nApart(1, 2)\nApart(2, 3)", 2, "02 13", "01 12 23 03"),
        ("Apart(0, 1, 2) and not Apart(2, 3)", 4, "23", "01 02 12 03 13"),
        ("not (Together(0, 1) or Apart(2, 3))", 3, "23", "01"),
        ("not (Together(0, 1) implies Together(1, 2))", 3, "01", "02 12"),
        ("In(0, 1)\nIn(1, 1)\nIn(2, 0)\nIn(3, {0, 2})", 3, "01", "02 12 03 13"),
        ("In(0, 0)\nnot In(1, 0)\nspan(1) {2, 3}", 3, "23", "01"),
        ("Apart({0, 1}, {2, 3})", 3, "", "02 03 12 13"),
        ("Apart({0, 1}, {2, 3})", 2, "01 23", "02 03 12 13"),
        ("Apart({0, 1}, 2)\nTogether(2, 3)\nApart({0, 1}, 3)", 4, "23", "02 03 12 13"),
        ("Apart({0, 1}, 2)\nIn(2, 0)\nIn(0, {0, 1})\nIn(3, {0, 2})", 3, "", "02 12 03"),
        ("size(1) {0, 1, 2}\nsize(1) {2, 3} in 0", 3, "", "01 02 12"),
        ("Triplet(0, 1, 2)\nTogether(0, 1) or Apart(2, 3)\nnot Together(0, 1, 3)", 3, "", ""),
    ],
)
def test_what_statements_settle(text, k, together, apart):
    expected = np.eye(4, dtype=int)
    for value, pairs in ((1, together), (-1, apart)):
        for a, b in (map(int, pair) for pair in pairs.split()):
            expected[a, b] = expected[b, a] = value
    knowledge = Knowledge(dclk.compile(text, n_clusters=k), 4, k)
    assert knowledge.relations(np.arange(4)).tolist() == expected.tolist()


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_a_tiny_table_gets_each_open_question_once(form):
    data = form(np.vstack([X[:5], X[4]]))
    fitted = quick("default").fit(data, must_link=[(0, 1)], cannot_link=[(1, 2)])
    pairs = fitted.suggest(data, 50, asked=[(3, 2)]).pairs
    # Row 1 stands with row 0, and row 5 is a copy of row 4.
    found = np.array([0, 0, 2, 3, 4, 4])[pairs]
    assert sorted(found.tolist()) == [[0, 3], [0, 4], [2, 4], [3, 4]]


def test_there_may_be_nothing_to_ask(tmp_path):
    assert not len(quick("default", 1).fit(X).suggest(X))
    questions = quick("default", 2).fit(X[:3], cannot_link=[(0, 1), (1, 2)]).suggest(X[:3])
    assert questions.pairs.shape == (0, 2)
    questions.save(tmp_path / "none.csv", {"text": list("abc")})
    assert records(tmp_path / "none.csv") == [["row_a", "row_b", "answer", "text_a", "text_b"]]


def test_the_last_open_rows_are_found_among_many_settled_ones(monkeypatch):
    monkeypatch.setattr(choosing, "_FEWEST_REGIONS", 1)
    monkeypatch.setattr(choosing, "_REGIONS_PER_CLUSTER", 1)
    text = "\n".join(f"In({row}, {CLASSES[row]})" for row in range(1, len(X)))
    fitted = quick("default").fit(X, constraints=dclk.compile(text, n_clusters=3))
    pairs = fitted.suggest(X, 3).pairs
    assert (pairs[:, 0].tolist(), sorted(CLASSES[pairs[:, 1]])) == ([0, 0, 0], [0, 1, 2])


def test_a_long_round_holds_every_pair(model):
    pairs = model.suggest(X, 10**6).pairs
    assert sorted(map(tuple, pairs.tolist())) == list(itertools.combinations(range(len(X)), 2))


def test_a_sample_of_large_data_keeps_the_rows_numbers(model, monkeypatch):
    monkeypatch.setattr(choosing, "_SAMPLE_ROWS", 12)
    rows = np.unique(model.suggest(X, 1000).pairs)
    assert 12 <= len(rows) <= 15 < rows.max()


def test_asked_pairs_are_left_out_as_rows_or_as_ids(model):
    first = model.suggest(X, 10)
    assert first.ids == [(IDS[a], IDS[b]) for a, b in first.pairs]
    second = model.suggest(X, 10, asked=first.pairs[:, ::-1])
    assert len(as_set(second.pairs) - as_set(first.pairs)) == 10
    assert model.suggest(X, 10, asked=first.ids).ids == second.ids


def test_the_sheet_shows_text_by_position_and_no_guess(model, tmp_path):
    questions = model.suggest(X, 3)
    notes = pd.DataFrame({"note": [f"={row}, x" for row in range(90)], "gap": np.nan})
    questions.save(tmp_path / "ask.csv", notes.set_axis(range(89, -1, -1)))
    assert records(tmp_path / "ask.csv") == [
        ["id_a", "id_b", "answer", "note_a", "note_b", "gap_a", "gap_b"],
        *([IDS[a], IDS[b], "", f"'={a}, x", f"'={b}, x", "", ""] for a, b in questions.pairs),
    ]


def test_bad_columns_to_show_are_refused(model, tmp_path):
    save, path = model.suggest(X, 3).save, tmp_path / "ask.csv"
    assert "'note' to show has 2 values, but the data has 90" in refusal(
        save, path, {"note": [1, 2]}
    )
    assert "already have the columns id_a and id_b" in refusal(save, path, {"id": IDS})
    assert "must map each column's name" in refusal(save, path, IDS)
    assert not path.exists()


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ({"n_questions": 0}, "n_questions must be a whole number of at least 1, not 0"),
        ({"X": X[:80]}, "the data has 80 rows, but the model was fitted on 90"),
        ({"X": X[::-1]}, "or its rows are in another order: row"),
        ({"asked": [1, 2]}, "it has shape (2,)"),
        ({"asked": [(1, 2), (3,)]}, "differ in length"),
        ({"asked": [(1, 2), (3, 90)]}, "asked[1] is [3, 90], but rows are whole numbers"),
        ({"asked": [("007", "7")]}, "asked holds '7', but the fitted data has no such id"),
    ],
)
def test_bad_input_is_refused(model, given, words):
    assert words in refusal(model.suggest, **{"X": X, **given})


@pytest.mark.filterwarnings("ignore:only 1 of the 2 clusters")
def test_images_are_compared_by_their_features():
    images = np.random.default_rng(0).random((24, 1, 8, 8), np.float32)
    fitted = quick("scan", 2, max_epochs=1, pretrain_epochs=1).fit(images)
    assert len(as_set(fitted.suggest(images, 5).pairs)) == 5
