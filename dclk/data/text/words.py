"""Cuts sentences into words, and words into the terms that tf-idf counts."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

# Thai, Lao, Myanmar, Khmer, Japanese and Chinese put no space between words.
_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff"
_UNSPACED_RUN = re.compile(f"[{_UNSPACED}]")
_LETTERS_IN_A_WORD = 2  # of those scripts
_GRAM = 3  # letters
_LONGEST_WORD = 30  # beyond which it is a link or a code


def count_words(sentences: pa.ChunkedArray) -> NDArray[np.float64]:
    """For each sentence. A link or an email address is one word, and a number is none."""
    spaced = pc.count_substring_regex(sentences, r"\S*\pL\S*").to_numpy()
    unspaced = pc.count_substring_regex(sentences, f"[{_UNSPACED}]").to_numpy()
    return np.asarray(np.maximum(spaced, unspaced / _LETTERS_IN_A_WORD))


def split_words(sentences: pa.Array) -> pa.Array:
    """A list for each sentence, in lower case and without punctuation."""
    plain = pc.utf8_lower(pc.utf8_normalize(sentences, "NFKC"))
    spaced = pc.replace_substring_regex(plain, r"[^\pL\pM\pN]+", " ")
    return pc.utf8_split_whitespace(pc.utf8_trim_whitespace(spaced))


def terms_of(word: str) -> list[str]:
    """The word and its runs of letters, which `refund` shares with `refunded` and `refnd`.

    A saved vocabulary holds these, so a change here is a change of the model file's format.
    """
    if _UNSPACED_RUN.search(word):
        return [*word, *_runs(word, 2)]
    if not word or len(word) > _LONGEST_WORD:
        return []
    padded = f" {word} "
    return [padded, *_runs(padded, _GRAM)] if len(padded) > _GRAM else [padded]


def _runs(text: str, length: int) -> list[str]:
    return [text[start : start + length] for start in range(len(text) - length + 1)]
