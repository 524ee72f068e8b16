"""Whatever is in a source or a rule, it is read rightly or refused."""

import re

import numpy as np
import pyarrow as pa
import pytest
from fuzz_inputs import (
    NUMBER,
    PIECE,
    PRELUDE,
    SOURCE,
    assert_scores_follow_the_labels,
    joined,
    mangled,
    one_of,
    statements_in,
    template,
    use,
)
from hypothesis import given
from hypothesis import strategies as st

import dclk
from dclk_compiler.frontend.column_uses import column_uses
from dclk_compiler.rules import parse_rule
from dclk_grammar.source import normalise
from helpers import Outcomes, fuzzed

pytestmark = pytest.mark.filterwarnings("ignore::dclk.DclkWarning")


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


def test_rules_over_columns(tmp_path):
    path = tmp_path / "file"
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


def test_source_that_compiles_saves_and_runs(tmp_path):
    path = tmp_path / "file"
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
