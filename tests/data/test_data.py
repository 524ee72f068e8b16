"""Reading users' data files."""

import gzip
import io
import struct

import numpy as np
import pytest
from scipy import sparse

import dclk
from dclk.data.id_files import read_ids
from dclk.data.reading import read_data
from helpers import refusal

VALUES = np.array([[1.5, -2, 30], [4, 0.25, 6e3]])
IMAGES = np.arange(24, dtype=np.uint8).reshape(2, 3, 4)
IDX = struct.pack(">4B3I", 0, 0, 8, 3, 2, 3, 4) + IMAGES.tobytes()
CSV = "a,b,c\n1.5,-2,30\n4,0.25,6e3\n"


def written(save, *arrays, **named):
    save(buffer := io.BytesIO(), *arrays, **named)
    return buffer.getvalue()


@pytest.fixture
def file(tmp_path):
    def write(content):
        (tmp_path / "data").write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / "data"

    return write


@pytest.mark.parametrize(
    "content",
    [
        written(np.save, VALUES),
        written(np.save, VALUES.astype(">f4")),
        written(np.savez, VALUES),
        written(np.savez_compressed, y=[0, 1], X=VALUES),
        written(np.savetxt, VALUES),
        struct.pack(">4B2I", 0, 0, 0x0E, 2, 2, 3) + VALUES.astype(">f8").tobytes(),
        CSV,
        CSV.partition("\n")[2],
        CSV.rstrip(),
        "\n" + CSV + "\n\n",
        gzip.compress(CSV.encode()),
        CSV.partition("\n")[2].encode("utf-8-sig"),
        CSV.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"),
        CSV.replace(",", ";").replace(".", ","),
        CSV.partition("\n")[2].replace(",", ";").replace(".", ","),
        CSV.replace(",", ", "),
        CSV.replace("a,", '"größe, cm",').encode("cp1252"),
        CSV.replace("\n", ",\n"),
        "sep=;\n" + CSV.replace(",", ";"),
    ],
    ids=range(19),
)
def test_formats_give_the_same_matrix(content, file):
    np.testing.assert_array_equal(read_data(file(content)).X, VALUES)


@pytest.mark.parametrize(
    "content", [IDX, gzip.compress(IDX), written(np.save, IMAGES)], ids=range(3)
)
def test_images_become_rows(content, file):
    np.testing.assert_array_equal(read_data(file(content)).X, IMAGES.reshape(2, 12))


@pytest.mark.parametrize("kind", [sparse.csr_array, sparse.coo_array, sparse.csc_matrix])
def test_a_sparse_matrix_stays_sparse(kind, file):
    found = read_data(file(written(sparse.save_npz, kind(VALUES)))).X
    np.testing.assert_array_equal(found.toarray(), VALUES)


def test_a_sparse_matrix_with_wild_indices_is_refused(file):
    parts = {"format": "csr", "shape": (1, 3), "data": [1.0], "indices": [99], "indptr": [0, 1]}
    assert "damaged" in refusal(read_data, file(written(np.savez, **parts)))


def test_ids_and_ignored_columns(file):
    path = file("x,name,kind,note\n1,007,a,\n2,8,b,\n")
    data = read_data(path, "name", ["kind, note"])
    assert (data.X.tolist(), data.ids) == ([[1], [2]], ["007", "8"])
    assert read_ids(path, "name") == ["007", "8"]
    assert "did you mean 'name'" in refusal(read_data, path, "nam")
    assert read_data(file("x\ttags\n0.5\t3,7\n"), None, ["tags"]).X.tolist() == [[0.5]]
    assert read_data(file(b"id,x\ncaf\xe9,1\n"), "id").ids == ["café"]
    assert ":3: no id here" in refusal(read_data, file("id,x\na,1\n,2\n"), "id")
    assert read_ids(file("\ufeffa b\r\n007\r\n\r\n"), None) == ["a b", "007"]
    assert "is not text" in refusal(read_ids, file(b"\x89PNG\r\n\x1a\n\0\0\0"), None)
    assert ":2: this line has no id" in refusal(read_ids, file("a\n\nb"), None)


@pytest.mark.parametrize(
    ("content", "words", "shape"),
    [
        ("0,1,2\n" + CSV.partition("\n")[2], "read as a header", (2, 3)),
        (CSV.replace("c", "2020"), "read as a header", (2, 3)),
        (",a,b\n0,5,6\n1,7,8\n", "'index' looks like an id", (2, 2)),
        (CSV.replace("30\n", "30\n\n"), ":3: skipped 1 blank line", (2, 3)),
        ("n,x\n" + "".join(f"{i},5\n" for i in range(20)), "'n' counts the rows", (20, 1)),
    ],
)
def test_what_could_shift_rows_or_mislead_is_said(content, words, shape, file):
    with pytest.warns(dclk.DclkWarning, match=words):
        assert read_data(file(content)).X.shape == shape


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("", "is empty"),
        ("a,b\n", "a header but no rows"),
        ("a,b\n1,2\n3,4\n5,red\n", ":4: column 'b' holds 'red'"),
        ("7,9\n3,4\n5,red\n", ":3: column 2 holds 'red'"),
        ("#N/A,2,3\n4,5,6\n", ":1: column 1 has no value"),
        ("NA,?\n1,2\n", ":1: column 1 has no value"),
        (written(np.save, VALUES).replace(b"{", b"z"), "damaged"),
        ("1,NA\n2,3\n", ":1: column 2 has no value"),
        ("a,b\n1,2\n3,\n", ":3: column 'b' has no value at row 1"),
        ("a,b\n1,inf\n", "not a finite number"),
        ("a;b\n1,234;5\n", "holds '1,234'"),
        (CSV + "1,2,3,4\n", ":4: this line has 4 cells; most have 3"),
        (b"\x89PNG\r\n\x1a\n\0\0\0", "is not text"),
        (IDX[:-1], "has 40 bytes, and this one has 39"),
        (gzip.compress(IDX)[:-9], "truncated"),
        (written(np.save, VALUES)[:-1], "truncated"),
        (written(np.savez, VALUES)[:-30], "truncated"),
        (written(np.save, np.array([{}, {}])), "Python objects"),
        (written(np.save, np.array(["a"])), "must hold numbers"),
        (written(np.savez, p=VALUES, q=VALUES), "pick one of p, q with --array"),
    ],
    ids=range(20),
)
def test_refusals_name_the_cause(content, words, file):
    assert words in refusal(read_data, file(content), missing="error")


def test_an_ids_file_has_a_size_limit(file, monkeypatch):
    monkeypatch.setattr("dclk_compiler.limits.MAX_FILE_BYTES", 4)
    assert read_ids(file("a\nb\n"), None) == ["a", "b"]
    assert "has over 4 bytes" in refusal(read_ids, file("a\nb\nc"), None)
