"""Tables in which numbers, categories, dates and sentences meet."""

import json

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_wine, make_blobs

import dclk
from dclk.metrics import accuracy
from dclk_runtime import container
from helpers import STORED, quick, refusal

N = 240
RNG = np.random.default_rng(0)
X, CLASSES = make_blobs(N, centers=[[0, 0, 0], [3, 3, 0], [0, 3, 3]], random_state=0)
NUMBERS = pd.DataFrame(X, columns=["a", "b", "c"])
TOPICS = [
    "card bank money fee loan",
    "parcel courier box late lost",
    "login password reset app pin",
]
FILLERS = ["please", "help", "today", "again", "why", "thanks", "hello", "urgent"]
TEXT = pd.DataFrame(
    {
        "text": [
            " ".join([*RNG.choice(TOPICS[c].split(), 4), *RNG.choice(FILLERS, 2)]) for c in CLASSES
        ]
    }
)


def days(counts):
    return pd.Timestamp("2024-01-01") + pd.to_timedelta(counts, "D")


def fit(table, k=3, **keywords):
    return quick("default", k).fit(table, **keywords)


def k_means(**settings):
    return dclk.ConstrainedKMeans(3, n_init=2, n_swaps=0, random_state=0, **settings)


TOWN = RNG.integers(8, size=N)
OPENED = RNG.uniform(0, 300, N)
IDLE = {
    "plan": RNG.choice(["free", "paid"], N),
    "town": [f"town {town}" for town in TOWN],
    "region": [f"region {town // 4}" for town in TOWN],
    "opened": days(OPENED),
    "closed": days(OPENED + RNG.uniform(0, 5, N)),
}


@pytest.mark.parametrize("table", [NUMBERS, TEXT], ids=["numbers", "sentences"])
def test_idle_categories_and_dates_change_nothing(table):
    alone = fit(table).labels_
    assert accuracy(CLASSES, alone) > 0.9
    assert accuracy(alone, fit(table.assign(**IDLE)).labels_) == 1


def test_a_few_sentences_are_not_swamped_either():
    table = TEXT.assign(plan=IDLE["plan"], opened=IDLE["opened"])[:30]
    assert accuracy(CLASSES[:30], fit(table).labels_) == 1


def test_rows_without_a_sentence_are_placed_by_their_numbers():
    table = NUMBERS.assign(text=TEXT["text"].where(np.arange(N) % 3 == 0))
    assert accuracy(CLASSES, fit(table).labels_) > 0.9


def test_k_means_in_its_metric_auto_weighs_them_too():
    assert accuracy(CLASSES, k_means(metric="auto").fit(NUMBERS.assign(**IDLE)).labels_) > 0.9


def test_the_networks_weigh_them_too():
    model = dclk.DiscriminativeClustering(3, n_init=2, n_steps=100, random_state=0)
    assert accuracy(CLASSES, model.fit(TEXT.assign(**IDLE)).labels_) > 0.9


@pytest.mark.parametrize(
    "telling",
    [np.array(["x", "y", "z"])[CLASSES], days(100 * CLASSES + OPENED / 4)],
    ids=["category", "date"],
)
def test_a_telling_category_or_date_helps(telling):
    blurred = NUMBERS + np.random.default_rng(1).normal(size=X.shape)
    alone = accuracy(CLASSES, fit(blurred).labels_)
    assert accuracy(CLASSES, fit(blurred.assign(more=telling)).labels_) > alone + 0.05


def test_sentences_and_a_number_each_keep_their_say():
    spends_much = np.arange(N) % 2
    noise = np.random.default_rng(1).normal(size=(2, N))
    table = TEXT.assign(spend=900 * spends_much + 100 * noise[0], age=noise[1])
    assert accuracy(2 * CLASSES + spends_much, fit(table, 6).labels_) > 0.95


def test_numbers_that_only_rise_together_do_not_swamp_sentences():
    rng = np.random.default_rng(1)
    sizes = np.exp(rng.normal(0, 0.5, N) + rng.normal(0, 0.3, (8, N)))
    table = TEXT.assign(**dict(zip("abcdefgh", sizes, strict=True)))
    assert accuracy(CLASSES, fit(table).labels_) == 1


def test_unrelated_sentences_do_not_blur_clusters_of_numbers():
    wine = load_wine(as_frame=True)
    table = wine.data.assign(note=TEXT["text"][: len(wine.data)])
    assert accuracy(wine.target, fit(table).labels_) > 0.9


def test_categories_alone_are_clustered_by_those_that_go_together():
    rng = np.random.default_rng(1)
    answers = np.where(rng.random((5, N)) < 0.85, CLASSES, rng.integers(3, size=(5, N)))
    table = {f"q{n}": np.array(["yes", "no", "maybe"])[row] for n, row in enumerate(answers)}
    assert accuracy(CLASSES, fit(table | {"plan": IDLE["plan"]}).labels_) > 0.95


def test_must_links_give_an_idle_category_its_weight():
    plans = IDLE["plan"]
    pairs = [(row, row + 1) for row in range(0, N, 2) if plans[row] == plans[row + 1]]
    assert accuracy(plans == "free", fit(TEXT.assign(plan=plans), 2, must_link=pairs).labels_) == 1


