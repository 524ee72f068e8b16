"""Lines that skip the parser give just what the parser would have given."""

import random
import re
import warnings

import pyarrow as pa
import pytest

import dclk
from dclk_compiler import limits
from dclk_compiler.frontend.columns.conditions import Selector
from dclk_compiler.frontend.diagnostic_log import Report
from dclk_compiler.frontend.resolve import resolve
from dclk_compiler.frontend.scope import Scope
from dclk_compiler.frontend.templates import line_templates
from dclk_grammar import parser
from helpers import saved_bytes, seeds

IDS = ["a", "7", "b  c", "#1", 'q"', "%s", "é", "x: 2", "9\\", "(", "", "k"]
PREAMBLE = (
    "group g = {1, 2}\ndef F(a, b) = Apart(b, a) or In(a, 0)\ndef Near(a) = Together(a, 3)\n"
    "def First(a, b) = In(a, 1)\n"
)
ON_COLUMNS = (
    'names "a" = 2, "k" = 0\ngroup few = {where x == 1}\n'
    "def Low(a) = In({a, 0 where x == 0}, 1)\ndef total(a, b) = Apart(a, b)\n"
)
DATA = pa.table({"x": [0, 1, 2] * 4, "#1": list("aabb") * 3})
# P is a point, S a list of them, C a cluster or a bound, L a cluster's name,
# W a weight, Q a confidence, N a name and K a comment.
FORMULAS = [
    *("Together(P, P)", "apart( P,P , P,)", "Triplet(P, P, P)", "F(P, P)", "Near(P)"),
    *("Together({C .. 4, P})", "In({0.. C, P}, 1)"),
    *("First(P, P)", "Together(P, g)", "Apart({P, 4..5})", "In(P, C)", "In({P, P}, {C, C})"),
    *("span(C) {P, P, P, P}", "size(C) {P, P, P} in C", "span(1..C) g", "In(all, C) or F(P, P)"),
    *("Together(P, P) and not Apart(P, P) implies\tApart(P, P)", "Together(\nP, P\n)"),
    *("Apart({P, P}, {P})", "Apart(g, P, {P, 9..10})", "In(P, L)", "In({P, P}, {L, C})"),
    *("size(C) {P, P, P} in L", "share(..50%) {P, P} of {P, P, P, P}", "total(C) x of {P, P}"),
    *("In({P, P, 0 where x <= C}, C)", 'Together({P, 0, 1 where `#1` != "b"}, P)', "Low(P)"),
    *("Together(P, few)", "for each h by x in {P, P, P}: In(h, C)", "total(P, P)"),
    *("F(P, P) or\nTogether(P, P)", "Together({P..P})", "Later(P)"),
]
LISTS = [
    *("Together(S)", "Apart( S,)", "apart({S})", "In({S}, C)", "In({S}, {C, L})", "span(2..) {S}"),
    *("span(C) {S}", "size(C) {S}", "size(1..) {S} in C", "Together({S}, g)", "not Apart(S)"),
]
OPENINGS = ["", "", "", "N: ", " N :", "\t", "\u00a0", "N:\n"]
ENDINGS = ["", "", "", " weight W", " confidence Q weight W", " #K", "confidence Q\t#K", "  "]
OTHER_LINES = ["", "  #K", "def Later(a) = In(a, C)", "group N = {P}", "points 12", "not", "(", ")"]
GOOD = {
    "P": [*map(str, range(12)), "007", "-0", '"a"', '"7"', '"b  c"', '"#1"', r'"q\""', '"%s"'],
    "C": ["0", "1", "2", "01"],
    "L": ['"a"', '"k"', r'"\u0061"'],
    "W": ["2", "0.25", "1e-3", "3E+2", ".5", "4.", "1.e1", "9" * 30],
    "Q": ["1", "0.9", "0.75", "8e-1", ".6", "1.0"],
    "N": ["c1", "c22", "_", "index", "é1", "Info", "each_1"],
    "K": ["", " 12", ' "', " a: b", "# 100%", " \ufffd"],
}
GOOD["P"] += [r'"\u00e9"', '"é"', '"x: 2"', r'"9\\"', '"("', '""']
BAD = {
    "P": ["12", "-1", "1.5", "1e1", "0" * 19, "9" * 18, '"z"', r'"\q"', '"\ufffd"', '"a', "1_0"],
    "C": ["3", "-1", "1.0", '"a"', "\u0661"],
    "L": ['"7"', "a", '""'],
    "W": ["0", "-2", "1e999", "1e-999", "1.5.2", '"a"', "2x", "1..2", "+1"],
    "Q": ["0.5", "80", "1.01", "0"],
    "N": ["in", "ALL", "True", "xor", "2b", "\u017fpan", "a b"],
    "K": ["\n)"],
}


def random_source(rng, faults, formulas=None):
    """A few patterns, each filled in many times. `faults` is the chance of one at each choice."""
    formulas = formulas or (FORMULAS if faults else FORMULAS[:-2])
    patterns = [rng.choice(OPENINGS) + f + rng.choice(ENDINGS) for f in rng.sample(formulas, 2)]
    points = rng.choice([GOOD["P"][:12], GOOD["P"][2:6], GOOD["P"][14:], GOOD["P"]])
    good = GOOD | {"P": points}

    def literal(found):
        return rng.choice((BAD if rng.random() < faults else good)[found[0]])

    def points_list(_):
        return rng.choice([", ", ", ", ","]).join("P" * rng.randint(1, 5))

    lines = []
    for _ in range(60):
        others = OTHER_LINES if rng.random() < 10 * faults else OTHER_LINES[:2]
        line = rng.choice(others if rng.random() < 0.1 else patterns)
        line = re.sub(r"\bS\b", points_list, line)
        line = re.sub(r"\b[PCLWQNK]\b", literal, line)
        if rng.random() < faults:
            at = rng.randint(0, len(line))
            line = line[:at] + rng.choice('(){},:="#.- 1e') + line[at + rng.randint(0, 1) :]
        lines.append(line)
    return PREAMBLE + ON_COLUMNS + "\n".join(lines)


