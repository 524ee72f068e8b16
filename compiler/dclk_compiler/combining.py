"""Makes one set of circuits from several."""

from dclk_compiler.joint import with_joint
from dclk_runtime.circuits.circuits import Circuits, require_circuits
from dclk_runtime.circuits.merging import merge
from dclk_runtime.errors import DclkError


def combine(*circuits: Circuits, joint: bool | None = None) -> Circuits:
    """The statements of all these circuits, in order.

    >>> import dclk
    >>> combine(dclk.compile("Together(0, 1)", 3), dclk.from_pairs([(1, 2)], [(0, 5)], 3))
    <Circuits: 3 statements in 2 shapes, 3 clusters>

    They must agree on the clusters, and on the points where they declare them. Ids are matched by
    name. The result has joint scores if any part has, or as `joint` says; its groups are found
    anew, since they may cross the parts.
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
