"""Without ids, edits name rows by their numbers, so the rows must be where they were."""

from collections import Counter
from pathlib import Path

import numpy as np

from dclk.data.columns.result_columns import latest_result
from dclk.data.formats.array_files import decode_array
from dclk.data.formats.content import read_bytes
from dclk.data.formats.label_files import open_labels
from dclk.data.results.label_cells import counts_of
from dclk.data.tables import Table

_MOST_DISPLACED = 0.02  # of a column's cells. Corrections of a few can look like a swap.


def reordered_column(table: Table, labels_file: Path, encoding: str | None) -> str | None:
    """A column that the labels file has too, with the same cells in other rows."""
    content = read_bytes(labels_file)
    if decode_array(content, labels_file, None) is not None:
        return None
    earlier, _ = open_labels(content, labels_file, encoding)
    results = latest_result(earlier.names)
    if "row" not in results:
        return None
    order = np.argsort(counts_of(earlier, results.pop("row"), False, least=0))
    for place, name in enumerate(earlier.names):
        if place in results.values() or name not in table.names:
            continue
        then = np.array(earlier.cells(place), object)[order].tolist()
        now = table.cells(list(table.names).index(name))
        differing = [(a, b) for a, b in zip(then, now, strict=False) if a != b]
        displaced = Counter(a for a, _ in differing) & Counter(b for _, b in differing)
        if displaced.total() > max(2, _MOST_DISPLACED * len(then)):
            return name
    return None
