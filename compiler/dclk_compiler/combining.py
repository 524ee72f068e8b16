"""Makes one set of circuits from several."""

from dclk_compiler.joint import with_joint
from dclk_runtime.circuits.circuits import Circuits, require_circuits
from dclk_runtime.circuits.merging import merge
from dclk_runtime.errors import DclkError


def combine(*circuits: Circuits, joint: bool | None = None) -> Circuits:
    """Join several sets of circuits. `a + b` does the same, but refuses joint circuits.

    Parameters
    ----------
    *circuits : Circuits
        They must agree on the clusters, and on the points where they declare them. A set that
        declares none must fit the others' number. Ids are matched by name, and a set without ids
        is read in the others' order.
    joint : bool, optional
        Whether the result has joint scores. `None` gives them if any set has. The groups are
        found anew, since they may cross the sets.

    Returns
    -------
    Circuits
        The statements of all, in order.

    Examples
    --------
    >>> import dclk
    >>> dclk.combine(dclk.compile("Together(0, 1)", 3), dclk.from_pairs([(1, 2)], [(0, 5)], 3))
    <Circuits: 3 statements in 2 shapes, 3 clusters>
    """
    if not circuits:
        raise DclkError("combine needs at least one set of circuits")
    for part in circuits:
        if isinstance(part, list | tuple):
            raise DclkError("combine takes circuits, not a list\nhelp: write `combine(*sets)`")
        require_circuits(part, "combine")
    if joint is None:
        joint = any(part.joint is not None for part in circuits)
    return with_joint(merge(circuits)) if joint else merge(circuits)
