"""Embeds sentences with no download: tf-idf, and its leading singular vectors."""

from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from scipy import sparse
from sklearn.preprocessing import normalize
from sklearn.utils.extmath import randomized_svd

from dclk.core.text_encoders import Vocabulary
from dclk.data.text.words import split_words, terms_of

_WIDTH = 256
_MOST_TERMS = 16_000
_SAMPLE_SENTENCES = 20_000
_BLOCK_SENTENCES = 8192
_ROUNDS = 4
_IDF_POWER = 0.7  # the rarest terms are names and slips, and say little of the topic


def fit_vocabulary(sentences: pa.Array) -> Vocabulary:
    """The sentences are distinct. Their order does not matter."""
    drawn = np.random.default_rng(0).permutation(len(sentences))[:_SAMPLE_SENTENCES]
    word_counts, word_terms = _count_words(sentences.sort().take(drawn))
    terms = sorted({term for each in word_terms for term in each}) or [" "]
    counts = word_counts @ _spell(word_terms, _places(terms))

    n_holding = np.bincount(counts.indices, minlength=len(terms))
    # A term of one sentence joins it to no other. In a handful of sentences, all may be such.
    n_kept = min(np.count_nonzero(n_holding > 1) or len(terms), _MOST_TERMS)
    kept = np.sort(np.argsort(-n_holding, kind="stable")[:n_kept])
    rarity = 1 + np.log((1 + len(drawn)) / (1 + n_holding[kept]))
    idf = (rarity**_IDF_POWER).astype(np.float32)
    weights = _weigh(counts[:, kept], idf)
    axes = randomized_svd(weights, min(_WIDTH, *weights.shape), n_iter=_ROUNDS, random_state=0)[2]
    return Vocabulary(tuple(terms[place] for place in kept), idf, axes.T.astype(np.float16, "C"))


def embed(sentences: pa.Array, vocabulary: Vocabulary) -> NDArray[np.float32]:
    """(n, width), of length 1; or of length 0, for a sentence with no known term."""
    places = _places(vocabulary.terms)
    components = vocabulary.components.astype(np.float32)
    vectors = np.empty((len(sentences), vocabulary.width), np.float32)
    for start in range(0, len(sentences), _BLOCK_SENTENCES):
        block = slice(start, start + _BLOCK_SENTENCES)
        word_counts, word_terms = _count_words(sentences[block])
        counts = word_counts @ _spell(word_terms, places)
        vectors[block] = normalize(_weigh(counts, vocabulary.idf) @ components)
    return vectors


def _count_words(sentences: pa.Array) -> tuple[sparse.csr_array, list[list[str]]]:
    """(sentences, words), and each word's terms. So a word is cut up only once."""
    lists = split_words(sentences)
    words = pc.list_flatten(lists).dictionary_encode()
    entries = pc.list_parent_indices(lists).to_numpy(), words.indices.to_numpy()
    shape = len(sentences), len(words.dictionary)
    counts = sparse.csr_array((np.ones(len(words), np.float32), entries), shape)
    return counts, list(map(terms_of, words.dictionary.to_pylist()))


def _places(terms: Sequence[str]) -> dict[str, int]:
    return {term: place for place, term in enumerate(terms)}


def _spell(word_terms: list[list[str]], places: Mapping[str, int]) -> sparse.csr_array:
    """(words, terms): how often each word holds each known term."""
    known = [[places[term] for term in terms if term in places] for terms in word_terms]
    starts = np.cumsum([0, *map(len, known)])
    columns = np.fromiter((place for each in known for place in each), np.int64)
    ones = np.ones(len(columns), np.float32)
    return sparse.csr_array((ones, columns, starts), (len(known), len(places)))


def _weigh(counts: sparse.csr_array, idf: NDArray[np.float32]) -> sparse.csr_array:
    counts.sort_indices()  # so that a sentence's sums do not depend on the other sentences
    counts.data = (1 + np.log(counts.data)) * idf[counts.indices]
    return normalize(counts)
