"""Damaged model and autoencoder files: each is refused with a DclkError, or is safe to use."""

import copy
import json
import tracemalloc
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

import dclk
from dclk.model_file.format_version import VERSION
from dclk_runtime import container
from helpers import Outcomes, fuzzed, quick, refusal
from model_variants import VARIANTS, X, fitted

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning", "ignore::dclk.DclkWarning")

SMALL = [name for name in VARIANTS if name != "channels last"] + ["table", "columns", "edited"]
NUMBERS = [0, 1, -1, 2, 3, 17, 33, 60, 255, 10**6, 2**31 - 1, 10**12, 10**400]
FLOATS = [0.0, -1.0, 0.5, 1e-320, 1e-40, 1e19, 3e38, 1e308, np.inf, -np.inf, np.nan]
WORDS = ["", "x", "\ud800", "own", "none", "resnet18", "hnsw", "cells", "exact", "images", "scan"]
TYPES = [
    "list",
    "dict",
    "array",
    "objects",
    "path",
    "device",
    "random state",
    "module",
    "pretrained",
]
DTYPES = ["BF16", "F8_E4M3", "F4", "C64", "U32", "I16"]
JUNK = st.recursive(
    st.sampled_from([None, True, *NUMBERS, *FLOATS, *WORDS, *TYPES]),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(st.sampled_from(["type", "text", "items", "count"]), inner, max_size=2)
    ),
    max_leaves=3,
)


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("fuzz") / "hurt"


@cache
def contents(variant, path):
    if variant == "autoencoder":
        fitted("idec")[0].autoencoder_.save(path)
    else:
        fitted(variant)[0].save(path)
    kind, version = ("autoencoder", 1) if variant == "autoencoder" else ("model", VERSION)
    with container.read(path, kind, version) as found:
        return path.read_bytes(), *found


def places(tree):
    """Each container in some JSON, with each of its keys."""
    if isinstance(tree, dict | list):
        for key in list(tree) if isinstance(tree, dict) else range(min(len(tree), 3)):
            yield tree, key
            yield from places(tree[key])


def mangle_json(draw, tree):
    if found := list(places(tree)):
        owner, key = draw(st.sampled_from(found))
        if draw(st.integers(0, 5)):
            owner[key] = copy.deepcopy(draw(JUNK))
        else:
            del owner[key]


def mangled(draw, array):
    change = draw(st.sampled_from(["entry", "entry", "all", "shape", "length", "dtype", "json"]))
    if change == "dtype":
        return array.astype(draw(st.sampled_from(["?", "u1", "i4", "i8", "f2", "f4", "f8"])))
    if change == "shape" or not array.size or not array.ndim:
        shapes = [array.T, array.ravel(), array[None], np.zeros((), array.dtype)]
        return draw(st.sampled_from([*shapes, np.zeros((0, 10**12), array.dtype)]))
    if change == "length":
        axis = draw(st.integers(0, array.ndim - 1))
        length = draw(st.sampled_from([0, 1, array.shape[axis] - 1, array.shape[axis] + 1]))
        return array.take(np.arange(length), axis, mode="wrap")
    if change == "json" and array.tobytes()[:2] in (b"[{", b'{"'):
        with suppress(ValueError):
            mangle_json(draw, tree := json.loads(array.tobytes()))
            return np.frombuffer(json.dumps(tree).encode(), np.uint8)
    array, value = array.copy(), draw(st.sampled_from(FLOATS + NUMBERS[:-1]))
    where = slice(None) if change == "all" else draw(st.integers(0, array.size - 1))
    array.reshape(-1)[where] = np.array(value).astype(array.dtype)
    return array


def write_whole(variant, path):
    """As `write_mangled` writes it, with nothing changed."""
    _, header, tensors = contents(variant, path)
    container.write(path, header["kind"], header["version"], header, tensors)


