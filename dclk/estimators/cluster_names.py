"""Gives clusters the names of the classes that they hold."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import linear_sum_assignment

from dclk.core.classes import Classes
from dclk.training.fingerprint import Task


def name_clusters(task: Task, labels: NDArray[np.int64], earlier: list[str]) -> list[str]:
    """Each cluster's name, or an empty text. `earlier` are those of a fit that this one resumes."""
    return match_names(task.classes, labels, task.k) if task.classes else earlier


def match_names(classes: Classes, labels: NDArray[np.int64], k: int) -> list[str]:
    """Each cluster's class, or an empty text.

    Labels that are not enforced may split a class or merge two. A name still goes to one cluster
    only, by the matching under which most labelled rows bear their own.
    """
    known = classes.known
    cells = classes.class_of[known] * k + labels[known]
    overlaps = np.bincount(cells, minlength=len(classes) * k).reshape(len(classes), k)
    names = [""] * k
    for place, cluster in zip(*linear_sum_assignment(overlaps, maximize=True), strict=True):
        if overlaps[place, cluster]:
            names[cluster] = classes.names[place]
    return names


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
