"""Compiles each narrow group of hard statements to a plan for its joint probability.

The plan is variable elimination. Must-linked points become one variable, and each step sums one
variable out of the tables that name it. Steps that look alike share a routine, so a chain of any
length has a handful.
"""

from dataclasses import replace
from functools import cache
from itertools import product

import numpy as np

from dclk_compiler import limits
from dclk_compiler.counting.routines import Draft, PlanWriter, Routine
from dclk_compiler.form_choice import constant_value
from dclk_compiler.shapes.emitter import Sums, bits
from dclk_compiler.solving.network import APART, Network, Networks, statement_groups
from dclk_compiler.solving.problem import Factors, Ints
from dclk_compiler.solving.solvers.elimination import (
    Factor,
    FactorScope,
    by_turn,
    list_factors,
    minimise,
    ordering,
    truth_table,
    widest,
)
from dclk_runtime.circuits.circuits import Circuits
from dclk_runtime.circuits.formula import Formula, Size, Whole
from dclk_runtime.circuits.plans import MAX_VALUES
from dclk_runtime.circuits.statement_table import Joint
from dclk_runtime.circuits.value_numbers import ONE, ZERO


def with_joint(circuits: Circuits) -> Circuits:
    takes_part = [not constant_value(s) and _can_be_joint(s.formula) for s in circuits.shapes]
    hard = np.flatnonzero(
        (circuits.confidences == 1) & np.array(takes_part, np.bool_)[circuits.shape_of]
    )
    _, group_of, sizes = np.unique(statement_groups(circuits, hard), False, True, True)
    hard = hard[sizes[group_of] > 1]
    group_of = group_of[sizes[group_of] > 1]
    network = Networks(circuits).of(hard)

    # A statement's factors may not connect its points, so each group's are listed outright.
    owner = np.full(len(network.points), -1)
    places = np.full(len(circuits), -1)
    places[hard] = group_of
    for _, statements, rows in circuits.tables(hard):
        owner[np.searchsorted(network.points, rows)] = places[statements, None]
    factors: dict[int, list[Factors]] = {}
    for table in network.factors:
        for group, chosen in _by_group(places[table.statements]):
            factors.setdefault(group, []).append(table[chosen])

    planner = _Planner(network)
    numbers = np.full(len(sizes) + 1, -1, np.int32)
    rows_read = [network.points[:0]]
    left = {"too wide": 0, "contradictory": 0}
    for group, points in _by_group(owner):
        if fault := planner.add(points, factors.get(group, [])):
            left[fault] += 1
        else:
            numbers[group] = len(rows_read) - 1
            rows_read.append(network.points[points])
    joint = Joint(
        numbers[places], np.concatenate(rows_read), planner.writer.finish(), *left.values()
    )
    return replace(circuits, joint=joint)


def _can_be_joint(formula: Formula) -> bool:
    """A product over the clusters is no probability, and a joint score would not round values."""
    if isinstance(formula, Size):
        return formula.cluster is not None
    return not isinstance(formula, Whole)


def _by_group(groups: Ints) -> list[tuple[int, Ints]]:
    """Each group that is present, and where."""
    order = np.argsort(groups, kind="stable")
    present, firsts = np.unique(groups[order], return_index=True)
    return list(zip(present.tolist(), np.split(order, firsts)[1:], strict=True))


