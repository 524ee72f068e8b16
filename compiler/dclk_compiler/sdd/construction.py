"""Builds a shape's SDD with PySDD. Only the worker process imports this module."""

from collections.abc import Iterator

from pysdd.sdd import SddManager, SddNode, Vtree

from dclk_compiler import limits
from dclk_compiler.sdd.lower import Propositional, lower
from dclk_compiler.sdd.orders import candidate_orders
from dclk_compiler.sdd.tensorize import FALSE, TRUE, Decision, Diagram
from dclk_runtime.circuits.formula import Formula

# Once one order has finished, the others may do this much of its work before they are dropped.
_PATIENCE = 3
_FREE_WORK = 2_000


class Build:
    """One SDD under construction on a right-linear vtree, a gate at a time."""

    def __init__(self, formula: Propositional, name: str, order: list[int]) -> None:
        self.formula = formula
        self.name = name
        self.order = order
        self.vtree = Vtree(var_count=len(order), var_order=order, vtree_type="right")
        self.manager = SddManager.from_vtree(self.vtree)
        self.nodes: list[SddNode] = []
        self.work = 0  # every element made so far, since nothing is collected

    @property
    def done(self) -> bool:
        return len(self.nodes) > self.formula.root

    @property
    def root(self) -> SddNode:
        return self.nodes[self.formula.root]

    def step(self) -> None:
        kind, a, b = self.formula.gates[len(self.nodes)]
        nodes = self.nodes
        manager = self.manager
        if kind == "and":
            nodes.append(nodes[a] & nodes[b])
        elif kind == "or":
            nodes.append(nodes[a] | nodes[b])
        elif kind == "not":
            nodes.append(~nodes[a])
        elif kind == "variable":
            nodes.append(manager.literal(a))
        else:
            nodes.append(manager.true() if kind == "true" else manager.false())
        self.work = manager.size()


def smallest_sdd(formula: Formula, k: int) -> Build:
    """Race the candidate orders by work done: a bad one costs little, and no clock counts."""
    gates = lower(formula, k)
    running = [Build(gates, name, order) for name, order in candidate_orders(formula, k).items()]
    finished: list[Build] = []
    budget = limits.MAX_SDD_ELEMENTS
    while running := [build for build in running if build.work <= budget]:
        build = min(running, key=lambda build: build.work)
        build.step()
        if build.done:
            running.remove(build)
            if build.work <= limits.MAX_SDD_ELEMENTS:
                finished.append(build)
                budget = min(budget, _PATIENCE * build.work + _FREE_WORK)
    if not finished:
        raise limits.TooLarge(
            f"building its SDD passes the limit of {limits.MAX_SDD_ELEMENTS:,} elements"
        )
    return min(finished, key=lambda build: build.root.size())


def as_diagram(build: Build) -> Diagram:
    """The SDD as plain data. On a right-linear vtree, every node decides on one variable."""
    decisions: list[Decision] = []
    numbers = {build.manager.false().id: FALSE, build.manager.true().id: TRUE}
    for node in _children_first(build.root, numbers):
        if node.is_literal():
            literal = node.literal
            sub = TRUE
            other = FALSE
        else:
            (prime, first), (_, second) = node.elements()
            literal = prime.literal
            sub = numbers[first.id]
            other = numbers[second.id]
        numbers[node.id] = TRUE + 1 + len(decisions)
        high, low = (sub, other) if literal > 0 else (other, sub)
        decisions.append(Decision(abs(literal), high, low))
    return Diagram(build.order, decisions, numbers[build.root.id])


def _children_first(root: SddNode, numbered: dict[int, int]) -> Iterator[SddNode]:
    """PySDD's own iterator recurses, and overflows on deep SDDs."""
    stack = [(root, False)]
    while stack:
        node, expanded = stack.pop()
        if node.id in numbered:
            continue
        if expanded or node.is_literal():
            yield node
        else:
            stack.append((node, True))
            # By the prime's sign: the library lists elements in order of memory address.
            elements = sorted(node.elements(), key=lambda element: element[0].literal)
            stack += [(sub, False) for _, sub in elements]
