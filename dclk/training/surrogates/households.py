"""Takes each `Together` of many rows apart into pairs, which train better.

A wide one is improbable even where nothing is wrong, cannot be held out in part, and is scored
apart from those of every other width. The pairs of a soft one each have its confidence, and
together pull harder than it would, so a large one stays whole.
"""

import numpy as np

from dclk.training.surrogates.choice import is_of_kind
from dclk_compiler.combining import shape_builder
from dclk_runtime.circuits.circuits import Circuits
from dclk_runtime.circuits.formula import Together
from dclk_runtime.circuits.merging.splicing import Addition, splice

NARROW = 8  # rows. A statement on more is improbable even where nothing is wrong.

_WIDEST_SOFT = 64
_SPOKES = 256  # of one row. Along a chain, news would take a round of messages for each link.


def split_households(circuits: Circuits | None) -> Circuits | None:
    """Joint scores would join the pairs again, so circuits that have them stay as they are."""
    if not circuits or circuits.joint is not None:
        return circuits
    is_together = is_of_kind(circuits, lambda shape: isinstance(shape.formula, Together))
    widths = np.diff(circuits.offsets)
    is_wide = (widths > NARROW) & ((circuits.confidences == 1) | (widths <= _WIDEST_SOFT))
    if not len(households := np.flatnonzero(is_together & is_wide)):
        return circuits
    additions = []
    for shape, statements, table in circuits.tables(households):
        spokes = np.arange(1, shape.n_slots)
        links = table[:, np.column_stack([(spokes - 1) // _SPOKES, spokes])]
        for statement, pairs in zip(statements.tolist(), links, strict=True):
            confidence = float(circuits.confidences[statement])
            additions.append(Addition(statement, Together((0, 1)), pairs, confidence=confidence))
    with shape_builder(circuits.n_clusters) as build:
        return splice(circuits, households, additions, build)
