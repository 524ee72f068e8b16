"""Tables as people save them, their columns, and DataFrames."""

import csv
import io
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pyarrow import parquet
from sklearn.datasets import make_blobs

import dclk
from dclk.data.writing import guard, unguard, write_csv
from helpers import Outcomes, fuzzed, quick, refusal

IDS = ["007", "7", "Zoë", "a b"]
VALUES = [[1234.5, -2.0], [0.25, 3.0], [-7.5, 40.0], [8.0, 0.5]]
CLEAN = "id,x,y\n007,1234.5,-2\n7,0.25,3\nZoë,-7.5,40\na b,8,0.5\n"
GERMAN = CLEAN.replace(",", ";").replace(".", ",")

X, CLASSES = make_blobs(60, 3, centers=3, random_state=1)
FRAME = pd.DataFrame(X, columns=["a", "b", "c"]).assign(sku=[f"{row:03}" for row in range(60)])


@pytest.fixture
def read(tmp_path):
    def run(content, *arguments, **keywords):
        (tmp_path / "t").write_bytes(content.encode() if isinstance(content, str) else content)
        return dclk.read_data(tmp_path / "t", *arguments, **keywords)

    return run


def as_parquet(table):
    parquet.write_table(pa.table(table), buffer := io.BytesIO())
    return buffer.getvalue()


SAVED = {
    "clean": CLEAN,
    "decimal commas": GERMAN,
    "quoted decimal commas": 'id,x,y\n007,"1234,5",-2\n7,"0,25",3\nZoë,"-7,5",40\na b,8,"0,5"\n',
    "thousands": CLEAN.replace("1234.5", '"1,234.5"'),
    "German thousands": GERMAN.replace("1234,5", "1.234,5"),
    "French thousands": GERMAN.replace("1234,5", "1\u202f234,5"),
    "money": 'id,x,y\n007,"$1,234.50",-2\n7,$0.25,3\nZoë,($7.50),40\na b,$8.00,0.5\n',
    "percent": "id,x,y\n007,1234.5,-200%\n7,0.25,300%\nZoë,-7.5,4000%\na b,8,50%\n",
    "a typeset minus": CLEAN.replace("-", "\u2212"),
    "a mark": CLEAN.encode("utf-8-sig"),
    "UTF-16": CLEAN.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"),
    "big-endian UTF-16": f"\ufeff{CLEAN}".encode("utf-16-be"),
    "Windows-1252": GERMAN.encode("cp1252"),
    "old Mac lines": CLEAN.replace("\n", "\r"),
    "bars": CLEAN.replace(",", "|"),
    "a title": f"Stock, in March\n\n{CLEAN}",
    "a padded title": f"Bestand;;\n;;\n{GERMAN}",
    "comments": f"# made by a scale\n# in kg\n{CLEAN}",
    "blank rows at the end": f"{CLEAN},,\n\n,,\n",
    "spaces": CLEAN.replace(",", " , "),
    "all quoted": "".join('"' + line.replace(",", '","') + '"\n' for line in CLEAN.splitlines()),
    "Parquet": as_parquet({"id": IDS, "x": [v[0] for v in VALUES], "y": [v[1] for v in VALUES]}),
    "Parquet with embeddings": as_parquet({"id": IDS, "embedding": VALUES}),
}


@pytest.mark.parametrize("name", SAVED)
def test_an_ordinary_file_reads_as_the_clean_one(read, name):
    data = read(SAVED[name], "id")
    assert (data.ids, data.X.tolist()) == (IDS, VALUES)


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (CLEAN.replace("\nZ", "\n\n,,\nZ"), ":4: skipped 2 blank lines"),
        (f"{CLEAN}Total,1235.25,41.5\n", ":6: skipped 1 line of totals or notes"),
        (f"{CLEAN}Average (4 rows),1,1\n", ":6: skipped 1 line of totals or notes"),
        (f"{CLEAN}\nSource: our own scales\n", ":7: skipped 1 line of totals or notes"),
    ],
)
def test_no_line_is_skipped_in_silence(read, content, words):
    with pytest.warns(dclk.DclkWarning, match=words):
        assert read(content, "id").X.tolist() == VALUES


