"""The layout of the fitted table, in a model file."""

import json

import numpy as np

from dclk.core.layout import Layout
from dclk.core.sections import Section, Tree

_WIDEST_UNTIED = 2**16  # a layout is wider than the model if its matrix was reduced before `fit`


def layout_tree(layout: Layout | None) -> Tree:
    """Entries of the file's root."""
    return {"layout": layout and np.frombuffer(json.dumps(layout.to_json()).encode(), np.uint8)}


def read_layout(root: Section, n_features: int) -> Layout | None:
    if not root.has("layout"):
        return None
    layout = Layout.from_json(json.loads(root.vector("layout", np.uint8).tobytes()))
    root.require(layout.width <= max(n_features, _WIDEST_UNTIED), "layout")
    return layout
