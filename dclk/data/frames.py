"""Takes the data and the ids from whatever an estimator is given."""

from collections.abc import Iterable

from dclk.data.layout import Layout
from dclk.data.reading import Data
from dclk_runtime.ids import index_ids


def unpack(X: object, ids: Iterable[object] | None, layout: Layout | None) -> Data:
    """`layout` is that of an earlier fit, which X must follow."""
    given = X if isinstance(X, Data) else Data(X)
    return Data(given.X, given.ids if ids is None else list(index_ids(ids)), layout or given.layout)
