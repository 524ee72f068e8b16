"""Gathers each cluster's traits from all columns, and keeps the most telling."""

from collections.abc import Iterator, Sequence

from dclk.review.descriptions.evidence import Partition
from dclk.review.descriptions.traits.categories import category_traits, emptiness_traits
from dclk.review.descriptions.traits.measures import Contrast, contrasts
from dclk.review.descriptions.traits.places import place_traits
from dclk.review.descriptions.traits.trait import Trait
from dclk.review.descriptions.variables import Category, Measure, Place, Variable

_MOST_TRAITS = 4
_BESIDE_BEST = 0.5  # the least gap that is worth telling, as a share of the cluster's largest


def find_traits(variables: Sequence[Variable], partition: Partition) -> list[list[Trait]]:
    """For each cluster, the most telling first."""
    found: list[list[Trait | Contrast]] = [[] for _ in range(partition.k)]
    # Of two clusters, each is the other's other rows: they make one test.
    tests = len(variables) * max(partition.k - 1, 1)
    for variable in variables:
        for cluster, trait in _traits_in(variable, partition, tests):
            found[cluster].append(trait)
    return [_best(each, partition, cluster) for cluster, each in enumerate(found)]


def _traits_in(
    variable: Variable, partition: Partition, tests: int
) -> Iterator[tuple[int, Trait | Contrast]]:
    match variable:
        case Measure() if len(variable.order):
            yield from contrasts(variable, partition, tests)
            yield from emptiness_traits(variable, partition, tests)
        case Category():
            yield from category_traits(variable, partition, tests)
            if not variable.preposition:
                yield from emptiness_traits(variable, partition, tests)
        case Place():
            yield from place_traits(variable, partition, tests)


def _best(found: list[Trait | Contrast], partition: Partition, cluster: int) -> list[Trait]:
    """Only a chosen contrast is put into words, since that takes a pass over the rows."""
    ranked = sorted(found, key=lambda each: -each.gap)[:_MOST_TRAITS]
    is_member = partition.labels == cluster
    return [
        each.trait(is_member) if isinstance(each, Contrast) else each
        for each in ranked
        if each.gap >= _BESIDE_BEST * ranked[0].gap
    ]
