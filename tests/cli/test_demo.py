"""`dclkc demo`."""

import re
import shlex
from pathlib import Path

import pandas as pd

WORDS = "Together Apart Triplet In( implies span size group def weight confidence"


def test_the_demo_improves_wines_and_digits_by_commands_that_can_be_typed(dclkc):
    status, shown, _ = dclkc("demo --keep .")
    assert status == 0

    before, after = map(float, re.findall(r"([\d.]+)%", re.search("Wines that .*", shown)[0]))
    assert after > before > 90
    assert "rule: " in shown
    assert "moved by taster.dclk" in pd.read_csv("changes.csv").reason[0]
    second = pd.read_excel("second.xlsx", engine="openpyxl")
    assert set(second["name"]) == {"cultivar A", "cultivar B", "cultivar C"}
    last = [line for line in shown.splitlines() if line.startswith("$ dclkc fit")][-1]
    assert dclkc(" ".join(shlex.split(last)[2:]))[0] == 0
    assert pd.read_excel("second.xlsx", engine="openpyxl").equals(second)

    free, guided = (
        [float(figure) for figure in figures]
        for figures in re.findall(r"constraints +([\d.]+)% +([\d.]+) +(\d+)", shown)
    )
    assert guided[0] > free[0]
    assert guided[1] > free[1]
    assert guided[2] < free[2] / 3
    source = Path("digits.dclk").read_text()
    assert [word for word in WORDS.split() if word not in source] == []
