"""The report as a place to work, in a real browser."""

import shlex
from contextlib import chdir, contextmanager
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect
from sklearn.datasets import make_blobs

import dclk
from dclk.cli.main import main
from dclk.review.report import scatter_map
from helpers import quick

MARKUP = "</script><!--<img src=x onerror='alert(1)'>{{7*7}}&amp;"
CENTRES = [(0, 0), (9, 0), (0, 9), (9, 9)]
X, BLOB = make_blobs([30] * 4, centers=CENTRES, shuffle=False, random_state=0)
SHOP = pd.DataFrame(
    {
        "sku": [f"s-{row}" for row in range(120)],
        "x": X[:, 0].round(2),
        "y": X[:, 1].round(2),
        "note": [f"Café {row}" if row % 40 == 7 else f"tea {row}" for row in range(120)],
    }
)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Holds shop.csv, and what `dclkc fit` wrote for it."""
    folder = tmp_path_factory.mktemp("shop")
    SHOP.to_csv(folder / "shop.csv", index=False)
    fit = "fit shop.csv --id-column sku --columns x,y --clusters 4 --method kmeans -o out.csv"
    with chdir(folder):
        assert main(f"{fit} --model m.dclkm --report r.html --show x,y,note".split()) == 0
    return folder


@pytest.fixture(scope="module")
def model(folder):
    return dclk.load_model(folder / "m.dclkm")


@pytest.fixture(scope="module")
def context(browser):
    """One for the module, since each new one starts a process."""
    return browser.new_context(viewport={"width": 1280, "height": 900})


@contextmanager
def opened(context, path, first_script=""):
    """Fails on any error, request or alert of the page."""
    page = context.new_page()
    complaints = []
    page.on("console", lambda message: complaints.append(message.text))
    page.on("pageerror", complaints.append)
    page.on("request", lambda sent: sent.is_navigation_request() or complaints.append(sent.url))
    page.add_init_script(first_script)
    page.goto(path.as_uri())
    yield page
    page.evaluate("localStorage.clear()")
    page.close()
    assert not complaints


@pytest.fixture
def page(context, folder):
    with opened(context, folder / "r.html") as page:
        yield page


def listed(page):
    return page.locator("#row-table tbody th").all_inner_texts()


def edits(page):
    return page.locator("#edit-list bdi").all_inner_texts()


def sizes(page):
    counts = page.locator(".cluster .count").all_inner_texts()
    return [int(text.split()[0].replace(",", "")) for text in counts]


def press(page, cluster, action):
    page.click(f"#cluster-{cluster} [data-does={action}]")


def pick(page, cluster):
    page.select_option("dialog[open] select", str(cluster))
    page.click("dialog[open] .primary")


def move(page, row, cluster):
    page.click(f'[data-position="{row}"] button')
    pick(page, cluster)


def download(page):
    with page.expect_download() as waiting:
        page.click("#download")
    waiting.value.save_as(waiting.value.suggested_filename)
    return waiting.value.suggested_filename


def keys(page, *presses):
    for key in presses:
        page.keyboard.press(key)


def tab_to(page, selector, key="Tab"):
    for _ in range(150):
        if page.evaluate("selector => document.activeElement.matches(selector)", selector):
            return
        page.keyboard.press(key)
    pytest.fail(f"{key} does not reach {selector}")


def test_rows_are_searched_filtered_and_sorted(page, model):
    page.fill("#search", "CAFE")
    assert listed(page) == ["s-7", "s-47", "s-87"]
    page.select_option("#filter", str(model.labels_[47]))
    assert listed(page) == ["s-47"]
    page.select_option("#filter", "all")
    page.fill("#search", '"tea 11" s-11')
    assert listed(page) == ["s-11", *(f"s-11{digit}" for digit in range(10))]
    page.fill("#search", "")
    for _ in range(2):
        page.click("#row-table thead >> text=/^x$/")
    page.click("#next-rows")
    by_x = SHOP.sort_values("x", ascending=False, kind="stable")["sku"].tolist()
    assert listed(page) == by_x[50:100]
    page.select_option("#order", "certainty")
    assert listed(page)[0] == f"s-{model.probabilities_.argmin()}"


def test_the_map_and_the_exemplars_lead_to_their_rows(page):
    corner = int(X.sum(1).argmax())
    page.click(f'[data-point="{corner}"]', force=True)
    assert listed(page) == [f"s-{corner}"]
    exemplar = page.locator("#cluster-2 [data-row]").first
    exemplar.click()
    assert listed(page) == [exemplar.inner_text()]
    page.focus("#map svg")
    keys(page, *["ArrowRight"] * 3)
    name = page.inner_text(".tip").partition(",")[0]
    keys(page, "Enter")
    assert listed(page) == [name]


def test_edits_by_mouse_give_the_labels_of_the_same_edits_in_python(page, model, folder, dclkc):
    a, b, c, d = model.labels_[::30].tolist()
    move(page, 3, b)
    stale = download(page)
    page.check('[data-position="31"] input')
    page.click('[data-position="33"] input', modifiers=["Shift"])
    page.click("#move-selected")
    pick(page, a)
    press(page, c, "merge")
    pick(page, d)
    press(page, a, "split")
    page.click("dialog[open] .primary")
    for cluster in (min(c, d), b, min(c, d)):  # the second press unlocks
        press(page, cluster, "lock")
    press(page, b, "rename")
    page.fill("dialog[open] input", MARKUP)
    page.click("dialog[open] .primary")
    assert [sizes(page)[each] for each in (a, b, min(c, d), max(c, d))] == [32, 28, 60, 0]
    assert page.inner_text(f"#cluster-{b} .name") == MARKUP

    Path("shop.csv").write_bytes((folder / "shop.csv").read_bytes())
    for name in ("out.csv", "m.dclkm"):
        Path(name).write_bytes((folder / name).read_bytes())
    program, *arguments = shlex.split(page.inner_text("#command"))
    assert stale not in arguments
    assert download(page) in arguments
    assert (program, main(arguments)) == ("dclkc", 0)

    same = dclk.Edits(model).move(["s-3"], to=b).move(["s-31", "s-32", "s-33"], to=a)
    same.merge(c, d).split(a, into=2).lock(b).rename(b, MARKUP)
    refitted = same.refit(dclk.read_data("shop.csv", layout=model.layout_))
    labels = pd.read_csv(arguments[arguments.index("-o") + 1])["cluster"]
    assert labels.tolist() == refitted.labels_.tolist()

    page.goto(Path(arguments[arguments.index("--report") + 1]).absolute().as_uri())
    changes = refitted.changes_.to_pylist()
    assert f"{len(changes)} of 120 rows changed cluster" in page.inner_text("#changes")
    assert " edits2-" in page.text_content("#command")
    page.click("#list-changes")
    assert listed(page) == [change["id"] for change in changes[:50]]
    assert page.inner_text('[data-position="3"] td:last-child').startswith(f"from cluster {a}: ")


def test_everything_works_by_keyboard_and_keeps_the_focus(page, model):
    a, b = model.labels_[[0, 30]].tolist()
    c, d = sorted(model.labels_[[60, 90]].tolist())
    focused = page.locator(":focus-visible")
    tab_to(page, f"#cluster-{c} [data-does=rename]")
    keys(page, "Enter", *"jam", "Enter")
    expect(focused).to_have_text("Rename")
    keys(page, "Tab", "Tab", "Enter", "3", "Enter")
    keys(page, "Control+z", "Control+Shift+z")
    expect(page.locator(f"#cluster-{c} .badges")).to_contain_text("split into 3")
    keys(page, "Control+z", "Shift+Tab", "Enter", str(d), "Enter")
    keys(page, "Tab", "Tab", "Space")
    expect(focused).to_have_text("Unlock")
    expect(page.get_by_role("status")).to_have_text(f"Lock cluster {c} (jam).")
    keys(page, "Space")
    tab_to(page, "#search")
    page.keyboard.type("s-1")
    tab_to(page, "tbody input")
    keys(page, "Space", "ArrowDown", "ArrowDown", "Shift+Space", "Enter", str(b), "Enter")
    expect(focused).to_have_attribute("aria-label", "Select s-11")
    assert (sizes(page)[a], sizes(page)[b]) == (27, 33)
    tab_to(page, "#search", "Shift+Tab")
    page.keyboard.type("19")
    tab_to(page, "#different")
    keys(page, "Enter")
    tab_to(page, "#edit-list button")
    keys(page, "Enter")
    expect(focused).to_have_text("Remove")
    assert [edit.split()[0] for edit in edits(page)] == ["Merge", "Lock", "Unlock", "Move", "Keep"]
    tab_to(page, "#download")
    with page.expect_download():
        keys(page, "Enter")
    keys(page, "Tab", "Enter")
    expect(page.get_by_role("status")).to_contain_text("The command is")


def test_questions_show_both_rows_and_an_answer_can_change(page, model):
    first, second = model.suggest(SHOP, 20).pairs[:2].tolist()
    shown = page.inner_text("#question")
    assert all(SHOP["note"][row] in shown for row in first)
    assert "cluster" not in shown
    page.click("#same")
    assert page.locator("#question thead th").all_inner_texts() == [f"s-{row}" for row in second]
    page.click("#previous-question")
    expect(page.locator("#same")).to_have_attribute("aria-pressed", "true")
    page.click("#different")
    assert edits(page) == [f"Keep s-{first[0]} and s-{first[1]} apart"]


def test_undo_refusals_reloads_and_other_tabs_lose_nothing(page, model, folder):
    a, b, c, _ = model.labels_[::30].tolist()
    move(page, 0, b)
    press(page, c, "lock")
    move(page, 1, b)
    made = edits(page)
    move(page, 2, c)
    expect(page.locator("dialog[open] .warning")).to_contain_text("locked")
    page.click("dialog[open] .cancel")
    assert (len(made), edits(page)) == (3, made)

    page.click("#edit-list button >> nth=0")
    assert (edits(page), sizes(page)[a]) == (made[1:], 29)
    for _ in range(2):
        page.click("#undo")
    page.fill("#search", "Café")
    page.check('[data-position="7"] input')
    page.reload()
    assert (edits(page), listed(page)) == (made[:2], ["s-7", "s-47", "s-87"])
    expect(page.locator("#move-selected")).to_have_text("Move 1 selected row")
    stored = page.evaluate("JSON.stringify(localStorage)")
    assert ("s-0" in stored, "Caf" in stored) == (False, False)

    with opened(page.context, folder / "r.html") as other:
        other.click("#redo")
        expect(page.locator("#edit-list bdi")).to_have_text(made)


def test_a_page_that_is_written_again_keeps_only_what_still_fits(context, model, tmp_path):
    path = tmp_path / "r.html"
    model.report(SHOP, path, show=["x", "y", "note"])
    with opened(context, path) as page:
        press(page, 0, "lock")
        page.select_option("#order", label="By note")
        model.report(SHOP, path, show=["x"])
        page.reload()
        assert (len(edits(page)), listed(page)[:2]) == (1, ["s-0", "s-1"])
        dclk.Edits(model).move(["s-3"], to=int(model.labels_[30])).refit(SHOP).report(SHOP, path)
        page.reload()
        expect(page.locator("#edit-count")).to_have_text("No edits")


def test_without_storage_the_page_says_so_and_guards_the_edits(context, folder):
    full = "Storage.prototype.setItem = () => { throw new DOMException('', 'QuotaExceededError') }"
    with opened(context, folder / "r.html", full) as page:
        press(page, 0, "lock")
        expect(page.locator("#unsaved")).to_contain_text("Download them before you leave")
        with page.expect_event("dialog") as waiting:
            page.evaluate("setTimeout(() => location.reload())")
        assert waiting.value.type == "beforeunload"
        waiting.value.dismiss()
        assert len(edits(page)) == 1


def test_markup_stays_text_wherever_the_script_puts_it(context, tmp_path):
    frame = pd.DataFrame({"x": X[::4, 0], MARKUP: [f"{MARKUP}{blob}" for blob in BLOB[::4]]})
    data = dclk.read_data(frame, categories=[MARKUP])
    ids = [f"{MARKUP}{row}" for row in range(29)] + ["\u202e<img"]
    model = quick("linear", 4).fit(data, ids=ids, labels=[MARKUP, *[None] * 29])
    model.report(data, tmp_path / "r.html", title=MARKUP, command=MARKUP)
    with opened(context, tmp_path / "r.html") as page:
        page.fill("#search", "<img")
        move(page, 29, model.labels_[0])
        page.click("#source summary")
        page.hover('[data-point="3"]', force=True)
        places = "h1", "#row-table tbody", "#question", "#edit-list", "#command", ".tip"
        for place in (*places, "#cluster-list", "#source pre", "#filter"):
            expect(page.locator(place)).to_contain_text(MARKUP)
        assert not page.locator("img").count()
        assert "\u202e" not in page.inner_text("body")  # it would reverse the rest of a sentence


def test_the_clusters_read_without_script_on_a_narrow_screen(browser, folder, model):
    page = browser.new_page(java_script_enabled=False, viewport={"width": 360, "height": 700})
    page.goto((folder / "r.html").as_uri())
    names = model.describe(SHOP)["name"]
    assert page.locator(".cluster .name:visible").count() == len(names)
    assert sizes(page) == [30] * 4
    assert not page.locator("button:visible").count()
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    page.close()


def test_a_hundred_thousand_rows_in_many_clusters(context, tmp_path, monkeypatch):
    monkeypatch.setattr(scatter_map, "_PLOTTED_ROWS", 200)
    monkeypatch.setattr("dclk.review.questions.choosing._SAMPLE_ROWS", 500)
    points, _ = make_blobs(100_000, centers=12, center_box=(0, 90), random_state=0)
    ids = [f"p{row}" for row in range(len(points))]
    model = dclk.ConstrainedKMeans(12, n_init=1, n_swaps=0, random_state=0).fit(points, ids=ids)
    model.report(points, tmp_path / "r.html")
    counts = np.bincount(model.labels_, minlength=12)
    source, target = model.labels_[-1], counts.argsort()[-2:]
    target = target[target != source][0]
    with opened(context, tmp_path / "r.html") as page:
        page.set_viewport_size({"width": 1280, "height": 600})
        expect(page.locator("#more-clusters")).to_contain_text("more clusters")
        page.select_option("#cluster-order", "size")
        assert sizes(page) == sorted(counts, reverse=True)
        page.fill("#search", "p99999")
        move(page, 99_999, target)
        page.reload()
        assert sizes(page)[target] == counts[target] + 1
        page.fill("#cluster-search", "+1 row")
        expect(page.locator(".cluster:visible")).to_have_id(f"cluster-{target}")
        expect(page.locator("#more-clusters")).to_be_empty()
