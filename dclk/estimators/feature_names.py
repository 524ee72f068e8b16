"""Names for the columns that `transform` returns, which `set_output` and pipelines need."""

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import ClassNamePrefixFeaturesOutMixin

from dclk.core.layout import Layout


class NamedCodes(ClassNamePrefixFeaturesOutMixin):  # type: ignore[misc]
    """A subclass supplies `_n_features_out`."""

    layout_: Layout | None

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> NDArray[np.object_]:
        """The class's name in lower case and the column's number, as in `ideclk0`."""
        layout = getattr(self, "layout_", None)
        if layout is not None and layout.columns and input_features is not None:
            # A table's columns are not the matrix's: some are left out, and a category is several.
            given = set(map(str, np.asarray(input_features)))
            if all(column.name in given for column in layout.columns):
                input_features = None
        names: NDArray[np.object_] = super().get_feature_names_out(input_features)
        return names
