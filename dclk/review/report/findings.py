"""What a fit found, as plain data: `dataclasses.asdict` makes it ready for JSON."""

import math
import numbers
import os
from bisect import bisect_left
from dataclasses import dataclass
from typing import cast

import numpy as np
from numpy.typing import NDArray

from dclk.core.fitted_model import FittedModel
from dclk.estimators.base import Estimator
from dclk.review.bounds import Bounds, read_bounds
from dclk.review.doubts.misplaced_rows import (
    Misplaced,
    MisplacedRows,
    find_misplaced,
    slots_to_judge,
)
from dclk.review.doubts.suspect_statements import (
    Doubts,
    least_believable,
    shortlist,
)
from dclk.review.fitted_data import fitted_matrix
from dclk.review.report.satisfaction import Satisfaction, satisfaction
from dclk.review.sample import Floats, Ints, Sample, take_sample
from dclk.review.wording import LONGEST_TEXT, clipped
from dclk_compiler.solving.conflicts import glance
from dclk_runtime.circuits.truth import OUTLIER

_MOST_UNSURE = 200  # rows that are listed
_LEAST_CERTAIN = 30  # rows that are listed where none is unsure
_CERTAIN = 0.95  # a probability from which on a row is not worth a look
_MOST_OVERRULED = 1000  # statements that are listed
_MOST_OUTLIERS = 60  # rows that are listed
_NEAREST_COUNTS = 9  # values of k whose evidence is shown, around the chosen one


@dataclass(frozen=True)
class Cluster:
    cluster: int
    name: str  # empty if it has none
    size: int
    certainty: float | None  # its rows' mean probability of being in it


@dataclass(frozen=True)
class Uncertain:
    row: int
    id: str | None
    cluster: int  # in `labels_`, where enforcement may have put it
    certainty: float  # its probability of being there
    likeliest: tuple[int, int]
    probabilities: tuple[float, float]


@dataclass(frozen=True)
class Overruled:
    statement: int  # its number in the circuits
    file: str  # empty, and `line` 0, where it did not come from one
    line: int
    text: str


@dataclass(frozen=True)
class Outlier:
    row: int
    id: str | None
    score: float


@dataclass(frozen=True)
class Choice:
    """How k was chosen."""

    n_tried: int
    lowest: int
    highest: int
    columns: tuple[str, ...]
    evidence: tuple[tuple[int, tuple[str, ...]], ...]  # some values of k, each with its columns


@dataclass(frozen=True)
class Findings:
    method: str
    settings: dict[str, str]
    columns: tuple[str, ...]  # that were clustered on, where they have names
    n_rows: int
    certainty: float  # the rows' mean probability of being in their clusters, without outliers
    n_unsure: int  # rows where that is under a half
    clusters: tuple[Cluster, ...]
    uncertain: tuple[Uncertain, ...]  # the unsure rows, or else the least certain; the least first
    satisfaction: tuple[Satisfaction, ...]
    bounds: Bounds
    doubts: Doubts
    misplaced: MisplacedRows
    enforced: bool
    conflict: str  # among the hard statements, in words, if one is cheap to find
    n_overruled: int  # hard judgements that the enforced labels violate
    overruled: tuple[Overruled, ...]  # the first of them
    wrong_share: float  # of the judgements that were treated as soft, by estimate
    n_outliers: int
    outliers: tuple[Outlier, ...]  # the furthest out of them
    choice: Choice | None  # None where k was given

    def largest(self, count: int) -> list[Cluster]:
        """So many of the clusters, in their own order."""
        kept = sorted(self.clusters, key=lambda cluster: -cluster.size)[:count]
        return sorted(kept, key=lambda cluster: cluster.cluster)

    def named_rows(self) -> list[int]:
        """All that some finding names."""
        doubts = [*self.doubts.narrow, *self.doubts.wide]
        rows = [member.row for doubt in doubts for member in doubt.rows]
        rows += [misplaced.row for misplaced in self.misplaced.listed]
        rows += [uncertain.row for uncertain in self.uncertain]
        return rows + [outlier.row for outlier in self.outliers]


def examine(model: FittedModel, X: object) -> Findings:
    """The findings of a fitted model. X is the data that it was fitted on."""
    return examine_with_sample(model, X)[0]


def strongly_doubted(found: Findings) -> dict[int, list[Misplaced]]:
    """The hard statements that the labels obey although the data speaks strongly against them.

    Each number comes with the rows at fault, where some can be singled out.
    """
    listed = found.doubts.narrow + found.doubts.wide
    doubted: dict[int, list[Misplaced]] = {
        doubt.statement: []
        for doubt in listed
        if doubt.confidence == 1 and doubt.held and doubt.strong
    }
    for row in found.misplaced.listed:
        if row.enforced and row.strong:
            doubted.setdefault(row.statement, []).append(row)
    return doubted


