"""`dclkc import` and `dclk.import_constraints`."""

import argparse
import csv
import itertools
import json
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from pyarrow import parquet

import dclk
from dclk.cli.commands import import_
from dclk.data.writing import write_csv
from dclk.importing import asked_pairs
from dclk.importing.converting import import_constraints
from helpers import loss_and_gradient, normal, quick, refusal

BOTH = ["Together(0, 1)", "Apart(1, 2)"]
BY_ID = ['Together("007", "8")', 'Apart("8", "9")']
NASTY = ['say "hi"', "a\nApart(0, 0)", "# no", "back\\", "x\u2028y\ufffd", "é,;", "=1+1", "007"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def saved(text, name="in.txt"):
    Path(name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return name


def source(text, **settings):
    return import_constraints(saved(text), **settings)


def statements(text, **settings):
    lines = (line.partition("  # line")[0] for line in source(text, **settings).splitlines())
    return [line for line in lines if "(" in line and not line.startswith("#")]


def command(line):
    parser = argparse.ArgumentParser()
    import_.register(parser.add_subparsers().add_parser)
    options = parser.parse_args(["import", *line.split()])
    return options.run(options)


@pytest.mark.parametrize(
    "texts",
    [
        {"ML 0 1\nCL 1 2\n": {}},
        {"0 1 1\n1 2 -1\n": {}},
        {"a,b,relation,weight\n0,1,same,0.8\n1,2,different,2\n": {}},
        {"row_a,row_b,answer\n0,1,y\n1,2,n\n0,2,\n": {}},
        {"0 1": {"kind": "must-link"}, "1 2": {"kind": "cannot-link"}},
        {"1 1 0\n1 1 -1\n0 -1 1\n": {}},
        {'{"ml": [[0, 1]], "cl": [[1, 2]]}': {}},
        {'{"sml": [[0, 1]], "sml_proba": [0.8], "scl": [[1, 2]], "scl_proba": [0.9]}': {}},
    ],
)
def test_one_must_link_and_one_cannot_link_through_each_reader(texts):
    circuits = dclk.compile("".join(source(text, **flags) for text, flags in texts.items()), 3)
    assert circuits.satisfied([0, 0, 0]).tolist() == [True, False]
    assert circuits.satisfied([0, 1, 2]).tolist() == [False, True]
    expert = dclk.ExpertLoss(circuits, backend="torch")
    _, gradient = loss_and_gradient(expert, normal(3, 3), logits=True)
    assert (gradient[[0, 2]].abs() > 1e-4).all()  # each is in one of the two


@pytest.mark.parametrize(
    ("text", "settings", "expected"),
    [
        ("ml,0,1\r\n\r\n# a remark, of some length\r\ncl\t1\t2  # why", {}, BOTH),
        ("My pairs\n\nMust-Link 0 1\ncannot_link 1 2", {}, BOTH),
        ("0,1,same\n1,2,different", {}, BOTH),
        ("0,1,yes\n1,2,no\n3,4,?", {}, BOTH),
        ("0\t1\t1\n1, 2, -1\n", {}, BOTH),
        ("\ufeff0;1;+1;;\n1;2;\u22121;;\n;;;;\n", {}, BOTH),
        ("0.0e+00 1.0e+00 1.0e+00\n1.0e+00 2.0e+00 -1.0e+00\n", {}, BOTH),
        ("0 1 1\n1 2 -1\n".encode("utf-16"), {}, BOTH),
        ("1 2 1\n2 3 -1\n", {"one_based": True}, BOTH),
        ('"","V1","V2","V3"\n"1",1,2,1\n"2",2,3,-1\n', {"one_based": True}, BOTH),
        ('"V1" "V2" "V3"\n"1" 1 2 1\n"2" 2 3 -1\n', {"one_based": True}, BOTH),
        ("0,1,2\n0,1,1\n1,2,-1\n", {"header": True}, BOTH),
        ("Pairs of May\nRelation;Item 1;Item 2\nML;0;1\nCL;1;2\n", {}, BOTH),
        ("i j label\n0 1 1\n1 2 -1\n", {}, BOTH),
        ("x1,x2,label\n0,1,1\n1,2,0\n", {"form": "sheet"}, BOTH),
        ("1,1,0\n1,1,-1\n0,-1,1\n", {"one_based": True}, BOTH),
        (",0,1,2\n0,1.0,1.0,0.0\n1,1.0,1.0,-1.0\n2,0.0,-1.0,1.0\n", {}, BOTH),
        ('"","V1","V2","V3"\n"1",1,1,0\n"2",1,1,-1\n"3",0,-1,1\n', {}, BOTH),
        ('{"must_link": [[1, 2]], "cannot_link": [[2, 3]]}', {"one_based": True}, BOTH),
        ("ML 007 8\nCL 8 9\n", {}, BY_ID),
        ("id_a,id_b,answer\n007,8,same\n8,9,different\n", {}, BY_ID),
        ("id1,id2,s\n8,9,-1\n", {}, BY_ID[1:]),
        ("CL 8 9\n", {"by": "id"}, BY_ID[1:]),
        (",007,8,9\n007,1,1,0\n8,1,1,-1\n9,0,-1,1\n", {}, BY_ID),
        ('{"ml": [["007", "8"]], "cl": [["8", "9"]]}', {}, BY_ID),
        (
            "doc 1,doc 2,same\ndoc 2,doc 3,ml\n",
            {},
            ['Together("doc 1", "doc 2")', 'Together("doc 2", "doc 3")'],
        ),
        ("doc-1 doc-2 1\n", {}, ['Together("doc-1", "doc-2")']),
        (
            "d-1,d-2\nd-3,d-4",
            {"kind": "cannot-link"},
            ['Apart("d-1", "d-2")', 'Apart("d-3", "d-4")'],
        ),
        ("x1 x2", {"kind": "cannot-link"}, ['Apart("x1", "x2")']),
        ("x1,x2,no\nx2,x3,?", {}, ['Apart("x1", "x2")']),
        ("id1,id2,answer\nid7,id8,no", {}, ['Apart("id7", "id8")']),
        ("12 40 7\n", {"kind": "triplet"}, ["Triplet(12, 40, 7)"]),
        ("negative,anchor,positive\n7,12,40\n", {}, ["Triplet(12, 40, 7)"]),
        ("a,b\n0,1\n", {"kind": "must-link"}, BOTH[:1]),
        ("0 1 1\n", {"form": "signed"}, BOTH[:1]),
        ("a,b,relation,weight\nd-1,d-2,same,0.8\n", {}, ['Together("d-1", "d-2") weight 0.8']),
        ("a;b;relation;probability\n0;1;cl;0,8\n", {}, ["Apart(0, 1) confidence 0.8"]),
        ("ML 0 1 0.8\nCL 1 2\n", {"last_column": "weight"}, [f"{BOTH[0]} weight 0.8", BOTH[1]]),
        ("0 1 -1 70%", {"last_column": "confidence"}, ["Apart(0, 1) confidence 0.7"]),
        (
            '{"ml": [[0, 1]], "scl": [[1, 2]], "scl_proba": [0.8], "sml": [], "sml_proba": []}',
            {"confidence": 0.95},
            [f"{BOTH[0]} confidence 0.95", f"{BOTH[1]} confidence 0.8"],
        ),
    ],
)
def test_spellings(text, settings, expected):
    assert statements(text, **settings) == expected


@pytest.mark.parametrize(
    ("text", "settings", "words"),
    [
        ("0 1 1\n2 3 1\n", {}, "signed pairs (--form signed), or bare triplets (--kind triplet)"),
        ("1 0 1\n0 1 0\n1 0 1\n", {}, "fits two forms\nhelp: say which it is: a matrix"),
        ("1 0\n0 1\n", {}, "(--form matrix), or bare pairs"),
        ("x1,x2,label\n3,4,1\n5,6,-1\n", {}, "(--form sheet), or partial labels"),
        ("12 40\n", {}, "--kind must-link or --kind cannot-link"),
        ("12 40 7\n", {}, "give --kind triplet"),
        ("ML 0 1 0.8\n", {}, "1:8: error: a further value may be a weight or a probability"),
        ("species\ncat\ndog\ncat\n", {}, "--header or --no-header"),
        ("id,x,y,class\na,1,2,cat\n", {}, "--label-column"),
        ("\n\n", {}, "is empty"),
        (",110,-1\n3,4,1\n5,6,-1\n", {}, "1:1: error: a point is missing here"),
        ("#VALUE!,110,-1\n3,4,1\n5,6,-1\n", {}, "1:1: error: `#VALUE!` is not a row number"),
        ("about 11,110,-1\n3,4,1\n5,6,-1\n", {}, "in.txt:1:"),
        ("a;b;relation\n2.000;4;same\n", {}, "2:1: error: `2.000` may have decimals"),
        ('// mine\n{"ml": [[0, 1]]}', {}, "1:1: error: this is not JSON"),
        ("1,NaN,0,0,0\n" + "0,1,0,0,0\n" * 4, {}, "1:3: error: `NaN` is not 1, -1 or 0"),
        ("ML 0 1\n", {"one_based": True}, "1:4: error: there is no row 0: rows count from 1"),
        ("ML a b\n", {"one_based": True}, "names its points by id"),
        ("row_a,row_b,answer\n1,2,y\n", {"one_based": True}, "leave --one-based out"),
        ("MLL 0 1\nML 1 2\nCL 1 3\n", {}, "1:1: error: `MLL` is not a kind of pair"),
        ("a,b,relation\n0,1,same\n", {"kind": "cannot-link"}, "leave --kind out"),
        ("a,b,relation,p\n0,1,same,80\n", {}, "2:10: error: `80` is not a probability"),
        ("a,b,relation,weight\n0,1,same,-2\n", {}, "`-2` is not a weight"),
        ("1 1 0\n-1 1 0\n0 0 1\n", {}, "2:1: error: value 1 of this line is -1, but value 2 of"),
        ("1 0 0 0 0\n0 1 0 0 0\n", {}, "has 2 lines of 5 values"),
        ("1 2\n2 1\n", {"form": "matrix"}, "1:3: error: `2` is not 1, -1 or 0"),
        ('{"ml": [[0, 1],\n[2]]}', {}, "2:1: error: `[2]` is not a pair"),
        ('{"ml": [[0, 1]],\n}', {}, "this is not JSON"),
        ('{"ml": [], "ml": []}', {}, "`ml` is given twice"),
        ('{"sml": [[0, 1]]}', {}, "`sml` is soft, but has no probabilities"),
        ('{"sml": [[0, 1]], "sml_proba": []}', {}, "has 0 values, but `sml` has 1 pair"),
        ('{"pairs": []}', {}, "the key `pairs` is unknown"),
        ("1\n0\n2\n", {"n_clusters": 2}, "has 3 classes, too many for 2 clusters"),
        ("id,label\na,x\nb,y\na,z\n", {}, "4:3: error: this point has the class `x` on line 2"),
        ("id,y\na,1\na,1\n", {"id_column": "id"}, "the id 'a' names both row 0 (line 2) and"),
        ("id,kind\na,x\n", {"label_column": "knd"}, "did you mean 'kind'?"),
        ("ML 0 1", {"confidence": 0.5}, "above 0.5"),
        ("ML 0 1", {"form": "csv"}, "form must be one of tagged,"),
    ],
)
def test_refusals(text, settings, words):
    assert words in refusal(source, text, **settings)


def test_a_line_that_is_taken_for_a_header_is_named():
    assert "# line 1 was skipped as a heading" in source("a,b\nc,d\n", kind="must-link")
    assert len(statements("a,b\nc,d\n", kind="must-link", header=False)) == 2


@pytest.mark.parametrize("ending", ["\n", ",\n"])
def test_classes_keep_their_ids_however_a_sheet_was_saved(ending):
    text = ending.join(["id,label", "a,caf\xe9", "b,", "c,cafe\u0301", ""])
    assert statements(text) == ['In({"a", "c"}, "caf\xe9")']


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("different", "no yes"),
        ("cannot_link", "FALSE TRUE"),
        ("is_different", "same 1"),
        ("is_duplicate", "1 0"),
        ("must-link", "yes no"),
    ],
)
def test_a_heading_says_what_yes_means(name, cells):
    assert statements(f"a,b,{name}\n" + "0,1,{}\n1,2,{}\n".format(*cells.split())) == BOTH


