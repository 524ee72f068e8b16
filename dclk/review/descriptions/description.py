"""What is said of one cluster."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Rule:
    condition: str  # as `where` takes it
    precision: float  # of the rows that meet it, the share in the cluster
    recall: float  # of the cluster's rows, the share that meet it


@dataclass(frozen=True)
class Description:
    cluster: int
    name: str  # the one that it was given, or else a short one of its own
    size: int
    traits: tuple[str, ...]  # what sets it apart, the most telling first
    exemplars: tuple[int, ...]  # its most typical rows
    rule: Rule | None
    columns: tuple[str, ...] = ()  # those that the traits speak of

    @property
    def summary(self) -> str:
        return "; ".join(self.traits)
