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
        """The pairs of X's rows that are most worth asking about, besides those in `asked`."""
        from dclk.review.questions.choosing import suggest

        check_is_fitted(self, "labels_")
        return suggest(cast(FittedModel, self), X, n_questions, asked)

    def report(self, X: ArrayLike, path: PathLike, *, title: str | None = None) -> None:
        """Write one HTML page about this fit. X is the data that it was fitted on."""
        from dclk.review.report.page import write_report

        check_is_fitted(self, "labels_")
        with limited_threads(), config_context(transform_output="default"):
            write_report(cast(FittedModel, self), X, path, title)

    def save(self, path: PathLike) -> None:
        """Write the fitted model, without pickle, for `dclk.load_model` and `dclkc predict`."""
        from dclk.model_file.saving import save_model

        check_is_fitted(self, "labels_")
        save_model(cast("Estimator", self), path)
