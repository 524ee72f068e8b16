"""On the command line, a label or a judgement lands on its own row, or there is a message."""

import json
import re
import shlex
from pathlib import Path

import numpy as np
import pytest
from sklearn.datasets import make_blobs

import dclk
from dclk.importing import asked_pairs
from helpers import quick, refusal

X, CLASSES = make_blobs(12, 2, centers=3, cluster_std=0.1, random_state=1)
TICKETS = [f"t-{row}" for row in range(12)]
QUICK = "--n-init 1 --n-steps 12"


@pytest.fixture(autouse=True)
def files(dclkc):
    np.save("X.npy", X)
    write("t.csv", "ticket,note", *(f"{ticket},about {ticket}" for ticket in TICKETS))


def write(name, *lines, encoding="utf-8"):
    Path(name).write_text("\n".join(lines) + "\n", encoding)
    return name


def linked(text, **settings):
    """The sets of points that an import of this text puts together."""
    source = dclk.import_constraints(write("in.txt", text), **settings)
    groups = {}
    for name, a, b in re.findall(r"^(\w*):? ?Together\((.*), (.*)\)", source, re.MULTILINE):
        groups.setdefault(name, set()).update([json.loads(a), json.loads(b)])
    classes = re.findall(r"^In\(\{(.*)\}, ", source, re.MULTILINE)
    sets = [*groups.values(), *(json.loads(f"[{points}]") for points in classes)]
    return sorted(sorted(points) for points in sets if len(points) > 1)


class TestUnknown:
    @pytest.mark.parametrize("word", ["unsure", "Not sure", "don't know", "skip", "??", "cat?"])
    def test_doubt_is_no_class_and_the_summary_names_it(self, dclkc, word):
        write("l.csv", "label", "cat", word, "dog", word, "cat", "N/A")
        status, output, _ = dclkc("import l.csv")
        assert (status, "the classes are 'cat', 'dog'\n" in output) == (0, True)
        assert f"taken as unknown: {word!r} (2 rows), 'N/A' (1 row)" in output

    def test_a_region_called_na_gets_a_word_whose_advice_works(self, dclkc):
        write("l.csv", "id,label", "a,NA", "b,EU", "c,NA", "d,EU", "e,?", "f,")
        _, output, errors = dclkc("import l.csv")
        assert "taken as unknown: 'NA' (2 rows), '?' (1 row)" in output
        (flag,) = shlex.split(re.search("--unknown=.*", errors)[0])
        facts = json.loads(dclkc(f"import l.csv {flag} --json")[1])
        assert (facts["classes"], facts["unknown"]) == ({"NA": 2, "EU": 2}, {"?": 1})

    def test_minus_beside_plus_is_a_class(self, dclkc):
        write("l.csv", "label", *"-+?-+")
        facts = json.loads(dclkc("import l.csv --json")[1])
        assert (facts["classes"], facts["unknown"]) == ({"-": 2, "+": 2}, {"?": 1})

    def test_the_keyword_replaces_the_usual_values(self):
        text = "label\n0\n-1\n0.0\n-1\nNone\nNone\nNa+\nNa+"
        assert linked(text, unknown=["0,none"], header=True) == [[1, 3], [6, 7]]
        assert linked("label\nNa+\nmaybe\nNa+\nmaybe", unknown=[]) == [[0, 2], [1, 3]]
        assert linked("label\nNa+\nmaybe\nNa+\nmaybe") == [[0, 2]]
        assert "must be a list" in refusal(linked, text, unknown="0")
        assert "holds no partial labels" in refusal(linked, "ML 0 1", unknown=["0"])


@pytest.mark.parametrize(
    "text",
    [
        "id,qid1,qid2,question1,question2,is_duplicate\n0,71,72,How?,Why?,1\n1,73,74,Who?,When?,0",
        "question1,question2,qid1,qid2,is_duplicate\nHow?,Why?,71,72,1",
        "q1_id,q2_id,text_a,text_b,is_duplicate\n71,72,How?,Why?,1",
        "title_left,title_right,left_id,right_id,match\nHow?,Why?,71,72,1",
        "Pair,,Verdict\nid_a,id_b,answer\n71,72,same\n73,74,different",
    ],
)
def test_a_sheet_gives_its_ids_and_not_its_texts(text):
    assert linked(text) == [["71", "72"]]