def write_mangled(draw, variant, path):
    """With a checksum that matches."""
    _, sound, tensors = contents(variant, path)
    header = copy.deepcopy(sound)
    tensors = dict(tensors)
    for _ in range(draw(st.integers(1, 2))):
        change, name = draw(st.integers(0, 9)), draw(st.sampled_from(sorted(tensors)))
        if change < 6:
            tensors[name] = mangled(draw, tensors[name])
        elif change == 6:
            del tensors[name]
        else:
            mangle_json(draw, header)
    container.write(path, sound["kind"], sound["version"], header, tensors)


@contextmanager
def in_little_memory():
    tracemalloc.start()
    try:
        yield
        assert tracemalloc.get_traced_memory()[1] < 2**27
    finally:
        tracemalloc.stop()


def use_model(path, variant):
    """The probabilities that the file's model gives the rows that it was fitted on."""
    _, rows, modules = fitted(variant)
    model = dclk.load_model(path, **modules)
    chances = model.predict_proba(rows)
    assert chances.shape == (rows.shape[0], model.n_clusters_)
    assert chances.min() >= 0
    np.testing.assert_allclose(chances.sum(1), 1, atol=1e-4)
    labels = model.predict(rows)
    assert labels.shape == rows.shape[:1]
    assert 0 <= labels.min() <= labels.max() < model.n_clusters_
    if getattr(model, "centres_", None):
        assert model.transform(rows).shape == chances.shape
        assert model.exemplars_.max() < len(model.labels_)
    if model.circuits_:
        model.circuits_.satisfied(model.labels_)
        model.circuits_.describe(range(len(model.circuits_)))
    return chances


def fitted_chances(variant):
    model, rows, _ = fitted(variant)
    return model.predict_proba(rows)


def use_autoencoder(path):
    """The codes of X in a fit that starts from the file."""
    dclk.Autoencoder.load(path)
    model = quick("idec", autoencoder=path, max_epochs=0, n_init=1).fit(X)
    assert model.predict(X).max() < 3
    codes = model.transform(X)
    assert np.isfinite(codes).all()
    return codes


@pytest.mark.parametrize("variant", SMALL)
def test_a_model_under_a_valid_checksum(variant, path):
    outcomes = Outcomes()

    @fuzzed(15)
    @given(st.data())
    def trial(data):
        write_mangled(data.draw, variant, path)
        with in_little_memory():
            outcomes.attempt(use_model, path, variant)

    write_whole(variant, path)
    chances = outcomes.attempt(use_model, path, variant)
    np.testing.assert_array_equal(chances, fitted_chances(variant))
    trial()
    outcomes.assert_both(least_accepted=0)  # so few trials may all be refused


def test_an_autoencoder_under_a_valid_checksum(path):
    outcomes = Outcomes()

    @fuzzed(40)
    @given(st.data())
    def trial(data):
        write_mangled(data.draw, "autoencoder", path)
        with in_little_memory():
            outcomes.attempt(use_autoencoder, path)

    write_whole("autoencoder", path)
    saved = fitted("idec")[0].autoencoder_
    np.testing.assert_allclose(use_autoencoder(path), saved.encode(saved.scaling.apply(X)))
    trial()
    outcomes.assert_both()


@pytest.mark.parametrize("variant", ["hnsw", "autoencoder"])
def test_cut_and_flipped_bytes_never_change_what_is_loaded(variant, path):
    outcomes = Outcomes()
    whole = contents(variant, path)[0]
    index_end = 8 + int.from_bytes(whole[:8], "little")
    load = dclk.Autoencoder.load if variant == "autoencoder" else dclk.load_model

    @fuzzed(100)
    @example(at=0, flipped=0)
    @given(
        at=st.integers(0, index_end - 9) | st.integers(index_end, len(whole) - 1),
        flipped=st.none() | st.integers(1, 255),
    )
    def trial(at, flipped):
        content = bytearray(whole)
        if flipped is None:
            del content[at:]
        else:
            content[at] ^= flipped
        path.write_bytes(content)
        with in_little_memory():
            loaded = outcomes.attempt(load, path)
            # A float's seventeenth digit, for one, can change without changing the float.
            if loaded is not None:
                loaded.save(path)
                assert path.read_bytes() == whole

    trial()
    outcomes.assert_both(least_accepted=0)  # the checksum lets almost nothing through


