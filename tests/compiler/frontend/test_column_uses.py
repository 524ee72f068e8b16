"""Which columns a source reads, with its data and without."""

import pyarrow as pa
import pytest

import dclk
from dclk_compiler.frontend.column_uses import column_uses
from dclk_grammar.parser import LineParser
from helpers import refusal

TABLE = pa.table({name: [0, 1, 1, 0] for name in ("a", "b", "c", "d e")})


@pytest.mark.parametrize(
    ("text", "uses"),
    [
        ("Together(0, 1)  # where a > 0", []),
        ("Together({where a > 0 or b < `d e`})", ["a condition", "b condition", "d e condition"]),
        ("for each g by a, b in {where c = 1}: Together(g)", ["a key", "b key", "c condition"]),
        ("total(1) a of {where a > 0}\nmean(..0.6) `d e`", ["a summed", "d e summed"]),
        ("total(1) a\nfor each g by a: Together(g)", ["a summed", "a key"]),
        (
            "group x = {where a = 1}\ngroup y =\n{0,\nx}\nshare(..90%) y of {where b >= 0}",
            ["a share", "b condition"],
        ),
        (
            "group g = {where a = 1}\nfor each g by b: share(..90%) g of {0..3}",
            ["a condition", "b key"],
        ),
        ("def F(p) = In({p,\n1\nwhere a = 1}, 0)\nF(2)", ["a condition"]),
        ("Apart(0, 1) or\nTogether(\n{1, 2  # }\nwhere c = 1})", ["c condition"]),
        ("def total(p) = In(p, 0)\ntotal(1) weight 2", []),
    ],
)
def test_each_column_has_its_role(text, uses):
    assert [" ".join(use) for use in column_uses(text)] == uses
    assert dclk.compile(text, 2, data=TABLE, check=False).columns == column_uses(text)


def test_a_mistake_hides_no_other_line():
    assert column_uses('Apart(0, "\nTogether(0\ntotal(..1\nmean(..1) a\n}') == (("a", "summed"),)


def test_plain_lines_are_not_parsed(monkeypatch):
    lines = []
    read = LineParser.read
    monkeypatch.setattr(LineParser, "read", lambda *a: lines.append(a[1]) or read(*a))
    plain = 'q: not (Apart("total", {2,\n3})) weight 2  # where\ngroup g = {1..5, "a"}\n' * 100
    assert column_uses(f"{plain}total(1) a\n{plain}") == (("a", "summed"),)
    assert lines == ["total(1) a"]


def test_the_data_gives_the_points():
    assert dclk.compile("Together(all)", 2, data=TABLE).n_points == 4
    assert "declares 5 points, but the data has 4" in refusal(
        dclk.compile, "points 5", 2, data=TABLE
    )
    assert "4 rows, not 5 points" in refusal(dclk.compile, "", 2, 5, data=TABLE)
    assert "4 rows, not 2 ids" in refusal(dclk.compile, "", 2, ids=["a", "b"], data=TABLE)
