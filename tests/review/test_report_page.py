"""The report as a page."""

import re
from html.parser import HTMLParser

import numpy as np
import pytest
from sklearn.datasets import make_blobs
from sklearn.neighbors import NearestNeighbors

import dclk
from dclk.core.layout import Column, Layout
from dclk.data.reading import Data
from dclk.review.report import page, scatter_map
from dclk.review.report.findings import examine
from helpers import quick, refusal

MARKUP = "</title></svg><script>alert(1)</script><img src=x onerror='a'>{{7*7}}&amp;"
X, _ = make_blobs([15] * 3, centers=[(0, 0), (12, 0), (0, 12)], shuffle=False, random_state=0)


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(path.read_text("utf-8"))
        self.text = " ".join(self.text.split())

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        if self.lasttag not in ("script", "style"):
            self.text += data

    def all(self, tag, kind=""):
        return [a for name, a in self.tags if name == tag and kind in a.get("class", "")]


def written(model, data, folder, **options):
    model.report(data, folder / "page.html", **options)
    return Page(folder / "page.html")


@pytest.fixture(scope="module")
def marked_up(tmp_path_factory):
    """A page whose ids, columns, statements, file name and title all hold markup."""
    folder = tmp_path_factory.mktemp("report")
    ids = [f"</title><img src=x onerror='{row}'>&lt;" for row in range(45)]
    ids[41] = "\0\ud800\u202e" + "long" * 1000
    lines = [f'Together("{ids[a]}", "{ids[a + 1]}")' for a in (0, 2, 15, 17, 30, 32)]
    lines += [f'Apart("{ids[40]}", 41) confidence 0.6', f'Together("{ids[5]}", 20)']
    (rules := folder / "a&b'{{7}}.dclk").write_text("\n".join(lines), "utf-8")
    table = Data(X, ids, Layout(columns=(Column("<img src=y>"), Column("b"))))
    model = quick("linear", enforce=True).fit(table, constraints=rules)
    model.report(table, folder / "page.html", title=MARKUP)
    return model, folder / "page.html"


def test_users_text_stays_text(marked_up):
    model, path = marked_up
    found = Page(path)
    assert not found.all("img")
    assert [script.get("type") for script in found.all("script")] == ["application/json", None]
    assert not [name for _, given in found.tags for name in given if name.startswith("on")]
    for text in (MARKUP, model.ids_[0], "a&b'{{7}}.dclk:7", f'Together("{model.ids_[5]}", 20)'):
        assert text in found.text
    assert "Clustered on 2 columns <img src=y> b" in found.text
    assert "\ufffd\ufffd\ufffdlong" in found.text
    assert "long" * 20 not in found.text


def test_the_page_is_whole_and_needs_nothing_else(marked_up):
    found = Page(marked_up[1])
    policy = next(meta["content"] for meta in found.all("meta") if "http-equiv" in meta)
    assert policy.startswith("default-src 'none'; style-src 'sha256-")
    assert "unsafe" not in policy
    anchors = [given["id"] for _, given in found.tags if "id" in given]
    assert len(anchors) == len(set(anchors))
    links = {given["href"] for _, given in found.tags if "href" in given}
    assert links <= {f"#{anchor}" for anchor in anchors}
    assert [line["id"] for line in found.all("a", "violated")] == ["line-6"]
    assert [line["id"] for line in found.all("a", "doubted")] == ["line-7"]
    assert len(found.all("use")) == 45
    assert len(found.all("polyline")) == 2
    for words in ("7 of 8 statements, enforced", "Cannot-link, soft", "doubts 2 statements"):
        assert words in found.text
    assert "A sample" not in found.text


def test_the_same_fit_gives_the_same_bytes(make, tmp_path):
    pages = tmp_path / "a.html", tmp_path / "b.html"
    for path in pages:
        make().fit(X[::2], must_link=[(0, 1)]).report(X[::2], path)
    assert pages[0].read_bytes() == pages[1].read_bytes()
    assert Page(pages[0]).all("polyline")


@pytest.mark.parametrize(("rows", "k"), [(2, 1), (2, 2), (15, 1), (15, 3), (15, 15)])
@pytest.mark.filterwarnings("error::RuntimeWarning", "ignore:only . ", "ignore:only .. ")
def test_few_rows_and_no_statements(rows, k, tmp_path):
    data = X[::3][:rows]
    model = quick("linear", k).fit(data)
    found = written(model, data, tmp_path)
    assert ("Least certain rows" in found.text) == (model.probabilities_.min() < 0.95)
    assert len(found.all("use")) == rows
    assert "statement" not in found.text
    assert not re.search(r"\bnan\b", (tmp_path / "page.html").read_text("utf-8"))


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_worries_are_named(tmp_path):
    data = np.repeat([[0.0, 1], [5, 0]], 10, axis=0)
    with pytest.warns(dclk.DclkWarning):
        model = quick("linear").fit(data, must_link=[(0, 1)], cannot_link=[(0, 1)])
    text = written(model, data, tmp_path).text
    assert f"Cluster {({0, 1, 2} - set(model.labels_)).pop()} is empty" in text
    assert "The labels violate 1 hard statement. They were not enforced." in text
    assert "these 2 hard statements cannot all hold" in text