@pytest.mark.parametrize(("key", "is_kept"), [("name", True), ("id", False)])
def test_import_and_fit_agree_on_a_line_of_empty_cells(dclkc, key, is_kept):
    rows = [f"{TICKETS[row]},{x},{y},{CLASSES[row]}" for row, (x, y) in enumerate(X)]
    write("d.csv", f"{key},x,y,lab", *rows[:4], ",,,", *rows[4:])
    assert dclkc("import d.csv --label-column lab")[0] == 0
    assert "points 12" in Path("d.dclk").read_text()
    line = f"fit d.csv d.dclk --columns x,y --clusters 3 {QUICK} -o l.csv"
    assert dclkc(line)[0] == 0
    status, _, errors = dclkc(f"{line} --missing mean")  # which must not shift the labels
    assert (status != 0, "if this line is no row, delete it" in errors) == (is_kept, is_kept)
    write("d.csv", f"{key},x,y,lab", *rows[1:])
    assert "make the constraints again" in dclkc(line)[2]


def test_zero_beside_minus_one_is_no_answer():
    source = dclk.import_constraints(write("p.csv", "a,b,link", "0,1,1", "2,3,0", "4,5,-1"))
    assert ("Apart(4, 5)" in source, "(2, 3)" in source) == (True, False)
    assert "0 is read as no answer" in source


class TestLinesOfLabels:
    @pytest.mark.parametrize(
        "text",
        [
            "cat\ndog\ntarget\ncat\ndog",  # a class that has a header's name
            "label\ncat\n# from here on by Ann\ndog\n\ncat\ndog",
            "```\nlabel\n0\n1\n-1\n0\n1\n```",
            "Round 2\n\n0\n1\n-1\n0\n1",
            "# Round 2\n\n0\n1\n-1\n0\n1",
            "label,remarks\ncat,ok\ndog,ok\n,later\ncat,ok\ndog,",
            "row,label,note\n4,dog,\n0,cat,ok\n3,cat,ok\n1,dog,",
        ],
    )
    def test_no_line_shifts_the_rows(self, text):
        assert linked(text) == [[0, 3], [1, 4]]

    @pytest.mark.parametrize(
        ("text", "words", "settings"),
        [
            ("Round 2\n\n0\n1\n2\n0\n1", "--skip-lines 2 if row 0 is line 3", {"skip_lines": 2}),
            ("0\n0.0\n1.0\n2.0\n0.0\n1.0", "--header or", {"header": True}),
            ("5\n0\n1\n2\n0\n1", "--header or", {"header": True}),
            (
                "Pets of May\n\nspecies\ncat\ndog\nfox\ncat\ndog",
                "--skip-lines 2 --header if line 3",
                {"skip_lines": 2, "header": True},
            ),
            ("row,label\n1,a\n2,b\n3,\n4,a\n5,b", "--one-based if", {"one_based": True}),
        ],
    )
    def test_an_unclear_start_gets_advice_that_works(self, text, words, settings):
        assert words in refusal(linked, text)
        assert linked(text, **settings) == [[0, 3], [1, 4]]

    @pytest.mark.parametrize(
        ("text", "settings", "words"),
        [
            ("Pets of May\nspecies\ncat\ncat", {"header": True}, "may be a title above"),
            ("label\ncat\ndog\nlabel\ncat", {}, "may be a header"),
            ("label\ncat\ndog\nlabel\ncat", {"header": True}, "4:1: error: the header comes again"),
            ("label\nunit\n0\n1\n0", {}, "2:1: error: `unit` may be no row"),
            ("label\n-\n0\n-1\n0", {}, "its line 2 is a dash"),
            ("0\n-1\n\n1\n-1\n0", {}, "its line 3 is empty"),
            ("\n\n".join("ababab"), {}, "an empty line after each label"),
            ('label\ncat\n"big\ndog"\ncat', {}, "3:1: error: this quote is left open"),
        ],
    )
    def test_a_line_that_may_be_no_row_is_named(self, text, settings, words):
        assert words in refusal(linked, text, **settings)


