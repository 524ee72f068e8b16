"""From statements to factors. Hard ones come apart at `and`, and their must-links merge points."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain, combinations, product

import numpy as np
from numpy.typing import NDArray

from dclk_compiler.shapes.emitter import bits
from dclk_compiler.shapes.simplify import rewrite, simplify
from dclk_compiler.solving.problem import Factors, Flags, Floats, Ints, components
from dclk_runtime.circuits import formula as f
from dclk_runtime.circuits.circuits import Circuits
from dclk_runtime.ragged import ranges, starts_of

APART = f.Apart((0, 1))
NEVER = f.Apart((0, 0))

_MOST_PAIRS = 500  # across sets that are apart, up to which each pair is a factor
_FEW_SETS = 8

Piece = tuple[f.Formula, Ints]  # a formula on slots 0, 1, ..., and the slots that they stand for


@dataclass(frozen=True)
class Network:
    k: int
    points: NDArray[np.int32]  # the rows named, sorted
    variable_of: Ints  # for each of those
    domains: list[int]  # sets of clusters, as bits
    domain_of: Ints  # for each variable
    factors: list[Factors]
    # What was folded into the variables and their domains. These name points, by their index.
    links: list[Factors]
    pins: list[Factors]

    def __len__(self) -> int:
        return len(self.domain_of)

    @property
    def domain_sizes(self) -> Ints:
        return np.array([domain.bit_count() for domain in self.domains])[self.domain_of]

    def allowed(self, variables: Ints | slice = slice(None)) -> Flags:
        """(variables, k)."""
        present, inverse = np.unique(self.domain_of[variables], return_inverse=True)
        table = np.zeros((len(present), self.k), np.bool_)
        for row, number in zip(table, present, strict=True):
            row[list(bits(self.domains[number]))] = True
        return table[inverse]

    def behind(self, variables: Ints) -> Ints:
        """The statements that merged or confined these variables."""
        chosen = np.zeros(len(self), np.bool_)
        chosen[variables] = True
        chosen = chosen[self.variable_of]
        return statements_of([t[chosen[t.variables].any(1)] for t in self.links + self.pins])


def statements_of(tables: list[Factors]) -> Ints:
    return np.unique(np.concatenate([np.zeros(0, np.int64), *(t.statements for t in tables)]))


def statement_groups(circuits: Circuits, statements: Ints) -> Ints:
    """For each of these, a number that it shares with those that shared points connect it to."""
    widths = np.diff(circuits.offsets)[statements]
    named = circuits.rows[ranges(circuits.offsets[statements], widths)]
    points, indices = np.unique(named, return_inverse=True)
    firsts = indices[starts_of(widths)[:-1]]
    return components(len(points), [np.column_stack([np.repeat(firsts, widths), indices])])[firsts]


class Networks:
    """Makes the network of any of these circuits' statements. Each shape is taken apart once."""

    def __init__(self, circuits: Circuits) -> None:
        self.circuits = circuits
        self.known: dict[tuple[int, bool], list[Piece]] = {}

    def of(self, statements: Ints, penalties: Floats | None = None) -> Network:
        """`penalties` has one for each statement of the circuits. Without it, all are hard."""
        listed = list(self.circuits.tables(statements))
        named = np.concatenate([self.circuits.rows[:0], *(rows.ravel() for *_, rows in listed)])
        points, indices = np.unique(named, return_inverse=True)
        gathered: dict[tuple[f.Formula, bool], list[tuple[Ints, Floats, Ints]]] = defaultdict(list)
        for _, numbers, rows in listed:
            table = indices[: rows.size].reshape(rows.shape)
            indices = indices[rows.size :]
            costs = np.full(len(numbers), np.inf) if penalties is None else penalties[numbers]
            for hard in (True, False):
                if (own := np.isinf(costs) == hard).any():
                    for formula, slots in self.pieces(
                        int(self.circuits.shape_of[numbers[0]]), hard
                    ):
                        piece = table[own][:, slots], costs[own], numbers[own]
                        gathered[formula, hard].append(piece)

        links = []
        pins = []
        factors = []
        for (formula, hard), pieces in gathered.items():
            merged = Factors(formula, *map(np.concatenate, zip(*pieces, strict=True)))
            if hard and isinstance(formula, f.Together):
                links.append(merged)
            elif hard and isinstance(formula, f.In):
                pins.append(merged)
            else:
                factors.append(merged)
        roots = components(len(points), (table.variables for table in links))
        is_root = roots == np.arange(len(points))
        variable_of = (np.cumsum(is_root) - 1)[roots]
        k = self.circuits.n_clusters
        domains, domain_of = _domains(pins, variable_of, int(is_root.sum()), k)
        factors = [replace(table, variables=variable_of[table.variables]) for table in factors]
        factors = _with_merged_sets(factors)
        return Network(k, points, variable_of, domains, domain_of, factors, links, pins)

    def pieces(self, number: int, hard: bool) -> list[Piece]:
        """The factors of one shape."""
        if (number, hard) not in self.known:
            k = self.circuits.n_clusters
            simple = simplify(self.circuits.shapes[number].formula, k)
            if isinstance(simple, bool):
                parts: list[f.Formula] = [] if simple else [NEVER]
            else:
                parts = list(_conjuncts(simple, k)) if hard else [simple]
            self.known[number, hard] = list(map(localise, parts))
        return self.known[number, hard]


