"""One round of work on a real table: fit a workbook, describe it, correct it and fit again."""

import argparse
import shlex
from collections.abc import Callable
from contextlib import chdir
from pathlib import Path

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from sklearn.datasets import load_wine

from dclk.cli.output import Outcome, Output, check_outputs
from dclk.data.provenance import FileKind
from dclk.data.results.saving import write_table
from dclk.metrics import accuracy
from dclk.model_file.loading import load_model

Runner = Callable[[list[str]], Outcome]  # of the words after `dclkc`

_WINES = FileKind("the demo's table", lambda path: False, sheet="Wines")


def show_rounds(folder: Path, run: Runner, options: argparse.Namespace) -> Outcome:
    """The commands as a user would type them in `folder`, each with what it prints."""
    wine = load_wine()
    ids = [f"w-{row}" for row in range(len(wine.data))]
    measures = dict(zip(wine.feature_names, wine.data.T, strict=True))
    check_outputs([Output(folder / "wine.xlsx", _WINES)], [], force=options.force)
    write_table(folder / "wine.xlsx", pa.table({"wine": ids, **measures}), _WINES)
    transcript = []

    def type_in(line: str) -> None:
        words = shlex.split(line)
        outcome = run([*words, "--force"] if options.force else words)
        transcript.append(f"$ dclkc {line}\n{outcome.text}\n")

    seed = f" --seed {options.seed}" if options.seed else ""
    with chdir(folder):
        type_in(f"fit wine.xlsx -o first.xlsx --report first.html --model first.dclkm{seed}")
        type_in("describe first.dclkm wine.xlsx")
        first = load_model("first.dclkm").labels_
        type_in(
            f"edit first.dclkm wine.xlsx {_corrections(first, wine.target, ids)} -o taster.dclk"
        )
        type_in(
            "fit wine.xlsx taster.dclk --init first.xlsx -o second.xlsx --report second.html "
            f"--model second.dclkm --changes changes.csv{seed}"
        )
        second = load_model("second.dclkm").labels_
    before = accuracy(wine.target, first)
    after = accuracy(wine.target, second)
    heading = "178 wines (Forina et al.), with corrections simulated from their three cultivars:\n"
    ending = f"Wines that are with their cultivar: {before:.1%}, and after the edits {after:.1%}"
    return Outcome("\n".join([heading, *transcript, ending]), {"acc": before, "edited_acc": after})


def _corrections(labels: NDArray[np.int64], cultivars: NDArray[np.int64], ids: list[str]) -> str:
    """Flags that name each cultivar's main cluster, and move two of its stray wines there."""
    flags = []
    homes = {int(np.bincount(labels[cultivars == each]).argmax()): each for each in range(3)}
    for cluster, cultivar in sorted(homes.items()):
        flags += ["--rename", f"{cluster}=cultivar {'ABC'[cultivar]}"]
        for row in np.flatnonzero((cultivars == cultivar) & (labels != cluster))[:2]:
            flags += ["--move", f"{ids[row]}={cluster}"]
    return shlex.join(flags)
