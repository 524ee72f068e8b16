"""`for each` makes the statements that a plain Python loop would."""

import itertools
import random
from datetime import date
from fractions import Fraction

import numpy as np
import pyarrow as pa
import pytest

import dclk
from dclk_compiler import limits
from dclk_compiler.frontend import loops
from dclk_compiler.pipeline import compile_source
from helpers import refusal, seeds

K = 2
N = 24


def used(rows, labels):
    return {labels[row] for row in rows}


def parts(rows, labels):
    return [[row for row in rows if labels[row] == j] for j in range(K)]


def old(g, cells):
    return [row for row in g if cells["age"][row] is not None and cells["age"][row] >= 2]


def young(g, cells):
    return [row for row in g if cells["age"][row] is not None and cells["age"][row] < 2]


def load(rows, cells):
    return sum(Fraction(str(cells["load"][row])) for row in rows)


# Each body, with its sets in a group g, and whether it holds on those sets under some labels.
BODIES = {
    "Together(g)": (lambda g, _: [g], lambda labels, _, g: len(used(g, labels)) == 1),
    "span(2) g": (lambda g, _: [g], lambda *_: True),
    "Together({g where age >= 2}, 3)": (
        lambda g, cells: [old(g, cells), [3]],
        lambda labels, _, a, b: len(used(a + b, labels)) == 1,
    ),
    "In(g, 0) or Near(1)": (
        lambda g, _: [g, [1, 5]],
        lambda labels, _, g, pair: used(g, labels) == {0} or len(used(pair, labels)) == 1,
    ),
    'In({g where age >= 2}, "a") implies In({g, {0, 1}}, 1)': (
        lambda g, cells: [old(g, cells), [*g, 0, 1]],
        lambda labels, _, a, b: used(a, labels) != {1} or used(b, labels) == {1},
    ),
    "Apart({g where age >= 2}, {g where not age >= 2})": (
        lambda g, cells: [old(g, cells), young(g, cells)],
        lambda labels, _, a, b: not used(a, labels) & used(b, labels),
    ),
    "size(1) {{g where age >= 2}, {g where age < 2}} in 0": (
        lambda g, cells: [old(g, cells) + young(g, cells)],
        lambda labels, _, rows: len(parts(rows, labels)[0]) <= 1,
    ),
    "total(-0.1..0.3) load of g in 0": (
        lambda g, _: [g],
        lambda labels, cells, g: -1 <= 10 * load(parts(g, labels)[0], cells) <= 3,
    ),
    "total(0.3) load of {g, 2} in 0": (
        lambda g, _: [list({*g, 2})],
        lambda labels, cells, rows: 10 * load(parts(rows, labels)[0], cells) <= 3,
    ),
    "mean(0.1..) load of {g where age < 2} in 0": (
        lambda g, cells: [young(g, cells)],
        lambda labels, cells, g: 10 * load(own := parts(g, labels)[0], cells) >= len(own),
    ),
    "share(..50%) {where age >= 2} of g in 0": (
        lambda g, _: [g],
        lambda labels, cells, g: 2 * len(old(own := parts(g, labels)[0], cells)) <= len(own),
    ),
    "share(50%..) {g where age >= 2} of g in 0": (
        lambda g, _: [g],
        lambda labels, cells, g: 2 * len(old(own := parts(g, labels)[0], cells)) >= len(own),
    ),
    "share(..50%) g of {0..4} in 0": (
        lambda g, _: [[0, 1, 2, 3, 4], Subject(g)],
        lambda labels, _, rows, g: 2 * len(g & set(own := parts(rows, labels)[0])) <= len(own),
    ),
}


class Subject(set):
    """A set whose rows are no points of the statement."""


def groups_of(cells, keys, rows):
    groups = {}
    for row in sorted(rows):
        key = tuple(cells[name][row] for name in keys)
        if None not in key:
            groups.setdefault(key, []).append(row)
    return groups


@pytest.mark.parametrize("body", BODIES)
def test_loops_make_what_the_oracle_does(body):
    sets_of, holds = BODIES[body]
    made = 0
    for seed in seeds(4):
        rng = random.Random(seed)
        cells = {
            "home": rng.choices([None, *range(9)], k=N),
            "ward": rng.choices([None, "A", "B", "B"], k=N),
            "age": rng.choices([None, 0, 1, 2, 3], k=N),
            "load": rng.choices([-0.2, 0.1, 0.2, 0.2], k=N),
        }
        keys = ["home", "ward"][: 1 + seed % 2]
        rows = rng.sample(range(N), 20) if seed % 4 > 1 else range(N)
        within = f" in {{{', '.join(map(str, rows))}}}" * (len(rows) < N)
        text = f'names "a" = 1\ndef Near(a) = Together(a, 5)\nfor each g by {", ".join(keys)}'
        circuits = dclk.compile(f"{text}{within}: {body}", K, data=pa.table(cells), check=False)
        trials = [rng.choices(range(K), k=N) for _ in range(40)]
        expected = []
        for key, g in groups_of(cells, keys, rows).items():
            sets = sets_of(g, cells)
            points = sorted({row for own in sets if not isinstance(own, Subject) for row in own})
            every = itertools.product(range(K), repeat=len(points))
            labellings = (dict(zip(points, each, strict=True)) for each in every)
            if all(sets) and not all(holds(labels, cells, *sets) for labels in labellings):
                pairs = zip(keys, key, strict=True)
                label = ", ".join(f"{name} = {value!r}".replace("'", '"') for name, value in pairs)
                truths = [holds(labels, cells, *sets) for labels in trials]
                expected.append((f"{body} for {label}", points, truths))
        satisfied = np.array([circuits.satisfied(labels) for labels in trials]).T.tolist()
        statements = map(circuits.statement, range(len(circuits)))
        found = [(s.text, sorted(s.points), t) for s, t in zip(statements, satisfied, strict=True)]
        assert found == expected
        assert len(circuits.shapes) == len(set(circuits.shape_of))
        made += len(found)
    assert (made > 3) == (body != "span(2) g")


