"""All that a fit was told beside its data, kept so that a refit can say it again."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from dclk.core.classes import Classes
from dclk.estimators.constraints.opening import Opened, Source
from dclk_runtime.circuits.circuits import Circuits
from dclk_runtime.errors import DclkError

Pairs = NDArray[np.int64]  # (m, 2), of the fitted rows


@dataclass(frozen=True, eq=False)
class GivenRules:
    parts: tuple[Source | Circuits, ...] = ()
    must_link: Pairs | None = None
    cannot_link: Pairs | None = None
    classes: Classes | None = None
    weights: NDArray[np.float64] | None = None  # of the rows
    edits: Source | None = None


def separate_edits(given: Sequence[Opened]) -> tuple[list[Opened], Source | None]:
    """The rules, and the file of edits if there is one."""
    edits = [each for each in given if isinstance(each, Source) and each.is_edits]
    if len(edits) > 1:
        raise DclkError(
            f"{edits[0].file} and {edits[1].file} both hold edits"
            "\nhelp: give only the newest, which carries on what still holds of the earlier ones"
        )
    return [each for each in given if not edits or each is not edits[0]], next(iter(edits), None)
