"""What the page's script knows of the fit, as JSON."""

import hashlib
import json
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
from scipy.special import logit

from dclk.core.fitted_model import FittedModel
from dclk.review.descriptions.description import Description
from dclk.review.report.cell_texts import CellTexts
from dclk.review.report.scatter_map import Atlas
from dclk.review.sample import Ints

_SUREST = 40


def page_data(
    model: FittedModel,
    state: dict[str, object],
    described: Sequence[Description],
    cells: CellTexts,
    questions: Ints,
    atlas: Atlas,
) -> str:
    """Safe inside a `script` element. `state` is what `replay` needs."""
    fit = {
        "labels": model.labels_.tolist(),
        "ids": model.ids_,
        "names": model._given_names,
        "state": state,
    }
    # Thousandths of log-odds keep the order of very sure rows in few digits.
    log_odds = np.nan_to_num(logit(model.probabilities_)).clip(-_SUREST, _SUREST)
    thousandths = np.floor(1000 * log_odds).astype(np.int64).tolist()
    patches = [atlas.patches.get(cluster) for cluster in range(model.n_clusters_)]
    return _as_json(
        {
            "key": hashlib.sha256(_as_json([fit, thousandths]).encode()).hexdigest()[:32],
            "fit": fit,
            "logOdds": thousandths,
            "idColumn": model.layout_.id_column if model.layout_ and model.ids_ else None,
            "titles": [description.name for description in described],
            "marks": [patch and [patch.colour, patch.shape] for patch in patches],
            "columns": [
                {"name": column.name, "isNumber": column.is_number, "cells": column.cells}
                for column in cells.columns
            ],
            "rowsWithCells": cells.rows.tolist() if len(cells.rows) < len(thousandths) else None,
            "questions": questions.tolist(),
            "changes": None if model.changes_ is None else _changes(model.changes_),
        }
    )


def _changes(changes: pa.Table) -> dict[str, object]:
    reasons = changes["reason"].combine_chunks().dictionary_encode()
    return {
        "rows": changes["row"].to_pylist(),
        "before": changes["before"].to_pylist(),
        "reasons": reasons.dictionary.to_pylist(),
        "reasonOf": reasons.indices.to_pylist(),
    }


def _as_json(value: object) -> str:
    text = json.dumps(value, ensure_ascii=False, allow_nan=False, separators=(",", ":"))
    # Half a surrogate pair has no UTF-8, and Python's escape for it is also JSON's.
    return text.replace("<", "\\u003c").encode(errors="backslashreplace").decode()
