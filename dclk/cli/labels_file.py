"""The labels file that `fit` and `predict` write, and its summary."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from dclk.cli.output import Outcome
from dclk.data.provenance import LABELS
from dclk.data.results.labelled_table import check_labelled_table, write_labelled_table
from dclk.data.results.saving import names_workbook, write_table
from dclk_runtime.circuits.truth import OUTLIER
from dclk_runtime.errors import counted

if TYPE_CHECKING:
    from dclk.data.reading import Data
    from dclk.estimators.base import Estimator


def check_room(path: Path, data: "Data") -> None:
    """Refuse before the work what a workbook cannot hold."""
    if names_workbook(path):
        check_labelled_table(path, data)


@dataclass(frozen=True, eq=False)
class Labelling:
    labels: NDArray[np.int64]
    chances: NDArray[np.float64]
    model: "Estimator"
    data: "Data"
    id_column: str | None

    def write(self, path: Path) -> None:
        added = {"cluster": pa.array(self.labels), "probability": pa.array(self.chances.round(6))}
        if any(self.model._given_names):
            names = self.model.cluster_names_[self.labels]
            added["name"] = pa.array(np.where(self.labels == OUTLIER, "", names))
        heading = self.id_column or "id"
        if self.data.ids is None:
            heading = "row"
        elif heading.lower() in ("row", *added):
            heading = "id"
        keys = np.arange(len(self.labels)) if self.data.ids is None else self.data.ids
        labels = pa.table({heading: keys, **added})
        if names_workbook(path):
            write_labelled_table(path, self.data, labels)
        else:
            write_table(path, labels, LABELS)

    def summary(self, path: Path | None) -> Outcome:
        """`path` is None if the labels could not be written."""
        placed = self.labels[self.labels != OUTLIER]
        n_outliers = len(self.labels) - len(placed)
        sizes = np.bincount(placed, minlength=self.model.n_clusters_)
        used = sizes[sizes > 0]
        text = f"{counted(len(placed), 'row')} in {counted(len(used), 'cluster')}"
        if len(used) > 1:
            text += f" of {used.min():,} to {used.max():,} rows"
        if n_outliers:
            text += f", and {counted(n_outliers, 'outlier')} with the label -1"
        facts = {
            "output": path and str(path),
            "rows": len(self.labels),
            "clusters": self.model.n_clusters_,
            "names": self.model.cluster_names_.tolist(),
            "sizes": sizes.tolist(),
            "outliers": n_outliers,
        }
        return Outcome(f"{path}: {text}" if path else text, facts)
