"""Brings a table's columns to the scale that the networks are tuned for."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray

from dclk.core.sections import Section, Tree
from dclk.data.lazy_rows import Table, converted
from dclk.data.memory_maps import is_mapped, stretches
from dclk_runtime.errors import DclkError

_LARGEST = 1e15  # squared distances must fit in float32


@dataclass(frozen=True, eq=False)
class Scaling:
    """`(x - offsets) * factors`, without the columns whose factor is 0."""

    offsets: NDArray[np.float64]
    factors: NDArray[np.float64]

    @classmethod
    def fit(
        cls, X: NDArray[Any], scale: str | float, weights: NDArray[np.float64] | None = None
    ) -> Self:
        """A number multiplies every value. "auto" makes the result independent of units' sizes.

        It divides each column by its range, since dividing by the deviation would blow up
        rarely used pixels and words. A column whose least value is 0 keeps that origin, so that
        masking noise means "absent"; others are centred. Constant columns are dropped, and the
        mean square of what remains is made 1. `weights` are factors that replace the ranges.
        """
        width = X.shape[1]
        if not isinstance(scale, str):
            return cls(np.zeros(width), np.full(width, float(scale)))
        low = X.min(axis=0).astype(np.float64)
        high = X.max(axis=0).astype(np.float64)
        if not (varies := high > low).any():
            raise DclkError(f"all {len(X)} rows (n_samples={len(X)}) are equal: nothing to cluster")
        offsets = np.where(low == 0, 0.0, X.mean(axis=0, dtype=np.float64))
        factors = np.divide(1, high - low, out=np.zeros(width), where=varies)
        if weights is not None:
            factors = weights * varies
        by_range = cls(offsets, factors)
        total = 0.0
        for rows in stretches(X) if is_mapped(X) else [slice(None)]:
            scaled = by_range.apply(X[rows]).numpy()
            total += np.einsum("ij,ij->", scaled, scaled, dtype=np.float64)
        return cls(offsets, factors / np.sqrt(total / (len(X) * by_range.width)))

    @property
    def width(self) -> int:
        return int(np.count_nonzero(self.factors))

    def table(self, X: NDArray[Any]) -> Table:
        """`apply`, but a memory map is only checked now, and scaled whenever rows are read."""
        if is_mapped(X):
            for rows in stretches(X):
                self.apply(X[rows], rows.start)
        return converted(X, self.apply)

    def apply(self, X: NDArray[Any], first_row: int = 0) -> torch.Tensor:
        """(n, width) float32. The offsets are taken off in float64, a block at a time."""
        kept = np.flatnonzero(self.factors)
        offsets = self.offsets[kept]
        factors = self.factors[kept]
        scaled = np.empty((len(X), len(kept)), np.float32)
        for rows in stretches(X):
            values = (X[rows, kept] - offsets) * factors
            if not (usable := np.abs(values) < _LARGEST).all():
                row, column = np.unravel_index(usable.argmin(), usable.shape)
                raise DclkError(
                    f"row {first_row + rows.start + row}, column {kept[column]} is too large "
                    f"once it is scaled: {values[row, column]:g}"
                )
            scaled[rows] = values
        return torch.from_numpy(scaled)


def scaling_tree(scaling: Scaling) -> Tree:
    return {"offsets": scaling.offsets, "factors": scaling.factors}


def read_scaling(part: Section, n_features: int | None) -> Scaling:
    factors = part.array("factors", np.float64, n_features)
    offsets = part.array("offsets", np.float64, len(factors), finite=False)
    part.require(factors.any(), "factors")
    part.require(np.isfinite(offsets[factors != 0]).all(), "offsets")
    return Scaling(offsets, factors)