def test_a_metric_that_takes_columns_as_given_leaves_out_those_that_nobody_chose():
    table = NUMBERS.assign(plan=IDLE["plan"], opened=IDLE["opened"])
    with pytest.warns(dclk.DclkWarning, match="cannot weigh 'plan', 'opened' against"):
        model = k_means().fit(table)
    np.testing.assert_array_equal(model.predict(table), k_means().fit(NUMBERS).labels_)
    named = dclk.read_data(table, ignore_columns=["opened"], categories=["plan"])
    assert k_means().fit(named).n_features_in_ == 5


def test_no_place_is_made_up_for_an_empty_coordinate():
    places = NUMBERS[["a", "b"]]
    holed = places.mask(np.eye(N, 2, dtype=bool))
    assert "'a' has 1 empty cell" in refusal(k_means(metric="haversine").fit, holed)
    model = k_means(metric="haversine").fit(places)
    for given in (holed, dclk.read_data(holed)):
        assert "has no value at row 0" in refusal(model.predict, given)


@pytest.mark.parametrize("read", [dclk.read_data, pd.DataFrame])
def test_a_category_that_a_rule_selects_by_is_no_feature(read, tmp_path):
    (rules := tmp_path / "r.dclk").write_text('size(0..80) {where plan == "free"}\ntotal(..200) c')
    table = NUMBERS.assign(plan=IDLE["plan"], a=NUMBERS["a"].mask(NUMBERS.index < 9))
    model = k_means().fit(read(table), constraints=rules)
    assert model.layout_.features == ["a", "b"]
    np.testing.assert_array_equal(model.predict(table), model.labels_)


def test_a_saved_model_reads_a_path_and_rows_that_were_read_by_themselves(tmp_path):
    table = TEXT.assign(**IDLE, a=NUMBERS["a"], ticket=[f"t-{row}" for row in range(N)])
    table.to_csv(tmp_path / "t.csv", index=False)
    model = fit(tmp_path / "t.csv", cannot_link=[("t-0", "t-1")])
    model.save(tmp_path / "m.dclkm")
    loaded = dclk.load_model(tmp_path / "m.dclkm")
    assert loaded.layout_ == model.layout_
    expected = model.predict_proba(str(tmp_path / "t.csv"))[:50]
    np.testing.assert_allclose(loaded.predict_proba(dclk.read_data(table[:50])), expected, 0, 1e-4)


def test_a_stored_model_of_a_mixed_table_predicts_as_it_did():
    stored = json.loads((STORED / "version3-table.json").read_text("utf-8"))
    model = dclk.load_model(STORED / "version3-table.dclkm")
    data = dclk.read_data(stored["rows"], layout=model.layout_)
    np.testing.assert_allclose(data.X, stored["matrix"], atol=1e-4)
    np.testing.assert_allclose(model.predict_proba(data), stored["probabilities"], atol=2e-4)


@pytest.mark.parametrize(
    ("name", "damage"),
    [
        ("text.0.idf", lambda idf: idf[1:]),
        ("text.0.idf", np.negative),
        ("text.0.components", lambda components: components[:, 1:]),
        ("text.0.components", lambda components: np.full_like(components, np.nan)),
        ("text.0.terms.ends", np.zeros_like),
    ],
    ids=range(5),
)
def test_a_vocabulary_is_checked_on_loading(name, damage, tmp_path):
    with container.read(STORED / "version3-table.dclkm", "model", 3) as (header, tensors):
        container.write(
            tmp_path / "m", "model", 3, header, {**tensors, name: damage(tensors[name])}
        )
    assert "damaged" in refusal(dclk.load_model, tmp_path / "m")


def test_one_topic_with_words_of_its_own_does_not_decide_k():
    rng = np.random.default_rng(0)
    words = ["".join(rng.choice(list("abcdefghijklm"), 5)) for _ in range(60)]
    topics = [words[4 * topic : 4 * topic + 8] for topic in range(14)]
    texts = [" ".join([*rng.choice(own, 4), *rng.choice(words, 2)]) for own in topics * 25]
    texts += [f"verify your zyx {rng.choice(['proof', 'now'])} {row}" for row in range(40)]
    assert fit({"text": texts}, None).n_clusters_ > 5


def test_a_saved_model_keeps_silent_about_an_ignored_column_that_a_rule_reads(tmp_path):
    (rules := tmp_path / "r.dclk").write_text('span(2) {where illness == "gout"}')
    table = NUMBERS.assign(illness=np.array(["gout", "mumps", "croup"])[CLASSES])
    assert "mumps" in str(fit(table, constraints=rules).describe(table)["summary"].to_pylist())
    fit(dclk.read_data(table, ignore_columns=["illness"]), constraints=rules).save(tmp_path / "m")
    model = dclk.load_model(tmp_path / "m")
    model.report(table, tmp_path / "r.html")
    assert "mumps" not in (tmp_path / "r.html").read_text("utf-8")
    assert "illness" not in str(model.describe(table).to_pylist())
