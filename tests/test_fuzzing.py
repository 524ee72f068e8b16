"""Whatever is in a source, an imported file or a `.dclkc`, it is read rightly or refused."""

import contextlib
import json
import re

import numpy as np
import pyarrow as pa
import pytest
import torch
from hypothesis import example, given
from hypothesis import strategies as st

import dclk
from dclk.cli.circuit_summary import circuit_facts, overview
from dclk.importing import asked_pairs
from dclk.importing.converting import convert
from dclk.importing.import_job import Job
from dclk.importing.settings import CHOICES, Settings
from dclk_compiler.frontend.column_uses import column_uses
from dclk_compiler.rules import parse_rule
from dclk_compiler.sdd.isolation import SddWorker
from dclk_grammar import syntax
from dclk_grammar.parser import parse
from dclk_grammar.source import normalise
from dclk_runtime import container
from dclk_runtime.circuits import packing
from helpers import STORED, Outcomes, fuzzed, refusal

pytestmark = pytest.mark.filterwarnings("ignore::dclk.DclkWarning")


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
    """What a user does with circuits, on data that is small enough. None of it may be refused."""
    circuits.describe(range(len(circuits)), 20)
    circuits._repr_html_()
    json.dumps([overview(circuits), circuit_facts(circuits)], allow_nan=False)
    assert all(shape.cost >= 0 for shape in circuits.shapes)
    n, k = circuits.n_points or circuits.min_rows or 1, circuits.n_clusters
    if n * k > 10_000:
        return
    logits = torch.linspace(-3, 3, n * k).reshape(n, k).sin().requires_grad_()
    expert = dclk.ExpertLoss(circuits)
    expert(logits=logits).backward()
    assert sum(map(len, expert.batches(2))) == len(circuits)
    assert len(dclk.combine(circuits, circuits)) == 2 * len(circuits)
    held = circuits.satisfied(labels := np.arange(n) % k)
    if circuits.ids:
        moved = circuits.match_ids(list(circuits.ids)[::-1])
        assert moved.satisfied(labels[::-1]).tolist() == held.tolist()
    best = dclk.decode(circuits, logits.softmax(1))
    assert best.violated == np.flatnonzero(~circuits.satisfied(best.labels)).tolist()
    if dclk.find_conflict(circuits).status == "conflict":
        assert best.violated


def assert_scores_follow_the_labels(circuits):
    """Where every row is sure of its cluster, just the statements that hold are probable."""
    k = circuits.n_clusters
    labels = torch.randint(k, (8, circuits.n_points), generator=torch.Generator().manual_seed(0))
    logits = 50 * torch.eye(k, dtype=torch.float64)[labels]
    losses = dclk.ExpertLoss(circuits, "none")(logits=logits).numpy()
    probable = np.exp(-losses / circuits.weights) > 0.5
    assert probable.tolist() == [circuits.satisfied(each).tolist() for each in labels]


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
    template("{} {}", one_of("clusters points"), NUMBER | RANGE | st.just("auto")),
    template("names {} = {}", POINT, NUMBER),
)
PRELUDE = "group g = {1, 2}\ndef F(a, b) = Apart(a, b)\n"
PIECE = one_of('( ) { } , : = " \n \r # \\ .. - \0 \ud800 \ufeff in not def \u0663') | st.text(
    max_size=2
)
SOURCE = joined(LINE, "\n", 1, 3).map(PRELUDE.__add__)
# Few of those compile. These do for 3 clusters, and so does much that is a slip away from them.
SOUND_LINE = st.builds(
    lambda text, rows: text.format(*rows),
    st.sampled_from(
        [
            "Together({}, {}) weight 2",
            "tag: F({}, {}) confidence 0.75  # a remark",
            "Triplet({}, {}, {}) or In(g, 0)",
            "not span(2) {{{}, {}, {}}}",
            "size(1) {{{}, {}}} in 1",
        ]
    ),
    st.permutations(range(6)),
)
SOUND = joined(SOUND_LINE, "\n", 1, 3).map(PRELUDE.__add__)
RULE = st.sampled_from(
    [
        "Together(a, b) implies Apart(a, c)",
        "hunch: Triplet(c, a, b) confidence 0.9 weight 2",
        "span(2) {a, b, c} or not In(b, {0, 1})",
        "def F(x, y) = Apart(y, x)\nF(b, a)",
        "Apart({total, where}, of)",
    ]
)


