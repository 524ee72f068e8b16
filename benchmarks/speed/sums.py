"""The cost of scoring `total`, `share` and `mean`, against the rows and the range of values.

    python -m benchmarks.speed.sums

The tables are generated. The logits lean to labels that miss the bounds badly, the costly case.
"""

import argparse

import numpy as np
import pyarrow as pa
import torch

import dclk
from benchmarks import workloads as common
from dclk.cli.output import table

K = 10
# How far each row's own logit stands above the others, and the deviation of the noise on all.
LOGITS = {"flat": (0, 0.1), "moderate": (10, 2), "sharp": (1e4, 1e3)}
# The statement, its rows, and the greatest value. The least is 0.
CASES = (
    *(("total", n, 650) for n in (16, 600, 6000, 60_000, 600_000)),
    *(("total", 6000, greatest) for greatest in (10, 100, 1000, 10**6)),
    *((word, n, most) for word, most in (("share", 1), ("mean", 100)) for n in (600, 60_000)),
)


def source(word: str, values: np.ndarray) -> str:
    mean = values.mean()
    if word == "total":
        return f"total({max(1.03 * values.sum() / K, 2 * values.max()):.0f}) value"
    if word == "share":
        return "share(45%..55%) {where value == 1}"
    return f"mean({0.95 * mean:.0f}..{1.05 * mean:.0f}) value"


def measure(word: str, n: int, greatest: int) -> list[object]:
    rng = np.random.default_rng(0)
    values = np.sort(rng.integers(greatest + 1, size=n))
    circuits = dclk.compile(source(word, values), K, data=pa.table({"value": values}), check=False)
    expert = dclk.ExpertLoss(circuits)
    favourites = np.eye(K)[np.arange(n) * K // n]
    steps = {
        name: common.with_gradient(
            lambda z: expert(logits=z),
            torch.tensor(gap * favourites + noise * rng.normal(size=(n, K))).float(),
        )
        for name, (gap, noise) in LOGITS.items()
    }
    seconds = common.median_seconds(steps, 0.5)
    return [word, n, greatest, *(f"{1000 * each:,.1f}" for each in seconds.values())]


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    rows = [measure(*case) for case in CASES]
    print(common.hardware(torch.device("cpu")))
    print(f"milliseconds for forward plus backward, at k = {K}")
    print(table(("statement", "rows", "greatest value", *LOGITS), rows))


if __name__ == "__main__":
    main()
