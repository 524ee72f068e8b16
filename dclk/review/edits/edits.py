"""The class that users hold."""

import copy
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import clone
from sklearn.utils.validation import check_is_fitted

from dclk.data.provenance import check_replaceable, seal, sealed_kind
from dclk.data.reading import Data
from dclk.estimators.base import Estimator
from dclk.estimators.constraints import Source, opened
from dclk.estimators.constraints.opening import EDITS_OPENING
from dclk.estimators.kmeans.constrained_k_means import ConstrainedKMeans
from dclk.review.edits.earlier_fit import EarlierFit
from dclk.review.edits.ground import Ground
from dclk.review.edits.ledger import Ledger
from dclk.review.edits.reading import read_ledger
from dclk.review.edits.references import Cluster, References, Row, is_whole
from dclk.review.edits.writing import write_source
from dclk_runtime.errors import DclkError
from dclk_runtime.files import PathLike, write_atomically

EDITS = sealed_kind("a file of edits", EDITS_OPENING)


class Edits:
    """Corrections to a fitted model, which a refit applies while it changes little else.

    A cluster is its number in this model, or its name. A row is its id, as text, or its position.
    Each edit returns this object, and one that is refused leaves it as it was. The edits behind
    a refitted model are carried on, so the newest file replaces the earlier ones.

    Parameters
    ----------
    model : Estimator
        A fitted estimator, which is never changed.

    Attributes
    ----------
    source : str
        The edits as `.dclk` source.

    Examples
    --------
    >>> import dclk
    >>> from sklearn.datasets import load_iris
    >>> X = load_iris().data
    >>> model = dclk.ConstrainedClustering(3, random_state=0).fit(X)
    >>> second = dclk.Edits(model).merge(0, 1).rename(0, "joined").refit(X)
    >>> second.n_clusters_, set(second.changes_["reason"].to_pylist())
    (2, {'merged'})
    """

    def __init__(self, model: Estimator) -> None:
        if not isinstance(model, Estimator):
            raise DclkError(
                f"Edits takes a fitted estimator, not {type(model).__name__}"
                "\nhelp: open a saved one with dclk.load_model"
            )
        check_is_fitted(model, "labels_")
        self._model = copy.copy(model)  # a later fit gives the original other attributes
        self._references = References(self._model)
        self._ledger = Ledger.carrying(Ground(self._model))
        self._file = self._ledger.ground.next_file
        self._loaded: str | None = None  # the file's own text, until the next edit

    @classmethod
    def load(cls, model: Estimator, path: PathLike) -> Self:
        """Open the edits that a report gave, or that `save` or `dclkc edit` wrote.

        Parameters
        ----------
        model : Estimator
            The model on which they were made.
        path : path
            The `.dclk` file.

        Returns
        -------
        Edits
            To refit, or to add to.
        """
        edits = cls(model)
        source = opened(path)
        if not isinstance(source, Source) or not source.is_edits:
            raise DclkError(
                f"{path} does not hold edits, which start with `{EDITS_OPENING}`"
                "\nhelp: give other rules to `fit`, as constraints="
            )
        edits._ledger = read_ledger(edits._ledger.ground, source)
        edits._file = source.file
        edits._loaded = source.text
        return edits

    def __repr__(self) -> str:
        return f"<Edits: {self._ledger.summary()}>"

    @property
    def source(self) -> str:
        """The edits as `.dclk` source."""
        return self._loaded or write_source(self._ledger)

    def move(self, rows: Row | Iterable[Row], to: Cluster) -> Self:
        """Put rows in a cluster. Rows that are plainly like them will follow.

        Parameters
        ----------
        rows : str, int or iterable of those
            Ids or positions; or a boolean mask. A row that was moved before is moved again.
        to : int or str
            The cluster. If that is being split, each row joins the part that suits it.

        Returns
        -------
        Edits
            These edits.
        """
        with self._editing() as ledger:
            ledger.move(self._references.rows(rows), self._cluster(to))
        return self

    def merge(self, first: Cluster, second: Cluster, *more: Cluster) -> Self:
        """Make one cluster of several, under the lowest of their numbers.

        The last cluster takes the number that becomes free, unless the part of a split does.

        Parameters
        ----------
        first, second, *more : int or str
            The clusters.

        Returns
        -------
        Edits
            These edits.
        """
        kept, *others = map(self._cluster, (first, second, *more))
        with self._editing() as ledger:
            for other in others:
                ledger.merge(kept, other)
        return self

    def split(self, cluster: Cluster, into: int = 2) -> Self:
        """Divide a cluster. One part keeps its number and its name.

        Parameters
        ----------
        cluster : int or str
            The cluster.
        into : int, default=2
            The number of parts.

        Returns
        -------
        Edits
            These edits.
        """
        if not is_whole(into):
            raise DclkError(f"into must be a whole number, not {into!r}\nhelp: give 2 or more")
        with self._editing() as ledger:
            ledger.split(self._cluster(cluster), int(into))
        return self

    def lock(self, cluster: Cluster) -> Self:
        """Keep a cluster's rows in it, and the model's other rows out. New rows may join it.

        Parameters
        ----------
        cluster : int or str
            The cluster, with the edits so far.

        Returns
        -------
        Edits
            These edits.
        """
        with self._editing() as ledger:
            ledger.lock(self._cluster(cluster))
        return self

    def unlock(self, cluster: Cluster) -> Self:
        """Take back a lock, of this round or an earlier one.

        Parameters
        ----------
        cluster : int or str
            The cluster.

        Returns
        -------
        Edits
            These edits.
        """
        with self._editing() as ledger:
            ledger.unlock(self._cluster(cluster))
        return self

    def rename(self, cluster: Cluster, name: str) -> Self:
        """Give a cluster a name, for `cluster_names_` and the labels file.

        Parameters
        ----------
        cluster : int or str
            The cluster. One that the rules name is renamed in them.
        name : str
            One line of text that no other cluster has.

        Returns
        -------
        Edits
            These edits.
        """
        if not isinstance(name, str):
            raise DclkError(f"a name is a text, not {name!r}\nhelp: write rename(cluster, name)")
        with self._editing() as ledger:
            ledger.rename(self._cluster(cluster), name)
        return self

    def answer(self, first: Row, second: Row, same: bool) -> Self:
        """Say whether two rows belong together. It replaces an earlier answer about them.

        Parameters
        ----------
        first, second : str or int
            The rows, as `suggest` pairs them.
        same : bool
            Whether they share a cluster.

        Returns
        -------
        Edits
            These edits.
        """
        if not isinstance(same, bool | np.bool_):
            raise DclkError(f"same must be True or False, not {same!r}\nhelp: leave out a doubt")
        one, other = self._references.rows([first, second])
        with self._editing() as ledger:
            ledger.answer(one, other, bool(same))
        return self

    def save(self, path: PathLike, *, force: bool = False) -> None:
        """Write the edits as `.dclk` source, for `load` or for `dclkc fit --init`.

        Parameters
        ----------
        path : path
            The file.
        force : bool, default=False
            Whether to replace a file that someone wrote, changed or downloaded.
        """
        if not force:
            check_replaceable(path, EDITS, "force=True")
        write_atomically(path, (self._loaded or seal(self.source)).encode())
        self._file = os.fspath(path)

    def refit(
        self,
        X: ArrayLike,
        *,
        ids: Iterable[object] | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Estimator:
        """Apply the edits, under all that the model was told before.

        Parameters
        ----------
        X : array-like, sparse matrix or DataFrame
            The model's data, perhaps with new rows. With ids they may be in any order. Without
            ids, the new ones come last.
        ids : iterable, optional
            As in `fit`, where X does not have them and its rows have changed.
        sample_weight : array-like of shape (n,), optional
            For a `ConstrainedKMeans`, in place of those that it had.

        Returns
        -------
        Estimator
            A new model, whose `changes_` lists each row that changed, and why.

        Raises
        ------
        DclkError
            If the edits contradict each other or the rules. The message names both sides.
        """
        if sample_weight is not None and not isinstance(self._model, ConstrainedKMeans):
            raise DclkError("only ConstrainedKMeans takes sample_weight\nhelp: leave it out")
        earlier = EarlierFit.read(self._model, X, ids)
        edits = Source(self._file, self.source)
        arguments = earlier.arguments(edits, {"sample_weight": sample_weight})
        return self._unfitted().fit(earlier.data, **arguments)  # type: ignore[arg-type]

    def _check(self, data: Data, file: str) -> None:
        """Raise what `refit` would, and train nothing. `file` is where the edits are to go."""
        earlier = EarlierFit.of(self._model, data)
        # Weights decide nothing about a conflict.
        arguments = earlier.arguments(Source(file, self.source), {"sample_weight": 1})
        del arguments["sample_weight"]
        self._unfitted()._try_edits(earlier.data, **arguments)  # type: ignore[arg-type]

    def _unfitted(self) -> Estimator:
        model: Estimator = clone(self._model)
        return model.set_params(n_clusters=self._ledger.k)  # type: ignore[no-any-return]

    @contextmanager
    def _editing(self) -> Iterator[Ledger]:
        ledger = self._ledger.copy()
        yield ledger
        ledger.check_answers()
        self._ledger = ledger
        self._loaded = None

    def _cluster(self, cluster: Cluster) -> int:
        return self._references.cluster(cluster, self._ledger.names)
