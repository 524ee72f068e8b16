"""The only calls from an estimator to what lies above it: `suggest`, `report` and `save`."""

from typing import TYPE_CHECKING, cast

from numpy.typing import ArrayLike
from sklearn import config_context
from sklearn.utils.validation import check_is_fitted

from dclk.core.fitted_model import FittedModel
from dclk.training.thread_limits import limited_threads
from dclk_runtime.files import PathLike

if TYPE_CHECKING:
    from dclk.estimators.base import Estimator
    from dclk.review.questions.question_sheet import Questions


class ReviewMixin:
    """Each method imports what it needs when it is called, since that imports the estimators."""

    def suggest(
        self, X: ArrayLike, n_questions: int = 50, *, asked: ArrayLike | None = None
    ) -> "Questions":
        """Pick the pairs of rows whose answers are most likely to change the clustering.

        Parameters
        ----------
        X : array-like, sparse matrix or DataFrame
            The data that the model was fitted on.
        n_questions : int, default=50
            The number of pairs. There are fewer if no more are open.
        asked : array-like of shape (m, 2), optional
            Pairs of rows, or of ids, to leave out.

        Returns
        -------
        Questions
            The pairs, best first.

        Examples
        --------
        >>> import dclk
        >>> from sklearn.datasets import load_iris
        >>> X = load_iris().data
        >>> model = dclk.DiscriminativeClustering(3, n_init=1, n_steps=10, random_state=0).fit(X)
        >>> model.suggest(X, n_questions=5)
        <Questions: 5 pairs among 150 rows>
        """
        from dclk.review.questions.choosing import suggest

        check_is_fitted(self, "labels_")
        return suggest(cast(FittedModel, self), X, n_questions, asked)

    def report(self, X: ArrayLike, path: PathLike, *, title: str | None = None) -> None:
        """Write one HTML page about this fit.

        Parameters
        ----------
        X : array-like, sparse matrix or DataFrame
            The data that the model was fitted on, in the same order. Other data is refused.
        path : path
            The file to write.
        title : str, optional
            The page's title.

        Examples
        --------
        >>> import pathlib, tempfile
        >>> import dclk
        >>> from sklearn.datasets import load_iris
        >>> X = load_iris().data
        >>> model = dclk.DiscriminativeClustering(3, n_init=1, n_steps=10, random_state=0).fit(X)
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     model.report(X, pathlib.Path(folder, "report.html"), title="Irises")
        """
        from dclk.review.report.page import write_report

        check_is_fitted(self, "labels_")
        with limited_threads(), config_context(transform_output="default"):
            write_report(cast(FittedModel, self), X, path, title)

    def save(self, path: PathLike) -> None:
        """Write the fitted model, without pickle, for `dclk.load_model` and `dclkc predict`.

        Share the file as you would the data: it holds the rows' ids and clusters, and for some
        estimators the rows themselves, scaled or projected. A subclass cannot be saved.

        Parameters
        ----------
        path : path
            The `.dclkm` file. A write that fails leaves an earlier file as it was.

        Examples
        --------
        >>> import pathlib, tempfile
        >>> import dclk
        >>> from sklearn.datasets import load_iris
        >>> X = load_iris().data
        >>> model = dclk.DiscriminativeClustering(3, n_init=1, n_steps=10, random_state=0).fit(X)
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     model.save(pathlib.Path(folder, "iris.dclkm"))
        """
        from dclk.model_file.saving import save_model

        check_is_fitted(self, "labels_")
        save_model(cast("Estimator", self), path)
