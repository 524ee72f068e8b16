"""What some rules do with a column. It decides how the column is read, and if it is a feature."""

from collections.abc import Iterable
from dataclasses import dataclass


@dataclass(frozen=True)
class RuleColumn:
    name: str  # as the rules spell it
    roles: frozenset[str] = frozenset()  # those of `ColumnUse`
    # Only source tells of the rest:
    texts: frozenset[str] = frozenset()  # that it is compared with
    meets_number: bool = False
    meets_truth: bool = False  # `true` or `false`
    is_ordered: bool = False  # by `<` or the like

    @property
    def only_selects(self) -> bool:
        """Whether no rule groups by it, sums it or takes a share by it."""
        return self.roles == {"condition"}

    @property
    def only_groups(self) -> bool:
        """Whether all that matters of its numbers is which are equal."""
        return self.roles == {"key"} and not (self.meets_number or self.is_ordered)

    def __or__(self, other: "RuleColumn") -> "RuleColumn":
        return RuleColumn(
            self.name,
            self.roles | other.roles,
            self.texts | other.texts,
            self.meets_number or other.meets_number,
            self.meets_truth or other.meets_truth,
            self.is_ordered or other.is_ordered,
        )


def merge_uses(uses: Iterable[RuleColumn]) -> tuple[RuleColumn, ...]:
    """One for each name, in order of first use."""
    merged: dict[str, RuleColumn] = {}
    for use in uses:
        merged[use.name] = merged.get(use.name, use) | use
    return tuple(merged.values())
