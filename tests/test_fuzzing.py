"""Whatever is in a source, an imported file or a `.dclkc`, only DclkError comes out."""

import contextlib
import json
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import example, given
from hypothesis import strategies as st

import dclk
from dclk.importing import asked_pairs
from dclk.importing.converting import convert
from dclk.importing.job import Job
from dclk.importing.settings import CHOICES, Settings
from dclk_compiler.isolation import SddWorker
from dclk_compiler.rules import parse_rule
from dclk_grammar import syntax
from dclk_grammar.parser import parse
from dclk_runtime import container, storage
from helpers import fuzzed

pytestmark = pytest.mark.filterwarnings("ignore::dclk.DclkWarning")

STORED = Path(__file__).parent / "stored"


def refusable():
    return contextlib.suppress(dclk.DclkError)


def one_of(text, mark=" "):
    return st.sampled_from(text.split(mark))


def joined(parts, mark, least=0, most=6):
    return st.lists(parts, min_size=least, max_size=most).map(mark.join)


def template(text, *parts):
    return st.builds(text.format, *parts)


@st.composite
def mangled(draw, texts, pieces):
    text = draw(texts)
    for _ in range(draw(st.integers(0, 3))):
        at = draw(st.integers(0, len(text)))
        text = text[:at] + draw(pieces) + text[at + draw(st.integers(0, 3)) :]
    return text


@pytest.fixture(scope="module", autouse=True)
def one_worker():
    """Starting a process for each example would take most of the time."""
    with SddWorker() as worker, pytest.MonkeyPatch.context() as patch:
        patch.setattr("dclk_compiler.pool.SddWorker", lambda: contextlib.nullcontext(worker))
        patch.setattr("dclk_compiler.pool.usable_cores", lambda: 1)
        yield


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("fuzzing") / "file"


def use(circuits):
    """What a user does with circuits, on data that is small enough."""
    circuits.describe(range(len(circuits)), 20)
    circuits._repr_html_()
    assert all(shape.cost >= 0 for shape in circuits.shapes)
    n, k = circuits.n_points or circuits.min_rows or 1, circuits.n_clusters
    if n * k > 10_000:
        return
    logits = torch.linspace(-3, 3, n * k).reshape(n, k).sin().requires_grad_()
    for action in (
        lambda: circuits.satisfied(np.arange(n) % k),
        lambda: dclk.ExpertLoss(circuits)(logits=logits).backward(),
        lambda: list(dclk.ExpertLoss(circuits).batches(2)),
        lambda: circuits.match_ids(list(circuits.ids or ())[::-1]),
        lambda: dclk.combine(circuits, circuits),
        lambda: dclk.decode(circuits, logits.softmax(1)),
        lambda: dclk.find_conflict(circuits),
    ):
        with refusable():
            action()


NUMBER = one_of("0 1 2 3 4 5 0 1 2 3 4 5 -1 007 2147483647 1e999 0.75 " + "9" * 19)
POINT = st.one_of(one_of("0 1 2 3 4 5"), NUMBER, one_of(r'a b "a" "" "\u0000" "\ud800" "\x"'))
RANGE = template("{}..{}", NUMBER, NUMBER)
SET = one_of("g all") | template("{{{}}}", joined(POINT | RANGE | st.just("g"), ", ", 1, 3))
BOUNDS = NUMBER | RANGE | template("{}..", NUMBER)
ATOM = st.one_of(
    template("{}({})", one_of("Together Apart"), joined(POINT, ", ", 2, 3) | SET),
    template("{}({})", one_of("Triplet In F"), joined(POINT | SET, ", ", 2, 3)),
    template("span({}) {}", BOUNDS, SET),
    template("size({}) {}{}", BOUNDS, SET, one_of("| in 0| in 9", "|")),
)
FORMULA = st.recursive(
    ATOM,
    lambda inner: (
        template("not {}", inner)
        | template("({} {} {})", inner, one_of("and or implies iff"), inner)
    ),
    max_leaves=3,
)
LINE = st.one_of(
    FORMULA,
    template("tag: {} {} {}", FORMULA, one_of("weight confidence"), NUMBER),
    template("def G(a, b) = {}", FORMULA),
    template("group h = {}", SET),
    template("{} {}", one_of("clusters points"), NUMBER),
)
PRELUDE = "group g = {1, 2}\ndef F(a, b) = Apart(a, b)\n"
PIECE = one_of('( ) { } , : = " \n \r # \\ .. - \0 \ud800 \ufeff in not def \u0663') | st.text(
    max_size=2
)
SOURCE = joined(LINE, "\n", 1, 3).map(PRELUDE.__add__)


