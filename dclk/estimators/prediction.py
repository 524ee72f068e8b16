"""What a fitted estimator does with new rows: `predict_proba`, `predict` and `score`."""

import warnings
from collections.abc import Iterable
from statistics import fmean
from typing import ClassVar

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from sklearn.utils.validation import check_is_fitted
from torch import Tensor

from dclk.core.fitted_model import as_guessed
from dclk.core.layout import Layout
from dclk.core.matrix import Matrix
from dclk.data.frames import unpack
from dclk.data.reading import Data
from dclk.estimators import checks, enforcement, scores
from dclk.estimators.cluster_names import numbers_of
from dclk.estimators.constraints import (
    Constraints,
    gather,
    known_ids,
    open_all,
    rule_columns,
)
from dclk.estimators.constraints.tables import table_for
from dclk.estimators.outliers import Flags, find_outliers, label_probabilities
from dclk.estimators.partial_labels import read_classes
from dclk.training.narrow_classes import narrow_classes, partial_labels
from dclk.training.thread_limits import limited_threads
from dclk_compiler.combining import as_named_by
from dclk_runtime.circuits.circuits import Circuits
from dclk_runtime.errors import ConflictWarning, DclkError, counted


class Predictor:
    """The part of `Estimator` that needs only `_logits`. All of it runs on the CPU."""

    _TAKES_SPARSE: ClassVar[bool] = True

    layout_: Layout | None
    verbose: bool | None
    n_clusters_: int
    _given_names: list[str]  # for each cluster, or an empty text

    def predict_proba(self, X: ArrayLike) -> NDArray[np.float64]:
        """Each row's probability of each cluster. It runs on the CPU, and applies no constraint.

        Parameters
        ----------
        X : array-like, DataFrame or path
            Any rows, in the form that `fit` was given. A table's columns are matched by name.

        Returns
        -------
        ndarray of shape (n, k)
            The soft assignment S, whose rows sum to 1.

        Examples
        --------
        >>> import dclk
        >>> from sklearn.datasets import load_iris
        >>> X = load_iris().data
        >>> model = dclk.DiscriminativeClustering(3, n_init=1, n_steps=10, random_state=0).fit(X)
        >>> model.predict_proba(X[:5]).shape
        (5, 3)
        """
        return self._rows_and_logits(X)[1].softmax(1).numpy()

    def predict(
        self,
        X: ArrayLike,
        *,
        constraints: Constraints | None = None,
        must_link: ArrayLike | None = None,
        cannot_link: ArrayLike | None = None,
        ids: Iterable[object] | None = None,
    ) -> NDArray[np.int64]:
        """Each row's most probable cluster, under any constraints on these rows.

        The constraints of the fit do not apply, and the model does not change. It runs on the CPU.

        Parameters
        ----------
        X : array-like, DataFrame or path
            Any rows, in the form that `fit` was given. A table's columns are matched by name.
        constraints : Circuits, path or list of those, optional
            As in `fit`, about the rows and columns of this X. They are enforced whatever `enforce`
            is. A cluster's name is one of `cluster_names_`.
        must_link, cannot_link : array-like of shape (m, 2), optional
            Pairs of these rows that are together, and apart.
        ids : iterable, optional
            A name for each of these rows.

        Returns
        -------
        ndarray of shape (n,)
            The clusters, from 0 to k - 1. With `outliers=True`, an outlier gets -1.

        Warns
        -----
        ConflictWarning
            If the hard statements cannot all hold. Pairs in conflict are then soft, as in `fit`.

        Examples
        --------
        >>> import dclk
        >>> from sklearn.datasets import load_iris
        >>> X = load_iris().data
        >>> model = dclk.DiscriminativeClustering(3, n_init=1, n_steps=10, random_state=0).fit(X)
        >>> bool(model.predict([[5.0, 3.5, 1.4, 0.2]])[0] == model.labels_[0])
        True
        >>> len(set(model.predict(X[:2], cannot_link=[(0, 1)])))
        2
        """
        given, circuits = self._read_new(X, constraints, must_link, cannot_link, ids)
        return self._label_new(given, circuits)[0]

    def score(
        self,
        X: ArrayLike,
        y: ArrayLike | None = None,
        constraints: Constraints | None = None,
        *,
        must_link: ArrayLike | None = None,
        cannot_link: ArrayLike | None = None,
        ids: Iterable[object] | None = None,
    ) -> float:
        """How well `predict(X)` agrees with partial labels or constraints. Higher is better.

        Either score is 0 by chance, and for one big cluster or singletons, so it can choose k.
        Each outlier counts as a singleton.

        Parameters
        ----------
        X : array-like, DataFrame or path
            Rows that were held out, in the form that `fit` was given.
        y : array-like of shape (n,), optional
            Partial labels, as `fit` takes them. The score is the adjusted Rand index on the rows
            with a class. It is 0 unless there are two classes, and one has two rows.
        constraints : Circuits, path or list of those, optional
            About the rows of this X. The score is the weighted share that hold, less the share
            that would if the rows were dealt to the clusters at random, over the standard
            deviation of one statement. Compare it only on the same statements.
        must_link, cannot_link : array-like of shape (m, 2), optional
            Pairs of these rows, which count as constraints.
        ids : iterable, optional
            A name for each of these rows.

        Returns
        -------
        float
            That score, or the mean of the two if both are given. With neither, it is the
            estimator's own criterion, which is for comparing fits of one k. Unless the class says
            otherwise, that is the mutual information of rows and clusters, over log k.

        Examples
        --------
        >>> import dclk
        >>> X = [[0, 0], [0, 1], [5, 5], [5, 6]]
        >>> model = dclk.DiscriminativeClustering(2, n_init=1, n_steps=10, random_state=0).fit(X)
        >>> model.score(X, ["low", "low", "high", None])
        1.0
        """
        given, circuits = self._read_new(X, constraints, must_link, cannot_link, ids)
        if y is None and circuits is None:
            rows = self._new_rows(given)
            with limited_threads(), torch.no_grad():
                return self._own_score(rows)
        if isinstance(y, Circuits):
            raise DclkError("constraints go by keyword: score(X, constraints=...)")
        labels, _ = self._label_new(given, None)
        found = []
        if y is not None:
            found.append(scores.score_classes(read_classes(y, given, len(labels), "y"), labels))
        if circuits is not None:
            if partial_labels(circuits).any():  # or one wrong row would cost its whole class
                circuits = narrow_classes(circuits)
            found.append(scores.score_statements(circuits, labels))
        return fmean(found)

    def _own_score(self, X: Matrix) -> float:
        """The fit's own criterion on these checked rows. Higher is better."""
        return scores.score_information(self._finite_logits(X))

    def _logits(self, X: Matrix) -> Tensor:
        """(n, k), on the CPU."""
        raise NotImplementedError

    def _points(self, X: Matrix) -> Tensor | None:
        """(n, d), where rows are near under the model's metric. None if it has no such space."""
        return None

    def _kept_points(self) -> tuple[NDArray[np.int64], NDArray[np.float32]] | None:
        """The fitted rows whose `_points` the model holds, and those. None if it holds none."""
        return None

    def _outlier_scores(self, X: Matrix) -> NDArray[np.float64]:
        """(n,), from 0 to 1. Only an estimator with the parameter `outliers` needs it."""
        raise NotImplementedError

    def _sets_outliers_aside(self) -> bool:
        return bool(getattr(self, "outliers", False))

    def _check_data(self, X: Data, *, reset: bool) -> Matrix:
        return checks.check_data(self, X, reset=reset, sparse=self._TAKES_SPARSE)

    def _label_new(
        self, X: object, circuits: Circuits | None
    ) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
        """Labels and their probabilities. A warning points at the line that called `predict`."""
        rows, logits = self._rows_and_logits(X)
        outliers = self._new_outliers(rows, circuits)
        labels, trouble = enforcement.decode_new_rows(circuits, logits, outliers)
        if trouble:
            warnings.warn(trouble, ConflictWarning, stacklevel=3)
        return labels, label_probabilities(logits.softmax(1).numpy(), labels)

    def _new_outliers(self, rows: Matrix, circuits: Circuits | None) -> Flags:
        if not self._sets_outliers_aside():
            return np.zeros(rows.shape[0], np.bool_)
        with limited_threads(), torch.no_grad(), torch.autocast("cpu", enabled=False):
            return find_outliers(self._outlier_scores(rows), circuits)

    def _read_new(
        self,
        X: object,
        constraints: Constraints | None,
        must_link: ArrayLike | None = None,
        cannot_link: ArrayLike | None = None,
        ids: Iterable[object] | None = None,
    ) -> tuple[Data, Circuits | None]:
        """New rows with their ids, and the circuits for them."""
        check_is_fitted(self, "labels_")
        opened = open_all(constraints)
        given = unpack(
            X, ids, self.layout_, known_ids(opened), rule_columns(opened), verbose=self.verbose
        )
        if not opened and must_link is None and cannot_link is None:
            return given, None
        n_rows = self._new_rows(given).shape[0]
        k = self.n_clusters_
        for each in opened:
            if isinstance(each, Circuits) and each.n_clusters != k:
                raise DclkError(
                    f"the model has {counted(k, 'cluster')}, but the constraints were compiled "
                    f"for {each.n_clusters}\nhelp: compile them again, or give the `.dclk` source"
                )
        circuits = gather(
            *(opened, must_link, cannot_link, given.ids, n_rows, k),
            index=given.index,
            table=table_for(opened, given),
            rename=lambda part, _: as_named_by(part, numbers_of(self._given_names), "the model"),
        )
        return given, circuits

    def _new_rows(self, X: object) -> Matrix:
        check_is_fitted(self, "labels_")
        return self._check_data(unpack(X, None, self.layout_, verbose=self.verbose), reset=False)

    def _rows_and_logits(self, X: object) -> tuple[Matrix, Tensor]:
        check_is_fitted(self, "labels_")
        given = unpack(X, None, self.layout_, verbose=self.verbose)
        rows = self._check_data(given, reset=False)
        logits = self._finite_logits(rows)
        guessed = as_guessed(logits[given.blank_rows].softmax(1).numpy(), self.n_clusters_)
        logits[given.blank_rows] = torch.from_numpy(guessed).log()
        return rows, logits

    def _finite_logits(self, rows: Matrix) -> Tensor:
        """(n, k), in float64."""
        with limited_threads(), torch.no_grad(), torch.autocast("cpu", enabled=False):
            logits = self._logits(rows).double()
        if not (finite := logits.isfinite().all(1)).all():
            row = int(finite.byte().argmin())
            raise DclkError(f"row {row} is too far from the training data to be assigned")
        return logits
