"""Constraints simulated from a data set's classes, drawn as in the first paper's experiments.

>>> classes = [0, 0, 0, 1, 1, 1, 2, 2, 2]
>>> circuits = pairs(classes, 10, random_state=0)
>>> len(circuits), bool(circuits.satisfied(classes).all())
(10, True)
"""

import numbers
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from dclk.compiling import compile
from dclk_compiler.pairs import from_pairs
from dclk_runtime.circuits.circuits import Circuits
from dclk_runtime.errors import DclkError, counted

Pairs = NDArray[np.int64]  # (m, 2)
Seed = int | Sequence[int] | np.random.SeedSequence | np.random.Generator | None

_IMPLICATION_POINTS = 6


def pair_arrays(
    classes: ArrayLike,
    count: int,
    *,
    must_share: float | None = None,
    flipped: float = 0.0,
    random_state: Seed = None,
) -> tuple[Pairs, Pairs]:
    """Simulate pairs as two arrays, for `must_link=` and `cannot_link=` or for other tools.

    Parameters
    ----------
    classes : array-like of shape (n,)
        Each row's known class.
    count : int
        The number of pairs. None comes twice.
    must_share : float, optional
        The share of true must-links. Without it, pairs are uniform at random.
    flipped : float, default=0.0
        The share of the pairs that then get the wrong kind.
    random_state : int or Generator, optional
        Anything that `numpy.random.default_rng` takes.

    Returns
    -------
    must_link : ndarray of shape (m, 2)
        The pairs that are said to be together, as row numbers.
    cannot_link : ndarray of shape (count - m, 2)
        Those that are said to be apart.

    Examples
    --------
    >>> import dclk
    >>> classes = [0, 0, 0, 1, 1, 1, 2, 2, 2]
    >>> must_link, cannot_link = dclk.simulate.pair_arrays(classes, 10, must_share=0.3)
    >>> must_link.shape, cannot_link.shape
    ((3, 2), (7, 2))
    """
    y = _classes(classes)
    rng = _generator(random_state)
    _check(count, must_share=must_share or 0, flipped=flipped)
    sizes = np.bincount(y)
    same = int(sizes @ (sizes - 1)) // 2
    total = len(y) * (len(y) - 1) // 2
    if must_share is None:
        drawn = _distinct_pairs(y, count, None, total, rng)
    else:
        wanted = round(must_share * count)
        must = _distinct_pairs(y, wanted, True, same, rng)
        drawn = np.concatenate([must, _distinct_pairs(y, count - wanted, False, total - same, rng)])
    together = y[drawn[:, 0]] == y[drawn[:, 1]]
    together[rng.choice(count, round(flipped * count), replace=False)] ^= True
    return drawn[together], drawn[~together]


def pairs(
    classes: ArrayLike,
    count: int,
    *,
    must_share: float | None = None,
    flipped: float = 0.0,
    confidence: float = 1.0,
    n_clusters: int | None = None,
    random_state: Seed = None,
) -> Circuits:
    """Simulate must-links and cannot-links.

    Parameters
    ----------
    classes : array-like of shape (n,)
        Each row's known class.
    count : int
        The number of pairs. None comes twice.
    must_share : float, optional
        The share of true must-links. Without it, pairs are uniform at random.
    flipped : float, default=0.0
        The share of the pairs that then get the wrong kind.
    confidence : float, default=1.0
        The confidence of every statement.
    n_clusters : int, optional
        The number of clusters. `None` takes the number of classes.
    random_state : int or Generator, optional
        Anything that `numpy.random.default_rng` takes.

    Returns
    -------
    Circuits
        The pairs of `pair_arrays`, must-links first.

    Examples
    --------
    >>> import dclk
    >>> classes = [0, 0, 0, 1, 1, 1, 2, 2, 2]
    >>> circuits = dclk.simulate.pairs(classes, 10, flipped=0.2, confidence=0.8, random_state=0)
    >>> dclk.metrics.violations(circuits, classes)
    2
    """
    y = _classes(classes)
    must, cannot = pair_arrays(
        y, count, must_share=must_share, flipped=flipped, random_state=random_state
    )
    return from_pairs(must, cannot, n_clusters or int(y.max()) + 1, confidence, n_points=len(y))