@fuzzed(120)
@given(mangled(SOURCE, PIECE) | st.text(), st.sampled_from([None, 3]))
def test_malformed_source(text, k):
    with refusable():
        dclk.compile(text, k, 6, check=False)
    with refusable():
        parse_rule(text.removeprefix(PRELUDE))


@fuzzed(100)
@given(SOURCE, st.integers(1, 4), st.booleans())
def test_source_that_compiles_saves_and_runs(path, text, k, joint):
    with refusable():
        circuits = dclk.compile(text, k, ids=["a", "", "\0", "d", "e", "f"], joint=joint)
        circuits.save(path)
        try:
            use(dclk.load(path))
        except dclk.DclkError as error:
            pytest.fail(f"what was saved cannot be used: {error}")


@fuzzed(50)
@given(st.binary(max_size=40) | SOURCE.map(lambda text: text.encode("utf-16")[:-1]))
def test_any_bytes_as_any_file(path, content):
    path.write_bytes(content)
    for read in (lambda p: dclk.compile_file(p, 2, 6), dclk.load, asked_pairs):
        with refusable():
            read(path)
    with refusable():
        convert(Job(path, Settings()))


SAMPLES = (
    "ML 128 131\nCL 20 32\nML 1 2\n",
    "11\t110\t-1\n3\t4\t1\n",
    "a,b,relation,weight\ndoc-1,doc-2,same,0.8\ndoc-1,007,cl,1\n",
    'row_a;row_b;answer;confidence;text\n1;2;y;0,9;"a\nb"\n3;4;;;c\n',
    "12 40 7\n1 2 3\n",
    "1 1 0\n1 1 -1\n0 -1 1\n",
    ",a,b\na,1,-1\nb,-1,1\n",
    '"V1" "V2"\n"1" 5 6\n"2" 7 8\n',
    '{"ml": [[9, 25]], "cl": [[8, 30]], "sml": [[31, 47]], "sml_proba": [0.8], "scl": []}',
    "label\n0\n0\n\n1\n-1\n",
    "id,x,label\na,0.5,cat\nb,1.5,\nc,2,dog\n",
)
CELL = one_of(
    "0 1 -1 2 007 0.8 1e999 nan 50%  ML same ? a b id label row_a row_b answer weight # \u00b2 null"
) | st.text(max_size=3)
MARK = one_of(',| |\t|;|\n|"|[|]|{|:|\r', "|")
TABLE = one_of(",| |\t|;", "|").flatmap(lambda mark: joined(joined(CELL, mark, 1, 4), "\n", 1, 4))
JSON = st.recursive(
    st.none() | st.booleans() | st.integers(-1, 9) | st.floats() | st.text(max_size=2),
    lambda inner: st.lists(inner, max_size=3),
    max_leaves=6,
)
DOCUMENT = st.dictionaries(one_of("ml cl sml sml_proba x"), JSON).map(json.dumps)
FLAGS = {
    **{name: st.sampled_from(choices) for name, choices in CHOICES.items()},
    **dict.fromkeys(("one_based", "header"), st.booleans()),
    **dict.fromkeys(("id_column", "label_column"), one_of("id label a")),
    "confidence": st.just(0.9),
}
SETTINGS = st.lists(st.sampled_from(list(FLAGS)), max_size=2).flatmap(
    lambda names: st.fixed_dictionaries({name: FLAGS[name] for name in names})
)


