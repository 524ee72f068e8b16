"""Fills a matrix's empty cells, in a way that its layout can repeat for new rows.

A column's mean would put a row between the clusters. So the rows are summed up in some groups, a
mixture of Gaussians that is fitted to the numbers that are present. An empty cell gets what its
row's other numbers lead that mixture to expect.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dclk.core.layout import Column, Layout
from dclk.data.columns.faults import Faults, and_more
from dclk.data.memory_maps import stretches
from dclk.data.tables import Table, warn

Floats = NDArray[np.float64]
Rows = list[int]

_MOST_GROUPS = 32
_ROWS_IN_A_GROUP = 8  # at least, on average
_SAMPLE_ROWS = 2000
_ROUNDS = 10
_FIRST_VARIANCE = 0.25  # within a group, of that of the whole column
_LEAST_VARIANCE = 0.02
_MOST_UNNEEDED = 64  # columns that get groups for later rows' sake, where no cell is empty yet
_MOST_CODES = 10
_FARTHEST = 1e6  # spreads


def with_fills(X: NDArray[Any], layout: Layout, rule: str) -> Layout:
    """The layout with the count of each column's empty cells, and what `rule` makes of them."""
    if rule == "error":
        return layout
    n_empty = sum(np.isnan(X[rows]).sum(0) for rows in stretches(X))
    sample = X[np.random.default_rng(0).permutation(len(X))[:_SAMPLE_ROWS]]
    columns = []
    for column, block in layout.blocks():
        count = int(np.asarray(n_empty)[block].max())
        cells = sample if rule == "auto" and not count else X
        fill = _fill_values(cells[:, block], "zero" if column.categories else rule)
        is_whole = rule == "auto" and column.kind == "number" and _are_codes(cells[:, block])
        fill = (float(round(fill[0])),) if is_whole else fill
        columns.append(replace(column, fill=fill, n_empty=count, is_whole=is_whole))
    layout = replace(layout, columns=tuple(columns), is_auto_filled=rule == "auto")
    return _with_groups(sample, layout) if rule == "auto" else layout


def fill_in(X: NDArray[Any], layout: Layout, places: Sequence[int], faults: Faults) -> Rows:
    """Returns the rows that had no value. `places` are those of the layout's columns."""
    if all(np.isfinite(X[rows]).all() for rows in stretches(X)):
        return []
    blank: Rows = np.flatnonzero(np.isnan(X).all(1)).tolist()
    may_fill = faults.options.missing != "error"
    if may_fill and any(column.fill for column in layout.columns):
        if len(layout.columns) > 1 and blank:
            _warn_of_blank_rows(blank, faults.table)
        _fill_from_groups(X, layout)
    for place, (column, where) in zip(places, layout.blocks(), strict=True):
        block = X[:, where]
        if (endless := np.isinf(block).any(1)).any():
            row = int(endless.argmax())
            fault = f"holds infinity at row {row}, which is not a finite number"
            faults.add(place, row, fault + and_more(endless.sum()), "mend")
        elif may_fill and column.fill is not None:
            np.copyto(block, np.array(column.fill), where=np.isnan(block))
        elif (empty := np.isnan(block).any(1)).any():
            row = int(empty.argmax())
            faults.add(place, row, f"has no value at row {row}" + and_more(empty.sum()), "missing")
    return blank