@pytest.mark.parametrize(
    ("text", "settings", "words"),
    [
        ("a,b,unrelated\n0,1,no\n1,2,yes\n", {}, "what a yes in its column 'unrelated' means"),
        ("a,b,relation\n0,1,!same\n1,2,same\n", {}, "`!same` is not an answer"),
        ("a,b,relation,weight\n0,1,same,1,5\n1,2,cl,2,5\n", {}, "`1,5` is two cells"),
        ("0\ncat\ncat\ndog\ndog\n", {}, "may be a header or the class of row 0"),
        ("a,b,relation\n1,2,same\n", {"id_column": "id"}, "give --by id"),
        ("ML 0 1", {"one_based": "no"}, "one_based must be a bool"),
        ("ML 0 1", {"skip_lines": -1}, "--skip-lines must be a number of lines, not -1"),
    ],
)
def test_what_could_be_misread_is_refused(text, settings, words):
    assert words in refusal(source, text, **settings)


def test_shown_columns_are_no_points_and_other_columns_are_named():
    text = "id_a,id_b,answer,row_a,row_b,certainty\n007,8,same,1,2,0.6\n8,9,different,3,4,0.9\n"
    assert statements(text) == BY_ID
    assert "these columns were not read: 'certainty'\n" in source(text)


def test_a_first_triplet_that_counts_up_is_no_header():
    found = statements("1 2 3 4\n5 6 7 1\n", kind="triplet", last_column="weight")
    assert found == ["Triplet(1, 2, 3) weight 4", "Triplet(5, 6, 7)"]


