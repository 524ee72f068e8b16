"""Embeds a column of sentences, and remembers the last few, which are often read again."""

import hashlib
from collections import deque

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from dclk.core.text_encoders import SentenceModel, TextEncoder
from dclk.data.options import Options
from dclk.data.text import sentence_models

Vectors = NDArray[np.float32]

_MOST_REMEMBERED = 2**28  # bytes, of one column

# The sentences' digest, their encoder, how it was asked for if it was fitted here, and the vectors.
_recent: deque[tuple[bytes, TextEncoder, str | None, Vectors]] = deque(maxlen=4)


def embed_sentences(
    column: pa.ChunkedArray, encoder: TextEncoder | None, options: Options
) -> tuple[TextEncoder, Vectors]:
    """The encoder, which is made if there is none, and (n, width) with NaN where a cell is null."""
    sentences = column.drop_null().unique().cast(pa.large_string())
    encoder, vectors = _remembered(sentences, encoder, options)
    places = pc.index_in(column, sentences).fill_null(len(sentences)).to_numpy()
    empty = np.full((1, encoder.width), np.nan, np.float32)
    return encoder, np.concatenate([vectors, empty])[places]


def _remembered(
    sentences: pa.Array, encoder: TextEncoder | None, options: Options
) -> tuple[TextEncoder, Vectors]:
    digest = hashlib.sha256(repr(sentences.to_pylist()).encode()).digest()
    request = None if encoder else sentence_models.identity(options.text_model)
    for seen, own, asked, vectors in tuple(_recent):
        if seen == digest and (own == encoder if encoder else asked == request):
            return own, vectors
    encoder, vectors = _embed(sentences, encoder, options)
    if vectors.nbytes <= _MOST_REMEMBERED:
        _recent.append((digest, encoder, request, vectors))
    return encoder, vectors


def _embed(
    sentences: pa.Array, encoder: TextEncoder | None, options: Options
) -> tuple[TextEncoder, Vectors]:
    if isinstance(encoder, SentenceModel) or (encoder is None and options.text_model):
        return sentence_models.embed(sentences.to_pylist(), encoder, options)
    from dclk.data.text import tf_idf  # scikit-learn is slow to import, and `compile` needs none

    vocabulary = encoder or tf_idf.fit_vocabulary(sentences)
    return vocabulary, tf_idf.embed(sentences, vocabulary)
