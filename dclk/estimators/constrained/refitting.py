"""The default estimator's refit. It skips the search, and learns the edited labels as they are."""

from dataclasses import dataclass

import numpy as np
import torch

from dclk.core.matrix import Matrix
from dclk.estimators.constrained.assigner import Assigner, Memberships
from dclk.estimators.constrained.fitting import Fitted, Settings, fit_clusters
from dclk.estimators.constrained.outlier_scores import OutlierScale
from dclk.estimators.constrained.search.cloud import Cloud, Ints, one_hot
from dclk.estimators.constrained.search.criterion import misfit
from dclk.estimators.constrained.search.memberships import soften_votes
from dclk.estimators.constrained.search.proposals import Proposals
from dclk.estimators.constrained.search.searching import Record, Search
from dclk.estimators.refitting.terrain import Terrain, largest_first
from dclk.features.graph import MOST_NODES, Builder, build_graph
from dclk.training.narrow_classes import narrow_classes
from dclk.training.run import Run
from dclk.training.starts.numbering import kept_numbers
from dclk.training.surrogates.households import split_households
from dclk_compiler.solving.problem import Flags
from dclk_runtime.circuits.circuits import Circuits

_FEWEST_SEARCHED = 10  # rows for each part of a split. With fewer, k-means does as well.
_SEARCH_STARTS = 4
_SURENESS = 0.95  # of a row that someone has put in its cluster


@dataclass(frozen=True, eq=False)
class GraphTerrain(Terrain):
    IS_THE_ESTIMATORS_OWN = True

    def divide(self, members: Ints, seeds: Ints, count: int) -> Ints:
        """As a fit of these rows alone would, if that parts the seeds."""
        if not _FEWEST_SEARCHED * count <= len(members) <= MOST_NODES:
            return super().divide(members, seeds, count)
        found = self._search(members, count)
        if (seeds < 0).all() and len(np.unique(found)) == count:
            return largest_first(found, count)
        numbers = np.full(count, -1)
        numbers[found[seeds >= 0]] = seeds[seeds >= 0]
        if np.array_equal(np.sort(numbers), np.arange(count)):
            return numbers[found]
        return super().divide(members, seeds, count)

    def outliers(self, labels: Ints) -> Flags:
        clusters = torch.from_numpy(labels)
        scale = OutlierScale.fit(self.rows.placed, clusters, self.k)
        return np.asarray(scale.scores(self.rows.placed, clusters).numpy() > 0.5)

    def _search(self, members: Ints, count: int) -> Ints:
        points = torch.from_numpy(self.points[members])
        generator = torch.Generator().manual_seed(self.seed)
        graph, placed = build_graph(points, count, generator, Builder())
        if len(graph.firsts) < _FEWEST_SEARCHED * count:
            return np.zeros(len(members), np.int64)
        on_sphere = self.rows.embedding.projection.wide
        cloud = Cloud.on_graph(points, graph, placed, on_sphere, self.seed)
        places = np.arange(len(members))
        is_copy = np.isin(places, graph.firsts.numpy(), invert=True)
        proposals = Proposals(cloud, count, _SEARCH_STARTS, self.seed)
        search = Search(proposals, places, None, None, is_copy, places[:0], lambda: None)
        return np.asarray(search.find(None).memberships.argmax(1))


def fit_labels(X: Matrix, settings: Settings, run: Run, init: Ints, circuits: Circuits) -> Ints:
    """Those of an ordinary fit from `init`, in its numbers."""
    k = circuits.n_clusters
    trained = split_households(narrow_classes(circuits))
    labels = fit_clusters(X, trained, k, init, settings, run).logits.argmax(1).numpy()
    return np.asarray(kept_numbers(labels, init, circuits, k)[labels])


def learn_labels(terrain: Terrain, labels: Ints, moved: Ints) -> Fitted:
    """Each node gets the cluster of most of its rows. The `moved` rows are sure of theirs."""
    rows = terrain.rows
    k = terrain.k
    if (labels < 0).any():
        labels = np.where(labels < 0, terrain.costs(labels).argmin(1), labels)
    cloud = Cloud.of(rows, terrain.seed)
    firsts = rows.embedding.graph.firsts.numpy()
    votes = np.zeros((len(firsts), k), np.float32)
    at_node = rows.placed.at_node[:, 0].numpy()
    np.add.at(votes, (rows.node_of[at_node], labels[at_node]), 1)
    own = labels[rows.sample]
    votes[np.arange(len(firsts)), own[firsts]] += 0.5  # breaks ties
    own[firsts] = votes.argmax(1)
    memberships = soften_votes(cloud, one_hot(own, k), own)[firsts]
    moved = moved[at_node[moved] & (own[firsts][rows.node_of[moved]] == labels[moved])]
    nodes = rows.node_of[moved]
    memberships[nodes] += _SURENESS * (one_hot(labels[moved], k) - memberships[nodes])

    rule = Memberships(torch.from_numpy(memberships))
    logits = rule.logits(None, rows.placed)
    assigner = Assigner(rows.embedding, rule, OutlierScale.fit(rows.placed, logits.argmax(1), k))
    loss = misfit(cloud, own, k)
    record: Record = {"method": "edits", "loss": loss, "held_out_error": np.nan, "chosen": True}
    history = [{"step": 1, "loss": loss}]
    return Fitted(assigner, *assigner.finish(logits, rows.placed), history, [record])
