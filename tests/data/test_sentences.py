"""Columns of sentences: tf-idf, sentence models, and the cache of their vectors."""

import os
import sqlite3
import sys
import zlib
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import pytest

import dclk
from dclk.data.text import cache, embedding, sentence_models, tf_idf
from dclk.data.text.cache import VectorCache
from helpers import refusal

THINGS = ["card", "parcel", "password"]
FORMS = ["where is my {}", "my {} is lost", "I need a new {}", "help with the {} please"]
SENTENCES = [f"{form.format(thing)} {end}" for thing in THINGS for form in FORMS for end in "?!"]
VECTORS = {sentence: np.full(64, row, np.float32) for row, sentence in enumerate(SENTENCES)}


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv(cache.VARIABLE, str(tmp_path / "cache"))
    embedding._recent.clear()
    return tmp_path / "cache" / "sentences.sqlite"


class StandIn:
    """For a sentence model. It notes what it embeds."""

    def __init__(self):
        self.seen = []
        self.version = 0

    def __call__(self, sentences):
        self.seen += sentences
        seeds = ([self.version, zlib.crc32(each.encode())] for each in sentences)
        return np.array([np.random.default_rng(seed).normal(size=8) for seed in seeds], np.float32)


@pytest.fixture
def stand_in(monkeypatch):
    model = StandIn()
    monkeypatch.setattr(sentence_models, "_load", lambda *_, **__: model)
    return model


def read_anew(sentences, **keywords):
    """As another process would."""
    embedding._recent.clear()
    return dclk.read_data({"text": sentences}, **keywords)


def test_tf_idf_embeds_a_sentence_alike_in_any_order_and_company():
    data = read_anew(SENTENCES)
    backwards = read_anew(SENTENCES[::-1])
    assert backwards.layout.columns[0].encoder == data.layout.columns[0].encoder
    np.testing.assert_array_equal(backwards.X[::-1], data.X)
    np.testing.assert_array_equal(read_anew(SENTENCES[5:6], layout=data.layout).X, data.X[5:6])


def test_tf_idf_bears_typos_unknown_words_and_empty_cells():
    data = read_anew(SENTENCES)
    typo, unknown, empty = read_anew(["PASWORDS", "жж", None], layout=data.layout).X
    assert "password" in SENTENCES[(data.X @ typo).argmax()]
    assert not unknown.any()
    np.testing.assert_allclose(empty, data.X.mean(0), atol=1e-6)
    assert "given when fitting" in refusal(read_anew, ["a"], layout=data.layout, text_model="m")


def test_the_same_sentences_are_not_fitted_or_embedded_again(monkeypatch):
    data = read_anew(SENTENCES)
    monkeypatch.delattr(tf_idf, "embed")
    for keywords in ({}, {"layout": data.layout}):
        np.testing.assert_array_equal(dclk.read_data({"text": SENTENCES}, **keywords).X, data.X)


def test_the_next_round_embeds_only_new_sentences(stand_in, own_cache, monkeypatch):
    first = read_anew(SENTENCES[:20], text_model="m")
    stand_in.seen.clear()
    second = read_anew(SENTENCES, text_model="m")
    assert sorted(stand_in.seen[1:]) == sorted(SENTENCES[20:])  # after the probe
    np.testing.assert_array_equal(second.X[:20], first.X)
    assert b"password" not in own_cache.read_bytes()
    assert os.name != "posix" or not own_cache.stat().st_mode & 0o077

    monkeypatch.delattr(sentence_models, "_load")
    np.testing.assert_array_equal(read_anew(SENTENCES, layout=first.layout).X, second.X)


def test_a_model_that_has_changed_is_noticed_and_never_mixed_with_the_old(stand_in):
    first = read_anew(SENTENCES[:20], text_model="m")
    stand_in.version = 1
    assert "gives other vectors" in refusal(read_anew, SENTENCES, layout=first.layout)
    np.testing.assert_array_equal(read_anew(SENTENCES, text_model="m").X, stand_in(SENTENCES))
    assert "gives other vectors" in refusal(read_anew, SENTENCES, layout=first.layout)