def test_a_fault_has_its_line_past_quoted_breaks(read):
    content = 'note,x\n"one\ntwo, three\r\nfour",1.5\n"a ""b""",2\nlast,x3\n'
    assert ":6: column 'x' holds 'x3' at row 2" in refusal(read, content, None, ["note"])
    assert read(content.replace("x3", "3"), None, ["note"]).X.tolist() == [[1.5], [2], [3]]


def test_a_fault_far_below_the_first_rows_is_found(read):
    content = "x,y\n" + "0.5,1.5\n" * 5000
    assert ":5002: column 'y' holds '1.5 kg' at row 5000" in refusal(read, f"{content}1,1.5 kg\n")
    assert read(f'{content}"1,234.5",2\n').X[-1].tolist() == [1234.5, 2]


@pytest.mark.parametrize(
    ("content", "words", "keywords", "values"),
    [
        ("x;y\n1,234;5\n", "--decimal comma", {"decimal": "comma"}, [[1.234, 5]]),
        ("x;y\n1,234;5\n", "--decimal point", {"decimal": "point"}, [[1234, 5]]),
        ("x;y\n1.234;5\n", "--decimal comma", {"decimal": "comma"}, [[1234, 5]]),
        ("kg\n1,5\n2,5\n", "--delimiter ';'", {"delimiter": ";"}, [[1.5], [2.5]]),
        ("c\n1\n1\n1\n2+\n", "--categories c", {"categories": ["c"]}, [*[[1, 0]] * 3, [0, 1]]),
        ("x,d\n1,3/4/2024\n", "--ignore-columns d", {"ignore_columns": ["d"]}, [[1]]),
    ],
)  # fmt: skip
def test_a_refusal_names_the_flag_that_deals_with_it(read, content, words, keywords, values):
    assert words in refusal(read, content)
    assert read(content, **keywords).X.tolist() == values


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (CLEAN.replace("a b", "007"), "'007' names both row 0 (line 2) and row 3 (line 5)"),
        (CLEAN.replace("Zoë", '"Zoë'), ":4: a quote is left open"),
        ("id,x\na,\nb,1\nc,\nd,\n", ":2: column 'x' has no value at row 0, as in 2 more rows"),
        ("id,x\na,1\nb,inf\nc,inf\n", "which is not a finite number, as in 1 more row\n"),
        (CLEAN.replace("id", "ids"), "did you mean 'ids'"),
        (b"PK\x03\x04xl/workbook.xml", "truncated or damaged"),
        (SAVED["Parquet"][:-9], "truncated or damaged"),
        (as_parquet({"id": IDS[:3], "e": [[1, 2], [3], [4, 5]]}), "1 number at row 1, and not 2"),
    ],
    ids=range(8),
)
def test_what_no_flag_mends_is_refused(read, content, words):
    assert words in refusal(read, content, "id", missing="error")


@pytest.mark.parametrize(
    ("name", "cells", "words"),
    [
        ("CustomerID", range(900, 0, -30), "looks like an id"),
        ("customerid", range(900, 0, -30), "looks like an id"),
        ("OrderNo", range(900, 0, -30), "looks like an id"),
        ("Unnamed: 0", range(30), "looks like an id"),
        ("n", range(30, 0, -1), "counts the rows"),
        ("class", [0, 1, 2] * 10, "looks like a label"),
        ("true_label", ["a", "b"] * 15, "looks like a label"),
    ],
)
def test_ids_and_labels_are_left_out_with_a_word(read, name, cells, words):
    content = f"{name},x\n" + "".join(f"{cell},{row}.5\n" for row, cell in enumerate(cells))
    with pytest.warns(dclk.DclkWarning, match=words):
        assert read(content).layout.features == ["x"]
    assert read(content, None, [name]).layout.features == ["x"]
    if name != "true_label":
        assert read(content, columns=[name, "x"]).X.shape == (30, 2)


