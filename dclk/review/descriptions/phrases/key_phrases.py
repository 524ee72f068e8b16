"""Finds the phrases that are common in a cluster and rare outside it.

A word weighs p √log(p / q), where p and q are the shares of the texts that hold it, in the cluster
and outside. A phrase is a run of words that some of the cluster's texts have. It is worth its
words' weights, and less the rarer it is. A cluster's key phrases share no word.
"""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise, product
from typing import NamedTuple

import numpy as np
import pyarrow.compute as pc
from scipy import sparse

from dclk.review.descriptions.evidence import Partition, is_real, shares
from dclk.review.descriptions.phrases.words import (
    NOT,
    Role,
    Word,
    are_akin,
    is_unspaced,
    read_words,
    tokens,
)
from dclk.review.descriptions.traits.figures import share
from dclk.review.descriptions.variables import Text
from dclk.review.sample import stratified
from dclk_runtime.circuits.truth import OUTLIER

_ROWS = 16_000  # whose words are counted
_CHARACTERS = 3_000_000  # of all those rows together; a long text is read from its start
_PHRASE_ROWS = 200  # of a cluster, in which phrases are looked for
_MOST_PHRASES = 4
_MOST_WORDS = 4
_MOST_CHARACTERS = 7  # of a phrase in a script without spaces
_FEW_TEXTS = 20  # in a cluster, of which two make a phrase; otherwise it takes three
_LEAST_SHARE = 0.06  # of a cluster's texts, that hold a phrase
_RARITY = 0.3  # a phrase's worth goes with this power of its share
_BY_LENGTH = {1: 0.7, 4: 0.85}  # factors of its worth: the best labels have two or three words
_BESIDE_BEST = 0.06  # the least worth of a further phrase, as a share of the first's
_SECOND_IN_NAME = 0.15  # the same, for one that joins a lone word in a name; twice for a phrase
_COVERS = 0.4  # the least share of a cluster that has a phrase, if that is to name it alone

_ELIDED = re.compile(r"^\w{1,4}'(?=\w{3})")  # the article of l'argent
_EDGE = Word("", Role.BREAK)

Stems = frozenset[str]


class _Mark(NamedTuple):
    """How a word marks a cluster."""

    weight: float
    inside: float  # the share of the cluster's texts that hold it
    outside: float  # and of the other texts


@dataclass(frozen=True)
class KeyPhrases:
    phrases: tuple[str, ...] = ()  # the most telling first
    names: tuple[str, ...] = ()  # from the best on
    gap: float = 0  # the share of the cluster that has its best word, less that of the other rows
    evidence: str = ""  # how common the first phrase's rarest word is

    def told(self, column: str) -> str:
        quoted = ", ".join(f'"{phrase}"' for phrase in self.phrases)
        return f"{column}{'' if self.gap >= _COVERS else ' is mixed'}: {quoted} ({self.evidence})"