def resolved(text, ids, max_nodes):
    scope = Scope(3, len(IDS), ids, max_nodes, text, Selector(DATA))
    report = Report(text, "")
    statements = resolve(text, scope, report, False)
    columns = {name: list(column) for name, column in statements.fields().items()}
    extents = list(map(statements.extent, range(len(columns["lines"]))))
    spent = scope.nodes, scope.points
    return list(statements.shapes), columns, extents, spent, report.errors, report.stopped_early


def compiled(text, folder):
    with warnings.catch_warnings(record=True, action="always") as caught:
        try:
            result = saved_bytes(dclk.compile(text, 3, ids=IDS, data=DATA), folder)
        except dclk.DclkError as error:
            result = str(error)
    return result, [str(warning.message) for warning in caught]


@pytest.fixture
def parsed(monkeypatch):
    """The lines that reach the parser."""
    lines, read = [], parser.LineParser.read

    def counting(self, line, *place):
        lines.append(line)
        return read(self, line, *place)

    monkeypatch.setattr(parser.LineParser, "read", counting)
    return lines


def in_full(monkeypatch, work, *arguments):
    with monkeypatch.context() as patch:
        patch.setattr(line_templates, "MAX_LINE", -1)
        return work(*arguments)


@pytest.mark.parametrize(("faults", "formulas"), [(0, None), (0.03, None), (0.01, LISTS)])
def test_both_paths_resolve_alike(faults, formulas, monkeypatch, parsed):
    monkeypatch.setattr(parser, "_BLOCK", 300)
    skipped = 0
    for seed in seeds(35):
        rng = random.Random(seed)
        text = random_source(rng, faults, formulas)
        ids = None if faults and seed % 7 == 0 else {name: row for row, name in enumerate(IDS)}
        max_nodes = rng.randrange(400) if faults and seed % 5 == 0 else 10**6
        monkeypatch.setattr(limits, "MAX_FILE_POINTS", 150 if seed % 11 == 0 else 10**6)
        monkeypatch.setattr(limits, "MAX_ERRORS", 3 if seed % 13 == 0 else 100)
        monkeypatch.setattr(line_templates, "_MAX_KEPT", 600 if seed % 6 == 0 else 10**6)
        parsed.clear()
        expected = in_full(monkeypatch, resolved, text, ids, max_nodes)
        skipped += len(parsed)
        parsed.clear()
        assert resolved(text, ids, max_nodes) == expected, text
        skipped -= len(parsed)
    assert skipped > 400


@pytest.mark.parametrize("faults", [0, 0.03])
def test_both_paths_give_the_same_bytes_and_messages(faults, monkeypatch, tmp_path):
    kinds = set()
    for seed in seeds(2):
        text = random_source(random.Random(seed), faults)
        found = compiled(text, tmp_path)
        assert found == in_full(monkeypatch, compiled, text, tmp_path), text
        kinds.add(type(found[0]))
    assert (str if faults else bytes) in kinds


@pytest.mark.parametrize(
    "pattern",
    [
        "Together({0}, {1})",
        "Triplet({0}, {1}, {0}) weight 0.{1}",
        '  pair{0}: Apart("n{0}", {1})  confidence 0.9{0} # from "row {1}"\n',
        "F({0}, {1}) or not span(2) {{g, {1}, 5..7}} or In({0}, 2)",
    ],
)
def test_a_generated_file_is_parsed_once_for_each_skeleton(pattern, parsed, monkeypatch, tmp_path):
    text = PREAMBLE + "\n".join(pattern.format(i, i + 1) for i in range(10, 210))

    def saved():
        return saved_bytes(dclk.compile(text, 3, ids=[f"n{i}" for i in range(300)]), tmp_path)

    quick = saved()
    assert len(parsed) <= PREAMBLE.count("\n") + 2
    assert quick == in_full(monkeypatch, saved)


@pytest.mark.parametrize(
    "pattern",
    [
        "Together({})",
        " home:  In({{{}}}, {{0, 2}})\tweight 2 confidence 0.9 # 100%",
        "span(2..) {{{}}}",
        "size(1..) {{{},}} in 1",
    ],
)
def test_lists_of_many_lengths_are_parsed_once(pattern, parsed, monkeypatch):
    lengths = [5, 2, 40, 3, 2, 17]
    text = "\n".join(pattern.format(", ".join(map(str, range(n, 2 * n)))) for n in lengths)

    def read():
        scope, report = Scope(3, None, None, 10**6, text), Report(text, "")
        statements = resolve(text, scope, report, False)
        columns = {name: list(column) for name, column in statements.fields().items()}
        return list(statements.shapes), columns, scope.nodes, scope.points, report.errors

    quick = read()
    assert (len(parsed), len(quick[0])) == (1, 5)
    assert quick == in_full(monkeypatch, read)