def ids_in(source):
    atoms = (item.formula for item in parse(source) if isinstance(item, syntax.Statement))
    terms = (a.points.members if isinstance(a, syntax.Size) else a.arguments for a in atoms)
    return {term.value for own in terms for term in own if isinstance(term, syntax.Id)}


@fuzzed(500)
@example(text="0,nan,same,?\n0", flags={})
@given(text=mangled(st.sampled_from(SAMPLES), CELL | MARK) | TABLE | DOCUMENT, flags=SETTINGS)
def test_an_import_is_refused_or_compiles(path, text, flags):
    path.write_bytes(text.encode(errors="replace"))
    with refusable():
        asked_pairs(path, ["a", "b"])
    try:
        found = convert(Job(path, Settings(**flags)))
    except dclk.DclkError:
        return
    source = found.source.encode().decode()
    circuits = dclk.compile(source, 3, ids=ids_in(source) or None, check=False)
    assert len(circuits) == found.facts["statements"]
    assert (circuits.confidences < 1).sum() == found.facts["soft"]


@fuzzed(50)
@given(st.lists(st.text(st.characters(), min_size=1), min_size=2, max_size=2, unique=True))
def test_any_ids_come_through_as_they_are(ids):
    ids = json.loads(json.dumps(ids))  # which joins the halves of a surrogate pair
    source = convert(Job("x", Settings(), json.dumps({"cl": [ids]}).encode())).source
    assert ids_in(source.encode().decode()) == set(ids)


def opened(name):
    return storage.pack(dclk.load(STORED / name))


def places(tree):
    """Every list or dictionary in a tree of JSON, with each of its keys."""
    for key in tree if isinstance(tree, dict) else range(len(tree)):
        yield tree, key
        if isinstance(tree[key], dict | list):
            yield from places(tree[key])


EDGES = st.integers(-2, 12) | st.sampled_from([39, 40, 60, 10**4, 2**31 - 1, -(2**31)])
WORDS = one_of("together apart in span size not and or iff program plan tally")


@fuzzed(150)
@given(st.sampled_from(["version1.dclkc", "version2.dclkc"]), st.data())
def test_circuits_with_a_true_checksum_are_refused_or_usable(path, name, data):
    header, tensors = opened(name)
    tensors = {key: tensor.copy() for key, tensor in tensors.items()}
    tree = [header, json.loads(tensors.pop("shapes").tobytes())]
    for _ in range(data.draw(st.integers(1, 2))):
        if data.draw(st.booleans()):
            holder, key = data.draw(st.sampled_from([*places(tree[0]), *places(tree[1])]))
            holder[key] = data.draw(EDGES | WORDS | JSON | st.just(10**30))
            continue
        tensor = tensors[key := data.draw(st.sampled_from(sorted(tensors)))]
        at = data.draw(st.integers(0, len(tensor)))
        if at < len(tensor) and data.draw(st.integers(0, 3)):
            value = data.draw(st.floats() if tensor.dtype.kind == "f" else EDGES)
            tensor[at] = np.array(value).astype(tensor.dtype)
        else:
            tensors[key] = data.draw(st.sampled_from([tensor[:at], tensor[None], tensor != 0]))
    tensors["shapes"] = np.frombuffer(json.dumps(tree[1]).encode(), np.uint8)
    container.write(path, storage.KIND, storage.VERSION, header, tensors)
    with refusable():
        use(dclk.load(path))


@fuzzed(100)
@given(st.integers(0, 1500), st.binary(max_size=4), st.integers(0, 4))
def test_damaged_circuits(path, at, piece, dropped):
    content = (STORED / "version2.dclkc").read_bytes()
    path.write_bytes(content[:at] + piece + content[at + dropped :])
    with refusable():
        assert len(dclk.load(path)) == 6
