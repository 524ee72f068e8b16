"""Lays out the statements whose form is a `SubsetSum`, and runs their kernel."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from dclk_runtime.backends.cpu.subset_kernels import run_subset_sums
from dclk_runtime.backends.job import Job
from dclk_runtime.backends.library import Library
from dclk_runtime.backends.statement_tables import Tables
from dclk_runtime.circuits.shapes import SubsetSum

Arrays = tuple[NDArray[np.number], ...]

_NO_GRADIENT = np.zeros((0, 0, 0))


def score(job: Job, losses: Tensor, summed: Tensor | None, scales: Tensor | None) -> Tensor:
    """Fill in their losses, and add their gradient to `summed`.

    Returns a 1 for each head and statement that is left to be done in log space, and otherwise 0.
    """
    tables = job.tables
    factors = np.ones(losses.shape) if scales is None else scales.contiguous().numpy()
    skipped = np.zeros(losses.shape)
    run_subset_sums(
        job.x.numpy(),
        (job.logits, job.limits.tiny),
        tables.derived("cpu subset sums", lambda: _statements(tables)),
        *(factors, losses.numpy(), _NO_GRADIENT if summed is None else summed.numpy(), skipped),
    )
    return torch.from_numpy(skipped)


def _statements(tables: Tables) -> Arrays:
    library = tables.library
    forms, *terms = library.derived("cpu subset sums", lambda: _forms(library))
    runs = tables.other_runs[library.is_subset_sum[tables.other_runs[:, 0]]]
    own = tables.named, tables.slots, tables.places, tables.weights, tables.confidences
    return runs, forms[runs[:, 0]], *terms, *own


def _forms(library: Library) -> Arrays:
    """For each shape: first term, terms, first cluster, width. Then the clusters and coefficients.

    Groups of different sizes have equal terms, which are stored once.
    """
    forms = np.zeros((len(library.circuits.shapes), 4), np.int64)
    clusters = []
    coefficients = []
    stored: dict[tuple[bytes, bytes], tuple[int, ...]] = {}
    n_terms = n_entries = 0
    for number, shape in enumerate(library.circuits.shapes):
        if not isinstance(form := shape.form, SubsetSum):
            continue
        key = form.clusters.tobytes(), form.coefficients.tobytes()
        if key not in stored:
            stored[key] = n_terms, len(form.clusters), n_entries, form.clusters.shape[1]
            clusters.append(form.clusters.ravel())
            coefficients.append(form.coefficients)
            n_terms += len(form.clusters)
            n_entries += form.clusters.size
        forms[number] = stored[key]
    return forms, np.concatenate(clusters), np.concatenate(coefficients)
