import csv

import pytest

import dclk
from helpers import refusal
from workbook_files import write_workbook

LABELS = [["id", "label"], ["t-1", "spam"], ["t-2", "ham"], ["t-3", None], ["t-4", "spam"]]


def statements(path, **keywords):
    lines = dclk.import_constraints(path, **keywords).splitlines()
    return [line.partition("#")[0] for line in lines if line and not line.startswith("#")]


def write_csv(path, rows):
    with path.open("w", newline="") as file:
        csv.writer(file).writerows(rows)
    return path


@pytest.mark.parametrize("suffix", ["xlsx", "ods"])
@pytest.mark.parametrize(
    "rows",
    [
        LABELS,
        [["label"], ["lost card"], [], ["fee"], [-1]],
        [["a", "b", "relation", "confidence"], [0, 1, "same", 0.9], [1, 2, "different", 1]],
        [
            ["id_a", "id_b", "answer", "note"],
            ["007", "a,b", True, "two lines"],
            ["x", "y", None, None],
        ],
        [["ML", 0, 1], ["CL", 1, 2]],
        [[0, 1, -1, 0, 0], [1, 0, 0, 0, 0], [-1, 0, 0, 0, 1], [0] * 5, [0, 0, 1, 0, 0]],
    ],
)
def test_a_sheet_is_imported_as_its_csv_is(tmp_path, suffix, rows):
    expected = statements(write_csv(tmp_path / "t.csv", rows))
    assert expected
    assert statements(write_workbook(tmp_path / f"t.{suffix}", rows)) == expected
    shifted = [[None, *row] for row in [[], *rows]]
    assert statements(write_workbook(tmp_path / f"t.{suffix}", shifted)) == expected


@pytest.mark.parametrize("write", [write_csv, write_workbook])
@pytest.mark.parametrize("keywords", [{}, {"id_column": "id"}])
@pytest.mark.parametrize(
    "titles",
    [
        [["Labels"]],
        [["Labels for tickets", "March"], ["", ""]],
        [["Labels for tickets", ""], ["Exported:", "2024-01-02"], []],
    ],
)
def test_titles_above_ids_and_labels_are_skipped(tmp_path, write, keywords, titles):
    expected = statements(write_csv(tmp_path / "plain.csv", LABELS))
    path = write(tmp_path / "t", [*titles, *LABELS])
    assert statements(path, **keywords) == expected
    assert "skipped as a heading" in dclk.import_constraints(path, **keywords)


def test_a_fault_is_located_by_sheet_and_row(tmp_path):
    pairs = [["a", "b", "answer", "note"], [0, 1, "same", "two\nlines"], [1, 2, "sane"]]
    path = write_workbook(tmp_path / "t.xlsx", {"Ann": pairs, "Bo": pairs[:2]})
    assert "--sheet" in refusal(dclk.import_constraints, path)
    assert "t.xlsx[Ann]:3:" in refusal(dclk.import_constraints, path, sheet="Ann")
    write_workbook(path, [pairs[0], [0, 1, '=IF(1, "same")']])
    assert "formula in C2" in refusal(dclk.import_constraints, path)