class TestCheck:
    @pytest.fixture(autouse=True)
    def sources(self, dclkc):
        write("rules.dclk", "clusters 3", "Together(0, 1)", "Apart(1, 2)")
        write("mixed.dclk", "clusters 3", 'Together("a", "b")', 'Apart("b", 2)')
        write("ids.txt", *"abcd")
        write("data.csv", "x,name", *(f"0.5,{name}" for name in "abcd"))
        dclkc("compile rules.dclk")

    @pytest.mark.parametrize("rules", ["rules.dclk", "rules.dclkc", "mixed.dclk"])
    @pytest.mark.parametrize(
        "table",
        [
            "name,cluster c,0 d,1 a,2 b,2",
            "cluster,doc_id 0,c 1,d 2,a 2,b",
            ",id,cluster 0,c,0 1,d,1 2,a,2 3,b,2",
        ],
    )
    def test_a_sorted_table_is_matched_through_the_datas_ids(self, dclkc, rules, table):
        line = f"check {rules} --labels {write('l.csv', *table.split())}"
        status, output, errors = dclkc(line)
        assert (status, output) == (1, "")
        assert "names them by number" in errors
        for flags in ("--ids ids.txt", "--ids data.csv --id-column name"):
            status, output, _ = dclkc(f"{line} {flags}")
            assert (status, "violates none" in output) == (0, True)

    def test_statements_about_all_rows_need_no_order(self, dclkc):
        write("all.dclk", "clusters 3", "size(2) all", "not span(1) all", 'Together("a", "b")')
        write("l.csv", "name,cluster", "c,0", "d,1", "a,2", "b,2")
        assert dclkc("check all.dclk --labels l.csv")[0] == 0

    @pytest.mark.parametrize(
        "table", ["x,y,cluster 0.5,1,2 1.5,1,2 2.5,1,0 3.5,2,1", '"",cluster 3,0 1,2 2,2 4,1']
    )
    def test_a_table_without_ids_needs_none(self, dclkc, table):
        assert dclkc(f"check rules.dclk --labels {write('l.csv', *table.split())}")[0] == 0

    def test_accents_match_whether_composed_or_not(self, dclkc):
        write("ids.txt", "Zo\xeb", *"bcd")
        write("l.csv", "name,cluster", "c,0", "d,1", "Zoe\u0308,2", "b,2")
        assert dclkc("check rules.dclk --labels l.csv --ids ids.txt")[0] == 0

    @pytest.mark.parametrize("first", ["#VALUE!", "about 1", "n/a"])
    def test_a_spoilt_first_label_is_no_header(self, dclkc, first):
        status, _, errors = dclkc(f"check rules.dclk --labels {write('l.csv', first, *'2201')}")
        assert (status, "l.csv:1" in errors) == (1, True)

    def test_ids_on_one_side_alone_are_named(self, dclkc):
        line = "check rules.dclk --labels l.csv --ids ids.txt"
        write("l.csv", "name,cluster", "c,0", "a,2", "b,2")
        assert "no label for 1 id of the data: 'd'" in dclkc(line)[2]
        write("l.csv", "name,cluster", "c,0", "d,1", "a,2", "b,2", "e,0")
        assert "the data lacks 1 id: 'e'" in dclkc(line)[2]


def test_the_output_is_headed_by_the_column_of_ids(dclkc):
    given = "X.npy --ids t.csv --id-column ticket"
    assert dclkc(f"fit {given} --clusters 3 {QUICK} -o fit.csv --model m")[0] == 0
    assert dclkc(f"predict m {given} -o predict.csv")[0] == 0
    for name in ("fit.csv", "predict.csv"):
        assert Path(name).read_text().startswith("ticket,cluster,probability\nt-0,")


