"""`find_conflict` and `decode` on sparse pairs, beside Lark's time to parse them.

The pairs are simulated from made-up classes. S favours each row's class, and misses about a tenth.
"""

import argparse
import time
from collections.abc import Callable
from functools import partial
from typing import TypeVar

import numpy as np
import torch
from lark import Lark

import dclk
from benchmarks.workloads import hardware
from dclk.cli.output import table
from dclk.simulate import pair_lines
from dclk_grammar import parser as grammar

T = TypeVar("T")
K = 10


def timed(work: Callable[[], T]) -> tuple[T, float]:
    started = time.perf_counter()
    return work(), time.perf_counter() - started


def lark_alone(lines: list[str]) -> float:
    """Lark's LALR parser on the project's grammar, building its plain trees."""
    lark = Lark.open("dclk.lark", grammar.__file__, start="item", parser="lalr", lexer="basic")
    return timed(lambda: sum(lark.parse(line) is not None for line in lines))[1]


def measure(n_pairs: int) -> list[tuple[object, ...]]:
    rng = np.random.default_rng(0)
    n = 2 * n_pairs
    classes = np.arange(n) % K
    lines = pair_lines(classes, n_pairs, rng)
    parsing = lark_alone(lines)
    logits = rng.normal(size=(n, K)) + 3 * np.eye(K)[classes]
    cycle = [f"Together({K * i}, {K * (i + 1)})" for i in range(9)] + [f"Apart(0, {9 * K})"]
    rows: list[tuple[object, ...]] = []
    for title, more in (
        ("consistent", []),
        ("one conflict", cycle),
        ("with size", [f"size({n // K}) all"]),
    ):
        circuits = dclk.compile("\n".join(lines + more), K, n, check=False)
        found, checking = timed(partial(dclk.find_conflict, circuits))
        row = (
            n_pairs,
            title,
            found.status,
            f"{checking:.2f}",
            f"{parsing:.1f}",
            f"{checking / parsing:.3f}",
        )
        if found.status == "consistent":
            best, decoding = timed(partial(dclk.decode, circuits, logits=logits, time_limit=60))
            rows.append((*row, f"{decoding:.1f}", str(best.optimal), len(best.violated)))
        else:
            rows.append((*row, "-", "-", "-"))
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pairs", type=int, nargs="+", default=(100_000, 1_000_000))
    rows = [row for count in parser.parse_args().pairs for row in measure(count)]
    header = "pairs", "statements", "verdict", "check s", "Lark s", "ratio", "decode s", "optimal"
    print(hardware(torch.device("cpu")))
    print(table((*header, "violated"), rows))


if __name__ == "__main__":
    main()
