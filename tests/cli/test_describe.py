"""`dclkc describe`."""

import json
import re
from pathlib import Path

import openpyxl
import pandas as pd
import pytest

import dclk

TOPICS = ["My card is not working", "What is the exchange rate", "I want to close my account"]
TAILS = ["today", "please", "again", "I wonder", "dear bank", "\x1b[2Jnow\nand then"]


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    folder = tmp_path_factory.mktemp("describe")
    table = pd.DataFrame(
        {
            "ticket": [f"t{row}" for row in range(72)],
            "text": [f"{TOPICS[row % 3]}, {TAILS[row // 3 % 6]} {row}\x07" for row in range(72)],
            "plan": ["=gold", "free", "free"] * 24,
            "phone": [f"555-01{row % 3}" for row in range(72)],
        }
    )
    table.to_csv(folder / "tickets.csv", index=False)
    data = dclk.read_data(folder / "tickets.csv", "ticket", ["phone"])
    model = dclk.ConstrainedClustering(3, random_state=0).fit(data)
    model.save(folder / "tickets.dclkm")
    return f"describe {folder / 'tickets.dclkm'} {folder / 'tickets.csv'}", model.describe(data)


def test_the_listing_shows_typical_texts_harmlessly(fitted, dclkc):
    status, printed, errors = dclkc(fitted[0])
    assert (status, errors) == (0, "")
    assert re.search(r"^\d   card not working \(24 rows, 33%\)$", printed, re.M)
    assert len(re.findall(r"^    t\d+ +What is the exchange rate", printed, re.M)) == 3
    assert 'rule: plan == "=gold"\n          precision 100%, recall 100%' in printed
    assert printed.replace("\n", "").isprintable()
    assert "555" not in printed


def test_json_holds_the_table(fitted, dclkc):
    command, table = fitted
    assert json.loads(dclkc(f"{command} --json")[1])["clusters"] == table.to_pylist()


def test_a_file_is_replaced_only_while_no_one_has_edited_it(fitted, dclkc):
    command, table = fitted
    for _ in range(2):
        assert dclkc(f"{command} -o clusters.csv") == (0, "clusters.csv: 3 clusters\n", "")
    assert list(pd.read_csv("clusters.csv")) == table.column_names
    assert pd.read_csv("clusters.csv").summary.tolist() == table["summary"].to_pylist()
    path = Path("clusters.csv")
    path.write_text(edited := path.read_text().replace(",exchange rate,", ",currencies,"))
    status, _, errors = dclkc(f"{command} -o clusters.csv")
    assert (status, path.read_text()) == (1, edited)
    assert "--force" in errors
    assert dclkc(f"{command} -o clusters.csv --force")[0] == 0


def test_a_workbook_holds_the_table(fitted, dclkc):
    command, table = fitted
    for _ in range(2):
        assert dclkc(f"{command} -o clusters.xlsx")[0] == 0
    header, *rows = openpyxl.load_workbook("clusters.xlsx").active.values
    assert list(header) == table.column_names
    assert [row[1] for row in rows] == table["name"].to_pylist()
