"""Describes each cluster of a fit."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from textwrap import shorten

import numpy as np
import pyarrow as pa

from dclk.core.fitted_model import FittedModel
from dclk.data.frames import unpack
from dclk.data.reading import Data
from dclk.review.descriptions.description import Description
from dclk.review.descriptions.evidence import Partition
from dclk.review.descriptions.examples import choose_examples
from dclk.review.descriptions.likeness import likenesses
from dclk.review.descriptions.naming import distinct_names, proposed_names
from dclk.review.descriptions.phrases.key_phrases import KeyPhrases, find_key_phrases
from dclk.review.descriptions.rules.scoring import find_rules
from dclk.review.descriptions.selection import select_variables
from dclk.review.descriptions.traits.figures import heading, short
from dclk.review.descriptions.traits.ranking import find_traits
from dclk.review.descriptions.traits.trait import Trait
from dclk.review.descriptions.variables import Text, Variable
from dclk.review.fitted_data import fitted_matrix
from dclk.review.sample import Sample, take_sample

_FEW_ROWS = 10
_QUOTED = 32  # characters of a text that names its cluster
_TEXT_LEADS = 0.5  # the least gap of a word that names a cluster, as a share of the best trait's


def describe(model: FittedModel, X: object) -> pa.Table:
    data = unpack(X, None, model.layout_)
    return as_table(describe_fit(model, data), model.ids_ or data.ids)


def describe_fit(model: FittedModel, data: Data) -> list[Description]:
    """Other data than the model was fitted on is refused."""
    sample = take_sample(model, fitted_matrix(model, data), np.zeros(0, np.int64))
    return describe_clusters(model, data, sample)


def as_table(described: Sequence[Description], ids: Sequence[str] | None) -> pa.Table:
    exemplars = [[ids[row] if ids else row for row in each.exemplars] for each in described]
    rules = [each.rule for each in described]
    return pa.table(
        {
            "cluster": [each.cluster for each in described],
            "name": [each.name for each in described],
            "size": [each.size for each in described],
            "summary": [each.summary for each in described],
            "exemplars": pa.array(exemplars, pa.list_(pa.string() if ids else pa.int64())),
            "rule": pa.array([rule and rule.condition for rule in rules], pa.string()),
            "precision": pa.array([rule and rule.precision for rule in rules], pa.float64()),
            "recall": pa.array([rule and rule.recall for rule in rules], pa.float64()),
        }
    )


def describe_clusters(
    model: FittedModel, data: Data, sample: Sample, columns: Collection[str] | None = None
) -> list[Description]:
    """One for each cluster, in order. `data` is the fitted data, and `sample` is of its rows.

    With `columns`, nothing that is said comes from any other column.
    """
    partition = Partition(model.labels_, model.n_clusters_)
    variables = select_variables(model, data, sample, columns)
    texts = [each for each in variables if isinstance(each, Text)]
    phrases = {text.name: find_key_phrases(text, partition) for text in texts}
    likeness = likenesses(sample, partition.k)
    examples = choose_examples(model, sample, variables, partition)
    findings = [
        _Findings(
            cluster,
            int(partition.sizes[cluster]),
            traits,
            {name: found[cluster] for name, found in phrases.items() if found[cluster].phrases},
            examples[cluster],
            likeness[cluster],
        )
        for cluster, traits in enumerate(find_traits(variables, partition))
    ]
    n_rows = len(model.labels_)
    proposals = [each.names(n_rows, texts) for each in findings]
    names = distinct_names(proposals, model._given_names)
    rules = find_rules(variables, partition, data)
    return [
        Description(
            each.cluster,
            name,
            each.size,
            each.told(n_rows, variables),
            each.exemplars,
            rule,
            each.columns(),
        )
        for each, name, rule in zip(findings, names, rules, strict=True)
    ]


@dataclass(frozen=True)
class _Findings:
    """All that was found of one cluster, before it is put together."""

    cluster: int
    size: int
    traits: list[Trait]
    phrases: dict[str, KeyPhrases]  # by column
    exemplars: tuple[int, ...]
    likeness: tuple[str, ...]

    def names(self, n_rows: int, texts: Sequence[Text]) -> list[str]:
        if self.size == n_rows:
            return ["all rows"]
        by_traits = proposed_names(self.traits) if self.traits else []
        by_text = list(max(self.phrases.values(), key=_gap).names) if self.phrases else []
        if by_text and by_traits and self._text_leads():
            by_traits = [f"{by_text[0]}, {name}" for name in by_traits]
        names = by_text + by_traits if self._text_leads() else by_traits + by_text
        if not names and texts and self.exemplars:
            typical = shorten(
                texts[0].cells[self.exemplars[0]].as_py() or "", _QUOTED, placeholder="…"
            )
            names = [f'like "{short(typical)}"'] * (len(typical) > 1)
        return names or [f"cluster {self.cluster}"]

    def told(self, n_rows: int, variables: Sequence[Variable]) -> tuple[str, ...]:
        if self.size in (0, n_rows):
            return ("it holds every row",) if self.size else ("it holds no row",)
        traits = [trait.text for trait in self.traits]
        medians = [place for place, trait in enumerate(self.traits) if trait.is_median]
        # The first figures say what they are, and the rest follow their pattern.
        if medians:
            traits[medians[0]] = f"median {traits[medians[0]]}"
        if traits:
            traits[0] += " in the other rows"
        phrases = [
            found.told(heading(name))
            for name, found in sorted(self.phrases.items(), key=lambda item: -item[1].gap)
        ]
        if told := (phrases + traits if self._text_leads() else traits + phrases):
            return tuple(told)
        if not variables:
            return ("known by its typical rows", *self.likeness)
        if self.size < _FEW_ROWS:
            return ("too few rows to tell what sets it apart", *self.likeness)
        return ("no single column sets it apart", *self.likeness)

    def columns(self) -> tuple[str, ...]:
        of_traits = [column for trait in self.traits for column in trait.columns]
        return tuple(dict.fromkeys([*self.phrases, *of_traits]))

    def _text_leads(self) -> bool:
        best = max(map(_gap, self.phrases.values()), default=0)
        return best >= _TEXT_LEADS * max((trait.gap for trait in self.traits), default=0)


def _gap(phrases: KeyPhrases) -> float:
    return phrases.gap