def statements_in(source):
    return [item for item in parse(source) if isinstance(item, syntax.Statement)]


def test_malformed_source():
    outcomes = Outcomes()

    def check(text, k):
        circuits = outcomes.attempt(dclk.compile, text, k, 6, check=False)
        if circuits is not None:
            assert len(circuits) == len(statements_in(normalise(text)))
            assert_scores_follow_the_labels(circuits)

    @fuzzed(120)
    @given(mangled(SOURCE, PIECE) | st.text(), st.sampled_from([None, 3]))
    def malformed(text, k):
        check(text, k)

    @fuzzed(40)
    @given(SOUND | mangled(SOUND, PIECE))
    def nearly_sound(text):
        check(text, 3)

    malformed()
    nearly_sound()
    outcomes.assert_both()


COLUMNS = pa.table(
    {
        "x": [0, 1, 2, 0, 1, 2],
        "total": [0.1, 0.2, -0.3, 0.0, 0.4, 0.2],
        "gaps": [1.0, None, np.nan, np.inf, 2.0, 2.0],
        "a #b": ["a", "b", None, "a", "b", "c"],
        "ok": [True, False, None] * 2,
        "day": pa.array(range(6), pa.date32()),
    }
)
COLUMN = one_of("x|x|x|total|total|gaps|`a #b`|ok|day|size|y", "|")
VALUE = NUMBER | one_of('"a" "1970-01-03" "" true 0.2 -0.3')
TEST = st.one_of(
    one_of('x > 0|total <= 0.2|`a #b` != "a"|ok = true|day >= "1970-01-03"|gaps < x', "|"),
    template("{} {} {}", COLUMN, one_of("== = != < <= > >="), VALUE | COLUMN),
    template("{} {} {{{}}}", COLUMN, one_of("in|not in", "|"), joined(VALUE, ", ", 1, 2)),
    template("{} is {}missing", COLUMN, one_of("|not ", "|")),
)
CONDITION = TEST | template("not {} {} ({})", TEST, one_of("and or"), TEST)
SELECTION = one_of("g all") | template("{{{} where {}}}", one_of("|g|0..3, g", "|"), CONDITION)
INTERVAL = one_of("..1 -1..3 3 0.2.. ..70% 20%..80% 1..0 .. ..1e101")
PLACE = one_of('| in 1| in "spam"| in "ham"', "|")
ON_SETS = st.one_of(
    template("{}({}, {})", one_of("Together Apart"), SELECTION, SELECTION | one_of("0 5")),
    template('In({}, {{0, "spam"}}) or span(1) {}', SELECTION, SELECTION),
    template("size({}) {}{}", one_of("1 2 1.."), SELECTION, PLACE),
    template("{}({}) {} of {}{}", one_of("total mean"), INTERVAL, COLUMN, SELECTION, PLACE),
    template("share({}) {} of {}{}", INTERVAL, SELECTION, SELECTION, PLACE),
)
LOOP = template(
    "tag: for each g by {}{}: {} confidence 0.9",
    joined(COLUMN, ", ", 1, 2),
    st.just("") | template(" in {}", SELECTION),
    ON_SETS,
)
ON_COLUMNS = (ON_SETS | LOOP).map(f'{PRELUDE}names "spam"\n'.__add__)
COLUMN_PIECE = PIECE | one_of('` % < where of by for each is total( names" auto')