def examine_with_sample(model: FittedModel, X: object) -> tuple[Findings, Sample]:
    matrix = fitted_matrix(model, X)
    labels = model.labels_
    certainty = model.probabilities_

    def id_of(row: int) -> str | None:
        return model.ids_[row] if model.ids_ else None

    placed = np.flatnonzero(labels != OUTLIER)
    n_unsure = int((certainty[placed] < 0.5).sum())
    n_doubtful = int((certainty[placed] < _CERTAIN).sum())
    n_listed = min(n_unsure, _MOST_UNSURE) or min(n_doubtful, _LEAST_CERTAIN)
    unsure = placed[_least(certainty[placed], n_listed if model.n_clusters_ > 1 else 0)]
    furthest = _furthest(model)
    listed = np.array([*unsure, *(row for row, _ in furthest)], np.int64)
    kinds: tuple[Satisfaction, ...] = ()
    bounds = Bounds()
    doubts = Doubts()
    misplaced = MisplacedRows()
    conflict = ""
    if circuits := model.circuits_:
        held = circuits.satisfied(labels)
        exempt = _corrections(model)
        chosen = shortlist(circuits, held, labels, certainty, exempt)
        slots = slots_to_judge(circuits, certainty, exempt)
        wanted = np.concatenate([listed, chosen.rows, circuits.rows[slots]])
        sample = take_sample(model, matrix, wanted)
        bounds = read_bounds(circuits, held, labels)
        kinds = satisfaction(circuits, held)
        doubts = least_believable(circuits, held, labels, chosen, sample, id_of)
        misplaced = find_misplaced(circuits, held, labels, slots, sample, id_of)
        if not held[circuits.confidences == 1].all():
            conflict = glance(circuits)
    else:
        sample = take_sample(model, matrix, listed)

    def uncertain(row: int) -> Uncertain:
        logs = sample.logs[sample.places(row)]
        first, second = _least(-logs, 2).tolist()
        chances = math.exp(logs[first]), math.exp(logs[second])
        own = int(labels[row]), float(certainty[row])
        return Uncertain(row, id_of(row), *own, (first, second), chances)

    decoding = model.decoding_
    overruled = decoding.overruled if decoding else []
    sizes = np.bincount(labels[placed], minlength=model.n_clusters_).tolist()
    sums = np.bincount(labels[placed], certainty[placed], model.n_clusters_).tolist()
    clusters = tuple(
        Cluster(
            cluster,
            model._given_names[cluster],
            size,
            total / size if size else None,
        )
        for cluster, (size, total) in enumerate(zip(sizes, sums, strict=True))
    )
    findings = Findings(
        method=type(model).__name__,
        settings={name: _plain(value) for name, value in model.get_params(deep=False).items()},
        columns=tuple(column.name for column in model.layout_.columns) if model.layout_ else (),
        n_rows=len(labels),
        certainty=float(certainty[placed].mean()) if len(placed) else 0.0,
        n_unsure=n_unsure,
        clusters=clusters,
        uncertain=tuple(map(uncertain, unsure.tolist())),
        satisfaction=kinds,
        bounds=bounds,
        doubts=doubts,
        misplaced=misplaced,
        enforced=bool(model.enforce and circuits),
        conflict=conflict,
        n_overruled=len(overruled),
        overruled=tuple(_overruled(model, number) for number in overruled[:_MOST_OVERRULED]),
        wrong_share=decoding.wrong_share if decoding else 0.0,
        n_outliers=len(labels) - len(placed),
        outliers=tuple(Outlier(row, id_of(row), score) for row, score in furthest),
        choice=describe_choice(model),
    )
    return findings, sample


def _corrections(model: FittedModel) -> NDArray[np.bool_]:
    """Which statements are edits that overrule the data on purpose. An answer may be a slip."""
    circuits = model.circuits_
    assert circuits is not None
    rules = cast(Estimator, model)._rules
    file = rules.edits.file if rules and rules.edits else None
    is_edit = np.array([False, *(name == file for name, _ in circuits.origins)])[circuits.origin_of]
    for number in np.flatnonzero(is_edit).tolist():
        is_edit[number] = circuits.names[number] != "answer"
    return is_edit


def describe_choice(model: FittedModel) -> Choice | None:
    if not model.k_evidence_:
        return None
    by_count = {cast(int, record["k"]): record for record in model.k_evidence_}
    counts = sorted(by_count)
    chosen = bisect_left(counts, model.n_clusters_)
    first = max(min(chosen - _NEAREST_COUNTS // 2, len(counts) - _NEAREST_COUNTS), 0)
    columns = tuple(name for name in model.k_evidence_[0] if name not in ("k", "chosen"))
    evidence = tuple(
        (k, tuple(_cell(by_count[k].get(name)) for name in columns))
        for k in counts[first : first + _NEAREST_COUNTS]
    )
    return Choice(len(counts), counts[0], counts[-1], columns, evidence)


def _cell(value: object) -> str:
    if isinstance(value, float):
        return "" if math.isnan(value) else f"{value:.4g}"
    return "" if value is None else str(value)


def _furthest(model: FittedModel) -> list[tuple[int, float]]:
    """The outliers that are listed, each with its score."""
    if (scores := model.outlier_scores_) is None:
        return []
    rows = np.flatnonzero(model.labels_ == OUTLIER)
    rows = rows[_least(-scores[rows], _MOST_OUTLIERS)]
    return list(zip(rows.tolist(), scores[rows].tolist(), strict=True))


def _overruled(model: FittedModel, number: int) -> Overruled:
    assert model.circuits_ is not None
    statement = model.circuits_.statement(number)
    return Overruled(number, statement.file, statement.line, clipped(statement.text, LONGEST_TEXT))


def _least(values: Floats, count: int) -> Ints:
    return np.argsort(values, kind="stable")[:count]


def _plain(setting: object) -> str:
    """A network or a function goes by its name, since its repr is long or holds an address."""
    if isinstance(setting, str | numbers.Number | np.bool_ | tuple | list | os.PathLike | None):
        return str(setting)
    return getattr(setting, "__name__", type(setting).__name__)
