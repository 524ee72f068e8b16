"""The labels file that `fit` and `predict` write, and its summary."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from dclk.cli.output import Outcome
from dclk.data.writing import write_csv
from dclk_runtime.errors import counted


@dataclass(frozen=True, eq=False)
class Labelling:
    labels: NDArray[np.int64]
    chances: NDArray[np.float64]
    k: int
    ids: list[str] | None
    id_column: str | None

    def write(self, path: Path) -> None:
        name = self.id_column or "id"
        if self.ids is None:
            name = "row"
        elif name.lower() in ("row", "cluster", "probability"):
            name = "id"
        keys = np.arange(len(self.labels)) if self.ids is None else self.ids
        write_csv(
            path, [name, "cluster", "probability"], [keys, self.labels, self.chances.round(6)]
        )

    def summary(self, path: Path | None) -> Outcome:
        """`path` is None if the labels could not be written."""
        sizes = np.bincount(self.labels, minlength=self.k)
        used = sizes[sizes > 0]
        text = f"{counted(len(self.labels), 'row')} in {counted(len(used), 'cluster')}"
        if len(used) > 1:
            text += f" of {used.min():,} to {used.max():,} rows"
        facts = {
            "output": path and str(path),
            "rows": len(self.labels),
            "clusters": self.k,
            "sizes": sizes.tolist(),
        }
        return Outcome(f"{path}: {text}" if path else text, facts)
