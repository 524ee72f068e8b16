"""The k-means start: which of its runs to take, and how to number its clusters."""

import warnings

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.optimize import linear_sum_assignment
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning

from dclk_runtime.circuits import Circuits
from dclk_runtime.formula import In, atoms
from dclk_runtime.loss import ExpertLoss


def first_centres(
    codes: NDArray[np.float32],
    k: int,
    circuits: Circuits | None,
    runs: int,
    guided: bool,
    seed: int,
) -> NDArray[np.float32]:
    """The centres, (k, code width), of the tightest of several k-means runs.

    If `guided`, the runs that violate clearly more statements than the best are ruled out first.
    Training seldom mends a start that has merged two classes, and inertia cannot tell.
    """
    state = np.random.RandomState(seed)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        fits = [KMeans(k, n_init=1, random_state=state).fit(codes) for _ in range(runs)]
    fits.sort(key=lambda fit: fit.inertia_)
    chosen, numbers = 0, [np.arange(k)] * runs
    if circuits:
        if (wishes := _wishes(circuits, len(codes))) is not None:
            numbers = [_numbers(wishes, fit.labels_) for fit in fits]
        if guided:
            labellings = [own[fit.labels_] for own, fit in zip(numbers, fits, strict=True)]
            violated = np.array([(~circuits.satisfied(labels)).sum() for labels in labellings])
            # Half a standard deviation of such a count, so that a handful decides nothing.
            chosen = int(np.argmax(violated <= violated.min() + 1 + np.sqrt(violated.min()) / 2))
    centres: NDArray[np.float32] = fits[chosen].cluster_centers_[np.argsort(numbers[chosen])]
    return centres


def _wishes(circuits: Circuits, n_rows: int) -> NDArray[np.float64] | None:
    """How much each row wants each cluster number, (n, k). None if no statement names one.

    Where nothing is known (S uniform), only statements that name clusters have a gradient.
    """
    if not any(isinstance(atom, In) for shape in circuits.shapes for atom in atoms(shape.formula)):
        return None
    logits = torch.from_numpy(np.zeros((n_rows, circuits.n_clusters))).requires_grad_()
    (gradient,) = torch.autograd.grad(ExpertLoss(circuits)(logits=logits), logits)
    return (-gradient).numpy()


def _numbers(wishes: NDArray[np.float64], labels: NDArray[np.int32]) -> NDArray[np.int64]:
    """The number that each of the clusters in `labels` should bear."""
    votes = np.zeros((wishes.shape[1],) * 2)
    np.add.at(votes, labels, wishes)
    numbers: NDArray[np.int64] = linear_sum_assignment(votes, maximize=True)[1]
    return numbers
