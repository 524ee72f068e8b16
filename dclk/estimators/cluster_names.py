"""Gives clusters the names that the rules declare, and those of the classes that they hold."""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import linear_sum_assignment

from dclk_runtime.circuits.circuits import Circuits
from dclk_runtime.circuits.merging.classes import loose_classes, rows_of
from dclk_runtime.circuits.truth import OUTLIER


def name_clusters(
    circuits: Circuits | None, labels: NDArray[np.int64], earlier: list[str]
) -> list[str]:
    """Each cluster's name, or an empty text. `earlier` are those of a fit that this one resumes."""
    if circuits is None:
        return earlier
    numbers = circuits.named_clusters
    loose = loose_classes(circuits)
    classes = {name: rows_of(circuits, own) for name, own in loose.items() if name not in numbers}
    unnamed = np.where(np.isin(labels, list(numbers.values())), OUTLIER, labels)
    numbers |= match_names({name: unnamed[rows] for name, rows in classes.items()})
    names = ["" if name in numbers else name for name in earlier]
    for name, number in numbers.items():
        names[number] = name
    return names


def match_names(clusters: Mapping[str, NDArray[np.int64]]) -> dict[str, int]:
    """A cluster for as many classes as can have one. `clusters` has those of each one's rows.

    Labels that are not enforced may split a class or merge two. A name still goes to one cluster
    only, by the matching under which most labelled rows bear their own.
    """
    present = np.setdiff1d(np.concatenate([[OUTLIER], *clusters.values()]), OUTLIER)
    overlaps = np.zeros((len(clusters), len(present)), np.int64)
    for counts, own in zip(overlaps, clusters.values(), strict=True):
        np.add.at(counts, present.searchsorted(own[own != OUTLIER]), 1)
    names = list(clusters)
    matches = zip(*linear_sum_assignment(overlaps, maximize=True), strict=True)
    return {names[place]: int(present[j]) for place, j in matches if overlaps[place, j]}


def numbers_of(given_names: Sequence[str]) -> dict[str, int]:
    """The clusters by their `cluster_names_`, or none if no cluster has a name."""
    names = fill_in_numbers(given_names) if any(given_names) else []
    return {name: number for number, name in enumerate(names)}


def fill_in_numbers(given_names: Sequence[str]) -> list[str]:
    """A distinct text for each cluster. One without a name goes by its number.

    Where that number is a class's name, it becomes `#2`, or its rows would pass for that class's.
    """
    taken = set(given_names)

    def free_number(cluster: int) -> str:
        name = str(cluster)
        while name in taken:
            name = f"#{name}"
        return name

    return [name or free_number(cluster) for cluster, name in enumerate(given_names)]