def test_rows_marked_as_having_no_class_are_not_linked():
    text = "id,label\na,None\nb,cat\nc,None\nd,cat\n"
    assert statements(text) == ['In({"b", "d"}, "cat")']
    assert "taken as unknown: 'None' (2 rows)" in source(text)


def test_one_run_locates_many_errors():
    with pytest.raises(dclk.DclkError) as caught:
        source("ML 0 1\nML 2\n\nXL 3 4\nCL 5 5\nML 6 7x\nML -1 2\nCL 8 9\n")
    found = [(each.line, each.column) for each in caught.value.diagnostics]
    assert found == [(2, 1), (4, 1), (5, 1), (6, 6), (7, 4)]
    assert "stopped after 100 errors" in refusal(source, "ML 0 1\nCL 2 2\n" * 500)


def test_what_says_nothing_stays_as_a_comment():
    text = "a,b,relation,confidence\n0,1,same,0.5\n1,2,cl,0.2\n3,3,same,\n4,5,same,0.51\n"
    with pytest.warns(dclk.DclkWarning, match="3:1: warning: at a probability of 0.2"):
        outcome = command(saved(text))
    assert (outcome.facts["left_out"], outcome.facts["statements"]) == (3, 1)
    assert "# Apart(1, 2) confidence 0.2  # line 3\n" in Path("in.dclk").read_text("utf-8")
    assert dclk.compile_file("in.dclk", 2).confidences.tolist() == [0.51]