def triplets(
    classes: ArrayLike, count: int, *, n_clusters: int | None = None, random_state: Seed = None
) -> Circuits:
    """Simulate `Triplet(anchor, positive, negative)`, with a negative from another class.

    In half, the positive has the anchor's class. The others hold three classes, if there are three.

    Parameters
    ----------
    classes : array-like of shape (n,)
        Each row's known class.
    count : int
        The number of statements.
    n_clusters : int, optional
        The number of clusters. `None` takes the number of classes.
    random_state : int or Generator, optional
        Anything that `numpy.random.default_rng` takes.

    Returns
    -------
    Circuits
        The triplets.

    Examples
    --------
    >>> import dclk
    >>> classes = [0, 0, 0, 1, 1, 1, 2, 2, 2]
    >>> dclk.simulate.triplets(classes, 4, random_state=0)
    <Circuits: 4 statements in 1 shape, 3 clusters>
    """
    y = _classes(classes)
    rng = _generator(random_state)
    _check(count)
    if not len(paired := np.flatnonzero(np.bincount(y)[y] > 1)) or y.max() < 1:
        raise DclkError("triplets need two classes, and two rows in one of them")
    lines = []
    for number in range(count):
        if number % 2 == 0 or y.max() < 2:
            anchor = rng.choice(paired)
            positive = rng.choice(np.setdiff1d(np.flatnonzero(y == y[anchor]), anchor, True))
        else:
            anchor = rng.integers(len(y))
            positive = rng.choice(np.flatnonzero(y != y[anchor]))
        negative = rng.choice(np.flatnonzero((y != y[anchor]) & (y != y[positive])))
        lines.append(f"Triplet({anchor}, {positive}, {negative})")
    return _compile_lines(lines, y, n_clusters)


def implications(
    classes: ArrayLike,
    count: int,
    *,
    false_premises: float = 0.2,
    n_clusters: int | None = None,
    random_state: Seed = None,
) -> Circuits:
    """Simulate three pair atoms that imply a fourth, among six rows, so that rows recur.

    Each atom is as often `Together` as `Apart`.

    Parameters
    ----------
    classes : array-like of shape (n,)
        Each row's known class.
    count : int
        The number of statements.
    false_premises : float, default=0.2
        The share in which one atom of the premise is false, and the conclusion is either. In the
        others, all four are true.
    n_clusters : int, optional
        The number of clusters. `None` takes the number of classes.
    random_state : int or Generator, optional
        Anything that `numpy.random.default_rng` takes.

    Returns
    -------
    Circuits
        The implications.

    Examples
    --------
    >>> import dclk
    >>> classes = [0, 0, 0, 1, 1, 1, 2, 2, 2]
    >>> circuits = dclk.simulate.implications(classes, 2, random_state=0)
    >>> circuits.satisfied(classes).tolist()
    [True, True]
    """
    y = _classes(classes)
    rng = _generator(random_state)
    _check(count, false_premises=false_premises)
    if len(y) < _IMPLICATION_POINTS:
        raise DclkError(f"implications need {_IMPLICATION_POINTS} rows, and there are {len(y)}")
    lines = []
    for untrue in rng.permutation(count) < round(false_premises * count):
        edges = _forest(y, rng)
        holds = np.array([y[a] == y[b] for a, b in edges])
        if untrue:
            holds[rng.integers(3)] ^= True
            holds[3] = rng.random() < 0.5
        atoms = [_atom(together, *edge) for together, edge in zip(holds, edges, strict=True)]
        lines.append(f"{' and '.join(atoms[:3])} implies {atoms[3]}")
    return _compile_lines(lines, y, n_clusters)


def span_groups(
    classes: ArrayLike,
    groups: Iterable[Sequence[object]],
    size: int,
    *,
    start: ArrayLike | None = None,
    misassigned: float = 0.25,
    n_clusters: int | None = None,
    random_state: Seed = None,
) -> Circuits:
    """Simulate `span(m)` over some of the rows of each group of m classes.

    Parameters
    ----------
    classes : array-like of shape (n,)
        Each row's known class.
    groups : iterable of sequences
        The groups of classes, such as `[(3, 9), (4, 7)]`.
    size : int
        The number of rows in each statement.
    start : array-like of shape (n,), optional
        An earlier clustering.
    misassigned : float, default=0.25
        With `start`, the share of each statement's rows that comes from outside the m clusters
        that hold most of those classes, as far as there are such rows.
    n_clusters : int, optional
        The number of clusters. `None` takes the number of classes.
    random_state : int or Generator, optional
        Anything that `numpy.random.default_rng` takes.

    Returns
    -------
    Circuits
        One statement for each group.

    Examples
    --------
    >>> import dclk
    >>> classes = [0, 0, 0, 1, 1, 1, 2, 2, 2]
    >>> dclk.simulate.span_groups(classes, [(0, 2)], size=6).statement(0).text
    'span(2) {0, 1, 2, 6, 7, 8}'
    """
    y = _classes(classes)
    rng = _generator(random_state)
    _check(size, misassigned=misassigned)
    if start is not None and np.shape(start) != y.shape:
        raise DclkError(f"start has shape {np.shape(start)}, but classes has {y.shape}")
    lines = []
    for group in groups:
        if np.ndim(np.array(group)) != 1:
            raise DclkError(f"groups holds lists of classes, such as [(3, 9)], not {group!r}")
        if unknown := [name for name in group if name not in np.unique(classes).tolist()]:
            raise DclkError(f"there is no class {unknown[0]!r}")
        members = np.flatnonzero(np.isin(classes, np.array(group)))
        if not 0 < size <= len(members):
            raise DclkError(f"size is {size}, and {group} has {counted(len(members), 'row')}")
        span = len(set(group))
        rows = rng.permutation(members)
        if start is not None:
            _, found, counts = np.unique(np.asarray(start)[rows], False, True, True)
            inside = np.isin(found, np.argsort(-counts, kind="stable")[:span])
            strays = max(round(misassigned * size), size - int(inside.sum()))
            rows = np.concatenate([rows[~inside][:strays], rows[inside]])
        lines.append(f"span({span}) {{{', '.join(map(str, np.sort(rows[:size])))}}}")
    return _compile_lines(lines, y, n_clusters)