def test_rules_over_columns(path):
    outcomes = {"whole": Outcomes(), "mangled": Outcomes()}

    def check(kind, text):
        uses = column_uses(text)
        circuits = outcomes[kind].attempt(dclk.compile, text, 3, data=COLUMNS, check=False)
        if circuits is None:
            return
        assert circuits.columns == uses
        circuits.save(path)
        loaded = dclk.load(path)
        assert (loaded.columns, loaded.cluster_names) == (uses, circuits.cluster_names)
        assert list(loaded.texts) == list(circuits.texts)
        if len(loaded) and (loaded.confidences == 1).all():
            assert_scores_follow_the_labels(loaded)

    @fuzzed(150)
    @given(ON_COLUMNS)
    def whole(text):
        check("whole", text)

    @fuzzed(100)
    @given(mangled(ON_COLUMNS, COLUMN_PIECE))
    def nearly_whole(text):
        check("mangled", text)

    whole()
    nearly_whole()
    outcomes["whole"].assert_both(least_accepted=0.1)
    outcomes["mangled"].assert_both(least_accepted=0.02)


def test_malformed_rules():
    outcomes = Outcomes()

    def check(text):
        rule = outcomes.attempt(parse_rule, text)
        if rule is not None:
            assert len(statements_in(normalise(text))) == 1
            named = set(rule.variables) & set(re.findall(r"\w+", text))
            assert len(rule.variables) == len(named) > 0

    @fuzzed(120)
    @given(mangled(SOURCE, PIECE) | st.text())
    def malformed(text):
        check(text.removeprefix(PRELUDE))

    @fuzzed(80)
    @given(RULE, PIECE, st.integers(0, 50))
    def nearly_sound(text, piece, at):
        check(text[:at] + piece + text[at:])

    malformed()
    nearly_sound()
    outcomes.assert_both(least_accepted=0.02)


def test_source_that_compiles_saves_and_runs(path):
    outcomes = Outcomes()
    ids = ["a", "", "\0", "d", "e", "f"]

    @fuzzed(100)
    @given(SOURCE, st.integers(1, 4), st.booleans())
    def trial(text, k, joint):
        circuits = outcomes.attempt(dclk.compile, text, k, ids=ids, joint=joint)
        if circuits is None:
            return
        circuits.save(path)
        loaded = dclk.load(path)
        assert list(loaded.ids) == ids
        assert len(loaded) == len(statements_in(text))
        for index in range(len(loaded)):
            assert loaded.statement(index) == circuits.statement(index)
        use(loaded)
        if not joint:
            assert_scores_follow_the_labels(loaded)

    trial()
    outcomes.assert_both()


def pairs_of(circuits):
    return [list(circuits.statement(index).points) for index in range(len(circuits))]


# For each kind of text file: how it gives its pairs, its first line, and the line of one pair.
TEXT_FILES = {
    "source": (lambda path: pairs_of(dclk.compile_file(path, 2, 6)), "# Zoë", "Together({}, {})"),
    "questions": (lambda path: asked_pairs(path).tolist(), "row_a,row_b,answer,by", "{},{},,Zoë"),
    "judgements": (
        lambda path: pairs_of(dclk.compile(dclk.import_constraints(path), 2)),
        "# Zoë",
        "ML {} {}",
    ),
}
JUNK = st.binary(max_size=40) | SOURCE.map(lambda text: text.encode("utf-16")[:-1])
PAIRS = st.lists(st.tuples(st.integers(0, 2), st.integers(3, 5)).map(list), min_size=1, max_size=3)


@pytest.mark.parametrize("kind", TEXT_FILES)
def test_any_bytes_as_any_text_file(path, kind):
    read, opening, line = TEXT_FILES[kind]
    outcomes = Outcomes()

    @fuzzed(50)
    @given(JUNK)
    def junk(content):
        path.write_bytes(content)
        outcomes.attempt(read, path)

    @fuzzed(12)
    @given(PAIRS, one_of("utf-8 utf-8-sig utf-16 cp1252"), one_of("\n \r\n"))
    def ordinary(pairs, encoding, ending):
        lines = [opening, *(line.format(*pair) for pair in pairs)]
        path.write_bytes(ending.join(lines).encode(encoding))
        assert outcomes.attempt(read, path) == pairs

    junk()
    ordinary()
    outcomes.assert_both()


