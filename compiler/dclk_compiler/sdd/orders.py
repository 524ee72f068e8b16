"""The variable orders that are tried for a shape. The order decides the SDD's size.

An SDD is built in up to three, on a right-linear vtree, and the smallest is kept. Cluster by
cluster, it is linear in k and exponential in the linked points. Point by point, it is polynomial
in k and linear along a chain. Once one finishes, the others get three times its work, so no choice
depends on a clock.
"""

from dclk_compiler.sdd.lower import variable
from dclk_runtime.circuits.formula import Formula, In, Together, atoms, count_slots


def candidate_orders(formula: Formula, k: int) -> dict[str, list[int]]:
    """Distinct orders by name, the usual winner first.

    Cluster by cluster, a node remembers which points are still unplaced: linear in k, but
    exponential in the points. Point by point, it remembers the clusters of the points that
    are still needed: polynomial in k, but linear along a chain. Points that no atom links are
    never interleaved, which would only multiply their states.
    """
    n_slots = count_slots(formula)
    clusters = range(k - 1)
    groups = _linked_groups(formula, n_slots)
    orders = {
        "cluster by cluster": [variable(i, j, k) for g in groups for j in clusters for i in g],
        "point by point": [variable(i, j, k) for i in range(n_slots) for j in clusters],
        "point by linked point": [variable(i, j, k) for g in groups for i in g for j in clusters],
    }
    if isinstance(formula, Together):
        # The first is linear in the points too. A `for each` may need one for each size of group.
        return {"cluster by cluster": orders["cluster by cluster"]}
    distinct: dict[str, list[int]] = {}
    for name, order in orders.items():
        if order not in distinct.values():
            distinct[name] = order
    return distinct


def _linked_groups(formula: Formula, n_slots: int) -> list[list[int]]:
    """The slots that atoms connect, each group in breadth-first order."""
    links = [atom.slots for atom in atoms(formula) if not isinstance(atom, In)]
    links_of: list[list[int]] = [[] for _ in range(n_slots)]
    for number, slots in enumerate(links):
        for slot in slots:
            links_of[slot].append(number)
    groups = []
    placed: set[int] = set()
    for first in range(n_slots):
        if first in placed:
            continue
        group = [first]
        placed.add(first)
        for slot in group:  # grows as it is read
            for number in links_of[slot]:
                group += [other for other in links[number] if other not in placed]
                placed.update(links[number])
                links[number] = ()
        groups.append(group)
    return groups
