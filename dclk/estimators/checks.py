"""Checks an estimator's data and settings before any training."""

import math
import numbers
import os
from collections.abc import Callable, Mapping

import numpy as np
from scipy.sparse import csr_array, issparse
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_array, validate_data
from torch import Tensor

from dclk.core.layout import Layout
from dclk.core.matrix import Matrix
from dclk.data.memory_maps import stretches
from dclk.data.names import listed
from dclk.data.reading import Data
from dclk_runtime.circuits.circuits import Circuits
from dclk_runtime.errors import DclkError, counted

Rule = tuple[Callable[[object], bool], str]  # a test, and the words for what passes it


def whole(least: int) -> Rule:
    def test(value: object) -> bool:
        return isinstance(value, int | np.integer) and value is not True and int(value) >= least

    return test, f"a whole number of at least {least}"


def real(test: Callable[[float], bool], words: str) -> Rule:
    return (lambda v: isinstance(v, numbers.Real) and math.isfinite(v) and test(float(v))), words


def one_of(*choices: str | None) -> Rule:
    def test(value: object) -> bool:
        return isinstance(value, str | None) and value in choices

    return test, " or ".join(map(repr, choices))


def either(first: Rule, second: Rule) -> Rule:
    return (lambda value: first[0](value) or second[0](value)), f"{first[1]}, or {second[1]}"


POSITIVE = real(lambda value: value > 0, "a number above 0")
RATE = real(lambda value: 0 < value <= 1000, "a number above 0, and at most 1000")
NOT_NEGATIVE = real(lambda value: value >= 0, "a number of at least 0")
FRACTION = real(lambda value: 0 <= value < 1, "a number from 0 to below 1")
BOOLEAN: Rule = (lambda value: isinstance(value, bool | np.bool_)), "True or False"
DISTRIBUTED = either(BOOLEAN, one_of("auto"))
EPOCHS = either(whole(0), one_of("auto"))
SCALE = either(POSITIVE, one_of("auto"))
WIDTHS: Rule = (
    lambda dims: isinstance(dims, list | tuple) and all(map(whole(1)[0], dims)),
    "a tuple of layer widths",
)


def check_settings(estimator: object, rules: Mapping[str, Rule]) -> None:
    for name, (test, words) in rules.items():
        if not test(value := getattr(estimator, name)):
            raise DclkError(f"{name} must be {words}, not {value!r}")


def check_data(
    estimator: BaseEstimator, given: Data, *, reset: bool, sparse: bool, images: bool = False
) -> Matrix:
    """X as a finite array of numbers in its own dtype. Only `images` has more than two axes."""
    if hasattr(X := given.X, "detach"):
        X = _from_torch(X)
    if issparse(X) and not sparse:
        raise DclkError(
            f"{type(estimator).__name__} takes dense data, not sparse; "
            "use X.toarray(), or ConstrainedClustering"
        )
    try:
        array = _validate(estimator, X, given.layout, reset=reset, images=images)
        if array.dtype == object:
            array = array.astype(np.float64)
    except ValueError as error:
        raise DclkError(str(error)) from None
    if issparse(array):
        array = csr_array(array, copy=True)
        array.sum_duplicates()
        array.eliminate_zeros()
    values = array.data if issparse(array) else array
    if values.dtype.kind == "f" and (first := _first_not_finite(values)) is not None:
        if issparse(array):
            row = int(array.indptr.searchsorted(first, "right")) - 1
            column = array.indices[first]
        else:
            row, column = divmod(first, array[0].size)
        found = "NaN" if np.isnan(values.flat[first]) else "infinity"
        raise DclkError(f"the data holds {found} at row {row}, column {column}")
    return array


def _validate(
    estimator: BaseEstimator, X: Matrix, layout: Layout | None, *, reset: bool, images: bool
) -> Matrix:
    """scikit-learn's checks, but not of the names of columns that a layout has matched."""
    rules = {"accept_sparse": "csr", "ensure_all_finite": False, "allow_nd": images}
    if layout is None or not layout.columns:
        return validate_data(estimator, X, reset=reset, **rules)
    if reset:
        array = validate_data(estimator, X, **rules)
        if not layout.unnamed and layout.width == array.shape[1]:
            estimator.feature_names_in_ = np.array(layout.features, object)
        return array
    array = check_array(X, estimator=estimator, input_name="X", **rules)
    if array.shape[1] != estimator.n_features_in_:
        raise DclkError(
            f"the data has {counted(array.shape[1], 'column')}, but the model was fitted on "
            f"{estimator.n_features_in_:,}: {listed(layout.features)}"
        )
    return array


def _first_not_finite(values: Matrix) -> int | None:
    """Its place in `values.flat`."""
    for rows in stretches(values):
        if not (finite := np.isfinite(values[rows])).all():
            return int(rows.start * values[0].size + finite.argmin())
    return None


def _from_torch(tensor: Tensor) -> Matrix:
    tensor = tensor.detach().cpu()
    if tensor.is_floating_point() and tensor.element_size() < 4:
        tensor = tensor.float()
    if "sparse" not in str(tensor.layout):
        return tensor.numpy()
    entries = tensor.to_sparse_coo().coalesce()
    return csr_array((entries.values().numpy(), tuple(entries.indices().numpy())), tensor.shape)


def check_ignored(y: object, n_rows: int) -> None:
    """`y` is never read, so constraints given in its place would be lost in silence."""
    if isinstance(y, Circuits | str | os.PathLike):
        raise DclkError("constraints go by keyword: fit(X, constraints=...)")
    if isinstance(y, list | tuple | np.ndarray) and len(y) != n_rows:
        raise DclkError(
            f"the data has {counted(n_rows, 'row')} but y has {len(y):,}; y is ignored, "
            "and pairs go by keyword: fit(X, must_link=..., cannot_link=...)"
        )
