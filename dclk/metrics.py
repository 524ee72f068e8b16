"""How well a clustering matches known classes, and how well it keeps to constraints."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.optimize import linear_sum_assignment
from sklearn.metrics import adjusted_rand_score, normalized_mutual_info_score
from sklearn.metrics.cluster import contingency_matrix

from dclk_runtime.circuits.circuits import Circuits
from dclk_runtime.circuits.truth import OUTLIER
from dclk_runtime.errors import DclkError


def accuracy(classes: ArrayLike, labels: ArrayLike) -> float:
    """ACC: the share of rows that are right under the best one-to-one naming of the clusters.

    Parameters
    ----------
    classes : array-like of shape (n,)
        Each row's known class.
    labels : array-like of shape (n,)
        Each row's cluster.

    Returns
    -------
    float
        From 0 to 1.

    Examples
    --------
    >>> import dclk
    >>> dclk.metrics.accuracy(["a", "a", "b", "b"], [1, 1, 0, 1])
    0.75
    """
    counts = contingency_matrix(*_check_partitions(classes, labels))
    return float(counts[linear_sum_assignment(counts, maximize=True)].sum() / np.sum(counts))


def nmi(classes: ArrayLike, labels: ArrayLike) -> float:
    """Normalised mutual information, by the arithmetic mean of the two entropies.

    Parameters
    ----------
    classes : array-like of shape (n,)
        Each row's known class.
    labels : array-like of shape (n,)
        Each row's cluster.

    Returns
    -------
    float
        From 0 to 1.

    Examples
    --------
    >>> import dclk
    >>> dclk.metrics.nmi(["a", "a", "b", "b"], [1, 1, 0, 0])
    1.0
    """
    return float(normalized_mutual_info_score(*_check_partitions(classes, labels)))


def ari(classes: ArrayLike, labels: ArrayLike) -> float:
    """The adjusted Rand index.

    Parameters
    ----------
    classes : array-like of shape (n,)
        Each row's known class.
    labels : array-like of shape (n,)
        Each row's cluster.

    Returns
    -------
    float
        1 for the same partition, and about 0 for a random one.

    Examples
    --------
    >>> import dclk
    >>> dclk.metrics.ari(["a", "a", "b", "b"], [1, 1, 0, 1])
    0.0
    """
    return float(adjusted_rand_score(*_check_partitions(classes, labels)))


def violations(circuits: Circuits, labels: ArrayLike) -> int:
    r"""Count the statements that do not hold under these labels.

    Parameters
    ----------
    circuits : Circuits
        The statements, hard or soft.
    labels : array-like of shape (n,)
        Each row's cluster, from 0 to k - 1, or -1 for an outlier, as in `Circuits.satisfied`.

    Returns
    -------
    int
        The number of violated statements.

    Examples
    --------
    >>> import dclk
    >>> circuits = dclk.compile("Together(0, 1)\nApart(1, 2)", n_clusters=3)
    >>> dclk.metrics.violations(circuits, [0, 0, 0])
    1
    """
    return int((~circuits.satisfied(labels)).sum())


def mean_score(circuits: Circuits, S: ArrayLike) -> float:
    """The mean probability that a statement holds.

    Parameters
    ----------
    circuits : Circuits
        The statements. Each is scored alone, without its weight or confidence.
    S : array-like or Tensor of shape (n, k)
        The soft assignment, as from `predict_proba`.

    Returns
    -------
    float
        From 0 to 1.

    Examples
    --------
    >>> import dclk
    >>> dclk.metrics.mean_score(dclk.compile("Apart(0, 1)", n_clusters=2), [[0.5, 0.5], [1, 0]])
    0.5
    """
    import torch

    from dclk_runtime.loss.expert_loss import ExpertLoss

    if not len(circuits):
        raise DclkError("there is no statement, so there is no mean score")
    plain = replace(
        circuits, weights=np.ones(len(circuits)), confidences=np.ones(len(circuits)), joint=None
    )
    chances = S.detach() if isinstance(S, torch.Tensor) else torch.tensor(np.asarray(S, np.float64))
    return float(ExpertLoss(plain, "none")(chances).neg().exp().mean())


def span_strays(labels: ArrayLike, groups: Iterable[ArrayLike], span: int = 2) -> int:
    """Count the points that lie outside the most frequent clusters of their group.

    Parameters
    ----------
    labels : array-like of shape (n,)
        Each row's cluster. An outlier, -1, is in none, so it always counts.
    groups : iterable of array-like
        Each group is a list of rows, or a mask of them.
    span : int, default=2
        The number of clusters that a group may use.

    Returns
    -------
    int
        The number of such points, summed over the groups.

    Examples
    --------
    >>> import dclk
    >>> dclk.metrics.span_strays([0, 0, 1, 1, 2], [[0, 1, 2, 3, 4]])
    1
    """
    if span < 1:
        raise DclkError(f"span must be at least 1, not {span}")
    try:
        members = [np.asarray(labels)[np.asarray(group)] for group in groups if np.size(group)]
    except IndexError as error:
        raise DclkError(f"a group does not fit the labels: {error}") from None
    sizes = (np.unique(found[found != OUTLIER], return_counts=True)[1] for found in members)
    within = sum(int(np.sort(counts)[-span:].sum()) for counts in sizes)
    return sum(found.size for found in members) - within


def _check_partitions(classes: ArrayLike, labels: ArrayLike) -> tuple[NDArray[Any], NDArray[Any]]:
    first, second = np.asarray(classes), np.asarray(labels)
    if first.ndim != 1 or first.shape != second.shape or not first.size:
        raise DclkError(
            "classes and labels must each hold one value for each row, "
            f"but their shapes are {first.shape} and {second.shape}"
        )
    return first, second
