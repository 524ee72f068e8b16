"""The layout of the fitted table, in a model file."""

import json

import numpy as np

from dclk.core.layout import Layout
from dclk.core.sections import Section, Tree, strings_tree
from dclk.core.text_encoders import SentenceModel, TextEncoder, Vocabulary

_WIDEST_UNTIED = 2**16  # a layout is wider than the model if its matrix was reduced before `fit`


def layout_tree(layout: Layout | None) -> Tree:
    """Entries of the file's root."""
    if layout is None:
        return {"layout": None}
    encoders = {
        str(place): _encoder_tree(column.encoder)
        for place, column in enumerate(layout.columns)
        if column.encoder is not None
    }
    tree: Tree = {"layout": np.frombuffer(json.dumps(layout.to_json()).encode(), np.uint8)}
    return tree | {"text": encoders} if encoders else tree


def read_layout(root: Section, n_features: int) -> Layout | None:
    if not root.has("layout"):
        return None
    encoders = {}
    if root.has("text"):
        texts = root.part("text")
        encoders = {int(place): _read_encoder(texts.part(place)) for place in texts.header}
    layout = Layout.from_json(json.loads(root.vector("layout", np.uint8).tobytes()), encoders)
    root.require(layout.width <= max(n_features, _WIDEST_UNTIED), "layout")
    return layout


def _encoder_tree(encoder: TextEncoder) -> Tree:
    if isinstance(encoder, SentenceModel):
        return {"name": encoder.name, "probe": np.array(encoder.probe, np.float32)}
    terms = strings_tree(encoder.terms)
    return {"terms": terms, "idf": encoder.idf, "components": encoder.components}


def _read_encoder(part: Section) -> TextEncoder:
    if part.has("name"):
        part.require(name := part.value("name", str), "name")
        return SentenceModel(name, tuple(part.array("probe", np.float32, None).tolist()))
    idf = part.array("idf", np.float32, None)
    part.require(1 <= idf.min() <= idf.max() < 100, "idf")
    terms = part.strings("terms", len(idf))
    part.require(len(set(terms)) == len(terms), "terms")
    return Vocabulary(tuple(terms), idf, part.array("components", np.float16, len(idf), None))
