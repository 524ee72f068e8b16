"""Whatever is in a text file or an imported one, it is read rightly or refused."""

import json

import pytest
from fuzz_inputs import JSON, JUNK, joined, mangled, one_of, statements_in
from hypothesis import example, given
from hypothesis import strategies as st

import dclk
from dclk.importing import asked_pairs
from dclk.importing.converting import convert
from dclk.importing.import_job import Job
from dclk.importing.settings import CHOICES, Settings
from dclk_grammar import syntax
from helpers import Outcomes, fuzzed

pytestmark = pytest.mark.filterwarnings("ignore::dclk.DclkWarning")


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
PAIRS = st.lists(st.tuples(st.integers(0, 2), st.integers(3, 5)).map(list), min_size=1, max_size=3)


@pytest.mark.parametrize("kind", TEXT_FILES)
def test_any_bytes_as_any_text_file(tmp_path, kind):
    path = tmp_path / "file"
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


def test_an_import_is_refused_or_compiles(tmp_path):
    path = tmp_path / "file"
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
