"""Starts for training, from k-means."""

import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import torch
from numpy.typing import NDArray
from sklearn.cluster import KMeans, kmeans_plusplus
from sklearn.exceptions import ConvergenceWarning

from dclk.data.lazy_rows import Table, collected
from dclk.metrics import violations
from dclk.training.starts.numbering import Numbering
from dclk.training.thread_limits import limited_threads
from dclk_runtime.circuits.circuits import Circuits

_SAMPLE_ROWS = 10_000
_BLOCK_ROWS = 100_000


def first_centres(
    codes: NDArray[np.float32],
    k: int,
    circuits: Circuits | None,
    runs: int,
    guided: bool,
    seed: int,
    init: NDArray[np.int64] | None = None,
) -> NDArray[np.float32]:
    """The centres, (k, code width), of the tightest of several k-means runs.

    If `guided`, the runs that violate clearly more statements than the best are ruled out first.
    Training seldom mends a start that has merged two classes, and inertia cannot tell.
    """
    fits = sorted(_k_means_runs(codes, k, runs, seed), key=lambda fit: fit.inertia_)
    chosen = 0
    numbers = [np.arange(k)] * runs
    if circuits:
        numbering = Numbering(circuits, len(codes), k, init=init)
        numbers = [numbering.numbers(fit.labels_) for fit in fits]
        if guided:
            labellings = [own[fit.labels_] for own, fit in zip(numbers, fits, strict=True)]
            violated = np.array([violations(circuits, labels) for labels in labellings])
            chosen = first_near_the_fewest(violated)
    centres: NDArray[np.float32] = fits[chosen].cluster_centers_[np.argsort(numbers[chosen])]
    return centres


def _k_means_runs(codes: NDArray[np.float32], k: int, runs: int, seed: int) -> list[KMeans]:
    """The runs go side by side. Threads within one would spin, and add up in any order."""

    def refine(rows: NDArray[np.int64]) -> KMeans:
        with limited_threads(small=True):
            return KMeans(k, init=codes[rows], n_init=1, random_state=seed).fit(codes)

    state = np.random.RandomState(seed)
    centred = codes - codes.mean(0)
    starts = (kmeans_plusplus(centred, k, random_state=state)[1] for _ in range(runs))
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        if (threads := min(torch.get_num_threads(), runs)) == 1:
            return list(map(refine, starts))
        with ThreadPoolExecutor(threads) as pool:
            return list(pool.map(refine, starts))


def first_near_the_fewest(violated: NDArray[np.int64]) -> int:
    """Within half a standard deviation of such a count, so that a handful decides nothing."""
    return int(np.argmax(violated <= violated.min() + 1 + np.sqrt(violated.min()) / 2))


def k_means_logits(points: Table, k: int, seed: int) -> torch.Tensor:
    """A clear soft assignment, (n, k), to the centres of k-means on a sample of the points."""
    sample = np.random.default_rng(seed).permutation(len(points))[: max(_SAMPLE_ROWS, k)]
    drawn = points[torch.from_numpy(sample)]
    centres = drawn.new_tensor(first_centres(drawn.cpu().numpy(), k, None, 5, False, seed))
    distances = collected(points, lambda rows: torch.cdist(rows, centres).square(), _BLOCK_ROWS)
    margins = distances - distances.amin(1, keepdim=True)
    runner_up = margins.topk(min(2, k), largest=False).values[:, -1].mean()
    return (-6 * margins / runner_up.clamp(min=1e-12)).clamp(min=-10)
