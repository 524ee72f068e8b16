"""What `compile`, `inspect` and `fit` say of a table's columns."""

import json
import shutil
from pathlib import Path

import pyarrow as pa
import pytest

import dclk
from helpers import STORED


@pytest.fixture(autouse=True)
def stored(tmp_path):
    shutil.copy(STORED / "version3.dclkc", tmp_path / "rules.dclkc")


def test_forms_names_columns_and_units(dclkc):
    text = " ".join(dclkc("inspect rules.dclkc")[1].split())
    for words in (
        "weighted sum, rounded total(..400) weight_kg of",
        'weighted sum total(0.3..2.5) load of {a, b, c, d, e, f} in "west"',
        "closed form, by set Apart({a, b}, {c, d}, {e})",
        'In(a, "east") names: "east" = 1, "west" = 0',
        'columns: "home" (grouped by), "load" (summed), "sex" (in a share)',
        "rounded, in the loss only: total of weight_kg to units of 0.02",
    ):
        assert words in text
    facts = json.loads(dclkc("inspect rules.dclkc --json")[1])
    assert facts["cluster_names"] == {"east": 1, "west": 0}
    assert facts["rule_columns"][0] == {"name": "home", "role": "key"}
    assert [shape["unit"] for shape in facts["shapes"]] == [0.02, *[None] * 6]
    assert "unit       0.02, in the loss only" in dclkc("inspect rules.dclkc --line 11")[1]


def test_a_line_of_for_each_lists_its_statements(dclkc):
    table = pa.table({"home": [row // 2 for row in range(60)]})
    dclk.compile("Apart(0, 9)\nfor each g by home: Together(g)", 3, data=table).save("loop.dclkc")
    text = dclkc("inspect loop.dclkc --line 2")[1]
    assert "the first of 30 on this line" in text
    assert text.endswith("20     2  Together(g) for home = 19\nand 10 more\n")
    facts = json.loads(dclkc("inspect loop.dclkc --line 2 --json")[1])
    assert (facts["statement"], facts["on_line"]) == (1, list(range(1, 31)))
    assert "on this line" not in dclkc("inspect loop.dclkc --line 1")[1]


def test_many_long_names_are_cut_short_and_stay_text(dclkc, tmp_path):
    names = ", ".join(json.dumps(f"<b>{j}\x1b" + "long" * 99) for j in range(40))
    (tmp_path / "named.dclk").write_text(f"clusters 40\nnames {names}\nApart(0, 1)")
    text = dclkc("compile named.dclk")[1]
    html = dclk.load("named.dclkc")._repr_html_()
    for shown in (text, html):
        assert "and 28 more" in shown
        assert (len(shown) < 3000, "\x1b" in shown) == (True, False)
    assert "&lt;b&gt;0 long" in html


def test_fit_says_how_each_column_was_used(dclkc):
    lines = [
        f"{5 * row},{row**2 or ''},{'ab'[row % 2]},2024-01-{row + 1:02},"
        f"{row} is far too late,n{row}"
        for row in range(12)
    ]
    Path("t.csv").write_text("\n".join(["id,kg,plan,opened,note,who", *lines]))
    fit = "fit t.csv --clusters 2 -o labels.csv"
    status, printed, errors = dclkc(fit)
    assert (status, errors) == (0, "")
    assert printed.splitlines()[1:8] == [
        "ids: 'id'",
        "numbers: 'kg'",
        "categories: 'plan' (2 values)",
        "dates: 'opened' (days)",
        "sentences: 'note' (tf-idf)",
        "empty cells: 1 in 'kg'",
        "left out: 'who'",
    ]
    facts = json.loads(dclkc(f"{fit} --method kmeans --json")[1])
    assert facts["columns"] == [{"name": "kg", "kind": "number", "detail": None, "empty": 1}]
    assert (facts["id_column"], facts["left_out"]) == ("id", ["plan", "opened", "note", "who"])