@fuzzed(50)
@given(JUNK)
def test_any_bytes_are_no_circuits(path, content):
    path.write_bytes(content)
    assert f"{path} is not a dclk circuit file" in refusal(dclk.load, path)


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
    atoms = (statement.formula for statement in statements_in(source))
    points = (atom.arguments[: 1 if atom.name.value == "in" else None] for atom in atoms)
    nodes = (node for own in points for term in own for node in syntax.walk(term))
    return {node.value for node in nodes if isinstance(node, syntax.Id)}


def test_an_import_is_refused_or_compiles(path):
    imports = Outcomes()
    questions = Outcomes()
    ids = ["a", "b", "doc-1", "doc-2", "007"]

    @fuzzed(500)
    @example(text="0,nan,same,?\n0", flags={})
    @given(text=mangled(st.sampled_from(SAMPLES), CELL | MARK) | TABLE | DOCUMENT, flags=SETTINGS)
    def trial(text, flags):
        path.write_bytes(text.encode(errors="replace"))
        asked = questions.attempt(asked_pairs, path, ids)
        if asked is not None:
            assert asked.shape[1:] == (2,)
            assert (asked >= 0).all()
        found = imports.attempt(lambda: convert(Job(path, Settings(**flags))))
        if found is None:
            return
        source = found.source.encode().decode()
        k = max(3, len(found.facts["classes"] or ()))
        circuits = dclk.compile(source, k, ids=ids_in(source) or None, check=False)
        assert len(circuits) == found.facts["statements"]
        assert (circuits.confidences < 1).sum() == found.facts["soft"]

    trial()
    imports.assert_both()
    questions.assert_both(least_accepted=0)  # few of these files are sheets of questions


@fuzzed(50)
@given(st.lists(st.text(st.characters(), min_size=1), min_size=2, max_size=2, unique=True))
def test_any_ids_come_through_as_they_are(ids):
    ids = json.loads(json.dumps(ids))  # which joins the halves of a surrogate pair
    source = convert(Job("x", Settings(), json.dumps({"cl": [ids]}).encode())).source
    assert ids_in(source.encode().decode()) == set(ids)


def opened(name):
    return packing.pack(dclk.load(STORED / name))


def places(tree):
    """Every list or dictionary in a tree of JSON, with each of its keys."""
    for key in tree if isinstance(tree, dict) else range(len(tree)):
        yield tree, key
        if isinstance(tree[key], dict | list):
            yield from places(tree[key])


EDGES = st.integers(-2, 12) | st.sampled_from([39, 40, 60, 10**4, 2**31 - 1, -(2**31)])
WORDS = one_of("together apart in span size not and or iff program plan tally total share mean")


def write_mangled(data, name, path):
    """With a checksum that matches. Returns the tensors that were written."""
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
    container.write(path, packing.KIND, packing.VERSION, header, tensors)
    return tensors


def test_circuits_with_a_true_checksum_are_refused_or_usable(path):
    outcomes = Outcomes()

    @fuzzed(220)
    @given(st.sampled_from(["version1.dclkc", "version2.dclkc", "version3.dclkc"]), st.data())
    def trial(name, data):
        written = write_mangled(data, name, path)
        circuits = outcomes.attempt(dclk.load, path)
        if circuits is None:
            return
        for column in ("rows", "shape_of", "weights", "confidences", "lines"):
            assert getattr(circuits, column).tolist() == written[column].tolist()
        use(circuits)

    trial()
    outcomes.assert_both()


def test_damaged_circuits(path):
    outcomes = Outcomes()
    content = (STORED / "version2.dclkc").read_bytes()

    @fuzzed(100)
    @example(at=0, piece=b"", dropped=0)
    @given(at=st.integers(0, 1500), piece=st.binary(max_size=4), dropped=st.integers(0, 4))
    def trial(at, piece, dropped):
        path.write_bytes(content[:at] + piece + content[at + dropped :])
        circuits = outcomes.attempt(dclk.load, path)
        if circuits is not None:
            assert len(circuits) == 6
            np.testing.assert_equal(packing.pack(circuits), opened("version2.dclkc"))

    trial()
    outcomes.assert_both(least_accepted=0)  # the checksum lets almost nothing through
