"""How a cluster differs in a column of categories, and in which cells are empty."""

import re
from collections.abc import Iterator

import numpy as np

from dclk.review.descriptions.evidence import Partition, is_real, shares
from dclk.review.descriptions.traits.figures import heading, share, short
from dclk.review.descriptions.traits.trait import LEAST_GAP, Trait
from dclk.review.descriptions.variables import MISSING, Category, Coded, Level
from dclk.review.sample import Floats, Ints

_MOST_LEVELS = 3  # that a trait lists
_FURTHER_LEVEL = 0.3  # the least gap of one, as a share of the first's
_LISTED_SHARE = 0.7
_YES = ("true", "yes", "y")
_NO = ("false", "no", "n")
_VAGUE = ("low", "medium", "mid", "high", "small", "large", "other", "none", "unknown", "good")


def category_traits(
    category: Category, partition: Partition, tests: int
) -> Iterator[tuple[int, Trait]]:
    """Each cluster that has more of some levels than the other rows do, or lacks a common one."""
    own, others = partition.count(category)
    sizes, rest = own.sum(1, keepdims=True), others.sum(1, keepdims=True)
    gaps = shares(own, sizes) - shares(others, rest)
    gaps[:, MISSING] = 0
    tests *= len(category.levels)
    for cluster in np.flatnonzero(np.abs(gaps).sum(1) >= LEAST_GAP).tolist():
        for codes in _candidates(gaps[cluster]):
            counts = own[cluster, codes].sum(), sizes[cluster, 0]
            other_counts = others[cluster, codes].sum(), rest[cluster, 0]
            gap = gaps[cluster, codes].sum()
            # Where the cluster's cells are empty, it lacks every level for that reason alone.
            is_telling = gap > 0 or 2 * own[cluster, MISSING] < -gap * sizes[cluster, 0]
            is_clear = is_real(*counts, *other_counts, tests * len(codes) ** 2)
            # A list of levels that holds only part of the cluster is an arbitrary one.
            is_telling &= len(codes) == 1 or shares(*counts) >= _LISTED_SHARE
            if abs(gap) >= LEAST_GAP and is_telling and is_clear:
                levels = [
                    category.levels[code - 1]
                    for code in (sorted(codes) if category.preposition else codes)
                ]
                text = f"{_statement(category, levels)} in {_both(counts, other_counts)}"
                yield (
                    cluster,
                    Trait((category.name,), abs(gap), text, _tags(category, levels, gap > 0)),
                )
                break


def emptiness_traits(
    column: Coded, partition: Partition, tests: int
) -> Iterator[tuple[int, Trait]]:
    """Each cluster whose cells are empty far more often than the other rows', or far less."""
    is_empty = column.codes == MISSING
    n_rows = len(is_empty)
    placed = partition.labels[is_empty]
    own = np.bincount(placed[placed >= 0], minlength=partition.k)
    sizes = partition.sizes
    others = is_empty.sum() - own
    gaps = shares(own, sizes) - shares(others, n_rows - sizes)
    is_clear = is_real(own, sizes, others, n_rows - sizes, tests)
    name = heading(column.name)
    for cluster in np.flatnonzero(is_clear & (np.abs(gaps) >= LEAST_GAP)).tolist():
        both = _both((own[cluster], sizes[cluster]), (others[cluster], n_rows - sizes[cluster]))
        tag = f"{name} {'empty' if gaps[cluster] > 0 else 'given'}"
        # That a cell is filled says less than what is in it.
        gap = gaps[cluster] if gaps[cluster] > 0 else -gaps[cluster] / 2
        yield cluster, Trait((column.name,), gap, f"{name} is empty in {both}", (tag,))


def _candidates(gaps: Floats) -> list[Ints]:
    """The sets of codes that may make a trait, the best first."""
    ranked = np.argsort(-gaps, kind="stable")
    most = ranked[:_MOST_LEVELS]
    most = most[gaps[most] >= _FURTHER_LEVEL * gaps[most[0]]]
    found = [most[:count] for count in range(len(most), 0, -1)]
    is_lack_plainer = len(most) > 1 and -gaps[ranked[-1]] > 0.9 * gaps[most].sum()
    return [ranked[-1:], *found] if is_lack_plainer else [*found, ranked[-1:]]


def _statement(category: Category, levels: list[Level]) -> str:
    return f"{heading(category.name)} {category.preposition or 'is'} {_listed(levels)}"


def _tags(category: Category, levels: list[Level], has_them: bool) -> tuple[str, ...]:
    name = heading(category.name)
    values = _listed(levels)
    if category.preposition:
        times = re.sub(r" \(.*?\)", "", values)
        return (f"{name} {'' if has_them else 'not '}{category.preposition} {times}",)
    is_flag = set(category.levels) <= {0, 1}
    if values.lower() in _YES + _NO or (is_flag and len(levels) == 1):
        is_true = values.lower() in (*_YES, "1")
        return (name if is_true == has_them else f"{'not' if is_flag else 'no'} {name}",)
    values = values if has_them else f"not {values}"
    if all(map(_speaks_for_itself, levels)):
        return values, f"{name} {values}"
    return (f"{name} {values}",)


def _speaks_for_itself(level: Level) -> bool:
    """`Lyon` needs no column's name beside it, as `B`, `12` and `high` do."""
    text = str(level).lower()
    return sum(map(str.isalpha, text)) > 2 and text not in (*_VAGUE, *_YES, *_NO)


def _listed(levels: list[Level]) -> str:
    *firsts, last = map(short, levels)
    return f"{', '.join(firsts)} or {last}" if firsts else last


def _both(counts: tuple[int, int], other_counts: tuple[int, int]) -> str:
    return f"{share(float(shares(*counts)))} against {share(float(shares(*other_counts)))}"