@pytest.mark.filterwarnings("ignore:only 3. of")
def test_a_sampled_map_of_many_clusters_is_legible(tmp_path, monkeypatch):
    monkeypatch.setattr(scatter_map, "_MAP_ROWS", 200)
    monkeypatch.setattr(scatter_map, "_MOST_NUMBERS", 35)
    monkeypatch.setattr(page, "_MOST_CLUSTERS", 35)
    data, classes = make_blobs(1200, 20, centers=40, random_state=0)
    circuits = dclk.simulate.pairs(classes, 100, flipped=0.1, random_state=0)
    model = quick("scan", 40, n_heads=1).fit(data, constraints=circuits)
    found = written(model, data, tmp_path)
    marks = re.findall(
        r'x="(\S+)" y="(\S+)" data-point="(\d+)', (tmp_path / "page.html").read_text("utf-8")
    )
    points, rows = np.array(marks, float)[:, :2], np.array(marks, float)[:, 2].astype(int)
    assert f"A sample of {len(rows)} of the 1,200 rows" in found.text
    assert "the 35 largest of 40" in found.text
    findings = examine(model, data)
    named = {row.row for doubt in findings.doubts.narrow for row in doubt.rows}
    assert named | {row.row for row in findings.uncertain} <= set(rows)
    nearest = NearestNeighbors(n_neighbors=1).fit(points).kneighbors()[1][:, 0]
    assert np.mean(model.labels_[rows] == model.labels_[rows[nearest]]) > 0.9
    numbers = [re.findall(r"[\d.]+", a["transform"]) for a in found.all("a", "number")]
    gaps = NearestNeighbors(n_neighbors=1).fit(np.array(numbers, float)).kneighbors()[0]
    assert (len(numbers), gaps.min() > 22) == (35, True)


def test_wrong_arguments(marked_up, tmp_path):
    report = marked_up[0].report
    assert "its folder does not exist" in refusal(report, X, tmp_path / "no" / "page.html")
    assert "command must be text" in refusal(report, X, tmp_path / "page.html", command=["ls"])
    assert "title must be text, not 7" in refusal(report, X, tmp_path / "page.html", title=7)


def test_the_link_to_the_unsure_rows_shows_the_rows_that_it_counts(tmp_path):
    """The model is sure of a row that enforcement moved, but for another cluster."""
    pins = "\n".join(f"Together({row}, {row + 15}) weight 1e-6" for row in (0, 1, 2))
    model = quick("linear", enforce=True).fit(X, constraints=dclk.compile(pins, 3))
    unsure = np.flatnonzero(model.probabilities_ < 0.5)
    model.report(X, tmp_path / "page.html")
    text = (tmp_path / "page.html").read_text("utf-8")
    assert '<a href="#uncertain">3 rows</a>' in text
    section = text.partition('id="uncertain"')[2].partition("</section>")[0]
    assert sorted(map(int, re.findall(r"row (\d+)", section))) == unsure.tolist()
    assert all(f"x0 {X[row, 0]:.10g} · x1" in section for row in unsure)


def test_the_least_believable_statements_name_their_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "ann.dclk").write_text("Together(0, 20) confidence 0.6")
    (tmp_path / "bo.dclk").write_text("Together(1, 40) confidence 0.6")
    model = quick("linear").fit(X, constraints=["ann.dclk", "bo.dclk"])
    model.report(X, "page.html")
    text = (tmp_path / "page.html").read_text("utf-8")
    card = text.partition("Least believable statements")[2].partition("</section>")[0]
    assert sorted(re.findall(r'(\w+\.dclk)<span class="line">:1<', card)) == ["ann.dclk", "bo.dclk"]


def test_a_refit_shows_its_changes_and_doubts_no_correction(tmp_path):
    first = quick("linear").fit(X)
    a, b, _ = first.labels_[::15].tolist()
    edits = dclk.Edits(first).move([0], to=b).lock(b).answer(1, 31, same=True)
    edits.refit(X).save(tmp_path / "second.dclkm")
    second = dclk.load_model(tmp_path / "second.dclkm")
    found = examine(second, X)
    assert [doubt.text for doubt in found.doubts.narrow] == ["answer: Together(1, 31)"]
    assert (found.doubts.wide, found.misplaced.listed) == ((), ())
    text = written(second, X, tmp_path).text
    assert f"This refit moved {len(second.changes_)} rows" in text
    assert re.search(f"row 0 ?x0 .*? ?cluster {a}{b} .*? ?moved by edits.dclk", text)
    assert 'dclk.Edits.load(model, "edits2.dclk")' in text
