"""What a statement can bound in a cluster. Each measure is a sum over the cluster's rows."""

from typing import Literal, NamedTuple


class Measure(NamedTuple):
    # Where a row's value comes from: a column, or 1 in a set and 0 outside it. With None it is 1.
    subject: Literal["column", "set"] | None
    is_average: bool  # whether the sum is divided by the number of rows


MEASURES = {
    "size": Measure(subject=None, is_average=False),
    "total": Measure(subject="column", is_average=False),
    "share": Measure(subject="set", is_average=True),
    "mean": Measure(subject="column", is_average=True),
}
