"""Lays out the statements whose form is a `SubsetSum`, whatever the sizes of their groups.

A family is the forms with one number of terms. So a batch has at most three: `In`, `Together` and
`span(2)`. A family's statements have their slots end to end, and are scored at once.
"""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from dclk_runtime.backends.library import Library
from dclk_runtime.backends.portable.tensor_math import Statements, statements_on
from dclk_runtime.backends.statement_tables import Indices, Tables
from dclk_runtime.circuits.shapes import SubsetSum
from dclk_runtime.devices import Cached, all_to_device, to_device
from dclk_runtime.ragged import places_within, ranges, starts_of


class Forms(NamedTuple):
    """A family's distinct forms. Terms come last: reductions over a short last axis are slow."""

    clusters: Tensor  # (forms, width, terms), padded with k
    coefficients: Tensor  # (forms, terms)
    holders: Tensor  # (forms, depth, k): the terms that hold each cluster, padded with -1


@dataclass(eq=False)
class Family(Cached):
    forms: Forms
    statements: Statements
    starts: Indices  # each statement's first slot, and then the number of slots
    form_of: Tensor  # for each statement
    slots: Tensor  # indices into the rows in use. One that is -1 is left out.
    owners: Tensor  # each slot's statement


def lay_out(tables: Tables, runs: Indices, device: torch.device) -> list[Family]:
    """For the statements of these runs."""
    library = tables.library
    make = partial(_forms, library, device)
    n_terms, numbers, forms = library.derived(("subset families", device), make)
    families = []
    for own in np.unique(n_terms[runs[:, 0]]).tolist():
        shapes, firsts, counts, starts, widths = runs[n_terms[runs[:, 0]] == own].T
        sizes = np.repeat(widths, counts)
        arrays = (
            ranges(firsts, counts),
            np.repeat(numbers[shapes], counts),
            ranges(starts, counts * widths),
            np.repeat(np.arange(len(sizes)), sizes),
        )
        chosen, form_of, named, owners = all_to_device(arrays, device)
        statements = statements_on(tables, device).at(chosen)
        slots = tables.on(device, "slots")[named].long()
        families.append(Family(forms[own], statements, starts_of(sizes), form_of, slots, owners))
    return families


def _forms(library: Library, device: torch.device) -> tuple[Indices, Indices, dict[int, Forms]]:
    """For each shape, its number of terms and its form's number. Then the families by the first."""
    shapes = library.circuits.shapes
    n_terms, numbers = np.zeros((2, len(shapes)), np.int64)
    families: dict[int, dict[tuple[bytes, bytes], tuple[int, SubsetSum]]] = {}
    for at, shape in enumerate(shapes):
        if isinstance(form := shape.form, SubsetSum):
            n_terms[at] = len(form.clusters)
            known = families.setdefault(len(form.clusters), {})
            key = form.clusters.tobytes(), form.coefficients.tobytes()
            numbers[at] = known.setdefault(key, (len(known), form))[0]
    stacked = {
        own: _stack([form for _, form in known.values()], library.k, device)
        for own, known in families.items()
    }
    return n_terms, numbers, stacked


def _stack(forms: list[SubsetSum], k: int, device: torch.device) -> Forms:
    width = max(form.clusters.shape[1] for form in forms)
    clusters = np.full((len(forms), width, len(forms[0].clusters)), k, np.int64)
    for table, form in zip(clusters, forms, strict=True):
        table[: form.clusters.shape[1]] = form.clusters.T

    numbers, _, terms = np.nonzero(clusters < k)
    cells = numbers * k + clusters[clusters < k]
    order = np.argsort(cells, kind="stable")
    counts = np.bincount(cells)
    holders = np.full((len(forms), counts.max(), k), -1, np.int64)
    holders[numbers[order], places_within(counts), cells[order] % k] = terms[order]
    coefficients = np.stack([form.coefficients for form in forms])
    return Forms(*(to_device(table, device) for table in (clusters, coefficients, holders)))