def test_a_doubtful_column_is_kept_with_a_word(read):
    content = "".join(f"{row}.5,{row // 10}\n" for row in range(30))
    with pytest.warns(dclk.DclkWarning, match="column 2 is clustered on, but it could be a label"):
        assert read(content).X.shape == (30, 2)


@pytest.mark.parametrize(
    ("header", "line", "words"),
    [
        ("x,lot num,y", "{0}.5,{1},{0}.25", "'lot num' is clustered on, but it could be an id"),
        ("x,y,species", "{0}.5,{0}.25,{2}", "'species' is clustered on, but it could be a label"),
    ],
)
def test_a_key_or_a_class_is_doubted_wherever_it_stands(read, header, line, words):
    lines = [line.format(row, row * 37 % 101, row % 3) for row in range(30)]
    with pytest.warns(dclk.DclkWarning, match=words):
        assert read("\n".join([header, *lines])).X.shape == (30, 3)


def test_rows_between_two_ditto_marks_are_not_lost_in_silence(read):
    content = 'x,note,y\n1.5,ok,2\n2.5,",3\n3.5,ok,4\n4.5,",5\n5.5,ok,6\n'
    assert ":3: a quoted cell holds lines that look like rows" in refusal(read, content)
    address = 'x,note,y\n1.5,"Flat 2, Elm St\nLeeds, UK",2\n2.5,ok,3\n'
    assert read(address, None, ["note"]).X.tolist() == [[1.5, 2], [2.5, 3]]


def test_a_series_is_matched_by_the_ids_in_its_index(tmp_path):
    frame = FRAME.set_index("sku")
    earlier = pd.Series((CLASSES + 1) % 3, frame.index)
    model = quick("default").fit(frame, init=earlier.iloc[:4:-1])
    assert (model.labels_ == earlier).all()
    model.suggest(frame, 5).save(tmp_path / "q", {"name": frame.index.to_series()[::-1]})
    sheet = pd.read_csv(tmp_path / "q", dtype=str)
    assert sheet[["id_a", "id_b"]].values.tolist() == sheet[["name_a", "name_b"]].values.tolist()


def test_numbered_columns_out_of_order_are_refused():
    model = quick("default").fit(pd.DataFrame(X))
    assert "numbered out of order" in refusal(model.predict, pd.DataFrame(X)[[2, 1, 0]])


def test_spellings_of_one_word_are_one_category(read):
    with pytest.warns(dclk.DclkWarning, match="'tea', 'Tea.'; spellings of one word"):
        data = read("x,c\n1,Tea.\n2,tea\n3,jam\n4,tea\n", categories=["c"])
    assert data.X[:, 1:].tolist() == [[0, 1], [0, 1], [1, 0], [0, 1]]
    assert read("x,c\n5,JAM\n", layout=data.layout).X.tolist() == [[5, 1, 0]]
    with pytest.warns(dclk.DclkWarning, match="'Aa', 'AA', which count as different"):
        assert read("x,c\n1,Aa\n2,AA\n", categories=["c"]).X.shape == (2, 3)


@pytest.mark.parametrize(
    "codes", ["AaBbCc AABBCC aabbcc", "RRYYTT rryytt", "ABC abc", "Mbps MBps"], ids=range(4)
)
def test_codes_that_differ_in_case_stay_apart(read, codes):
    content = "x,c\n" + "".join(f"1.5,{code}\n" for code in codes.split())
    with pytest.warns(dclk.DclkWarning, match="count as different"):
        data = read(content, categories=["c"])
    assert data.layout.features[1:] == [f"c={code}" for code in sorted(codes.split())]


