"""Checks and times everything on a card, or without one on the CPU.

Each stage is a process of its own, since one CUDA fault spoils all that follows it. A stage that
fails does not stop the rest. Every line is saved as it comes. The exit status is 1 if one failed.
"""

import argparse
import importlib.util
import os
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from threading import Timer
from typing import TextIO

from benchmarks.workloads import hardware
from dclk.cli.output import table
from dclk.training.device import find_device

ROOT = Path(__file__).parents[2]

_MINUTES_ON_A_CARD = 9.5


@dataclass(frozen=True)
class Stage:
    arguments: str  # of `python -m`
    share: int  # of the time
    on_a_card: str = ""  # further arguments
    needs: str = "torch"  # a package
    is_check: bool = True
    runs_on_the_cpu: bool = True


STAGES = {
    "statements": Stage("benchmarks.card.statements", 5),
    "graphs": Stage("benchmarks.card.statements --graphs", 2, runs_on_the_cpu=False),
    "trainers": Stage("benchmarks.card.trainers", 3),
    "tests": Stage(
        "pytest tests/runtime tests/compiler --card -q", 6, "--numprocesses 8", needs="xdist"
    ),
    "backends": Stage("benchmarks.speed.backends", 2, "--seconds 0.1"),
    "sums": Stage("benchmarks.card.sums --draws 1", 2),
    "rivals": Stage("benchmarks.speed.rivals", 5, "--seconds 0.1 --threads 1", is_check=False),
    "klay": Stage("benchmarks.speed.versus_klay", 2, "--seconds 0.2", "klay", is_check=False),
    "conditions": Stage("benchmarks.speed.conditions", 2, "--seconds 0.1", is_check=False),
}


def run(stage: Stage, on_a_card: bool, seconds: float | None, log: TextIO) -> str:
    """The verdict. A check that runs out of time has failed, and a timing is only shorter."""
    if not (on_a_card or stage.runs_on_the_cpu):
        return "left out: there is no card"
    if importlib.util.find_spec(stage.needs) is None:
        return f"{'FAILED' if stage.is_check else 'left out'}: {stage.needs} is not installed"
    arguments = f"{stage.arguments} {stage.on_a_card if on_a_card else ''}".split()
    # Tests change folder, so the package's place must be absolute.
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}
    if "--numprocesses" in arguments:  # or their idle threads would spin against each other
        environment["OMP_NUM_THREADS"] = "1"
    started = time.monotonic()
    with subprocess.Popen(
        [sys.executable, "-u", "-m", *arguments],
        cwd=ROOT,
        env=environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
    ) as process:
        alarm = Timer(seconds or 0, process.kill)
        if seconds is not None:
            alarm.start()
        try:
            for line in process.stdout or ():
                _say(line.rstrip(), log)
        finally:
            alarm.cancel()
    if not process.returncode:
        return "ok"
    if seconds is None or time.monotonic() - started < seconds:
        return "FAILED"
    return "FAILED: out of time" if stage.is_check else "cut short"


def _part_of_the_rest(stages: list[Stage]) -> float:
    """How much of the time left the first may take. A check may take some of the later ones'."""
    fair = stages[0].share / sum(stage.share for stage in stages)
    return max(fair, 0.5) if stages[0].is_check else fair


def _say(text: str, log: TextIO) -> None:
    for stream in (sys.stdout, log):
        print(text, file=stream, flush=True)


def main() -> None:
    layout = argparse.RawDescriptionHelpFormatter
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=layout)
    add = parser.add_argument
    add("--only", nargs="+", choices=STAGES, default=list(STAGES), help="the stages to run")
    add("--minutes", type=float, help=f"for them all; default: {_MINUTES_ON_A_CARD} on a card")
    add("--out", type=Path, default=ROOT / "results", help="the folder for this run's log")
    options = parser.parse_args()
    device = find_device("auto")
    on_a_card = device.type == "cuda"
    minutes = options.minutes or (_MINUTES_ON_A_CARD if on_a_card else None)
    options.out.mkdir(parents=True, exist_ok=True)
    path = options.out / time.strftime("bench-%Y%m%d-%H%M%S.txt")
    begun = time.monotonic()
    rows = []
    with path.open("a", encoding="utf-8") as log:
        _say(hardware(device), log)
        for place, name in enumerate(options.only):
            _say(f"\n== {name}", log)
            started = time.monotonic()
            part = _part_of_the_rest([STAGES[later] for later in options.only[place:]])
            seconds = None if minutes is None else part * (60 * minutes - (started - begun))
            verdict = run(STAGES[name], on_a_card, seconds, log)
            rows.append((name, round(time.monotonic() - started), verdict))
            _say(f"== {name}: {verdict}", log)
        _say(f"\n{hardware(device)}\n{table(('stage', 'seconds', 'verdict'), rows)}", log)
    print(f"This is saved in {path}")
    sys.exit(any(verdict.startswith("FAILED") for *_, verdict in rows))


if __name__ == "__main__":
    main()