def test_a_mangled_index_of_tensors(path):
    outcomes = Outcomes()
    content = contents("linear", path)[0]
    end = 8 + int.from_bytes(content[:8], "little")

    def use_with(index):
        text = json.dumps(index, separators=(",", ":")).encode()
        path.write_bytes(len(text).to_bytes(8, "little") + text + content[end:])
        with in_little_memory():
            chances = outcomes.attempt(use_model, path, "linear")
        if chances is not None:
            np.testing.assert_array_equal(chances, fitted_chances("linear"))

    @fuzzed(100)
    @given(st.data())
    def trial(data):
        index = json.loads(content[8:end])
        entry = index[data.draw(st.sampled_from(sorted(index)))]
        if data.draw(st.booleans()):
            mangle_json(data.draw, entry)
        else:
            entry["dtype"] = data.draw(st.sampled_from(DTYPES))
        use_with(index)

    use_with(json.loads(content[8:end]))
    trial()
    outcomes.assert_both(least_accepted=0)  # the checksum covers the index too


def test_every_link_table_is_checked():
    links = fitted("hnsw")[0].assigner_.embedding.graph.index.parts()[1]
    n, lowest = len(links.keys), int(links.levels.argmin())
    assert links.degrees[n:].any()
    for field, at, value, words in [
        ("keys", 0, links.keys[1], "nodes"),
        ("keys", 0, n, "nodes"),
        ("levels", lowest, 200, "levels"),
        ("levels", lowest, 1, "degrees"),
        ("degrees", 0, 33, "degrees"),
        ("degrees", -1, 17, "degrees"),
        ("degrees", 0, 0, "links"),
        *(("targets", 0, value, "links") for value in (-1, n)),
        ("targets", -1, lowest, "links"),
    ]:
        table = getattr(links, field).copy()
        table[at] = value
        with pytest.raises(ValueError, match=f"`{words}` is not valid"):
            replace(links, **{field: table}).check()
    with pytest.raises(ValueError, match="`entry` is not valid"):
        replace(links, entry=lowest).check()


@pytest.mark.parametrize(
    ("variant", "name", "value"),
    [
        ("default", "labels", 3),
        ("default", "decoding.violated", None),
        ("default", "circuits.rows", 60),
        ("default", "ids.ends", 10**9),
        ("default", "fitted.projection.measures", 6),
        ("default", "fitted.memberships", -0.5),
        ("default", "fitted.memberships", 2),
        ("default", "fitted.outlier scale.fences", np.nan),
        ("default", "fitted.centres.exemplars", 60),
        ("default", "fitted.centres.exemplars", -2),
        ("default", "fitted.centres.points", np.inf),
        ("default", "fitted.centres.means", np.nan),
        ("default", "outlier scores", 1.5),
        ("columns", "circuits.values", np.nan),
        ("head", "fitted.weights", np.nan),
        ("head", "fitted.graph.diffusion", np.inf),
        ("cosine", "fitted.projection.origin", np.nan),
        ("precomputed", "fitted.projection.landmarks", 60),
        ("default", "fitted.graph.rows", -1),
        ("cells", "fitted.graph.cells", 10**6),
        ("hnsw", "fitted.graph.hnsw.links", 60),
        ("scan", "fitted.neighbours", 60),
    ],
)
def test_a_bad_entry_is_named(variant, name, value, path):
    _, header, tensors = contents(variant, path)
    changed = np.array([99], np.int32) if value is None else tensors[name].copy()
    if value is not None:
        changed.flat[0] = value
    container.write(path, "model", VERSION, header, {**tensors, name: changed})
    report = refusal(dclk.load_model, path)
    assert f"{path} is damaged" in report
    assert name.split(".")[-1].removesuffix("s") in report