@pytest.mark.parametrize("name", ["Turkey", "Madrid", "covid", "hybrid", "Reynolds number"])
def test_a_measure_is_no_key_for_the_end_of_its_name(read, recwarn, name):
    content = f"x,{name}\n" + "".join(f"{row}.5,{row * 37 % 101}\n" for row in range(30))
    assert read(content).layout.features == ["x", name]
    assert len(recwarn) == name.endswith("number")


def test_a_column_is_found_in_another_letter_case(read):
    assert read("SKU,X\n7,1.5\n8.0,2.5\n", "sku").ids == ["7", "8.0"]
    assert read("x,X\n1,2\n", columns=["X"]).X.tolist() == [[2]]
    assert "no column 'X'" in refusal(read, "x,y\n1,2\n", columns=["x", "X"])


def test_a_column_of_one_text_is_left_out(read):
    with pytest.warns(dclk.DclkWarning, match="'state' has one text throughout"):
        assert read("x,state\n1,ok\n5,ok\n2,ok\n").X.tolist() == [[1], [5], [2]]


@pytest.mark.parametrize(
    ("cells", "odd"),
    [
        (["12%", "15", "14%"], "'15' at row 1"),
        (["0.12", "15%", "0.14"], "'15%' at row 1"),
        (["$12", "$15", "€14"], "'€14' at row 2"),
        (["£12", "15%", "£14"], "'15%' at row 1"),
    ],
)
def test_a_column_has_one_unit(read, cells, odd):
    content = "share,x\n" + "".join(f"{cell},1.5\n" for cell in cells)
    assert f"column 'share' holds {odd}, but" in refusal(read, content, missing="mean")
    assert odd in refusal(dclk.read_data, pd.DataFrame({"share": cells}))


def test_a_sign_may_be_absent_where_that_changes_nothing(read):
    data = read("a;b\n12,5%;$7\n0;8\n;$9\n", missing="zero")
    assert data.X.tolist() == [[0.125, 7], [0, 8], [0, 9]]


def column_of(cells):
    return "c,x\n" + "".join(f"{cell},{row}.5\n" for row, cell in enumerate(cells))


def test_ids_that_are_given_as_categories_get_advice_that_works(read):
    ids = [f"T-{row * 7}" for row in range(172)]
    message = refusal(read, column_of(ids), categories=["c"])
    assert "give --id-column c, and take it out of --categories" in message
    assert "give --ignore-columns c, and take it out of --categories" in message
    assert "embeddings" not in message
    assert read(column_of(ids), "c").ids == ids


@pytest.mark.parametrize(
    ("cells", "keywords", "advice", "not_advice"),
    [
        (
            [row * 1.5 for row in range(50)],
            {"categories": ["c"]},
            "its numbers, take",
            "fewer kinds",
        ),
        ([f"N{row % 40}" for row in range(50)], {"categories": ["c"]}, "fewer kinds", "--id-col"),
        ([f"{row} kg" for row in range(50)], {}, "leave its name out", "--id-column"),
        ([1, "b", 3], {"columns": ["c", "x"]}, "take it out of --columns", "--ignore-columns"),
        ([1, "one", 3, 4], {}, "mend the cell", "--skip-lines"),
    ],
    ids=range(5),
)
def test_advice_on_a_column_fits_its_cells(read, cells, keywords, advice, not_advice):
    message = refusal(read, column_of(cells), **keywords)
    assert advice in message
    assert not_advice not in message


def test_new_rows_take_the_fills_and_categories_of_the_fit(read):
    layout = read("x,c\n1,a\n2,b\n6,a\n", categories=["c"], missing="median").layout
    assert read("c,more,x\nb,text,\n", layout=layout).X.tolist() == [[2, 0, 1]]
    with pytest.warns(dclk.DclkWarning, match="holds 'z', which the training data did not"):
        assert read("x,c\n5,z\n", layout=layout).X.tolist() == [[5, 0, 0]]
    assert "has no column 'c'" in refusal(read, "x,k\n1,a\n", layout=layout)