def test_ids_classes_and_file_names_stay_text():
    with Path("in.csv").open("w", encoding="utf-8", newline="") as file:
        rows = [(name, 0.5, NASTY[row // 2]) for row, name in enumerate(NASTY)]
        csv.writer(file).writerows([("key", "x", "kind\n)"), *rows])
    text = import_constraints("in.csv", 4, id_column="key", label_column="kind\n)")
    circuits = dclk.compile(text, ids=NASTY)
    assert circuits.satisfied(np.arange(8) // 2).all()
    assert set(circuits.rows) == set(range(8))
    assert list(circuits.named_clusters) == ['say "hi"', "a Apart(0, 0)", "# no", "back\\"]

    from dclk.importing.converting import Job, Settings, convert

    pairs = list(itertools.pairwise(NASTY))
    job = Job("x\nApart(0, 1)\n\udcff", Settings(), json.dumps({"ml": pairs}).encode())
    circuits = dclk.compile(convert(job).source.encode().decode(), 2, ids=NASTY)
    assert circuits.rows.tolist() == [row for pair in itertools.pairwise(range(8)) for row in pair]


class TestLabels:
    @pytest.mark.parametrize(
        ("text", "settings"),
        [
            ("0\n0\n1\n-1\n", {}),
            ("0, 0, 1, -1", {}),
            ("0.0\n0\n1.0\n-1.0\n", {}),
            ("Round 2\n\nlabel\ncat\ncat\nbig dog\n\n", {}),
            ('"x"\n1\n1\n2\nNA\n', {"one_based": True}),
            ("cat\ncat\ndog\n?\n", {}),
            ("kind\ncat\ncat\ndog\n", {"header": True}),
            ("a cat\na cat\na dog\n", {"form": "labels"}),
            (",label\n0,a\n1,a\n2,b\n3,\n", {}),
            ("row,class\n2,b\n0,a\n1,a\n", {}),
            ("3 b\n1 a\n2 a\n", {"form": "labels", "one_based": True}),
            ("id,label\nr,b\np,a\nq,a\n", {}),
            ("x;kind\n0,5;a\n1,5;a\n2,5;b\n3,5;\n", {"label_column": "kind"}),
            ("x,key,y\n1,s,\n1,r,b\n1,q,a\n1,p,a\n", {"id_column": "key", "label_column": "y"}),
        ],
    )
    def test_two_together_one_apart_and_one_free(self, text, settings):
        circuits = dclk.compile(source(text, **settings), 3, ids=list("pqrs"))
        every = itertools.product(range(3), repeat=4)
        solutions = {labels[:3] for labels in every if circuits.satisfied(labels).all()}
        assert solutions in ({(0, 0, 1)}, {(1, 1, 0)})
        assert (len(circuits), set(circuits.rows)) == (2, {0, 1, 2})

    def test_a_parquet_table(self):
        columns = {"id": ["007", "8", "9", "10"], "x": [0.5] * 4, "y": [1.0, None, 1.0, 2.0]}
        parquet.write_table(pa.table(columns), "data.parquet")
        text = import_constraints("data.parquet", id_column="id", label_column="y")
        assert 'In({"007", "9"}, "1")' in text
        assert "give --label-column" in refusal(import_constraints, "data.parquet")

    def test_rows_are_counted_as_in_a_fit(self):
        saved("Sales\n\nx,y,kind\n1,2,a\n\n3,5,\n5,6,a\n7,1,b\nTotal,14,\n")
        with pytest.warns(dclk.DclkWarning, match="skipped"):
            data = dclk.read_data("in.txt", ignore_columns=["kind"])
        with pytest.warns(dclk.DclkWarning, match="skipped"):
            circuits = dclk.compile(import_constraints("in.txt", 2, label_column="kind"))
        assert (circuits.n_points, circuits.statement(0).points) == (len(data.X), (0, 2))

    def test_an_empty_line_is_a_row(self):
        assert statements("\n5\n\n5\n") == ['In({1, 3}, "5")']

    def test_the_number_of_rows_is_declared_where_it_is_known(self):
        assert "\npoints 4\n" in source("0\n0\n1\n-1\n")
        assert "\npoints 2\n" in source("x,y,z\n1,2,a\n3,4,\n", label_column="z")
        assert "\npoints" not in source("0\n0\n1\n\n")

    @pytest.mark.parametrize(("n", "k"), [(4000, 2), (4000, 77), (600, 300)])
    def test_each_class_is_one_statement_that_bears_its_name(self, n, k):
        classes = np.random.default_rng(0).permutation(n) % k
        text = source("\n".join(map(str, classes)))
        assert max(len(line) for line in text.splitlines() if not line.startswith("#")) <= 100
        circuits = dclk.compile(text, k)
        assert len(circuits) == k
        labels = np.array([circuits.named_clusters[str(each)] for each in classes])
        assert circuits.satisfied(labels).all()
        for row in range(0, n, 199):
            moved = (labels + (np.arange(n) == row)) % k
            assert np.flatnonzero(~circuits.satisfied(moved)).tolist() == [labels[row]]

    def test_a_class_too_large_for_one_statement_gets_several(self, monkeypatch):
        monkeypatch.setattr("dclk_compiler.limits.MAX_SET_POINTS", 2)
        assert statements("label\na\na\na\n") == ['In({0, 1}, "a")', 'In({2}, "a")']

    def test_a_few_labels_steer_a_fit(self):
        side = np.random.default_rng(0).integers(2, size=(200, 2))
        X = side * [8, 6] + normal(200, 2).numpy()
        for classes in side.T:
            text = source("\n".join(map(str, np.where(np.arange(200) < 40, classes, -1))))
            labels = quick("linear", 2).fit_predict(X, constraints=dclk.compile(text, 2))
            assert dclk.metrics.accuracy(classes, labels) > 0.95

    def test_a_header_of_the_users_own_words_is_no_class(self):
        rows = "t-1,spam\nt-2,\nt-3,ham\n"
        assert statements(f"ticket,tag\n{rows}", form="labels") == statements(f"id,label\n{rows}")
        assert 'In({"intro", "t-1"}, "spam")' in statements(f"intro,spam\n{rows}", form="labels")

    def test_soft_labels_get_a_statement_for_each_row(self):
        assert statements("label\na\nb\na\n", confidence=0.9) == [
            f'In({row}, "{name}") confidence 0.9' for row, name in ((0, "a"), (2, "a"), (1, "b"))
        ]

    @pytest.mark.parametrize("mark", ",;\t")
    def test_a_table_whose_labels_are_mostly_blank_is_no_single_column(self, mark):
        known = {4: "cat", 9: "dog", 12: "cat"}
        lines = [f"r{row}{mark}{known.get(row, '')}" for row in range(40)]
        only_known = [line for line in lines if not line.endswith(mark)]
        whole, short = (
            statements("\n".join([f"id{mark}label", *own])) for own in (lines, only_known)
        )
        assert whole == short
        assert any('In({"r4", "r12"}, "cat")' in line for line in whole)

    def test_a_word_among_numbers_gets_a_warning(self):
        with pytest.warns(dclk.DclkWarning, match="2:3: warning: `unit` is read as a class"):
            source("id,label\na,unit\nb,0\nc,1\n")

    def test_classes_that_differ_in_case_get_a_warning(self):
        with pytest.warns(dclk.DclkWarning, match="`Cat` and `cat` are read as different"):
            source("label\ncat\nCat\n")


class TestAnswers:
    def test_as_people_type_them(self):
        same = ["Same", "YES", "y", "1", "TRUE", " same. "]
        different = ["different", "No", "N", "0", "False", "not same"]
        cells = [*same, *different, "", "?", "Unsure", "skip", "same?"]
        rows = "".join(f'{n};{n + 1};{cell};"a; b"\r\n' for n, cell in enumerate(cells))
        facts = command(saved(f"\ufeffrow_a;row_b;answer;text_a\r\n{rows}")).facts
        assert [facts[name] for name in ("must_links", "cannot_links", "unanswered")] == [6, 6, 5]
        assert asked_pairs("in.txt", None).tolist() == [[n, n + 1] for n in range(17)]
        assert "2:5: error: `sme` is not an answer" in refusal(
            source, "row_a,row_b,answer\n1,2,sme"
        )

    def test_a_sheet_with_no_answers_is_an_empty_file(self):
        assert len(dclk.compile(source("row_a,row_b,answer\n1,2,\n"), 2)) == 0
        assert asked_pairs(saved("row_a,row_b,answer\n"), None).shape == (0, 2)

    def test_ids_come_back_as_they_went(self):
        ids = [*NASTY, "12"]
        answers = ["-1", *["same"] * 6, ""]
        columns = [ids[:-1], ids[1:], answers, ["0.9", *[""] * 7]]
        write_csv("q.csv", ["id_a", "id_b", "answer", "confidence"], columns)
        pairs = asked_pairs("q.csv", ids)
        assert (pairs.dtype, pairs.tolist()) == (np.int64, [[n, n + 1] for n in range(8)])
        circuits = dclk.compile(import_constraints("q.csv"), 2, ids=ids)
        assert circuits.rows.tolist() == pairs[:7].ravel().tolist()
        assert circuits.confidences[:2].tolist() == [0.9, 1]

    def test_ids_that_the_data_lacks(self):
        saved("id_a,id_b,answer\n7,12,\n")
        assert "give --id-column" in refusal(asked_pairs, "in.txt", None)
        report = refusal(asked_pairs, "in.txt", ["007", "12"])
        assert "in.txt:2:1: error: unknown id `7`" in report
        assert "did you mean `007`?" in report


class TestCommand:
    def test_the_summary_and_the_file(self):
        outcome = command(saved("ML 1 2\nCL 2 3\n", "pairs.txt") + " --one-based --clusters 3")
        assert outcome.text.startswith("pairs.dclk: 2 statements from tagged pairs: 1 must-link, 1")
        assert json.loads(json.dumps(outcome.facts))["form"] == "tagged"
        assert (
            Path("pairs.dclk")
            .read_text("utf-8")
            .endswith("\nclusters 3\n\nTogether(0, 1)  # line 1\nApart(1, 2)  # line 2\n")
        )

    def test_no_file_is_lost(self):
        for _ in range(2):
            command(saved("ML 0 1"))
        saved("Apart(4, 5)", "in.dclk")
        assert "cannot write in.dclk" in refusal(command, "in.txt")
        assert "it is also an input" in refusal(command, "in.txt -o in.txt")
        assert "it is also an input" in refusal(command, "in.dclk")
        assert "someone's work" in refusal(command, "in.txt -o in.dclk")
        assert "error" in refusal(command, saved("CL 1 1") + " -o in.dclk --force")
        assert Path("in.dclk").read_text("utf-8") == "Apart(4, 5)"
        command(saved("ML 0 1") + " -o in.dclk --force")
        assert "Together(0, 1)" in Path("in.dclk").read_text("utf-8")

    def test_flags_that_clash_are_a_wrong_call(self, capsys):
        with pytest.raises(SystemExit, match="2"):
            command("in.txt --form matrix --kind triplet")
        assert "--kind is for bare pairs" in capsys.readouterr().err