class _Planner:
    def __init__(self, network: Network) -> None:
        self.network = network
        self.k = network.k
        self.writer = PlanWriter(network.k)
        self.steps_made = 0
        self.product = cache(self._product)
        self.bucket = cache(self._bucket)

    def add(self, points: Ints, tables: list[Factors]) -> str:
        """Write the plan of the group with these points, or say what keeps it from having one."""
        k = self.k
        variables, variable_of = np.unique(self.network.variable_of[points], return_inverse=True)
        tables = [replace(t, variables=np.searchsorted(variables, t.variables)) for t in tables]
        most = max(widest(k, limits.MAX_BUCKET), 2 if k <= limits.MAX_PAIR_CLUSTERS else 1)
        if (factors := list_factors(tables, most)) is None:
            return "too wide"
        if (order := ordering(len(variables), (row for _, row, _ in factors), most)) is None:
            return "too wide"
        cells = sum(k ** len(scope) for scope in order if len(scope) > 2)
        values = 3 * (len(points) * k + sum(k ** (len(scope) - 1) for scope in order))
        if cells > limits.MAX_GROUP_STEPS * len(points) or values > MAX_VALUES:
            return "too wide"
        if not self._can_hold(variables, factors, order):
            return "contradictory"
        try:
            calls = self._calls(variables, variable_of.tolist(), factors, order)
        except limits.TooLarge:
            return "too wide"
        self.writer.open(len(points))
        for routine, arguments in calls:
            self.writer.call(routine, arguments)
        return ""

    def _can_hold(self, variables: Ints, factors: list[Factor], order: list[FactorScope]) -> bool:
        free = not self.network.domain_of[variables].any()
        plain = all(formula == APART and row[0] != row[1] for formula, row, _ in factors)
        if free and plain and max(map(len, order)) <= self.k:
            return True  # in reverse order, each has a cluster left
        costs = np.where(self.network.allowed(variables), 0.0, np.inf)
        return minimise(costs, factors, order).labels is not None

    def _calls(
        self,
        variables: Ints,
        variable_of: list[int],
        factors: list[Factor],
        order: list[FactorScope],
    ) -> list[tuple[Routine, list[int]]]:
        k = self.k
        calls = []
        end = len(variable_of) * k
        turn = {scope[0]: number for number, scope in enumerate(order)}
        # The addresses of the tables that wait for each variable's turn; last, of the score.
        waiting: list[dict[FactorScope, int]] = [{} for _ in range(len(order) + 1)]

        def call(routine: Routine, arguments: list[int]) -> int:
            nonlocal end
            calls.append((routine, arguments))
            end += len(routine.outputs)
            return end - len(routine.outputs)

        def send(scope: FactorScope, address: int) -> None:
            tables = waiting[turn[scope[0]] if scope else -1]
            if scope in tables:
                address = call(self.product(k ** len(scope)), [tables[scope], address])
            tables[scope] = address

        for slot, variable in enumerate(variable_of):
            send((variable,), slot * k)
        own = by_turn(factors, turn)
        domains = [self.network.domains[d] for d in self.network.domain_of[variables].tolist()]
        for number, scope in enumerate(order):
            tests = dict.fromkeys((f, tuple(map(scope.index, row))) for f, row, _ in own[number])
            tables = waiting[number]
            axes = tuple(tuple(map(scope.index, named)) for named in tables)
            routine = self.bucket(len(scope), domains[scope[0]], tuple(tests), axes)
            send(scope[1:], call(routine, list(tables.values())))
        return calls

    def _product(self, length: int) -> Routine:
        draft = Draft([range(length)] * 2)
        return draft.returning([draft.step(a, b, ZERO) for a, b in zip(*draft.blocks, strict=True)])

    def _bucket(
        self,
        width: int,
        domain: int,
        tests: tuple[tuple[Formula, FactorScope], ...],
        axes: tuple[FactorScope, ...],
    ) -> Routine:
        """Sums axis 0 out of the product of tables on these `axes`, where the tests hold."""
        k = self.k
        if self.steps_made > limits.MAX_JOINT_STEPS:
            raise limits.TooLarge
        allowed = np.zeros((k,) * width, np.bool_)
        allowed[list(bits(domain))] = True
        for formula, own in tests:
            truth = truth_table(formula, own, k)
            allowed &= truth[(..., *[None] * (width - truth.ndim))]
        packed = np.packbits(allowed.reshape(k, -1).T, axis=1, bitorder="little")
        draft = Draft([range(k ** len(own)) for own in axes])
        tables: list[Ints] = [
            np.reshape(block, (k,) * len(own))
            for block, own in zip(draft.blocks, axes, strict=True)
        ]
        named = sorted({axis for own in axes for axis in own[1:]})
        sums: dict[FactorScope, Sums] = {}  # for each assignment to the axes that the tables name
        outputs = []
        for mask, others in zip(packed, product(range(k), repeat=width - 1), strict=True):
            if not mask.any():
                outputs.append(ZERO)
                continue
            if (key := tuple(others[axis - 1] for axis in named)) not in sums:
                terms = [ONE] * k
                for table, own in zip(tables, axes, strict=True):
                    index: list[slice | int] = [slice(None), *(others[a - 1] for a in own[1:])]
                    column = table[tuple(index)].tolist()
                    terms = [draft.step(a, b, ZERO) for a, b in zip(terms, column, strict=True)]
                sums[key] = Sums(draft, terms)
            outputs.append(sums[key].of(int.from_bytes(mask.tobytes(), "little")))
        self.steps_made += len(draft.steps) + len(outputs)
        return draft.returning(outputs)
