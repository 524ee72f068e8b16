"""The labels file that `fit` and `predict` write, and its summary."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dclk.cli.output import Outcome, summary_stream
from dclk.data.reading import Data
from dclk.data.writing import write_csv
from dclk_runtime.errors import counted


def write_labels(
    path: Path, data: Data, labels: NDArray[np.int64], chances: NDArray[np.float64], k: int
) -> Outcome:
    name = (data.layout and data.layout.id_column) or "id"
    name = "id" if name.lower() in ("row", "cluster", "probability") else name
    keys: tuple[str, Any] = (
        ("row", np.arange(len(labels))) if data.ids is None else (name, data.ids)
    )
    stream = summary_stream(path)
    write_csv(path, [keys[0], "cluster", "probability"], [keys[1], labels, chances.round(6)])
    sizes = np.bincount(labels, minlength=k)
    used = sizes[sizes > 0]
    text = f"{path}: {counted(len(labels), 'row')} in {counted(len(used), 'cluster')}"
    if len(used) > 1:
        text += f" of {used.min():,} to {used.max():,} rows"
    facts = {"output": str(path), "rows": len(labels), "clusters": k, "sizes": sizes.tolist()}
    return Outcome(text, facts, stream=stream)
