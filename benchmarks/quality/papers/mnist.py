"""IDEC-LK on MNIST's 60,000 training images, through `dclkc compile` and `dclkc fit`.

The first fit pretrains the autoencoder that the others start from. Arguments that this script
does not know go to `dclkc fit`, and override its schedule.
"""

import argparse
import re
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

import dclk
from dclk.cli.output import table
from dclk.data.reading import read_data
from dclk.metrics import accuracy, nmi, violations
from dclk.simulate import pair_lines

SCHEDULE = ["--pretrain-epochs", "50", "--pretrain-learning-rate", "0.002", "--max-epochs", "20"]


def dclkc(*arguments: object) -> str:
    command = [sys.executable, "-m", "dclk", *map(str, arguments)]
    output = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    print(output, file=sys.stderr, flush=True)
    return output


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("folder", type=Path, help="holds train-images-idx3-ubyte.gz and its labels")
    parser.add_argument("--out", type=Path, default=Path("results/mnist"))
    parser.add_argument("--pairs", type=int, nargs="+", default=(1000, 6000))
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--autoencoder", type=Path, help="skip pretraining, and use this one")
    options, extra = parser.parse_known_args()
    out: Path = options.out
    out.mkdir(parents=True, exist_ok=True)
    images = options.folder / "train-images-idx3-ubyte.gz"
    digits = read_data(options.folder / "train-labels-idx1-ubyte.gz").X.ravel()
    autoencoder = options.autoencoder or out / "autoencoder.safetensors"
    started = time.perf_counter()

    def fit(name: str, *arguments: object) -> tuple[np.typing.NDArray[np.int64], str]:
        path = out / f"labels-{name}.csv"
        settings = ["--method", "idec", "--seed", options.seed, *SCHEDULE, *extra]
        printed = dclkc("fit", images, *arguments, "-o", path, *settings)
        return np.loadtxt(path, np.int64, delimiter=",", skiprows=1, usecols=1), printed

    def quality(labels: np.typing.NDArray[np.int64]) -> tuple[str, str]:
        return f"{100 * nmi(digits, labels):.1f}", f"{100 * accuracy(digits, labels):.1f}"

    flag = "--autoencoder" if options.autoencoder else "--save-autoencoder"
    free, _ = fit("0", "--clusters", 10, flag, autoencoder)
    rows: list[tuple[object, ...]] = [(0, 0, *quality(free), "-", "-", "-")]
    for count in options.pairs:
        source = out / f"pairs-{count}.dclk"
        lines = pair_lines(digits, count, np.random.default_rng([options.seed, count]))
        source.write_text("\n".join(["clusters 10", f"points {len(digits)}", *lines, ""]))
        dclkc("compile", source)
        compiled = source.with_suffix(".dclkc")
        labels, printed = fit(str(count), compiled, "--autoencoder", autoencoder)
        circuits = dclk.load(compiled)
        violated = [violations(circuits, y) for y in (free, labels)]
        must_links = sum(line.startswith("Together") for line in lines)
        share = re.findall(r"(\S+%) of clustering", printed)[0]
        rows.append((count, must_links, *quality(labels), *violated, share))
    header = (
        "pairs",
        "must-links",
        "NMI %",
        "ACC %",
        "violated without",
        "violated",
        "expert time",
    )
    result = f"{table(header, rows)}\n{(time.perf_counter() - started) / 60:.1f} minutes in all"
    (out / "table.txt").write_text(result + "\n")
    print(result)


if __name__ == "__main__":
    main()
