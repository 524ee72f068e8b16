"""Checks an estimator's data and settings before any training."""

import math
import numbers
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import issparse
from sklearn.utils.validation import validate_data

from dclk_runtime.errors import DclkError

Rule = tuple[Callable[[Any], bool], str]  # a test, and the words for what passes it


def whole(least: int) -> Rule:
    def test(value: Any) -> bool:
        return isinstance(value, int | np.integer) and value is not True and int(value) >= least

    return test, f"a whole number of at least {least}"


def real(test: Callable[[float], bool], words: str) -> Rule:
    return (lambda v: isinstance(v, numbers.Real) and math.isfinite(v) and test(float(v))), words


def one_of(*choices: str | None) -> Rule:
    def test(value: Any) -> bool:
        return isinstance(value, str | None) and value in choices

    return test, " or ".join(map(repr, choices))


def either(first: Rule, second: Rule) -> Rule:
    return (lambda value: first[0](value) or second[0](value)), f"{first[1]}, or {second[1]}"


POSITIVE = real(lambda value: value > 0, "a number above 0")
NOT_NEGATIVE = real(lambda value: value >= 0, "a number of at least 0")
FRACTION = real(lambda value: 0 <= value < 1, "a number from 0 to below 1")


def check_settings(estimator: Any, rules: Mapping[str, Rule]) -> None:
    for name, (test, words) in rules.items():
        if not test(value := getattr(estimator, name)):
            raise DclkError(f"{name} must be {words}, not {value!r}")


def check_data(estimator: Any, X: Any, *, reset: bool) -> NDArray[Any]:
    """X as a finite 2-D array of numbers, in its own dtype."""
    if issparse(X):
        raise DclkError(f"{type(estimator).__name__} takes dense data, not sparse; use X.toarray()")
    if hasattr(X, "detach"):
        X = X.detach().cpu().double()
    try:
        array: NDArray[Any] = validate_data(estimator, X, reset=reset, ensure_all_finite=False)
    except ValueError as error:
        raise DclkError(str(error)) from None
    if array.dtype.kind == "f" and not (finite := np.isfinite(array)).all():
        row, column = np.unravel_index(finite.argmin(), finite.shape)
        found = "NaN" if np.isnan(array[row, column]) else "infinity"
        raise DclkError(f"the data holds {found} at row {row}, column {column}")
    return array
