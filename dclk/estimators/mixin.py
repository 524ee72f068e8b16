"""The only calls from an estimator to what lies above it, such as `report` and `save`."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, cast

from numpy.typing import ArrayLike
from sklearn import config_context
from sklearn.utils.validation import check_is_fitted

from dclk.core.fitted_model import FittedModel
from dclk.training.thread_limits import limited_threads
from dclk_runtime.files import PathLike

if TYPE_CHECKING:
    import pyarrow as pa

    from dclk.estimators.base import Estimator
    from dclk.review.questions.question_sheet import Questions


class ReviewMixin:
    """Each method imports what it needs when it is called, since that imports the estimators."""

    def describe(self, X: ArrayLike) -> "pa.Table":
        """Say what each cluster is, in the data's own columns and units.

        Parameters
        ----------
        X : array-like, sparse matrix or DataFrame
            The data that the model was fitted on.

        Returns
        -------
        pyarrow.Table
            A row for each `cluster`: its short `name`, its `size`, a `summary` of what sets it
            apart, and its most typical rows as `exemplars`, by id where there are ids. Where a
            short condition picks out its rows faithfully, that is its `rule`, with the rule's
            `precision` and `recall`. Otherwise those three are null.

        Examples
        --------
        >>> import dclk
        >>> from sklearn.datasets import load_iris
        >>> X = load_iris(as_frame=True).data
        >>> model = dclk.ConstrainedClustering(3, random_state=0).fit(X)
        >>> model.describe(X).column_names[:5]
        ['cluster', 'name', 'size', 'summary', 'exemplars']
        """
        from dclk.review.descriptions.describing import describe

        check_is_fitted(self, "labels_")
        with limited_threads(), config_context(transform_output="default"):
            return describe(cast(FittedModel, self), X)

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

        Notes
        -----
        The same model and data give the same questions.

        1. k-means cuts up to 20,000 rows' principal components and diffusion coordinates into 200
           to 2,000 regions: 6 for each cluster or 2 for each question. A region's most central row
           speaks for it. Up to 1,000 rows of the latest statements are regions too.
        2. A committee of 48 randomly weighted k-means runs clusters the regions, guided by what is
           known. If k was chosen, their own k runs from k / 1.5 to 1.5 k.
        3. A pair is worth the share of the committee that disagrees with the model, times the
           geometric mean of the misplaced rows that its ends speak for.
        4. The best pair is taken and the regions near it are discounted, so that a round does not
           ask one thing twice.

        It never asks about identical rows, two pairs that must-links make the same, or a pair that
        `Together`, `Apart` and `In` settle, hard or soft, also by transitivity and under `not` and
        `and`. A triplet, an `or` and an overruled judgement settle nothing.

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

    def report(
        self,
        X: ArrayLike,
        path: PathLike,
        *,
        title: str | None = None,
        show: Sequence[str] | None = None,
        command: str | None = None,
    ) -> None:
        """Write one HTML page, on which to understand this fit and to correct it.

        The page holds the rows, so share it as you would the data.

        Parameters
        ----------
        X : array-like, sparse matrix or DataFrame
            The data that the model was fitted on, in the same order. Other data is refused.
        path : path
            The file to write.
        title : str, optional
            The page's title.
        show : sequence of str, optional
            The columns of X that the page holds and describes. An item may be a list, `"a,b"`. By
            default those that were clustered on or that rules read. With `[]` it holds no cell.
        command : str, optional
            The command line that applies the reader's edits. By default the page shows Python. It
            changes `edits.dclk` there, or `edits2.dclk` after a refit, to the download's name.

        Notes
        -----
        Other data is told by its number of rows, its ids, or the model's probabilities on a sample.
        The same fit gives the same bytes. In a large fit, the work and the page are bounded:

        - A stratified 8,000 rows are assigned again, with those that are listed or scored.
        - 12,000 rows' worth of statements are scored, and as much of wide ones: first the violated
          ones with the surest rows, and the held ones with the least sure.
        - It lists 100 statements, 20 more violated ones and 20 wide ones, and draws 40.
        - Of rows that statements place together, the 12,000 least sure are judged, and 100 listed.
        - It lists 30 sizes, totals, shares and means, each for 60 clusters.
        - It lists 200 unsure rows, 1,000 overruled judgements, 1,000 clusters and 60 outliers.
        - The map marks a stratified 2,000 rows, or 5,000 with coordinates, and the named ones.
        - It holds every row's id and cluster, and about 30 MB of cells. Texts are cut to 5,000,
          1,000, 300 or 100 characters, and then only a sample of the rows keep their cells.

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
            write_report(cast(FittedModel, self), X, path, title, show, command)

    def save(self, path: PathLike) -> None:
        """Write the fitted model, without pickle, for `dclk.load_model` and `dclkc predict`.

        Share the file as you would the data: it holds the rows' ids and clusters, the rules'
        source, and for some estimators the rows themselves, scaled or projected. A subclass cannot
        be saved.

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