@pytest.mark.parametrize("trouble", ["junk", "cut short", "a changed vector", "no folder", "off"])
def test_trouble_with_the_cache_changes_no_result(stand_in, own_cache, monkeypatch, trouble):
    first = read_anew(SENTENCES, text_model="m")
    content = own_cache.read_bytes()
    damaged = {
        "junk": b"no database" * 500,
        "cut short": content[:-3000],
        "a changed vector": content.replace(first.X[3].tobytes(), first.X[4].tobytes()),
    }
    own_cache.write_bytes(damaged.get(trouble, content))
    if trouble not in damaged:
        monkeypatch.setenv(cache.VARIABLE, "off" if trouble == "off" else str(own_cache / "x"))
    for is_mended in (False, trouble in damaged):
        stand_in.seen.clear()
        np.testing.assert_array_equal(read_anew(SENTENCES, text_model="m").X, first.X)
        assert bool(stand_in.seen) != is_mended


def test_the_cache_is_bounded_and_keeps_the_newest(own_cache, monkeypatch):
    monkeypatch.setattr(cache, "_MOST_BYTES", 2**16)
    with closing(VectorCache("m")) as vectors:
        for turn in range(30):
            vectors.put({f"{turn} {text}": vector for text, vector in VECTORS.items()})
        assert list(vectors.get([f"{turn} {SENTENCES[0]}" for turn in (0, 29)])) == [
            f"29 {SENTENCES[0]}"
        ]
    assert own_cache.stat().st_size < 2**17


def test_writers_share_the_cache_and_a_lock_only_costs_time(own_cache, monkeypatch):
    def write(sentence):
        with closing(VectorCache("m")) as vectors:
            vectors.put({sentence: VECTORS[sentence]})

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(write, SENTENCES[:6]))
    monkeypatch.setattr(cache, "_PATIENCE", 0)
    with closing(sqlite3.connect(own_cache)) as other:
        other.execute("BEGIN EXCLUSIVE")
        write(SENTENCES[6])
    with closing(VectorCache("m")) as vectors:
        assert list(vectors.get(SENTENCES)) == SENTENCES[:6]


def test_without_the_extra_the_error_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "sentence_transformers", None)
    message = refusal(read_anew, SENTENCES, text_model="m")
    assert "dclk[text], with pip install sentence-transformers" in message
    assert read_anew(SENTENCES).layout.columns[0].kind == "text"


def test_a_sentence_model_from_a_folder(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    from sentence_transformers import SentenceTransformer
    from sentence_transformers.sentence_transformer.modules import BoW

    folder = tmp_path / "bag of words"
    SentenceTransformer(modules=[BoW([*THINGS, "fox"])], device="cpu").save(
        str(folder), create_model_card=False
    )
    model = dclk.ConstrainedClustering(3, n_init=1, random_state=0, verbose=False)
    model.fit(read_anew(SENTENCES, text_model=folder)).save(tmp_path / "m.dclkm")
    assert dclk.metrics.accuracy(np.repeat(range(3), 8), model.labels_) == 1

    loaded = dclk.load_model(tmp_path / "m.dclkm").set_params(verbose=True)
    assert loaded.layout_ == model.layout_
    assert loaded.predict({"text": ["one more parcel"]}) == model.labels_[8]
    assert "embedding: 100%" in capsys.readouterr().err

    moved = folder.rename(tmp_path / "moved")
    assert "is not on this computer" in refusal(loaded.predict, {"text": ["a card"]})
    data = read_anew(["a card"], layout=loaded.layout_, text_model=moved)
    assert loaded.predict(data) == model.labels_[0]
    assert "needs the network once" in refusal(read_anew, SENTENCES, text_model="no/such-model")
