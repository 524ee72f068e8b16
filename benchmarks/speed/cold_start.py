"""First uses in fresh processes with empty caches, beside those of another checkout.

households  compiling 5,000 `Together` groups of 109 sizes, once `dclk.compile` is imported
loss        the first loss and gradient of 256 pairs, with all that follows `import torch`
fit         `dclkc fit` on a table of 150 rows with 20 pairs
demo        `dclkc demo`

CPU time includes that of child processes. The pairs are simulated from the table's classes.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from sklearn.datasets import load_iris

from benchmarks.workloads import hardware
from dclk.cli.output import table
from dclk.simulate import pair_lines

_PACKAGES = (".", "compiler", "grammar", "runtime")
_CACHES = ("NUMBA_CACHE_DIR", "DCLK_CACHE", "XDG_CACHE_HOME")
_TIMED = """
import os, time
{before}
wall, cpu = time.perf_counter(), time.process_time() + sum(os.times()[2:4])
{work}
print(time.perf_counter() - wall, time.process_time() + sum(os.times()[2:4]) - cpu)
"""
_FIRST_LOSS = """
import dclk
rows = torch.arange(512).view(-1, 2).numpy()
expert = dclk.ExpertLoss(dclk.from_pairs(rows[:128], rows[128:], 10))
expert(logits=torch.randn(512, 10, requires_grad=True)).backward()
"""


class Seconds(NamedTuple):
    wall: float
    cpu: float


class Case(NamedTuple):
    name: str
    ours: list[str]  # Python's arguments
    theirs: list[str]


def timed_script(before: str, work: str) -> list[str]:
    return ["-c", _TIMED.format(before=before, work=work)]


def household_cases() -> Iterator[Case]:
    """The other checkout always reads plain lines, since it may have no `for each`."""
    loop = "'for each g by home: Together(g)'"
    for k in (10, 100):
        lines = timed_script(
            "from dclk import compile; text = open('homes.dclk').read()", f"compile(text, {k})"
        )
        looped = timed_script(
            "import numpy, pyarrow; from dclk import compile, read_data\n"
            "data = pyarrow.table({'home': numpy.load('homes.npy')})",
            f"compile({loop}, {k}, data=data)",
        )
        yield Case(f"households, k = {k}", lines, lines)
        yield Case(f"households by `for each`, k = {k}", looped, lines)


def cases() -> Iterator[Case]:
    yield from household_cases()
    for name, arguments in {
        "loss": timed_script("import torch", _FIRST_LOSS),
        "fit": ["-m", "dclk", "fit", "iris.csv", "iris.dclk", "-o", "labels.csv"],
        "demo": ["-m", "dclk", "demo"],
    }.items():
        yield Case(name, arguments, arguments)


def write_inputs(folder: Path) -> None:
    sizes = 1 + np.random.default_rng(0).geometric(0.3, 5_000)
    sizes[:109] = 2 + np.arange(109)
    np.save(folder / "homes.npy", np.repeat(np.arange(len(sizes)), sizes))
    homes = np.split(np.arange(sizes.sum()), sizes.cumsum()[:-1])
    lines = (f"Together({', '.join(map(str, rows))})\n" for rows in homes)
    (folder / "homes.dclk").write_text("".join(lines))
    X, classes = load_iris(return_X_y=True)
    np.savetxt(folder / "iris.csv", X, "%.1f", ",", header="a,b,c,d", comments="")
    pairs = pair_lines(classes, 20, np.random.default_rng(0))
    (folder / "iris.dclk").write_text("\n".join(["clusters 3", *pairs]))


def run_cold(checkout: Path, arguments: list[str]) -> Seconds:
    """A script says what its work took. Of a command, the whole process counts."""
    with tempfile.TemporaryDirectory() as folder:
        write_inputs(Path(folder))
        environment = os.environ | {name: str(Path(folder, name)) for name in _CACHES}
        environment["PYTHONPATH"] = os.pathsep.join(str(checkout / name) for name in _PACKAGES)
        wall = time.perf_counter()
        cpu = sum(os.times()[2:4])
        command = [sys.executable, *arguments]
        done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
        whole = Seconds(time.perf_counter() - wall, sum(os.times()[2:4]) - cpu)
    if done.returncode:
        sys.exit(f"it failed in {checkout}:\n{done.stderr}")
    return Seconds(*map(float, done.stdout.split())) if arguments[0] == "-c" else whole


def compare(case: Case, other: Path, repeats: int) -> list[str]:
    here = Path(__file__).resolve().parents[2]
    rounds = [(*run_cold(here, case.ours), *run_cold(other, case.theirs)) for _ in range(repeats)]
    wall, cpu, other_wall, other_cpu = map(statistics.median, zip(*rounds, strict=True))
    figures = wall, other_wall, other_wall / wall, cpu, other_cpu, other_cpu / cpu
    return [case.name, *(f"{figure:.2f}" for figure in figures)]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("other", type=Path, help="the folder of the other checkout")
    parser.add_argument("--only", nargs="+", default=[""], metavar="NAME", help="these cases")
    parser.add_argument("--repeats", type=int, default=1)
    options = parser.parse_args()
    print(hardware(torch.device("cpu")))
    chosen = [case for case in cases() if case.name.startswith(tuple(options.only))]
    rows = [compare(case, options.other.resolve(), options.repeats) for case in chosen]
    header = "case", "wall s", "other's", "times as fast", "CPU s", "other's", "times as fast"
    print(table(header, rows))


if __name__ == "__main__":
    main()
