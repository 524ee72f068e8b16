"""The examples, and the snippets, transcripts and links of the manual."""

import re
import runpy
import shutil
import sys
from pathlib import Path

import pandas as pd
import pytest

import dclk
from dclk_grammar import syntax
from dclk_grammar.parser import parse

ROOT = Path(__file__).parent.parent
DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(DOCS.rglob("*.md"))]


def blocks(page, languages):
    """Each block's language and text, in the page's order."""
    return re.findall(
        rf"^```({languages})\n(.*?)^```", page.read_text("utf-8"), re.MULTILINE | re.DOTALL
    )


def test_the_tour_compiles():
    assert len(dclk.compile_file(ROOT / "examples" / "tour.dclk")) == 15


def test_the_training_script_clusters_irises(tmp_path, monkeypatch, capsys):
    dclk.compile_file(ROOT / "examples" / "iris.dclk").save(tmp_path / "iris.dclkc")
    monkeypatch.setattr(sys, "argv", ["", str(tmp_path / "iris.dclkc")])
    runpy.run_path(str(ROOT / "examples" / "own_training_loop.py"))
    held, total, right = map(int, re.findall(r"\d+", capsys.readouterr().out))
    assert held >= total - 1  # training makes a statement likely, not certain
    assert right >= 85


def test_partial_labels_steer_the_wines(dclkc, capsys):
    found = runpy.run_path(str(ROOT / "examples" / "partial_labels.py"))
    assert int(capsys.readouterr().out.split("%")[0]) >= 93
    assert found["model"].circuits_.satisfied(found["model"].labels_).all()
    for line in re.findall(r"dclkc (.*)", found["__doc__"].replace("\\\n", "")):
        assert dclkc(line)[::2] == (0, "")
    written = [line.split(",")[1] for line in Path("labels.csv").read_text().splitlines()[1:]]
    assert written == list(map(str, found["model"].labels_))


def test_the_cohorts_keep_their_bounds(capsys):
    found = runpy.run_path(str(ROOT / "examples" / "group_bounds.py"))
    kept = [found["bounds"].satisfied(labels).all() for labels in found["results"].values()]
    assert kept == [False, True, True]
    free, decoded, trained = map(int, re.findall(r"(\d+)%", capsys.readouterr().out))
    assert decoded < free + 5
    assert trained < 75  # random cohorts have 99


def test_both_tools_keep_the_capacities(capsys):
    runpy.run_path(str(ROOT / "examples" / "capacity.py"))
    ours, theirs = (
        [int(figure) for figure in re.findall(r"\d+", line)]
        for line in capsys.readouterr().out.splitlines()
    )
    assert all(170 <= size <= 190 for size in ours[:2] + theirs[:2])
    assert ours[2] >= theirs[2]


@pytest.mark.parametrize("name", ["deliveries", "pupils", "tickets"])
def test_a_table_and_its_rules_run_as_their_comment_says(name, dclkc):
    for suffix in ("csv", "dclk"):
        shutil.copy(ROOT / "examples" / f"{name}.{suffix}", ".")
    comment = Path(f"{name}.dclk").read_text("utf-8").replace("\\\n#", "")
    (line,) = re.findall(r"dclkc (fit .*)", comment)
    assert dclkc(line)[::2] == (0, "")
    output = re.search(r"-o (\S+)", line)[1]
    rows = pd.read_csv(f"{name}.csv").merge(pd.read_csv(output))
    clusters = rows.groupby("cluster")
    if name == "deliveries":
        assert clusters.crates.sum().max() <= 110
        assert rows.groupby("customer").cluster.nunique().max() == 1
    elif name == "pupils":
        assert clusters.grade.mean().round(9).between(6.9, 7.3).all()
        assert rows.groupby("friends").cluster.nunique().max() == 1
    else:
        assert rows.dropna(subset="tag").eval("tag == name").all()
    assert dclkc(f"check {name}.dclk --data {name}.csv --labels {output}")[0] == 0


def test_the_tables_are_what_their_script_generates(tmp_path):
    runpy.run_path(str(ROOT / "examples" / "generate_tables.py"))["write_tables"](tmp_path)
    generated = {path.name: path.read_text("utf-8") for path in tmp_path.iterdir()}
    assert generated == {p.name: p.read_text("utf-8") for p in (ROOT / "examples").glob("*.csv")}


def count_snippets(page):
    """However each is fenced, indented or spelt."""
    return len(re.findall(r"(?i)(?:```|~~~) *(?:dclk|py|console)", page.read_text("utf-8")))


def without_numbers(text):
    """Times differ from run to run, and sizes from one CPU to another."""
    return re.sub(r"\d[\d.]*", "N", text)


def replay(transcript, dclkc):
    """Its first line is a command, and the rest is what that prints."""
    command, shown = transcript.split("\n", 1)
    _, printed, errors = dclkc(command.removeprefix("$ dclkc "))
    assert (without_numbers(printed), errors) == (without_numbers(shown), "")


@pytest.mark.parametrize(
    "page", list(filter(count_snippets, PAGES)), ids=lambda page: page.relative_to(ROOT).as_posix()
)
def test_the_manuals_snippets_run(page, dclkc):
    sources = [code for _, code in blocks(page, "dclk")]
    steps = blocks(page, "python|console")
    assert len(sources) + len(steps) == count_snippets(page), "a snippet would not be run"
    for source in sources:
        Path("rules.dclk").write_text(source, "utf-8")
        dclk.compile(source).save("rules.dclkc")
        statements = [item for item in parse(source) if isinstance(item, syntax.Statement)]
        assert len(dclk.load("rules.dclkc")) == len(statements) > 0
    namespace = {}
    for language, code in steps:
        if language == "console":
            replay(code, dclkc)
        else:
            exec(code, namespace)


def anchors(page):
    titles = re.findall(r"^#+ (.*)", re.sub(r"(?s)```.*?```", "", page.read_text("utf-8")), re.M)
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def links(page):
    """Each link's file and anchor."""
    found = re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8"))
    return [((page.parent / name if name else page).resolve(), anchor) for name, anchor in found]


def test_the_manuals_links_lead_somewhere():
    broken = []
    linked = set()
    for page in PAGES:
        for target, anchor in links(page):
            linked.add(target)
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {target.name}#{anchor}")
    assert not broken
    assert linked >= {page.resolve() for page in PAGES[1:]}  # no page is out of reach


def test_the_index_lists_every_page():
    listed = {target for target, _ in links(DOCS / "index.md")}
    assert listed == {page.resolve() for page in DOCS.rglob("*.md") if page.name != "index.md"}


def test_the_architecture_names_files_that_exist():
    text = (DOCS / "architecture.md").read_text("utf-8")
    names = re.findall(r"`([\w/]+(?:/|\.py|\.lark))`", text)
    folders = ["dclk", "grammar", "compiler", "runtime", "tests"]
    paths = [path for folder in folders for path in (ROOT / folder, *(ROOT / folder).rglob("*"))]
    assert names
    assert [name for name in names if not any(path.match(name) for path in paths)] == []