HOMES = pa.table({"home": [7, 8, 7, 9, 9, 9], "age": [70, 5, 30, 40, 41, 42]})


def test_a_loops_statements_have_its_name_line_and_scores(tmp_path):
    text = "Apart(0, 1)\nkin: for each g by home:\n  Together(g) weight 2 confidence 0.9\nIn(1, 0)"
    dclk.compile(text, 3, data=HOMES).save(tmp_path / "homes.dclkc")
    circuits = dclk.load(tmp_path / "homes.dclkc")
    assert circuits.lines.tolist() == [1, 2, 2, 4]
    last = circuits.statement(2)
    assert last.text == "kin: Together(g) weight 2 confidence 0.9 for home = 9"
    assert (last.name, last.points, last.weight, last.confidence) == ("kin", (3, 4, 5), 2, 0.9)


def test_the_variable_hides_a_group_but_not_from_a_def():
    text = "group g = {1}\ndef F(a) = Apart({a, g})\nfor each g by home in {0, 2}: In(g, 0) or F(5)"
    assert dclk.compile(text, 2, data=HOMES).statement(0).points == (0, 2, 5, 1)


@pytest.mark.parametrize(
    ("cells", "shown"),
    [
        ([1234567890123.0, 1234567890123.0, np.nan], "1234567890123"),
        ([0.0, -0.0, 0.5], "0"),
        ([True, True, None], "true"),
        (['a\n"b"', 'a\n"b"', "a"], r'"a \"b\""'),
        ([date(2024, 3, 1), date(2024, 3, 1), None], '"2024-03-01"'),
    ],
)
def test_a_statement_shows_its_key(cells, shown):
    table = pa.table({"a key": cells})
    circuits = dclk.compile("for each g by `a key`: Together(g)", 2, data=table)
    assert list(circuits.texts) == [f"Together(g) for `a key` = {shown}"]


def test_an_outline_keeps_the_groups_that_some_k_constrains():
    text = "clusters auto\nfor each g by home: span(2) g"
    outline = compile_source(text, "", 2, None, None, outline=True, data=HOMES)
    assert list(outline.texts) == ["span(2) g for home = 9"]
    assert len(dclk.compile(text, 2, data=HOMES)) == 0


@pytest.mark.parametrize(
    ("body", "value", "words"),
    [
        ("size(1..) {g where age > 60} in 0", 8, "demands rows"),
        ("total(1..) age of {g where age > 60} in 0", 8, "demands rows"),
        ("In({g where age > 60}, 0) and span(1..) {g where age > 20}", 8, "demands rows"),
        ("share(20%..) {g where age > 60} of g", 8, "is 0% over all 1 row"),
        ("size(1) g", 9, "2 clusters of at most 1 can take 2"),
        ("Apart({g, 1, 3})", 7, "can never hold with 2 clusters"),
        ("Apart(g, {1, 4})", 8, "overlap: row 1"),
    ],
)
def test_a_loop_has_one_error_which_names_the_first_value(body, value, words):
    report = refusal(dclk.compile, f"for each g by home: {body}", 2, data=HOMES)
    assert report.count("error") == 1
    assert f"error: for home = {value}, " in report
    assert words in report


def test_no_rows_are_demanded_under_or():
    text = "for each g by home: span(2..) {g where age > 20} or In(g, 0)"
    assert len(dclk.compile(text, 2, data=HOMES)) == 2


def test_groups_that_are_too_large_give_one_error():
    table = pa.table({"home": [0] * 30 + [1] * 31})
    report = refusal(dclk.compile, "for each g by home: Apart(g)", 100, data=table)
    assert report.count("error:") == 1
    assert "for home = 0, this statement is too large" in report


def test_python_works_once_for_each_pattern(monkeypatch):
    expansions = []
    expand = loops.expand_statement
    monkeypatch.setattr(loops, "expand_statement", lambda *a: expansions.append(a) or expand(*a))
    table = pa.table({"home": np.arange(90_000) // 3, "age": np.arange(90_000) % 2})
    text = "for each g by home: Apart({g where age == 0}, {g where age == 1})"
    circuits = dclk.compile(text, 2, data=table, check=False)
    assert (len(circuits), len(circuits.shapes), len(expansions)) == (30_000, 2, 3)


def test_the_limits_of_loops(monkeypatch):
    table = pa.table({"home": np.arange(50_000) // 2, "load": np.arange(50_000)})
    text = "for each g by home: total({}) load of g in 0"
    assert "25,000 groups that differ" in refusal(dclk.compile, text.format(0), 2, data=table)
    assert len(dclk.compile(text.format(99_990), 2, data=table)) == 2  # the others always hold
    keys = f"for each g by {'home, ' * 21}: Together(g)"
    assert "at most 20 columns" in refusal(dclk.compile, keys, 2, data=table)

    monkeypatch.setattr(limits, "MAX_FILE_NODES", 0)
    monkeypatch.setattr(limits, "MAX_FILE_POINTS", 0)
    line = "for each g by home: size(1) g\n"
    assert len(dclk.compile(line * 3, 2, data=table, check=False)) == 75_000
    assert "1,500,000 points in all" in refusal(dclk.compile, line * 99, 2, data=table)