@pytest.mark.parametrize("form", [pd.DataFrame, pl.from_pandas, pa.table])
def test_frames_match_their_columns_by_name(form):
    rules = dclk.compile('In("007", 2)', n_clusters=3, ids=FRAME["sku"])
    model = quick("default").fit(form(FRAME), ids="sku", constraints=rules)
    assert (dclk.metrics.accuracy(CLASSES, model.labels_), model.labels_[7]) == (1, 2)
    shuffled = FRAME[["c", "a", "b"]].assign(note="text")
    assert (model.predict(form(shuffled)) == model.labels_).all()
    assert (model.predict(X) == model.labels_).all()
    assert "has no column 'b'" in refusal(model.predict, form(FRAME[["a", "c"]]))


def test_a_frames_text_index_gives_the_ids():
    model = quick("default").fit(FRAME.set_index("sku"), cannot_link=[("001", "002")])
    assert (model.ids_, model.layout_.features) == (list(FRAME["sku"]), ["a", "b", "c"])
    assert model.labels_[1] != model.labels_[2]


def test_a_frames_faults_are_told_in_python_terms():
    frame = FRAME.drop(columns="sku").assign(rooms=["1", "2", "3+"] * 20)
    message = refusal(quick("default").fit, frame)
    assert "column 'rooms' holds '3+' at row 2" in message
    assert "dclk.read_data(frame, categories=['rooms'])" in message


def test_a_process_that_has_just_read_a_table_exits_cleanly(tmp_path):
    (tmp_path / "t").write_text("x,y\n" + "0.5,1.5\n" * 200_000 + "a,b,c\n")
    code = "import dclk, sys\ntry: dclk.read_data(sys.argv[1])\nexcept ValueError: sys.exit(7)"
    done = subprocess.run([sys.executable, "-c", code, tmp_path / "t"], capture_output=True)
    assert (done.returncode, done.stderr) == (7, b"")


@fuzzed(300)
@given(st.lists(st.text("=+-@'\" \t\r\n;,a1", max_size=6), min_size=1, max_size=4))
def test_written_text_is_no_formula_and_reads_back(tmp_path, texts):
    write_csv(tmp_path / "t", ["row", "text"], [range(len(texts)), texts])
    with (tmp_path / "t").open(newline="", encoding="utf-8") as file:
        cells = [cell for _, cell in csv.reader(file)][1:]
    assert (cells, list(map(unguard, cells))) == (list(map(guard, texts)), texts)
    for cell in cells:
        if cell.lstrip().startswith(tuple("=+-@")) or cell.startswith(("\t", "\r")):
            assert cell[1:].isdecimal()


EDITS = st.lists(
    st.tuples(
        st.integers(0, 999),
        st.integers(0, 4),
        st.binary(max_size=2) | st.text(',;."\n\r \t-e9#(%', max_size=4).map(str.encode),
    ),
    max_size=4,
)
KEYWORDS = [{}, {"missing": "median"}, {"categories": ["y"]}, {"header": False}]


@pytest.mark.filterwarnings("ignore::dclk.DclkWarning")
def test_a_damaged_table_gives_finite_numbers_or_a_dclk_error(read):
    outcomes = Outcomes()

    @fuzzed(300)
    @given(st.sampled_from(list(SAVED.values())), EDITS, st.sampled_from(KEYWORDS))
    def trial(saved, edits, keywords):
        content = bytearray(saved.encode() if isinstance(saved, str) else saved)
        for place, length, new in edits:
            start = place % (len(content) + 1)
            content[start : start + length] = new
        id_column = "1" if "header" in keywords else "id"
        data = outcomes.attempt(read, bytes(content), id_column, **keywords)
        if data is not None:
            assert np.isfinite(data.X).all()
            assert len(set(data.ids)) == len(data.X)

    trial()
    outcomes.assert_both()
