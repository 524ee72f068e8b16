"""The arguments of the kernels that depend only on the statements and the input's dtype.

A training step makes them anew for each batch, so this takes few NumPy calls.
"""

from functools import cache, cached_property

import numpy as np
from numpy.typing import NDArray

from dclk_runtime.backends.cpu.fused.arguments import LINE, Kind, Statements
from dclk_runtime.backends.cpu.fused.catalogue import Catalogue
from dclk_runtime.backends.cpu.fused.gathered import groups, pairs
from dclk_runtime.backends.cpu.fused.gathered.mentions import (
    PADDING,
    Mentions,
    entry_size,
    sort_mentions,
)
from dclk_runtime.backends.cpu.fused.routes import Mix, Route
from dclk_runtime.backends.jit.records import Packed
from dclk_runtime.backends.statement_tables import Tables


class Layout:
    def __init__(self, tables: Tables, is_single: bool, logits: bool) -> None:
        library = tables.library
        self.catalogue = catalogue = library.derived("catalogue", lambda: Catalogue(library))
        self.count = len(tables.places)
        self.n_points = len(tables.used)
        self._runs = tables.program_runs
        if len(tables.other_runs):
            self._runs = np.concatenate([self._runs, tables.other_runs])

        kinds = set()
        self.work = self.scattered_work = self._n_mentions = own_words = widest = 0
        for number, _, count, _, width in self._runs.tolist():
            kind, work, saved_words = catalogue.entries[number]
            kinds.add(kind)
            self.work += count * work
            if kind <= Kind.SIZE:
                self._n_mentions += count * width
                own_words += count * saved_words
                widest = max(widest, width)
            elif kind != Kind.OTHER:
                self.scattered_work += count * work
        self.has_host_forms = Kind.OTHER in kinds or len(tables.grouped) > 0

        has_pairs = not kinds.isdisjoint(pairs.KINDS)
        is_all_pairs = kinds.issubset(pairs.KINDS) and not self.has_host_forms
        paired = np.arange(self.n_points) if is_all_pairs else self._paired(tables)
        mix = Mix(frozenset(kinds), widest > groups.PIECE, len(paired) == self.n_points)
        self.route = _route(mix, catalogue.row_variant(is_single, logits))

        table_at = _on_a_line(self.count + self.n_points) if self._n_mentions else 0
        stride = pairs.table_stride(library.k, 4 if is_single else 8) if has_pairs else 0
        own_at = _on_a_line(table_at + stride * self.n_points)
        self.saved_words = own_at + own_words
        self._statements = Statements.pack(
            *(self.count, self.n_points, len(paired), len(tables.named), len(self._runs)),
            *(table_at, stride, own_at, self.saved_words),
            *(self._runs, tables.used, paired, tables.named, tables.slots),
            *(tables.places, tables.weights, tables.confidences),
        )
        self.words = self._statements.words + catalogue.forms.words
        self._mentions: Packed | None = None

    def mentions(self) -> bytes:
        """Only a gradient needs them."""
        if self._mentions is None:
            n_lists = len(self.route.gathered)
            starts = np.zeros(self.n_points * n_lists + 2, np.int64)
            size = entry_size(self.route.gathered)
            entries = np.zeros((self._n_mentions + PADDING, size), np.int32)
            mentions = Mentions.pack(n_lists, size, self.route.list_of, starts, entries)
            if n_lists:
                sort_mentions(None, 1, 1, self._statements, self.catalogue.forms, mentions)
            # Two threads may have come here at once, and the first one's must stay alive.
            self._mentions = self._mentions or mentions
        return self._mentions.words

    @cached_property
    def host_forms(self) -> NDArray[np.int8]:
        """1 for each statement that no kernel here takes."""
        marks = np.ones(self.count, np.int8)
        for number, first, count, _, _ in self._runs.tolist():
            marks[first : first + count] = self.catalogue.entries[number].kind == Kind.OTHER
        return marks

    def _paired(self, tables: Tables) -> NDArray[np.int64]:
        is_paired = np.zeros(self.n_points, np.bool_)
        for number, _, count, start, width in self._runs.tolist():
            if self.catalogue.entries[number].kind in pairs.KINDS:
                is_paired[tables.slots[start : start + count * width]] = True
        return is_paired.nonzero()[0]


_route = cache(Route)


def _on_a_line(words: int) -> int:
    return words + -words % LINE
