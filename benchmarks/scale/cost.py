"""The time and memory of ConstrainedClustering, beside 15 epochs of IDEC in the same run.

Each fit has its own process, so its peak memory includes Python, torch and the data. Linux only.
"""

import multiprocessing
import resource
import time
from pathlib import Path

import torch

import dclk
from benchmarks import experiment
from benchmarks.workloads import hardware
from dclk.cli.output import table

EPOCHS = 15


def default(name: str, folder: Path, count: int) -> tuple[float, float]:
    """Seconds, and GB."""
    data = experiment.load(name, folder)
    must, cannot = experiment.pair_arrays(name, data, count, 0)
    model = dclk.ConstrainedClustering(int(data.y.max()) + 1, device="cpu", random_state=0)
    started = time.perf_counter()
    model.fit(data.X, must_link=must, cannot_link=cannot)
    return time.perf_counter() - started, resource.getrusage(
        resource.RUSAGE_SELF
    ).ru_maxrss * 1024e-9


def idec(name: str, folder: Path, epochs: int) -> float:
    """Seconds for 15 unconstrained epochs, from `epochs` of them, and nothing else."""
    data = experiment.load(name, folder)
    model = dclk.IDECLK(pretrain_epochs=0, max_epochs=0, n_init=1, device="cpu", random_state=0)
    model.set_params(n_clusters=int(data.y.max()) + 1).fit(data.X)
    model.set_params(warm_start=True, max_epochs=epochs, tol=0).fit(data.X)
    return model.seconds_["clustering"] * EPOCHS / epochs


def main() -> None:
    parser = experiment.options(__doc__, saves=False)
    parser.add_argument("--names", nargs="+", default=("rcv1", "mnist", "fashion"))
    parser.add_argument("--epochs", type=int, default=3, help="of IDEC that are timed")
    options = parser.parse_args()
    rows = []
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        for name in options.names:
            peer = pool.apply(idec, (name, options.data, options.epochs))
            for count in (1000, 6000):
                seconds, peak = pool.apply(default, (name, options.data, count))
                figures = f"{seconds:.0f}", f"{peer:.0f}", f"{seconds / peer:.2f}", f"{peak:.1f}"
                rows.append((name, count, *figures))
    print(hardware(torch.device("cpu")))
    print(table(("data", "pairs", "seconds", "15 epochs of IDEC", "ratio", "peak GB"), rows))


if __name__ == "__main__":
    main()
