"""The demo's round on the wines. test_cli.py runs the whole demo as installed."""

import argparse
import shlex

import pandas as pd

from dclk.cli.commands.demo import _run_command
from dclk.cli.demos.wine_rounds import show_rounds


def test_the_wines_are_described_and_corrected_by_commands_that_can_be_typed(dclkc, tmp_path):
    shown = show_rounds(tmp_path, _run_command, argparse.Namespace(seed=0, force=False))
    assert shown.facts["edited_acc"] > shown.facts["acc"] > 0.9
    assert "rule: " in shown.text
    assert "moved by taster.dclk" in pd.read_csv("changes.csv").reason[0]
    second = pd.read_excel("second.xlsx", engine="openpyxl")
    assert set(second["name"]) == {"cultivar A", "cultivar B", "cultivar C"}

    last = [line for line in shown.text.splitlines() if line.startswith("$ dclkc fit")][-1]
    assert dclkc(" ".join(shlex.split(last)[2:]))[0] == 0
    assert pd.read_excel("second.xlsx", engine="openpyxl").equals(second)
