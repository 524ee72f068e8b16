"""Which statements have a surrogate."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from dclk_runtime.circuits.circuits import Circuits
from dclk_runtime.circuits.shapes import Separation, Shape, WeightedTally

FEW_ROWS = 64  # of a statement, up to which its exact gradient tells each where to go


def is_of_kind(circuits: Circuits, test: Callable[[Shape], bool]) -> NDArray[np.bool_]:
    """For each statement, whether its shape passes."""
    return np.array([test(shape) for shape in circuits.shapes], np.bool_)[circuits.shape_of]


def is_weighted_sum(shape: Shape) -> bool:
    """A wide one is costly to score, and narrow ones have a shape each, since values differ."""
    return isinstance(shape.form, WeightedTally) and bool(shape.form.inequalities)


def is_wide_separation(shape: Shape) -> bool:
    return isinstance(shape.form, Separation) and shape.n_slots > FEW_ROWS
