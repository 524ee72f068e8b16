"""Times two jobs at once beside one alone, each in a process of its own with default threads.

python -m benchmarks.speed.busy [JOB ...]
"""

import argparse
import multiprocessing
import tempfile
import time
from collections.abc import Callable
from functools import partial
from multiprocessing.pool import Pool
from pathlib import Path

import numpy as np
import torch
from sklearn.datasets import load_digits, load_iris

import dclk
from benchmarks.workloads import hardware, of_logits, random_logits, with_gradient, workload

Job = Callable[[], object]

_CPU = torch.device("cpu")
_MOST_SECONDS = 30  # for one timing


def small_fit() -> Job:
    X, classes = load_iris(return_X_y=True)
    model = dclk.ConstrainedClustering(device="cpu", random_state=0)
    return partial(model.fit, X, constraints=dclk.simulate.pairs(classes, 75, random_state=0))


def larger_fit() -> Job:
    X, classes = load_digits(return_X_y=True)
    model = dclk.ConstrainedClustering(n_steps=100, device="cpu", random_state=0)
    return partial(model.fit, X, constraints=dclk.simulate.pairs(classes, 900, random_state=0))


def deep_fit() -> Job:
    X, classes = load_digits(return_X_y=True)
    model = dclk.IDECLK(pretrain_epochs=40, max_epochs=5, device="cpu", random_state=0)
    return partial(model.fit, X, constraints=dclk.simulate.pairs(classes, 900, random_state=0))


def review() -> Job:
    X = load_digits().data[:800]
    model = dclk.ConstrainedClustering(10, n_init=1, n_steps=20, device="cpu", random_state=0)
    model.fit(X)

    def run() -> None:
        for _ in range(20):
            model.predict(X)
        model.suggest(X)
        with tempfile.TemporaryDirectory() as folder:
            model.report(X, Path(folder) / "report.html")

    return run


def loss_loop() -> Job:
    expert = dclk.ExpertLoss(workload("pairs", 20_000, 60_000, 10))
    step = with_gradient(of_logits(expert), random_logits(60_000, 10, _CPU))

    def run() -> None:
        for _ in range(1000):
            step()

    return run


def solver() -> Job:
    """A group for CP-SAT, and size bounds for the linear program, each to its optimum."""
    classes = np.arange(40_000) % 4
    logits = np.random.default_rng(0).normal(size=(len(classes), 4)) + np.eye(4)[classes]
    dense = dclk.simulate.pairs(classes[:120], 700, must_share=0, random_state=0)
    sizes = dclk.compile("size(10000) all", 4, len(classes))

    def run() -> None:
        for _ in range(3):
            dclk.decode(dense, logits=logits[:120], time_limit=None)
            dclk.decode(sizes, logits=logits + np.arange(4), time_limit=None)

    return run


JOBS: dict[str, Callable[[], Job]] = {
    "iris": small_fit,
    "digits": larger_fit,
    "idec": deep_fit,
    "review": review,
    "loss": loss_loop,
    "decode": solver,
}
_prepared: list[Job] = []  # in a worker


def _warm_up() -> None:
    """Load the kernels and the libraries that a first fit would."""
    model = dclk.ConstrainedClustering(3, n_init=1, n_steps=12, device="cpu", random_state=0)
    model.fit(load_iris().data, must_link=[(0, 1)])


def _prepare(name: str) -> None:
    if not _prepared:
        _warm_up()
    _prepared[:] = [JOBS[name]()]


def _run() -> float:
    started = time.perf_counter()
    _prepared[0]()
    return time.perf_counter() - started


def _slowest(workers: list[Pool]) -> float:
    """The seconds of the last to finish, or infinity if it takes too long."""
    deadline = time.monotonic() + _MOST_SECONDS
    running = [worker.apply_async(_run) for worker in workers]
    try:
        return max(job.get(max(deadline - time.monotonic(), 0)) for job in running)
    except multiprocessing.TimeoutError:
        return np.inf


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", metavar="JOB", help=f"of {', '.join(JOBS)}")
    names = parser.parse_args().jobs or list(JOBS)
    if unknown := set(names) - JOBS.keys():
        parser.error(f"there is no job {min(unknown)!r}")
    print(hardware(_CPU), "\n\n| job | alone, s | two at once, s | ratio |\n|---|--:|--:|--:|")
    workers: list[Pool] = []
    for name in names:
        workers = workers or [multiprocessing.get_context("spawn").Pool(1) for _ in range(2)]
        for worker in workers:
            worker.apply(_prepare, [name])
        alone = _slowest(workers[:1])
        together = _slowest(workers) if alone < np.inf else np.inf
        if together < np.inf:
            print(f"| {name} | {alone:.1f} | {together:.1f} | {together / alone:.2f} |", flush=True)
            continue
        least = _MOST_SECONDS / alone
        print(f"| {name} | {alone:.1f} | over {_MOST_SECONDS} | over {least:.1f} |", flush=True)
        while workers:
            workers.pop().terminate()
    for worker in workers:
        worker.close()
        worker.join()


if __name__ == "__main__":
    main()
