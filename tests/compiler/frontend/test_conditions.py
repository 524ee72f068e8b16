"""`where` selects the rows that SQL would. The oracle is plain Python, cell by cell."""

import operator
import random
from datetime import UTC, date, datetime
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest

import dclk
from dclk_compiler import limits
from dclk_compiler.pipeline import compile_source
from helpers import Outcomes, refusal, seeds

OPERATORS = {
    **dict.fromkeys(("==", "="), operator.eq),
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
BIG = 2**53
DAYS = [datetime(2024, 2, 28), datetime(2024, 2, 29), datetime(1969, 12, 31)]
# For each family of columns that compare with each other: their types, and the cells they draw.
FAMILIES = {
    "numbers": {
        "small": (pa.int8(), [-128, -1, 0, 1, 2, 127]),
        "whole": (pa.int64(), [-(2**63), 0, 1, BIG, BIG + 1, 2**63 - 1]),
        "unsigned": (pa.uint64(), [0, 2, BIG + 1, 2**63, 2**64 - 1]),
        "real": (pa.float64(), [-0.0, 0.1, 1.0, 1.5, float(BIG), 2.0**63, np.inf, np.nan]),
        "single": (pa.float32(), [0.1, 1.5, 2.0, np.nan]),
    },
    "texts": {
        "where": (pa.string(), ["a", "A", "", "é", 'q"#', "10", "9"]),
        "`home``s #1`": (pa.dictionary(pa.int8(), pa.string()), ["a", "b", "é"]),
    },
    "truths": {"is": (pa.bool_(), [True, False]), "`size`": (pa.bool_(), [True, False])},
    "dates": {
        "day": (pa.date32(), DAYS),
        "moment": (pa.timestamp("ns"), [*DAYS, datetime(2024, 2, 28, 14, 30, 0, 500)]),
    },
}
NUMBERS = f"0 -0 1 2 -1 0.1 1.5 1e0 127.5 {BIG} {BIG + 1} {2**63} {2**64 - 1} {-(2**70)} {10**330}"
LITERALS = {
    "numbers": {
        text: int(text) if text.lstrip("-").isdigit() else float(text) for text in NUMBERS.split()
    },
    "texts": {'"a"': "a", '"B"': "B", '""': "", r'"\u00e9"': "é", r'"q\"#"': 'q"#', '"10"': "10"},
    "truths": {"true": True, "FALSE": False},
    "dates": {
        f'"{text}"': datetime.fromisoformat(text)
        for text in ("2024-02-28", "2024-02-29", "2024-02-28 14:30:00.0005", "9999-01-01T00:00")
    },
}


def random_table(rng, n_rows):
    """The table, in two chunks, and its cells by the name that a rule writes."""
    cells = {}
    columns = {}
    for family in FAMILIES.values():
        for name, (kind, values) in family.items():
            drawn = [rng.choice([*values, None]) for _ in range(n_rows)]
            cells[name] = [None if each != each else each for each in drawn]
            parts = [pa.array(part, kind) for part in (drawn[:5], drawn[5:])]
            columns[name.strip("`").replace("``", "`")] = pa.chunked_array(parts)
    return pa.table(columns), cells


def negate(truth):
    return None if truth is None else not truth


def random_test(rng, cells):
    family = rng.choice(list(FAMILIES))
    name, other = rng.choices(list(FAMILIES[family]), k=2)
    own = cells[name]
    literals = rng.sample(list(LITERALS[family].items()), 2)
    text, value = literals[0]
    sign, compare = rng.choice(list(OPERATORS.items()))
    negation = rng.choice(["", "not "])
    listed = ", ".join(text for text, _ in literals)
    is_listed = [None if x is None else any(x == each for _, each in literals) for x in own]
    pairs = zip(own, cells[other], strict=True)
    forms = {
        f"{name} {sign} {text}": [None if x is None else compare(x, value) for x in own],
        f"{text}{sign}{name}": [None if x is None else compare(value, x) for x in own],
        f"{name} {sign} {other}": [None if None in pair else compare(*pair) for pair in pairs],
        f"{name} {negation}in {{{listed}}}": list(map(negate, is_listed))
        if negation
        else is_listed,
        f"{name} is {negation}missing": [(x is None) != bool(negation) for x in own],
    }
    return rng.choice(list(forms.items()))


def random_condition(rng, cells, depth):
    """Its text, and for each row True, False or None."""
    word = rng.choice(["not", "and", "or", ""]) if depth else ""
    if not word:
        return random_test(rng, cells)
    text, truths = random_condition(rng, cells, depth - 1)
    if word == "not":
        return f"not ({text})", list(map(negate, truths))
    other, others = random_condition(rng, cells, depth - 1)
    deciding = word == "or"
    joined = [
        deciding if deciding in pair else None if None in pair else not deciding
        for pair in zip(truths, others, strict=True)
    ]
    return f"({text}) {word} ({other})", joined


def selected(selection, table):
    """The rows of a set, in its order."""
    circuits = compile_source(f"size(0) {selection} in 0", "", 2, None, None, data=table)
    return list(circuits.statement(0).points)


@pytest.mark.filterwarnings("ignore:.*no cell of")
def test_conditions_select_as_the_oracle_does():
    outcomes = Outcomes()
    for seed in seeds(12):
        rng = random.Random(seed)
        table, cells = random_table(rng, 30)
        for _ in range(50):
            text, truths = random_condition(rng, cells, rng.choice([0, 0, 1, 3]))
            members = rng.sample(range(30), rng.choice([0, 12]))
            expected = [row for row in members or range(30) if truths[row]]
            selection = f"{{{', '.join(map(str, members))} where {text}}}"
            assert outcomes.attempt(selected, selection, table) == (expected or None), selection
    outcomes.assert_both(least_accepted=0.6)


def test_not_binds_tightest_and_or_loosest():
    table = pa.table({"a": [0, 0, 1, 1], "b": [0, 1, 0, 1]})
    assert selected("{where not a == 1 and b == 1 or a > b}", table) == [1, 2]
    assert selected("{3, 0..1, {2 where a = 1}, where\nb == 0 or\n  a == 1}", table) == [3, 0, 2]


@pytest.mark.parametrize(
    ("cells", "condition"),
    [
        (pa.array(["a", "b"], pa.string_view()), 'x == "b"'),
        (pa.array([7, 8]).dictionary_encode(), "x > 7"),
        (pa.array([np.nan, 1.0]).dictionary_encode(), "x is not missing"),
        (pa.array(np.array([0.2, 0.1], np.float16)), "x == 0.1"),
        (pa.array([Decimal("0.20"), Decimal("0.10")]), "x == 0.1"),
        (pa.array([Decimal(BIG), Decimal(BIG + 1)]), f"x == {BIG + 1}"),
        (pa.array([date(1, 1, 1), date(2024, 1, 2)], pa.date64()), 'x == "2024-01-02"'),
        (pa.array([0, 1], pa.timestamp("ns")), 'x == "1970-01-01T00:00:00.000000001"'),
        (pa.array([[1], None]), "x is missing"),
    ],
)
def test_other_types_of_column(cells, condition):
    assert selected(f"{{where {condition}}}", pa.table({"x": cells})) == [1]


def test_a_time_without_a_zone_is_read_in_the_columns_own():
    times = [datetime(2024, 1, 1, hour, tzinfo=UTC) for hour in (10, 12)]
    table = pa.table({"t": pa.array(times, pa.timestamp("s", "+02:00"))})
    assert selected('{where t == "2024-01-01 12:00"}', table) == [0]
    assert selected('{where t == "2024-01-01 12:00Z"}', table) == [1]
    assert selected('{where t in {"2024-01-01 12:00Z", "2024-01-01 12:00"}}', table) == [0, 1]


def test_a_column_of_missing_cells_has_no_type():
    table = pa.table({"x": [None, None], "y": [1, 2]})
    assert selected('{where x == "a" or not x > 1 or x == y or y == 2}', table) == [1]


def test_a_def_selects_among_its_arguments():
    text = "def Old(a, b) = size(0) {a, b where age > 60} in 0\nOld(0, 1)\nOld(2, 0)\nOld(1, 2)"
    circuits = dclk.compile(text, 2, data=pa.table({"age": [10, 70, 80]}))
    assert [circuits.statement(index).points for index in range(3)] == [(1,), (2,), (1, 2)]


def test_a_hash_in_backticks_opens_no_comment(tmp_path):
    path = tmp_path / "rules.dclk"
    path.write_bytes("In({where `# été` > 1}, 0)  # é".encode("cp1252"))
    circuits = dclk.compile_file(path, 2, data=pa.table({"# été": [1, 2]}))
    assert circuits.statement(0).text == "In({where `# été` > 1}, 0)"


def test_selected_rows_are_not_mistaken_for_ids():
    table = pa.table({"x": [0, 1, 1]})
    dclk.compile("Together({where x == 1})", 2, ids=[1, 2, 3], data=table)
    with pytest.warns(dclk.DclkWarning, match="but the id 1 is row 0"):
        dclk.compile("Together({1, 2 where x == 1})", 2, ids=[1, 2, 3], data=table)


def test_the_limits_of_conditions(monkeypatch):
    table = pa.table({"x": [0, 1, 1]})
    assert selected(f"{{where {'not ' * 98}x == 1}}", table) == [1, 2]
    assert "nested more than 100" in refusal(selected, f"{{where {'not ' * 5000}x == 1}}", table)
    assert "too many digits" in refusal(selected, "{where x < 1e999999999}", table)
    monkeypatch.setattr(limits, "MAX_TESTED_CELLS", 30)
    chain = " or ".join(["x == 1"] * 1010)
    assert "limit of 1,010 parts" in refusal(selected, f"{{where {chain}}}", table)


TOWNS = {"town": ["Lyon", "Nice", "Nice", "Pau"], "ward": ["Ward 1", "Ward 1", "Ward 2", "Ward 2"]}


@pytest.mark.parametrize(
    "condition",
    ['town in {"Nice", "Lyons"}', 'town != "lyon"', 'town == "Nice" or town == "Lion"'],
)
def test_a_misspelt_text_is_noticed_where_rows_are_still_selected(condition):
    with pytest.warns(dclk.DclkWarning, match='(?s)no cell of `town` is .*did you mean "Lyon"'):
        dclk.compile(f"Together({{where {condition}}})", 2, data=TOWNS)


@pytest.mark.parametrize(
    "condition",
    ['town in {"Nice", "Brest"}', 'town in {"Lyon", "Lyons", "Pau"}', 'ward != "Ward 3"'],
)
def test_a_text_that_is_merely_absent_is_no_slip(condition):
    assert len(dclk.compile(f"Together({{where {condition}}})", 2, data=TOWNS)) == 1


@pytest.mark.parametrize(
    ("cells", "test", "words"),
    [
        (["008", "007"], "== 7", 'for the text, write "007"'),
        (["yes", "no"], "== true", 'in double quotes, such as "yes"'),
        (["15 kg", "9 kg"], "> 10", "row 0 has `15 kg`, which is no number"),
    ],
)
def test_the_fix_for_a_clash_quotes_a_cell(cells, test, words):
    assert words in refusal(dclk.compile, f"Together({{where x {test}}})", 2, data={"x": cells})
