"""Circuits shown in a notebook and as a graph."""

from html.parser import HTMLParser
from pathlib import Path

import numpy as np

import dclk

IDS = ["<script>alert(1)</script>", '"]; x [label=<b>&amp;', "c"]


class Page(HTMLParser):
    def __init__(self, circuits):
        super().__init__()
        self.tags, self.texts = set(), []
        self.feed(circuits._repr_html_())

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)

    def handle_data(self, data):
        self.texts.append(data)


def test_the_summary_counts_by_shape():
    text = "Together(0, 1)\nApart(1, 2) confidence 0.8\nApart(4, 2)\nApart(0, 4)"
    texts = Page(dclk.compile(text, 3, 9, joint=True)).texts
    assert texts[1] == ": 4 statements in 2 shapes; 3 clusters; 4 points of 9 constrained"
    assert texts[7:12] == ["Apart(a, b)", "3", "1", "2", "Apart(1, 2) confidence 0.8"]
    assert "scored jointly" in texts[-1]
    assert "table" not in Page(dclk.compile("", 2)).tags


def test_ids_and_file_names_stay_text(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    dclk.from_pairs([IDS[:2]], None, 2, ids=IDS).save("&lt;.dclkc")
    page = Page(dclk.load("&lt;.dclkc"))
    assert page.tags == {"div", "p", "b", "table", "thead", "tbody", "tr", "th", "td", "code"}
    assert f'Together("{IDS[0]}", "\\{IDS[1]}")' in page.texts
    assert page.texts[-1] == "from &lt;.dclkc"


def test_the_summary_is_small_whatever_the_circuits():
    many = dclk.from_pairs(np.arange(2_000_000).reshape(-1, 2), None, 12)
    shapes = dclk.compile("\n".join(f"{'long' * 999}: In({j}, {j})" for j in range(12)), 12)
    html = (many + shapes)._repr_html_()
    assert len(html) < 5000
    assert "1,000,000" in html
    assert "and 5 rarer shapes" in html


def test_no_id_or_name_reaches_a_graph(dclkc):
    dclk.Rule("secret: Apart(a, b)").circuits([IDS[:2]], 3, ids=IDS).save("named.dclkc")
    dclk.compile("Apart(0, 1)", 3).save("plain.dclkc")
    for name in ("named", "plain"):
        assert dclkc(f"inspect {name}.dclkc --dot {name}.dot")[0] == 0
    graph = Path("named.dot").read_text("utf-8")
    assert "digraph" in graph
    assert graph == Path("plain.dot").read_text("utf-8")