def test_questions_name_rows_by_ids_that_the_fit_lacked(dclkc):
    quick("default").fit(X).save("m")
    assert dclkc("suggest m X.npy --ids t.csv --id-column ticket -n 2 -o q.csv")[0] == 0
    assert Path("q.csv").read_text().startswith("id_a,id_b,answer\nt-")


@pytest.mark.parametrize("header", ["cluster,ticket", "cluster,key", ",cluster,key"])
def test_init_finds_the_ids_in_any_column(dclkc, header):
    order = np.empty(12, int)  # in which each place holds a row of the next class
    order[np.argsort(CLASSES)] = np.roll(np.argsort(CLASSES), -4)
    rows = [f"{CLASSES[row]},{TICKETS[row]}" for row in order]
    if header.startswith(","):
        rows = [f"{place},{row}" for place, row in enumerate(rows)]
    write("init.csv", header, *rows)
    dclkc(f"fit X.npy --ids t.csv --id-column ticket --init init.csv {QUICK} -o l.csv")
    assert np.loadtxt("l.csv", delimiter=",", skiprows=1, usecols=1).tolist() == CLASSES.tolist()


def test_only_a_guess_about_numbers_is_put_in_doubt(dclkc):
    write("q.csv", "row_a,row_b,answer", "1,2,same")
    assert "--by id" not in dclkc("import q.csv")[1]
    write("q.csv", "a,b,answer", "1,2,same")
    assert "--by id" in dclkc("import q.csv")[1]
    assert "--by id" not in dclkc("import q.csv --by row")[1]


def test_asked_numbers_that_may_be_ids_are_refused():
    write("q.csv", "a,b,answer", "1,2,")
    assert "may be rows or the data's ids" in refusal(asked_pairs, "q.csv", [1, 2, 3])
    assert asked_pairs("q.csv", list("xyz")).tolist() == [[1, 2]]


@pytest.mark.parametrize("saved_as", ["utf-8", "cp1251"])
def test_one_encoding_serves_every_file_beside_those_in_utf8(dclkc, saved_as):
    """The table is in Windows-1251 and the others in UTF-8, or the other way round."""
    names = [f"Заявка {row}" for row in range(12)]
    lines = [f"{name},{x},{y}" for name, (x, y) in zip(names, X, strict=True)]
    write("t.csv", "имя,x,y", *lines, encoding="cp1251" if saved_as == "utf-8" else "utf-8")
    write("ids.txt", *names, encoding=saved_as)
    write("q.csv", "id_a,id_b,answer", f"{names[0]},{names[1]},", encoding=saved_as)
    write("r.dclk", "clusters 3", f'In("{names[0]}", {CLASSES[0]})', encoding=saved_as)
    labels = (f"{name},{label}" for name, label in zip(names, CLASSES, strict=True))
    write("init.csv", "имя,cluster", *labels, encoding=saved_as)
    for line in [
        f"fit t.csv r.dclk --id-column имя --init init.csv -o l.csv --model m {QUICK}",
        "suggest m t.csv --asked q.csv --show имя -n 2 -o next.csv",
        "predict m X.npy --ids ids.txt -o p.csv",
        "compile r.dclk --ids t.csv --id-column имя",
        "check r.dclk --ids ids.txt --labels l.csv",
        "check r.dclkc --labels init.csv",
    ]:
        assert dclkc(f"{line} --encoding cp1251")[::2] == (0, "")
    for name in ("l.csv", "p.csv", "next.csv"):
        assert "Заявка" in Path(name).read_text("utf-8")


def test_import_takes_an_encoding(dclkc):
    write("p.csv", "a,b,relation", "Иванов,Петрова,same", encoding="cp1251")
    assert "--encoding" in dclkc("import p.csv")[2]
    assert dclkc("import p.csv --encoding cp1251")[0] == 0
    source = dclk.import_constraints("p.csv", encoding="cp1251")
    assert 'Together("Иванов", "Петрова")' in source
    assert source == Path("p.dclk").read_text("utf-8")
