"""The files of `--labels` and `--init`, whose header is found as that of a data file is."""

import pytest

import dclk
from dclk.data.labels import in_order, read_init, read_labels
from helpers import refusal


@pytest.fixture
def saved(tmp_path):
    def save(text):
        (tmp_path / "l.csv").write_text(text, "utf-8")
        return tmp_path / "l.csv"

    return save


@pytest.mark.parametrize(
    "text",
    [
        "2\n0\n1\n",
        "2,\n0,\n1,\n",
        "kmeans\n2\n0\n1\n",
        "0,1,2,Cluster\n0,1,2,2\n0,2,4,0\n0,1,2,1\n",  # the name settles what the numbers do not
    ],
)
def test_the_first_label_is_that_of_row_0(saved, text):
    assert read_labels(saved(text), None).clusters.tolist() == [2, 0, 1]


def test_a_lone_0_above_floats_is_not_guessed_at(saved):
    message = refusal(read_labels, saved("0\n2.0\n0.0\n1.0\n"), None)
    assert "may be a header or row 0" in message
    assert "--header" not in message  # which is about the data


def test_check_and_init_match_ids_alike(saved):
    path = saved("name,cluster\nb,1\nZoe\u0308,2\nc,0\n")
    ids = ["Zo\xeb", "c", "b"]
    assert in_order(read_labels(path, None, ids), ids, path).clusters.tolist() == [2, 0, 1]
    assert read_init(path, ids, 3).tolist() == [2, 0, 1]
    with pytest.warns(dclk.DclkWarning, match="the data lacks 1 id: 'b'"):
        assert read_init(path, ["Zo\xeb", "c", "new"], 3).tolist() == [2, 0, -1]