def localise(formula: f.Formula) -> Piece:
    """The formula on just the slots that it names."""
    if isinstance(formula, f.Whole):
        return formula, np.arange(formula.count)
    slots = sorted({slot for atom in f.atoms(formula) for slot in atom.slots})
    new = {slot: number for number, slot in enumerate(slots)}

    def rename(atom: f.Atom) -> f.Atom:
        assert not isinstance(atom, f.Whole)
        return replace(atom, slots=tuple(new[slot] for slot in atom.slots))

    result = rewrite(formula, rename)
    assert not isinstance(result, bool)
    return result, np.array(slots)


def _conjuncts(formula: f.Formula, k: int) -> Iterator[f.Formula]:
    """Formulas that all hold just when this one does, as links and pins where they can be."""
    match formula:
        case f.And(operands):
            for operand in operands:
                yield from _conjuncts(operand, k)
        case f.Not((f.Not((operand,)),)):
            yield from _conjuncts(operand, k)
        case f.Not((f.Or(operands),)):
            yield from _conjuncts(f.And(tuple(f.Not((operand,)) for operand in operands)), k)
        case f.Not((f.Together((_, _) as slots),)):
            yield f.Apart(slots)
        case f.Not((f.Apart((_, _) as slots),)):
            yield f.Together(slots)
        case f.Not((f.In((_,) as slots, clusters),)):
            yield f.In(slots, tuple(sorted(set(range(k)).difference(clusters))))
        case f.Apart(slots):
            yield from map(f.Apart, combinations(slots, 2))
        case f.ApartSets(sizes) if formula.count**2 - sum(n * n for n in sizes) <= 2 * _MOST_PAIRS:
            for first, second in combinations(formula.sets, 2):
                yield from map(f.Apart, product(first, second))
        case _:
            yield formula


def _with_merged_sets(factors: list[Factors]) -> list[Factors]:
    """Sets that are apart, and are each one variable, become cannot-links or `size(1)`.

    Two sets that share a variable add a cannot-link of it with itself, which nothing can meet.
    """
    if not any(isinstance(table.formula, f.ApartSets) for table in factors):
        return factors
    by_formula: dict[f.Formula, list[Factors]] = defaultdict(list)
    for table in factors:
        formula = table.formula
        if not isinstance(formula, f.ApartSets) or np.isfinite(table.penalties).any():
            by_formula[formula].append(table)
            continue
        set_of = np.repeat(np.arange(len(formula.sizes)), formula.sizes)
        order = np.argsort(table.variables, axis=1, kind="stable")
        ordered = np.take_along_axis(table.variables, order, 1)
        rows, places = np.nonzero((np.diff(ordered) == 0) & (np.diff(set_of[order]) != 0))
        loops = ordered[rows, places, None].repeat(2, 1)
        by_formula[APART].append(Factors(APART, loops, *_without_variables(table, rows)))

        firsts = table.variables[:, [slots.start for slots in formula.sets]]
        is_merged = (table.variables == firsts[:, set_of]).all(1)
        by_formula[formula].append(table[~is_merged])
        n_sets = len(formula.sizes)
        different = APART if n_sets <= _FEW_SETS else f.Size(n_sets, 0, 1, None)
        for slots in combinations(range(n_sets), 2) if different is APART else [range(n_sets)]:
            variables = firsts[is_merged][:, list(slots)]
            by_formula[different].append(
                Factors(different, variables, *_without_variables(table, is_merged))
            )
    # Hard cannot-links stay one table, and hard factors apart from soft ones.
    pairs = by_formula.pop(APART, [])
    hard = [table for table in pairs if np.isinf(table.penalties).all()]
    columns = zip(*((t.variables, t.penalties, t.statements) for t in hard), strict=True)
    joined = [Factors(APART, *map(np.concatenate, columns))] if hard else []
    soft = [table for table in pairs if np.isfinite(table.penalties).any()]
    return [table for table in chain(joined, soft, *by_formula.values()) if len(table)]


def _without_variables(table: Factors, which: Ints | Flags) -> tuple[Floats, Ints]:
    return table.penalties[which], table.statements[which]


def _domains(pins: list[Factors], variable_of: Ints, count: int, k: int) -> tuple[list[int], Ints]:
    domains = [(1 << k) - 1]
    domain_of = np.zeros(count, np.int64)
    for table in pins:
        assert isinstance(table.formula, f.In)
        within = sum(1 << cluster for cluster in table.formula.clusters)
        variables = variable_of[table.variables.ravel()]
        earlier, inverse = np.unique(domain_of[variables], return_inverse=True)
        domain_of[variables] = len(domains) + inverse
        domains += [domains[number] & within for number in earlier]
    return domains, domain_of