def find_key_phrases(text: Text, partition: Partition) -> list[KeyPhrases]:
    """For each cluster. It has none if no word is more common in it than chance would make it."""
    rows = stratified(partition.labels, _ROWS)
    cells = pc.utf8_slice_codeunits(text.cells.take(rows), 0, _CHARACTERS // len(rows) * 2)
    cut = [tokens(cell or "") for cell in cells.to_pylist()]
    lexicon = read_words(cut)
    texts = [[lexicon[token] for token in each] for each in cut]
    sampled = Partition(partition.labels[rows], partition.k)
    spelling = _spellings(texts)
    found = []
    for members, (marks, gap) in zip(sampled.members, _word_marks(texts, sampled), strict=True):
        chosen = members[:: max(len(members) // _PHRASE_ROWS, 1)]
        found.append(_Phrases([texts[row] for row in chosen], marks, spelling).best(gap))
    return found


def _word_marks(
    texts: Sequence[Sequence[Word]], partition: Partition
) -> Iterator[tuple[dict[str, _Mark], float]]:
    """For each cluster, the stems that mark it, and the largest gap of one."""
    places: dict[str, int] = {}
    held = [{places.setdefault(w.stem, len(places)) for w in text if w.stem} for text in texts]
    groups = np.repeat(partition.labels - OUTLIER, list(map(len, held)))
    entries = np.fromiter((place for each in held for place in each), np.int64, len(groups))
    counts = sparse.csr_array(
        (np.ones(len(groups)), (groups, entries)), (partition.k + 1, max(len(places), 1))
    )
    totals = counts.sum(0)
    stems = list(places)
    for cluster, size in enumerate(partition.sizes.tolist()):
        own = counts[[cluster + 1]]
        hits = own.data
        other_hits = totals[own.indices] - hits
        rest = len(texts) - size
        inside, outside = shares(hits, size), (other_hits + 0.5) / (rest + 1)
        weights = inside * np.sqrt(np.log(np.maximum(inside / outside, 1)))
        tests = int(np.count_nonzero(totals > 1))
        is_clear = is_real(hits, size, other_hits, rest, tests * partition.k) & (weights > 0)
        # Beside a word that is beyond doubt, others need only be likely.
        is_kept = is_real(hits, size, other_hits, rest, len(hits)) & (weights > 0) & is_clear.any()
        figures = np.column_stack([weights, inside, shares(other_hits, rest)])
        kept = zip(own.indices[is_kept].tolist(), figures[is_kept].tolist(), strict=True)
        gap = float((inside - outside)[is_clear].max(initial=0))
        yield {stems[place]: _Mark(*mark) for place, mark in kept}, gap


def _spellings(texts: Sequence[Sequence[Word]]) -> dict[str, str]:
    """Each word in the case that it mostly has inside a sentence: `PIN`, `Lyon`, `card`."""
    inner = Counter(
        word.text for text in texts for last, word in pairwise(text) if last.role is not Role.BREAK
    )
    return {text.lower(): text for text, _ in reversed(inner.most_common())}


class _Phrases:
    """Those of one cluster. Phrases with the same stems are one, in its commonest wording."""

    def __init__(
        self, texts: Sequence[Sequence[Word]], marks: dict[str, _Mark], spelling: dict[str, str]
    ) -> None:
        self.texts = texts
        self.marks = marks
        self.weights = {stem: mark.weight for stem, mark in marks.items()}
        self.spelling = spelling
        self.wordings: dict[Stems, Counter[tuple[str, ...]]] = defaultdict(Counter)
        for text in texts if marks else ():
            for stems, wording in dict(_runs(text, self.weights)).items():
                self.wordings[stems][wording] += 1
        counts = {stems: wordings.total() for stems, wordings in self.wordings.items()}
        least = max(2 if len(texts) < _FEW_TEXTS else 3, _LEAST_SHARE * len(texts))
        self.shares = {stems: n / len(texts) for stems, n in counts.items() if n >= least}
        self.worths = {stems: self._worth(stems) for stems in self.shares}

    def best(self, gap: float) -> KeyPhrases:
        ranked = sorted(self.worths, key=lambda stems: -self.worths[stems])
        if not (chosen := self._unlike(ranked)):
            return KeyPhrases()
        first, *others = phrases = list(map(self._spelt, chosen))
        pairs = [f"{first}, {other}" for other in others]
        names = [first, *pairs]
        if len(chosen[0]) == 1 or self.shares[chosen[0]] < _COVERS:
            least = _SECOND_IN_NAME * min(len(chosen[0]), 2) * self.worths[chosen[0]]
            strong = pairs[: sum(self.worths[stems] >= least for stems in chosen[1:])]
            names = [pair for pair in strong if len(pair.split()) <= _MOST_WORDS] + names
        longer = [self._spelt(stems) for stems in ranked if stems > chosen[0]]
        names = list(dict.fromkeys(names + longer[:1]))
        return KeyPhrases(tuple(phrases), tuple(names), gap, self._evidence(chosen[0]))

    def _evidence(self, stems: Stems) -> str:
        """The word counts in any of its forms, and is given in its commonest."""
        marking = sorted(stems & self.marks.keys())
        stem = min(marking, key=lambda stem: (stem == NOT, self.marks[stem].outside))
        forms = Counter(w.text.lower() for text in self.texts for w in text if w.stem == stem)
        [(form, _)] = forms.most_common(1)
        word = _ELIDED.sub("", self.spelling.get(form, form))
        mark = self.marks[stem]
        return f'"{word}" in {share(mark.inside)} against {share(mark.outside)}'

    def _unlike(self, ranked: list[Stems]) -> list[Stems]:
        """The best phrases that have no word in common."""
        chosen: list[Stems] = []
        for stems in ranked:
            is_slight = self.worths[stems] < _BESIDE_BEST * self.worths[ranked[0]]
            if is_slight or len(chosen) == _MOST_PHRASES:
                break
            if not any(are_akin(*pair) for each in chosen for pair in product(each, stems)):
                chosen.append(stems)
        return chosen

    def _worth(self, stems: Stems) -> float:
        weight = math.fsum(self.weights.get(stem, 0) for stem in stems)
        return float(weight * self.shares[stems] ** _RARITY * _BY_LENGTH.get(len(stems), 1))

    def _spelt(self, stems: Stems) -> str:
        [(wording, _)] = self.wordings[stems].most_common(1)
        words = [self.spelling.get(word, word) for word in wording]
        words[0] = _ELIDED.sub("", words[0])
        return ("" if all(map(is_unspaced, words)) else " ").join(words)


def _runs(
    text: Sequence[Word], weights: dict[str, float]
) -> Iterator[tuple[Stems, tuple[str, ...]]]:
    """The phrases in a text that hold a weighty word, each with its wording."""
    words = [_EDGE, *(word for word in text if word.role is not Role.FILLER), _EDGE, _EDGE]
    for start, (before, first) in enumerate(pairwise(words), 1):
        # Without its negation, a phrase would say the opposite of the text.
        if first.role not in (Role.CONTENT, Role.NEGATION) or before.role is Role.NEGATION:
            continue
        most = _MOST_CHARACTERS if is_unspaced(first.text) else _MOST_WORDS
        stems: list[str] = []
        for end, last in enumerate(words[start : start + most], start + 1):
            if last.role is Role.BREAK:
                break
            stems += [last.stem] * bool(last.stem)
            is_whole = last.may_end and stems != [NOT] and not _goes_on(*words[end : end + 2])
            if is_whole and not weights.keys().isdisjoint(stems):
                yield frozenset(stems), tuple(word.text.lower() for word in words[start:end])


def _goes_on(following: Word, after_that: Word) -> bool:
    """Whether a word belongs to those before it, as in "top up" and "funktioniert nicht"."""
    is_closing = following.may_end and after_that.role is not Role.CONTENT
    return following.role is Role.PARTICLE or (following.role is Role.NEGATION and is_closing)
