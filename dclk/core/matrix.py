"""The type of the data that an estimator works on."""

from typing import Any

Matrix = Any  # a NumPy array or a SciPy CSR array, with one row for each point
