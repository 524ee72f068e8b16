"""One thing that sets a cluster apart."""

from dataclasses import dataclass

LEAST_GAP = 0.2  # however many rows bear a smaller one out, it tells a reader little


@dataclass(frozen=True)
class Trait:
    columns: tuple[str, ...]
    gap: float  # the share of the cluster that has it, less the share of the other rows
    text: str  # "spend 310 against 95"
    tags: tuple[str, ...]  # for a name, from the plainest to the most exact: "high spend"
    is_median: bool = False  # the first such text of a summary says so