def pair_lines(classes: NDArray[Any], count: int, rng: np.random.Generator) -> list[str]:
    """Simulate pairs of different rows as source, each drawn uniformly and independently.

    Parameters
    ----------
    classes : ndarray of shape (n,)
        Each row's known class.
    count : int
        The number of pairs. One may come twice.
    rng : Generator
        What they are drawn from.

    Returns
    -------
    list of str
        A `Together` or `Apart` line for each pair.

    Examples
    --------
    >>> import numpy as np
    >>> import dclk
    >>> dclk.simulate.pair_lines(np.array([0, 0, 1]), 2, np.random.default_rng(0))
    ['Apart(2, 1)', 'Apart(1, 2)']
    """
    first = rng.integers(len(classes), size=count)
    second = (first + rng.integers(1, len(classes), size=count)) % len(classes)
    return [_atom(classes[a] == classes[b], a, b) for a, b in zip(first, second, strict=True)]


def _atom(together: bool, a: int, b: int) -> str:
    return f"{'Together' if together else 'Apart'}({a}, {b})"


def _forest(y: NDArray[np.int64], rng: np.random.Generator) -> list[tuple[int, int]]:
    """Four pairs in two trees. With no cycle, the statement is neither trivial nor impossible."""
    rows: list[int] = []
    edges = []
    for starts_a_tree in [True, *rng.permutation([True, False, False])]:
        free = np.ones(len(y), np.bool_)
        free[rows] = False
        a = int(rng.choice(np.flatnonzero(free) if starts_a_tree else rows))
        free[a] = False
        wanted = free & ((y == y[a]) == (rng.random() < 0.5))
        b = int(rng.choice(np.flatnonzero(wanted if wanted.any() else free)))
        rows += [a, b] if starts_a_tree else [b]
        edges.append((a, b))
    return edges


def _distinct_pairs(
    y: NDArray[np.int64], count: int, together: bool | None, there: int, rng: np.random.Generator
) -> Pairs:
    """`count` of the pairs of one kind, or of any, of which there are `there`."""
    if count > there:
        kind = {None: "pairs", True: "must-links", False: "cannot-links"}[together]
        raise DclkError(f"{count:,} {kind} were asked for, but these classes have only {there:,}")
    found = np.zeros((0, 2), np.int64)
    while len(found) < count:
        drawn = np.sort(rng.integers(len(y), size=(4 * count + 1000, 2)), axis=1)
        kept = drawn[:, 0] < drawn[:, 1]
        if together is not None:
            kept &= (y[drawn[:, 0]] == y[drawn[:, 1]]) == together
        found = np.concatenate([found, drawn[kept]])
        found = found[np.sort(np.unique(found @ (len(y), 1), return_index=True)[1])]
    return found[:count]


def _classes(classes: ArrayLike) -> NDArray[np.int64]:
    """The classes, numbered from 0."""
    array = np.asarray(classes)
    if array.ndim != 1 or len(array) < 2:
        raise DclkError(
            f"classes must hold one value for each of 2 rows or more, not {array.shape}"
        )
    return np.unique(array, return_inverse=True)[1]


def _generator(random_state: Seed) -> np.random.Generator:
    try:
        return np.random.default_rng(random_state)
    except (TypeError, ValueError) as error:
        raise DclkError(f"random_state cannot be {random_state!r}: {error}") from None


def _check(count: object, **shares: object) -> None:
    if not isinstance(count, int | np.integer) or count < 0:
        raise DclkError(f"a count must be a whole number of at least 0, not {count!r}")
    for name, share in shares.items():
        if not isinstance(share, numbers.Real) or not 0 <= float(share) <= 1:
            raise DclkError(f"{name} must be a number from 0 to 1, not {share!r}")


def _compile_lines(lines: list[str], y: NDArray[np.int64], n_clusters: int | None) -> Circuits:
    return compile("\n".join(lines), n_clusters or int(y.max()) + 1, len(y))
