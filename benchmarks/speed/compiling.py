"""The compiler's time and memory, beside Lark alone on the same lines and beside `import torch`.

Every case runs in a process of its own. The statements are simulated from made-up classes.
"""

import argparse
import itertools
import math
import multiprocessing
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import dclk
from dclk.cli.output import table

K = 10
SMALL_FILE = """clusters 10
def Rivals(a, b, c) = Apart(a, b) and Apart(a, c)
Together(0, 1)
Apart(4, 5, 6)
Triplet(0, 2, 9) weight 2
Together(1, 2) and Apart(1, 5) implies Together(5, 6) and Apart(3, 5)
span(2) {100..199}
hunch: Rivals(11, 12, 13) confidence 0.8
"""
LOOP = "for each g by household: Together(g)"

Run = Callable[..., "Measured"]


class Measured(NamedTuple):
    seconds: float
    peak_mb: float  # of the whole process, without the SDD workers; NaN where there is no /proc
    shapes: int = 0


def pairs_and_triplets(count: int, dressed: bool) -> Iterator[str]:
    """Two pairs to each triplet, on as many rows as lines. Row i is in class i mod K."""
    rng = np.random.default_rng(0)
    gaps = rng.integers(1, count // 3, (count, 3))
    rows = (rng.integers(count, size=(count, 1)) + gaps.cumsum(axis=1)) % count
    for number, (a, b, c) in enumerate(rows.tolist()):
        word = "Together" if a % K == b % K else "Apart"
        points = [a, b]
        if number % 3 == 0:
            word = "Triplet"
            points = [a, c, b] if a % K == c % K else [a, b, c]
        if dressed:
            ids = ", ".join(f'"doc-{point}"' for point in points)
            weight = 1 + rng.random()
            confidence = rng.uniform(0.6, 1)
            yield f"q{number}: {word}({ids}) weight {weight:.3f} confidence {confidence:.2f}  # {a}"
        else:
            yield f"{word}({', '.join(map(str, points))})"


def implications(count: int) -> Iterator[str]:
    """Each has four different pair atoms among eight random rows."""
    rng = np.random.default_rng(0)
    for _ in range(count):
        pairs = list(itertools.combinations(rng.choice(60_000, 8, replace=False).tolist(), 2))
        atoms = [
            f"{rng.choice(['Together', 'Apart'])}{pairs[index]}"
            for index in rng.choice(len(pairs), 4, replace=False)
        ]
        yield "{} and {} implies {} and {}".format(*atoms)


def measured(work: Callable[[], Any]) -> tuple[Any, Measured]:
    started = time.perf_counter()
    result = work()
    seconds = time.perf_counter() - started
    status = Path("/proc/self/status")
    peak = re.findall(r"VmHWM:\s*(\d+) kB", status.read_text() if status.exists() else "")
    return result, Measured(seconds, int(peak[0]) * 1024 / 1e6 if peak else math.nan)


def parsing(path: Path) -> Measured:
    from benchmarks.speed.solving import (
        lark_alone,  # it loads torch, which the other cases must not
    )

    return Measured(lark_alone(path.read_text().splitlines()), math.nan)


def compiling(path: Path, n_ids: int = 0, one_core: bool = False) -> Measured:
    if one_core:
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    ids = [f"doc-{row}" for row in range(n_ids)] or None
    circuits, result = measured(partial(dclk.compile_file, path, K, ids=ids))
    circuits.save(path.with_suffix(".dclkc"))
    return result._replace(shapes=len(circuits.shapes))


def looping(n_rows: int) -> Measured:
    """Three households to ten rows, shuffled. The peak is what compiling adds to the table's."""
    import pyarrow as pa

    households = np.random.default_rng(0).permutation(n_rows) % (n_rows * 3 // 10)
    table = pa.table({"household": households})
    dclk.compile(LOOP, K, data=table[:10])  # so that the imports are not counted
    before = measured(lambda: None)[1].peak_mb
    result = measured(partial(dclk.compile, LOOP, K, data=table))[1]
    return result._replace(peak_mb=result.peak_mb - before)


def loading(path: Path) -> Measured:
    return measured(partial(dclk.load, path.with_suffix(".dclkc")))[1]


def pairing(count: int) -> Measured:
    pairs = np.random.default_rng(0).integers(500_000, size=(count, 2))
    pairs[:, 1] += 500_000
    return measured(partial(dclk.from_pairs, pairs[: count // K], pairs[count // K :], K))[1]


def long_files(run: Run, path: Path, sizes: list[int]) -> str:
    rows = []
    for count, dressed in [*((size, False) for size in sizes), (min(sizes), True)]:
        path.write_text("\n".join(pairs_and_triplets(count, dressed)))
        lark = run(parsing, path).seconds
        built = run(compiling, path, count * dressed)
        load = run(loading, path).seconds
        rows.append(
            (
                "names, ids, weights, comments" if dressed else "plain",
                *(count, f"{lark:.1f}", f"{built.seconds:.2f}", f"{lark / built.seconds:.1f}"),
                *(f"{built.seconds / count * 1e6:.1f}", f"{built.peak_mb:.0f}"),
                *(f"{load:.3f}", f"{load / lark:.4f}"),
            )
        )
    header = "pairs and triplets", "lines", "Lark s", "compile s", "times as fast", "us a line"
    return table((*header, "peak MB", "load s", "load / Lark"), rows)


def loops(run: Run, path: Path, n_rows: int) -> str:
    path.write_text("\n".join(f"Together({row}, {row + n_rows})" for row in range(n_rows)))
    pairs = run(compiling, path).seconds
    tenth, whole, tenfold = (run(looping, n) for n in (n_rows // 10, n_rows, n_rows * 10))
    lines = [
        f"{LOOP} on {n_rows:,} rows: {whole.seconds:.2f} s, {whole.peak_mb:.0f} MB; "
        f"as many pair lines: {pairs:.2f} s; ratio {whole.seconds / pairs:.2f}"
    ]
    for few, many, count in ((tenth, whole, n_rows // 10), (whole, tenfold, n_rows)):
        lines.append(
            f"  from {count:,} rows to ten times as many: {many.seconds / few.seconds:.1f} times "
            f"the time, {many.peak_mb / max(few.peak_mb, 1):.1f} times the memory"
        )
    return "\n".join(lines)


def many_shapes(run: Run, path: Path, count: int) -> str:
    from dclk_compiler.pool import usable_cores

    path.write_text("\n".join(implications(count)))
    every = run(compiling, path)
    line = (
        f"{count:,} implications in {every.shapes:,} shapes: {every.seconds:.1f} s "
        f"on {usable_cores()} cores, peak {every.peak_mb:.0f} MB"
    )
    if hasattr(os, "sched_setaffinity"):
        one = run(compiling, path, 0, True).seconds
        line += f"; {one:.1f} s on one, {one / every.seconds:.2f} times as long"
    return line


def start_up(path: Path, repeats: int) -> str:
    path.write_text(SMALL_FILE)
    commands = [["-m", "dclk", "compile", str(path)], ["-c", "import torch"]]
    call = partial(subprocess.run, check=True, stdout=subprocess.DEVNULL)
    rounds = [
        [measured(partial(call, [sys.executable, *command]))[1].seconds for command in commands]
        for _ in range(repeats)
    ]
    ours, torch = map(statistics.median, zip(*rounds, strict=True))
    return (
        f"dclkc compile on a small file: {ours:.2f} s; import torch: {torch:.2f} s; "
        f"ratio {ours / torch:.2f}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--lines", type=int, nargs="+", default=(100_000, 1_000_000))
    parser.add_argument("--pairs", type=int, default=10_000_000, help="for from_pairs")
    parser.add_argument("--rows", type=int, default=1_000_000, help="for `for each`")
    parser.add_argument("--implications", type=int, default=10_000)
    parser.add_argument("--repeats", type=int, default=3, help="of the start-up times")
    options = parser.parse_args()
    import torch

    from benchmarks.workloads import hardware

    print(hardware(torch.device("cpu")))
    spawn = multiprocessing.get_context("spawn")
    with (
        tempfile.TemporaryDirectory() as folder,
        ProcessPoolExecutor(1, spawn, max_tasks_per_child=1) as pool,
    ):

        def run(case: Run, *arguments: object) -> Measured:
            return pool.submit(case, *arguments).result()

        path = Path(folder, "rules.dclk")
        print(long_files(run, path, options.lines))
        pairs = run(pairing, options.pairs)
        print(
            f"from_pairs on {options.pairs:,} pairs: {pairs.seconds:.2f} s, "
            f"peak {pairs.peak_mb:.0f} MB, of which the input is {options.pairs * 16 / 1e6:.0f}"
        )
        print(loops(run, path, options.rows))
        print(many_shapes(run, path, options.implications))
    with tempfile.TemporaryDirectory() as folder:
        print(start_up(Path(folder, "small.dclk"), options.repeats))


if __name__ == "__main__":
    main()
