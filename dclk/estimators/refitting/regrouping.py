"""What new judgements change beyond their own rows. A fresh fit under them shows that."""

import numpy as np

from dclk_compiler.solving.problem import Flags, Ints
from dclk_runtime.circuits.circuits import Circuits
from dclk_runtime.circuits.truth import OUTLIER


def regroup(labels: Ints, fresh: Ints, news: Circuits, is_free: Flags) -> Ints:
    """With those changes of the `fresh` labels that the `news` call for, and not its other ones.

    The rows that go from one cluster to another do so together, if one of them is in a statement
    that this mends. A cluster that loses most of its rows is rebuilt whole, or left alone.
    """
    k = news.n_clusters
    may_go = is_free & (labels != fresh) & (labels != OUTLIER) & (fresh != OUTLIER)
    routes = np.where(may_go, labels * k + fresh, -1)
    mended = news.rows[np.repeat(news.satisfied(fresh), np.diff(news.offsets))]
    goes = may_go & np.isin(routes, routes[mended])

    sizes = np.bincount(labels[labels != OUTLIER], minlength=k)
    is_rebuilt = 2 * np.bincount(labels[may_go], minlength=k) > sizes
    count = 0
    while count < (count := int(goes.sum())):
        touched = np.union1d(labels[goes], fresh[goes])
        rebuilt = touched[is_rebuilt[touched]]
        goes |= may_go & (np.isin(labels, rebuilt) | np.isin(fresh, rebuilt))

    while (emptied := np.isin(labels, np.where(goes, fresh, labels), invert=True)).any():
        goes &= ~emptied
    return np.where(goes, fresh, labels)
