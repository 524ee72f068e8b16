"""The tests that a rule joins with `and`, and how `where` spells each."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from dclk.importing.words import literal
from dclk.review.descriptions.cycles import DAY
from dclk.review.descriptions.traits.figures import moment
from dclk.review.descriptions.variables import MISSING, Category, Coded, Flags, Level, Measure
from dclk_grammar.parser import spell_column


@dataclass(frozen=True, eq=False)
class Bound:
    column: Measure
    value: float
    is_lower: bool

    @cached_property
    def rows(self) -> Flags:
        values = self.column.values
        return values >= self.value if self.is_lower else values < self.value

    def __str__(self) -> str:
        if self.column.kind == "clock":
            value = literal(moment(self.value, "s" if self.value % 60 else "m").split()[1])
        elif self.column.kind == "date":
            unit = "s" if self.value % 60 else "m" if self.value % DAY else "D"
            value = literal(moment(self.value, unit))
        else:
            value = _spell(self.value)
        return f"{spell_column(self.column.name)} {'>=' if self.is_lower else '<'} {value}"


@dataclass(frozen=True, eq=False)
class Among:
    column: Category
    codes: tuple[int, ...]
    is_negated: bool = False

    @cached_property
    def rows(self) -> Flags:
        is_wanted = np.isin(np.arange(self.column.n_codes), self.codes, invert=self.is_negated)
        is_wanted[MISSING] = False  # as in SQL, under a negation too
        return is_wanted[self.column.codes]

    def __str__(self) -> str:
        name = spell_column(self.column.name)
        levels = [self.column.levels[code - 1] for code in sorted(self.codes)]
        variants = self.column.variants
        values = [_spell(each) for level in levels for each in (level, *variants.get(level, ()))]
        if len(values) == 1:
            return f"{name} {'!=' if self.is_negated else '=='} {values[0]}"
        return f"{name} {'not in' if self.is_negated else 'in'} {{{', '.join(values)}}}"


@dataclass(frozen=True, eq=False)
class Missing:
    column: Coded
    is_negated: bool = False

    @cached_property
    def rows(self) -> Flags:
        return np.asarray((self.column.codes == MISSING) != self.is_negated)

    def __str__(self) -> str:
        return f"{spell_column(self.column.name)} is {'not ' * self.is_negated}missing"


Condition = Bound | Among | Missing


def _spell(value: Level) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float):
        return repr(value + 0.0).removesuffix(".0")
    return str(value) if isinstance(value, int) else literal(str(value))
