"""`changes_`. Each distinct reason is stored once."""

import numpy as np
import pyarrow as pa

from dclk.core.sections import Section, Tree, narrow, strings_tree
from dclk.estimators.refitting.changes import changes_table
from dclk_compiler.solving.problem import Ints
from dclk_runtime.circuits.statement_table import MAX_CLUSTERS


def changes_tree(changes: pa.Table) -> Tree:
    reasons = changes["reason"].combine_chunks().dictionary_encode()
    texts = reasons.dictionary.to_pylist()
    return {
        "rows": narrow(changes["row"].to_numpy()),
        "before": narrow(changes["before"].to_numpy() + 1),
        "reason of": narrow(reasons.indices.to_numpy()),
        "count": len(texts),
        "reasons": strings_tree(texts),
    }


def read_changes(part: Section, labels: Ints, ids: list[str] | None) -> pa.Table:
    rows = part.indices("rows", len(labels))
    texts = part.strings("reasons", part.integer("count", 0))
    before = part.indices("before", MAX_CLUSTERS + 1, len(rows)) - 1
    reasons = np.array(texts, object)[part.indices("reason of", len(texts), len(rows))]
    return changes_table(rows, before, labels[rows], reasons.tolist(), ids)
