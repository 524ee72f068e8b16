"""Which kernels a mix of statements takes. Each is compiled when it is first needed."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from dclk_runtime.backends.cpu.fused.arguments import Kind, Variant
from dclk_runtime.backends.cpu.fused.gathered import groups, pairs
from dclk_runtime.backends.cpu.fused.scattered import logarithms, programs, subsets
from dclk_runtime.backends.cpu.fused.spread import SpreadVariant, spread
from dclk_runtime.backends.threads import Member


class Mix(NamedTuple):
    kinds: frozenset[Kind]
    has_pieces: bool
    is_all_paired: bool  # every point is in some pair


class Route:
    def __init__(self, mix: Mix, rows: Variant) -> None:
        self._mix = mix
        self._rows = rows
        self._tiles = Variant(rows.is_single, rows.logits)
        kinds = set(mix.kinds)
        if not kinds.isdisjoint(pairs.KINDS):  # or batches would need three times as many kernels
            kinds.update(pairs.KINDS)
        self.gathered = tuple(sorted(kind for kind in kinds if kind <= Kind.SIZE))
        self.list_of = np.full(len(Kind), -1, np.int64)
        self.list_of[list(self.gathered)] = range(len(self.gathered))
        self.clears_summed = Kind.PROGRAM in kinds

    @cached_property
    def gathering(self) -> list[Member]:
        """The kernels that score the gathered kinds, in order."""
        members = []
        if Kind.MUST_LINK in self.gathered:
            members += [pairs.fill_table.compile(self._rows), pairs.score_pairs.compile(self._rows)]
        for kind in groups.KINDS:
            if kind in self.gathered:
                variant = groups.GroupVariant(self._rows, kind)
                if self._mix.has_pieces:
                    members.append(groups.multiply_pieces.compile(variant))
                members.append(groups.score_groups.compile(variant))
        return members

    @cached_property
    def scattering(self) -> list[Member]:
        """The same for the scattered kinds."""
        kernels = {
            Kind.PROGRAM: programs.score_programs,
            Kind.SUBSET_SUM: subsets.score_subset_sums,
        }
        return [kernels[kind].compile(self._tiles) for kind in kernels if kind in self._mix.kinds]

    @cached_property
    def in_logs(self) -> Member:
        return logarithms.score_in_logs.compile(self._tiles)

    @cached_property
    def spread(self) -> Member:
        return self._spread(has_summed=False)

    @cached_property
    def spread_with_summed(self) -> Member:
        return self._spread(has_summed=True)

    def _spread(self, has_summed: bool) -> Member:
        # The pairs' table spares reading a row again. But an `In` needs the small masses that it
        # has lost, and it lacks the unit of float64 S.
        is_tabled = self._mix.is_all_paired and Kind.WITHIN not in self.gathered
        is_tabled &= self._rows.logits or self._rows.is_single
        variant = SpreadVariant(self._rows, self.gathered, has_summed, is_tabled)
        return spread.compile(variant)
