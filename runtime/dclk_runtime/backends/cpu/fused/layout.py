"""The arguments of the kernels that depend only on the statements and the input's dtype."""

from functools import cached_property, lru_cache

import numpy as np
from numpy.typing import NDArray

from dclk_runtime.backends.cpu.fused.arguments import LINE, Column, Kind, Statements
from dclk_runtime.backends.cpu.fused.catalogue import MENTIONS, SAVED, Catalogue
from dclk_runtime.backends.cpu.fused.gathered import pairs
from dclk_runtime.backends.cpu.fused.gathered.mentions import PADDING, Mentions, sort_mentions
from dclk_runtime.backends.jit.records import Packed
from dclk_runtime.backends.statement_tables import Tables
from dclk_runtime.ragged import ranges


class Layout:
    def __init__(self, tables: Tables, itemsize: int) -> None:
        library = tables.library
        self.catalogue = catalogue = library.derived("catalogue", lambda: Catalogue(library))
        self.count = len(tables)
        self.n_points = len(tables.used)
        runs = tables.program_runs
        if len(tables.other_runs):
            runs = np.concatenate([runs, tables.other_runs])
        numbers = runs[:, 0]
        amounts = (runs[:, 2] @ catalogue.amounts[numbers]).tolist()
        self.work: list[int] = amounts[: len(Kind)]  # of each kind
        self.gathered, self._list_of = _lists(tuple(map(bool, self.work)))
        self.has_pairs = Kind.MUST_LINK in self.gathered
        self.has_pieces = bool(catalogue.has_pieces[numbers].any())
        self.has_host_forms = bool(self.work[Kind.OTHER] or len(tables.grouped))
        self._runs = runs
        self._n_mentions = amounts[MENTIONS]

        paired = self._paired(tables, runs)
        # The pairs' table spares exponentials, but an `In` needs the small masses that it has lost.
        self.tables_all_rows = len(paired) == self.n_points and not self.work[Kind.WITHIN]
        table_at = self.count + self.n_points if self.gathered else 0
        table_at += -table_at % LINE
        stride = pairs.table_stride(library.k, itemsize) if self.has_pairs else 0
        own_at = table_at + stride * self.n_points
        own_at += -own_at % LINE
        self.saved_words: int = own_at + amounts[SAVED]
        self.statements = Statements.pack(
            *(library.k, self.count, self.n_points, len(paired), len(tables.named), len(runs)),
            *(table_at, stride, own_at, self.saved_words),
            *(runs, tables.used, paired, tables.named, tables.slots),
            *(tables.places, tables.weights, tables.confidences),
            *(catalogue.shapes, catalogue.masks, catalogue.clusters, catalogue.coefficients),
        )

    def _paired(self, tables: Tables, runs: NDArray[np.int64]) -> NDArray[np.int64]:
        if sum(self.work[len(pairs.KINDS) :]) + len(tables.grouped) == 0:
            return np.arange(self.n_points)
        is_paired = np.zeros(self.n_points if self.has_pairs else 0, np.bool_)
        is_pair = self.catalogue.shapes[runs[:, 0], Column.KIND] <= Kind.CANNOT_LINK
        for _, _, count, start, width in runs[is_pair].tolist():
            is_paired[tables.slots[start : start + count * width]] = True
        return np.flatnonzero(is_paired)

    @cached_property
    def is_host_form(self) -> NDArray[np.int8]:
        """1 for each statement that no kernel here takes."""
        marks = np.ones(self.count, np.int8)
        taken = self._runs[self.catalogue.shapes[self._runs[:, 0], Column.KIND] != Kind.OTHER]
        marks[ranges(taken[:, 1], taken[:, 2])] = 0
        return marks

    @cached_property
    def mentions(self) -> Packed:
        """Only a gradient needs them."""
        n_lists = len(self.gathered)
        starts = np.zeros(self.n_points * n_lists + 2, np.int64)
        entries = np.zeros((self._n_mentions + PADDING, 2), np.int32)
        mentions = Mentions.pack(n_lists, self._list_of, starts, entries)
        if n_lists:
            sort_mentions(None, 1, 1, self.statements, mentions)
        return mentions


@lru_cache
def _lists(occurs: tuple[bool, ...]) -> tuple[tuple[Kind, ...], NDArray[np.int64]]:
    """The kinds to gather, and each kind's place among them.

    Either kind of pair brings the other, or batches would need three times as many kernels.
    """
    has_pairs = any(occurs[kind] for kind in pairs.KINDS)
    kinds = [kind for kind in Kind if kind <= Kind.SIZE]
    gathered = tuple(kind for kind in kinds if occurs[kind] or (has_pairs and kind in pairs.KINDS))
    list_of = np.full(len(Kind), -1, np.int64)
    list_of[list(gathered)] = range(len(gathered))
    return gathered, list_of
