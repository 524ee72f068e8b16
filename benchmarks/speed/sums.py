"""The cost of `total`, `share` and `mean` against the range of values, the rows and the groups.

    python -m benchmarks.speed.sums

Beside each is the normal approximation in plain PyTorch, and its loss over the exact one.
The tables are generated. The logits lean to labels that miss the bounds badly, the costly case.
"""

import argparse
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

import dclk
from benchmarks import workloads as common
from dclk.cli.output import table

K = 10
# How far each row's own logit stands above the others, and the deviation of the noise on all.
LOGITS = {"flat": (0, 0.1), "moderate": (10, 2), "sharp": (1e4, 1e3)}
SIZES_OF_HOUSEHOLDS = 109
SECONDS = 0.25  # for each timing


class Case(NamedTuple):
    word: str
    n: int  # rows, or households
    greatest: int  # of the values. The least is 0.
    has_households: bool = False


CASES = (
    *(Case("total", 6000, greatest) for greatest in (1, 10, 100, 1000, 10**6)),
    *(Case("total", n, 650) for n in (16, 600, 60_000, 600_000)),
    *(Case(word, n, most) for word, most in (("share", 1), ("mean", 100)) for n in (600, 60_000)),
    Case("total", 5000, 100, has_households=True),
)


class Rule(NamedTuple):
    source: str
    terms: np.ndarray  # (inequalities, rows), whose sums in a cluster are at most `limit`
    limit: float = 0.0


def rule_on(word: str, values: np.ndarray, homes: np.ndarray) -> Rule:
    if word == "total":
        limit = round(max(1.03 * np.bincount(homes, values).max() / K, 2 * values.max()))
        return Rule(f"total({limit}) value", values[None], limit + 0.5)
    low, high = (round(float(factor * values.mean()), 2) for factor in (0.95, 1.05))
    terms = np.stack([values - high, low - values])
    if word == "share":
        return Rule(f"share({low:.0%}..{high:.0%}) {{where value == 1}}", terms)
    return Rule(f"mean({low}..{high}) value", terms)


def normal_approximation(rule: Rule, homes: np.ndarray) -> Callable[[Tensor], Tensor]:
    """Of each inequality on its own."""
    terms = torch.from_numpy(rule.terms).float()
    home_of = torch.from_numpy(homes)
    n_homes = int(homes.max()) + 1

    def sums(factors: Tensor, rows: Tensor) -> Tensor:
        if n_homes == 1:
            return factors @ rows
        return rows.new_zeros(n_homes, K).index_add(0, home_of, factors.T * rows)

    def loss(logits: Tensor) -> Tensor:
        S = logits.softmax(-1)
        variances = sums(terms * terms, S * (1 - S)).clamp(min=1e-12)
        margins = (rule.limit - sums(terms, S)) * variances.rsqrt()
        log_scores: Tensor = torch.special.log_ndtr(margins)
        return -log_scores.sum()

    return loss


def measure(case: Case) -> list[object]:
    rng = np.random.default_rng(0)
    sizes = np.array([case.n])
    if case.has_households:
        sizes = 1 + rng.geometric(0.3, case.n)
        sizes[:SIZES_OF_HOUSEHOLDS] = 2 + np.arange(SIZES_OF_HOUSEHOLDS)
    homes = np.arange(len(sizes)).repeat(sizes)
    n = len(homes)
    values = rng.integers(case.greatest + 1, size=n)
    rule = rule_on(case.word, values, homes)
    source = f"for each g by home: {rule.source} of g" if case.has_households else rule.source
    circuits = dclk.compile(source, K, data={"value": values, "home": homes}, check=False)
    expert = dclk.ExpertLoss(circuits, "sum")
    approximation = normal_approximation(rule, homes)

    favourites = np.eye(K)[values.argsort(kind="stable").argsort() * K // n]
    logits = {
        name: torch.tensor(gap * favourites + noise * rng.normal(size=(n, K))).float()
        for name, (gap, noise) in LOGITS.items()
    }
    steps = {
        name: common.with_gradient(lambda z: expert(logits=z), logits[name]) for name in LOGITS
    }
    steps["normal"] = common.with_gradient(approximation, logits["flat"])
    seconds = common.median_seconds(steps, SECONDS)
    ratio = approximation(logits["moderate"]) / expert(logits=logits["moderate"])
    return [
        f"{case.word} in {case.n:,} households" if case.has_households else case.word,
        f"{n:,}",
        f"{case.greatest:,}",
        *(f"{1000 * each:,.1f}" for each in seconds.values()),
        f"{seconds['flat'] / seconds['normal']:.1f}",
        f"{ratio:,.1f}",
    ]


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    rows = [measure(case) for case in CASES]
    print(common.hardware(torch.device("cpu")))
    print(f"milliseconds for forward plus backward, at k = {K}")
    ratios = "flat / normal", "its loss / exact, moderate"
    print(table(("statement", "rows", "greatest value", *LOGITS, "normal", *ratios), rows))


if __name__ == "__main__":
    main()
