"""`make bench` must work the first time that it meets a card."""

import io
from functools import partial

import pytest
import torch

from benchmarks.card import statements
from benchmarks.card.__main__ import Stage, run
from benchmarks.card.checking import report
from helpers import normal
from stand_in import DEVICE, StandIn

KINDS = statements.losses_of_each_kind(100, 3)
LOGITS = 2 * normal(100, 3, dtype=torch.float32)


@pytest.fixture(autouse=True)
def untimed(monkeypatch):
    monkeypatch.setattr(statements.common, "median_seconds", lambda *_: {})


@pytest.mark.parametrize("kind", ["households", "size"])
def test_the_check_of_a_kind_forbids_waits_around_each_step(kind, monkeypatch):
    def forbid_waits(device, forbidden):
        if not forbidden:
            in_steps.append(card.waits + card.uploads)  # no CUDA graph holds an upload
        card.waits.clear()
        card.uploads.clear()

    in_steps = []
    monkeypatch.setattr(statements, "forbid_waits", forbid_waits)
    with StandIn() as card:
        statements.check(KINDS[kind], LOGITS, DEVICE)
    assert in_steps == [[]] * 4


def test_a_wrong_result_fails_and_the_next_check_still_runs(card, capsys):
    def off_by_a_little(device, reduction):
        loss = KINDS["pairs"](device, reduction)
        return lambda *S, **logits: loss(*S, **logits) * (1.001 if device == DEVICE else 1)

    makers = {"wrong": off_by_a_little, "right": KINDS["pairs"]}
    checks = {
        name: partial(statements.check, make, LOGITS, DEVICE) for name, make in makers.items()
    }
    with pytest.raises(SystemExit) as stop:
        report(["kind"], checks)
    lines = capsys.readouterr().out.splitlines()
    assert stop.value.code
    assert (lines[1].split(), lines[-1].split()[-1]) == (["wrong", "FAILED"], "ok")


@pytest.mark.parametrize(
    ("stage", "seconds", "verdict", "words"),
    [
        (Stage("timeit -n1 -r1 print(7*6)", 1), None, "ok", "42"),
        (Stage("timeit 1/0", 1), 600, "FAILED", "ZeroDivisionError"),
        (Stage("timeit -n1000000000000 pass", 1), 0.1, "FAILED: out of time", ""),
        (Stage("timeit -n1000000000000 pass", 1, is_check=False), 0.1, "cut short", ""),
        (Stage("timeit", 1, needs="absent"), None, "FAILED: absent is not installed", ""),
        (Stage("timeit", 1, runs_on_the_cpu=False), None, "left out: there is no card", ""),
    ],
)
def test_a_stage_ends_with_a_verdict_and_its_output_saved(stage, seconds, verdict, words):
    assert run(stage, False, seconds, log := io.StringIO()) == verdict
    assert words in log.getvalue()