def _are_codes(cells: NDArray[Any]) -> bool:
    """Whether they are a few whole numbers, as flags and ratings are."""
    values = np.unique(cells[np.isfinite(cells)])
    return 0 < len(values) <= min(_MOST_CODES, len(cells) // 4) and not (values % 1).any()


def _with_groups(sample: NDArray[Any], layout: Layout) -> Layout:
    numbers = {block.start: column for column, block in layout.blocks() if column.kind == "number"}
    n_groups = min(len(sample) // _ROWS_IN_A_GROUP, _MOST_GROUPS)
    is_needed = len(numbers) <= _MOST_UNNEEDED or any(each.n_empty for each in numbers.values())
    if len(numbers) < 2 or n_groups < 2 or not is_needed:
        return layout
    values = sample[:, list(numbers)].astype(np.float64)
    is_present = np.isfinite(values)
    means = _means(list(numbers.values()))
    with np.errstate(all="ignore"):  # near the largest floats, the check below gives up
        gaps = np.where(is_present, values - means, 0)
        deviations = np.sqrt(np.square(gaps).sum(0) / is_present.sum(0).clip(min=1))
        deviations[deviations == 0] = 1
        centres, variances = _fit_groups(gaps / deviations, is_present, n_groups)
        typical = means + centres * deviations
        spreads = np.sqrt(variances) * deviations
    if not (np.isfinite(typical).all() and np.isfinite(spreads).all()):
        return layout
    grouped = {
        column.name: replace(column, typical=tuple(own.tolist()), spread=float(spread))
        for column, own, spread in zip(numbers.values(), typical.T, spreads, strict=True)
    }
    return replace(layout, columns=tuple(grouped.get(each.name, each) for each in layout.columns))


def _fit_groups(
    scores: Floats, is_present: NDArray[np.bool_], n_groups: int
) -> tuple[Floats, Floats]:
    """By EM from the fullest rows: the centres (groups, columns), and each column's variance."""
    centres = scores[np.argsort(-is_present.sum(1), kind="stable")[:n_groups]]
    variances = np.full(scores.shape[1], _FIRST_VARIANCE)
    for _ in range(_ROUNDS):
        spreads = np.sqrt(variances)
        shares = _shares(scores / spreads, is_present, centres / spreads)
        sizes = shares.T @ is_present
        centres = shares.T @ scores / (sizes + 1e-3)
        within = np.square(scores).sum(0) - (sizes * np.square(centres)).sum(0)
        variances = (within / is_present.sum(0).clip(min=1)).clip(min=_LEAST_VARIANCE)
    return centres, variances


def _shares(scores: Floats, is_present: NDArray[np.bool_], centres: Floats) -> Floats:
    """(rows, groups). The unit is a column's spread, and an absent score is 0."""
    logits = scores @ centres.T - is_present @ np.square(centres).T / 2
    odds = np.exp(logits - logits.max(1, keepdims=True))
    return np.asarray(odds / odds.sum(1, keepdims=True))


def _fill_from_groups(X: NDArray[Any], layout: Layout) -> None:
    numbers = {block.start: column for column, block in layout.blocks() if column.typical}
    if not numbers:
        return
    means = _means(list(numbers.values()))
    spreads = np.array([column.spread for column in numbers.values()])
    is_whole = np.array([column.is_whole for column in numbers.values()])
    typical = np.array([column.typical for column in numbers.values()]).T

    def in_spreads(values: Floats) -> Floats:
        with np.errstate(over="ignore"):
            return np.asarray(np.nan_to_num((values - means) / spreads).clip(-_FARTHEST, _FARTHEST))

    for stretch in stretches(X):
        part = X[stretch]
        rows = np.flatnonzero(np.isnan(part[:, list(numbers)]).any(1))
        cells = np.ix_(rows, list(numbers))
        values = part[cells].astype(np.float64)
        is_present = ~np.isnan(values)
        shares = _shares(in_spreads(values), is_present, in_spreads(typical))
        expected = np.where(is_present.any(1, keepdims=True), shares @ typical, means)
        expected = np.where(is_whole, expected.round(), expected)
        part[cells] = np.where(is_present, values, expected)


def _means(numbers: Sequence[Column]) -> Floats:
    return np.array([column.fill for column in numbers]).ravel()


def _fill_values(block: NDArray[Any], rule: str) -> tuple[float, ...]:
    def middle(cells: NDArray[np.float64]) -> float:
        if rule == "zero" or not len(cells):
            return 0.0
        # Each is divided before it is added, since a sum of the largest floats overflows.
        return float(2 * np.median(cells / 2) if rule == "median" else (cells / len(cells)).sum())

    return tuple(middle(cells[np.isfinite(cells)].astype(np.float64)) for cells in block.T)


def _warn_of_blank_rows(rows: Rows, table: Table) -> None:
    """In a text file, a heading between the rows looks just like one."""
    if table.lines is not None:
        warn(
            f"{table.where(rows[0])}: kept as row {rows[0]}, though it has no value to cluster on"
            f"{and_more(len(rows))}\nhelp: if this line is no row, delete it"
        )
