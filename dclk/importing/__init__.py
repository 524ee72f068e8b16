"""Turns other tools' constraint files, partial labels and answered questions into source."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from dclk_runtime.files import PathLike

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

OPENING = "# Imported from "  # of the source that an import writes


def asked_pairs(
    path: PathLike, ids: Iterable[object] | None = None, *, encoding: str | None = None
) -> "NDArray[np.int64]":
    """(m, 2): the rows of every pair in a file of questions, answered or not.

    `ids` are the data's, for a file that names its points by id.
    """
    # Every command imports this package for its flags, and most need no table library.
    from dclk.importing.forms.pair_sheets import all_pairs

    return all_pairs(path, ids, encoding)
