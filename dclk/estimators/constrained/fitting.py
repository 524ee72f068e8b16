"""The default estimator's fit: embed the rows, search plain clusterings, and teach if need be."""

from collections.abc import Callable
from dataclasses import asdict, dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from tqdm.auto import tqdm

from dclk.core.layout import Layout
from dclk.core.matrix import Matrix
from dclk.estimators.constrained.assigner import Assigner, Head, Memberships
from dclk.estimators.constrained.folds import Folds
from dclk.estimators.constrained.mixed_columns import is_mixed, scale_table, weigh_variables
from dclk.estimators.constrained.outlier_scores import OutlierScale, find_strays
from dclk.estimators.constrained.relevance import weigh_columns
from dclk.estimators.constrained.search.cloud import Cloud
from dclk.estimators.constrained.search.criterion import misfit
from dclk.estimators.constrained.search.households import Households
from dclk.estimators.constrained.search.k_evidence import Evidence, weigh_counts
from dclk.estimators.constrained.search.proposals import Proposals
from dclk.estimators.constrained.search.searching import Found, Lesson, Record, Search
from dclk.estimators.constrained.search.statements.factors import Factors
from dclk.estimators.constrained.teaching import Teaching
from dclk.estimators.constrained.topic_count import has_sentences, weigh_topic_counts
from dclk.estimators.outliers import placed_rows
from dclk.features.embedding import EmbeddedRows, embed
from dclk.features.graph import Builder, build_graph, node_rows
from dclk.features.views import Views
from dclk.training.heads import Problem
from dclk.training.run import Run
from dclk.training.saved_graph import builder_for
from dclk.training.starts.warm_start import Labels, completed
from dclk_runtime.circuits.circuits import Circuits

_COUNTING_NODES = 20_000  # the sample on which k is chosen
_SCORED_ROWS = 20_000
_USUAL_CLUSTERS = 8  # that the hierarchies resolve while k is open, unless the data is wide
_ROWS_FOR_EACH_CLUSTER = 40  # that the embedding resolves while k is open
_MOST_RESOLVED = 64


@dataclass(frozen=True)
class Settings:
    metric: str
    outliers: bool
    n_init: int
    n_steps: int
    layout: Layout | None  # of the table that X was made from


@dataclass(frozen=True, eq=False)
class Fitted:
    assigner: Assigner
    logits: Tensor  # (n, k)
    outlier_scores: Tensor
    history: list[dict[str, float]]
    candidates: list[Record]


def fit_clusters(
    X: Matrix, circuits: Circuits | None, k: int, init: Labels | None, settings: Settings, run: Run
) -> Fitted:
    seed = run.reseed()
    builder = builder_for(run)
    rows = embed_rows(X, circuits, k, settings, seed, builder)
    folds = Folds(circuits, seed) if circuits else None
    make_search = partial(_make_search, rows, folds, k, init, settings, seed)
    found = _search(make_search, folds, run)
    if folds is None:
        return _keep_plain(rows, found, found.candidates)
    fitted = _teach(X, rows, folds, found, init, settings, run, builder)
    households = Households.find(folds.circuits, rows.point_of, len(rows.sample))
    if households is None:
        return fitted

    search = make_search(lambda: None)
    labels = fitted.logits.argmax(1).numpy()[rows.sample]
    if (better := households.better_labels(search.proposals.cloud, labels, k, seed)) is None:
        return fitted
    found = search.adopt("k-means of groups", better, folds.circuits)
    return _keep_plain(rows, found, found.candidates + _not_chosen(fitted.candidates))


def _teach(
    X: Matrix,
    rows: EmbeddedRows,
    folds: Folds,
    found: Found,
    init: Labels | None,
    settings: Settings,
    run: Run,
    builder: Builder,
) -> Fitted:
    """A head, if one is called for and does better. Otherwise the plain clustering."""
    if found.lesson is None:
        return _keep_plain(rows, found, found.candidates)
    circuits = folds.circuits
    k = circuits.n_clusters
    views = Views(rows.embedding)
    problem = Problem(
        views.fit(X, rows, k, run.reseed(), builder),
        circuits,
        k,
        run,
        neighbours=rows.neighbours,
        init=init,
        free_imbalance=found.lesson.imbalance,
    )
    teaching = Teaching(
        problem, folds, found.lesson, rows.point_of, settings.n_init, settings.n_steps
    )
    if (heads := teaching.train()) is None:
        return _keep_plain(rows, found, found.candidates + teaching.candidates)
    weights = heads.linear_map(0)
    logits = problem.logits(weights).cpu()
    if len(logits.argmax(1).unique()) < len(np.unique(found.lesson.starts[0])):
        return _keep_plain(rows, found, found.candidates + _not_chosen(teaching.candidates))
    candidates = _not_chosen(found.candidates) + teaching.candidates
    return _keep(rows, Head(views, weights.cpu()), logits, heads.history(0), candidates)


def _not_chosen(records: list[Record]) -> list[Record]:
    return [record | {"chosen": False} for record in records]


def weigh_cluster_counts(
    X: Matrix, circuits: Circuits | None, low: int, high: int, settings: Settings, run: Run
) -> list[Evidence]:
    seed = run.reseed()
    most_nodes = max(_COUNTING_NODES, 10 * high)
    resolved = _resolvable(X.shape[0])
    rows = embed_rows(X, circuits, resolved, settings, seed, builder_for(run), most_nodes)
    nodes = len(rows.embedding.graph.firsts)
    if 2 * low < nodes < len(rows.sample):  # copies would make every gap look sure
        if _resolvable(nodes) < resolved:
            rows = embed_rows(
                X, circuits, _resolvable(nodes), settings, seed, Builder(), most_nodes
            )
        cloud = Cloud.of_nodes(rows, seed)
        high = min(high, max(len(cloud) // 3, low))
        factors = Factors(circuits, rows.node_of, len(cloud)) if circuits else None
    else:
        cloud = Cloud.of(rows, seed)
        factors = Factors(circuits, rows.point_of, len(cloud)) if circuits else None
    resolved = high if cloud.is_wide else int(np.clip(_USUAL_CLUSTERS, low, high))
    weigh = weigh_topic_counts if cloud.is_wide and has_sentences(settings.layout) else weigh_counts
    return weigh(Proposals(cloud, resolved, settings.n_init, seed), factors, low, high)


def _resolvable(n_rows: int) -> int:
    return int(np.clip(n_rows // _ROWS_FOR_EACH_CLUSTER, 2, _MOST_RESOLVED))


def score_rows(X: Matrix, assigner: Assigner, k: int) -> float:
    """Minus the misfit of these rows' clusters, on a graph of their own."""
    generator = torch.Generator().manual_seed(0)
    sample = X[node_rows(X.shape[0], _SCORED_ROWS, generator)[0].numpy()]
    points = assigner.embedding.points(sample)
    graph, placed = build_graph(points, k, generator, Builder())
    cloud = Cloud.on_graph(points, graph, placed, assigner.embedding.projection.wide, 0)
    return -misfit(cloud, assigner.assign(sample)[0].argmax(1).numpy(), k)


def embed_rows(
    X: Matrix,
    circuits: Circuits | None,
    k: int,
    settings: Settings,
    seed: int,
    builder: Builder,
    most_nodes: int | None = None,
) -> EmbeddedRows:
    columns = None
    weigh = partial(weigh_columns, circuits)
    if settings.metric == "auto" and settings.layout and is_mixed(X, settings.layout):
        columns, variables = scale_table(X, settings.layout)
        weigh = partial(weigh_variables, variables, circuits)
    metric = settings.metric
    return embed(
        X, k, seed, builder, metric=metric, weigh=weigh, columns=columns, most_nodes=most_nodes
    )


def _make_search(
    rows: EmbeddedRows,
    folds: Folds | None,
    k: int,
    init: Labels | None,
    settings: Settings,
    seed: int,
    tick: Callable[[], object],
) -> Search:
    proposals = Proposals(Cloud.of(rows, seed), k, settings.n_init, seed)
    far = find_strays(rows.sample_placed) & settings.outliers
    strays = _find_copies(rows) | far
    placed = rows.point_of[placed_rows(folds.circuits)] if folds else np.zeros(0, np.int64)
    outliers = np.setdiff1d(np.flatnonzero(far), placed)
    start = None if init is None else _complete_init(init, rows, k)
    return Search(proposals, rows.point_of, init, start, strays, outliers, tick)


def _search(
    make_search: Callable[[Callable[[], object]], Search], folds: Folds | None, run: Run
) -> Found:
    def search() -> dict[str, Any]:
        """As plain values, for a checkpoint."""
        hide = None if run.verbose is None else not run.verbose
        with tqdm(desc="searching", unit="candidate", disable=hide, mininterval=0.5) as bar:
            return asdict(make_search(bar.update).find(folds))

    fields = dict(run.kept("searching", search))
    lesson = fields.pop("lesson")
    return Found(**fields, lesson=lesson and Lesson(**lesson))


def _find_copies(rows: EmbeddedRows) -> NDArray[np.bool_]:
    """The points that equal an earlier one. They will get its cluster, and so can fill no other."""
    return np.isin(np.arange(len(rows.sample)), rows.embedding.graph.firsts.numpy(), invert=True)


def _complete_init(init: Labels, rows: EmbeddedRows, k: int) -> Labels:
    """A cluster for each row of the sample, which may hold none of the known rows."""
    known = np.flatnonzero(init >= 0)
    labels = np.full(len(rows.sample), -1)
    labels[rows.point_of[known]] = init[known]
    own = init[rows.sample]
    return np.asarray(completed(np.where(own >= 0, own, labels), rows.points, k).numpy())


def _keep_plain(rows: EmbeddedRows, found: Found, candidates: list[Record]) -> Fitted:
    rule = Memberships(torch.from_numpy(found.memberships)[rows.embedding.graph.firsts])
    return _keep(rows, rule, rule.logits(None, rows.placed), found.history, candidates)


def _keep(
    rows: EmbeddedRows,
    rule: Memberships | Head,
    logits: Tensor,
    history: list[dict[str, float]],
    candidates: list[Record],
) -> Fitted:
    scale = OutlierScale.fit(rows.placed, logits.argmax(1), logits.shape[1])
    assigner = Assigner(rows.embedding, rule, scale)
    return Fitted(assigner, *assigner.finish(logits, rows.placed), history, candidates)
