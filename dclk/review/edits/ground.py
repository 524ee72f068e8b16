"""What edits need to know of their model. None of it needs the data."""

import re
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.cluster.hierarchy import fcluster, ward

from dclk.estimators.base import Estimator
from dclk.estimators.constrained.search.cloud import means
from dclk.estimators.constraints import Source
from dclk.estimators.outliers import is_sum, placed_rows
from dclk.estimators.refitting.edit_statements import EditStatements
from dclk.features.graph import diffusion_coordinates
from dclk.training.thread_limits import limited_threads
from dclk_compiler.solving.network import Networks
from dclk_compiler.solving.problem import Flags, Ints
from dclk_grammar.parser import declared_names
from dclk_runtime.circuits.circuits import Circuits

_MOST_PARTS = 4  # of a split, whose exemplars are chosen here. The refit chooses any others.
_TYPICAL_ROWS = 8
_DIVIDED_ROWS = 500  # the sample of a cluster that is cut into parts
_MOST_DIVIDED = 200  # clusters. A report divides each, in case its reader splits that one.
_NUMBERED_FILE = re.compile(r"edits([0-9]*)(-[0-9a-f]+)?\.dclk")  # the page adds a checksum


@dataclass(frozen=True)
class Carried:
    """What earlier rounds said. It holds, so the model's labels give the clusters."""

    moved: list[int] = field(default_factory=list)
    ties: list[list[int]] = field(default_factory=list)
    locked: list[int] = field(default_factory=list)
    answers: list[tuple[int, int, bool]] = field(default_factory=list)
    others: list[str] = field(default_factory=list)  # statements that someone added


@dataclass(frozen=True, eq=False)
class Ground:
    model: Estimator

    @cached_property
    def carried(self) -> Carried:
        model = self.model
        if model._rules is None or (source := model._rules.edits) is None:
            return Carried()
        edits = EditStatements.read(source, model.ids_, len(model.labels_))
        ties = [tie.rows.tolist() for tie in edits.ties if len(tie.clusters) == 1]
        parts = [j for tie in edits.ties if len(tie.clusters) > 1 for j in tie.clusters]
        return Carried(
            moved=edits.moved_rows.tolist(),
            ties=ties + [self.typical[part][:1] for part in parts if self.typical[part]],
            locked=sorted({pin.clusters[0] for pin in (*edits.locks, *edits.fences)}),
            answers=[(*pair, same) for pair, same in edits.answers.items()],
            others=[edits.circuits.statement(number).text for number in edits.others],
        )

    @cached_property
    def rules_held(self) -> Flags:
        """For each statement but the edits, which come last, whether the labels keep it."""
        model = self.model
        if not (circuits := model.circuits_):
            return np.zeros(0, np.bool_)
        end = circuits.origins[-1][1] if model._rules and model._rules.edits else None
        return circuits.satisfied(model.labels_)[:end]

    @cached_property
    def next_file(self) -> str:
        """A name for the edits, which is not that of the round before."""
        earlier = self.model._rules and self.model._rules.edits
        found = _NUMBERED_FILE.fullmatch(Path(earlier.file).name) if earlier else None
        return f"edits{int(found[1] or 1) + 1}.dclk" if found else "edits.dclk"

    @cached_property
    def typical(self) -> list[list[int]]:
        """Each cluster's most typical rows. Those that rules name, and may move, come last."""
        labels = self.model.labels_
        order = np.lexsort((-self._typicality(), self._is_named, labels))
        ends = np.searchsorted(labels[order], np.arange(self.model.n_clusters_ + 1))
        return [own[:_TYPICAL_ROWS].tolist() for own in np.split(order, ends)[1:-1]]

    @cached_property
    def households(self) -> Ints | None:
        """For each row, the first that hard must-links join it to. None if there are none."""
        if not (circuits := self.model.circuits_):
            return None
        hard = np.flatnonzero((circuits.confidences == 1) & ~is_sum(circuits))
        network = Networks(circuits).of(hard)
        if not network.links:
            return None
        firsts = np.unique(network.variable_of, return_index=True)[1]
        households = np.arange(len(self.model.labels_))
        households[network.points] = network.points[firsts][network.variable_of]
        return households

    @cached_property
    def rule_names(self) -> dict[str, str]:
        """The names that the rules give to clusters, each with the rules' file."""
        names: dict[str, str] = {}
        for part in self.model._rules.parts if self.model._rules else ():
            if isinstance(part, Circuits):
                files = [file for file, _ in part.origins if file] or ["the rules"]
                names |= dict.fromkeys(part.named_clusters, Path(files[0]).name)
            elif isinstance(part, Source) and not part.is_import:
                names |= dict.fromkeys(declared_names(part.text), Path(part.file).name)
        return names

    def parts(self, cluster: int) -> dict[int, list[int]]:
        """For each number of parts, an exemplar of each, from the largest part down.

        There are none unless the model holds its rows' points, and each part has a free row.
        """
        if self._points is None or self.model.n_clusters_ > _MOST_DIVIDED:
            return {}
        rows, points = self._points
        places = np.flatnonzero(self.model.labels_[rows] == cluster)
        places = np.sort(np.random.default_rng(0).permutation(places)[:_DIVIDED_ROWS])
        if len(places) < 2 * _MOST_PARTS:
            return {}
        rows, points = rows[places], points[places]
        tree = ward(_diffused(points))
        found = {}
        for count in range(2, _MOST_PARTS + 1):
            part_of = fcluster(tree, count, "maxclust") - 1
            distances = np.where(self._is_named[rows], np.inf, _to_means(points, part_of))
            order = np.argsort(-np.bincount(part_of, minlength=count), kind="stable")
            within = np.where(part_of == order[:, None], distances, np.inf)
            if np.isfinite(within.min(1)).all():
                found[count] = rows[within.argmin(1)].tolist()
        return found

    @cached_property
    def _points(self) -> tuple[Ints, NDArray[np.float32]] | None:
        return self.model._kept_points()

    @cached_property
    def _is_named(self) -> Flags:
        """By a hard statement other than a sum."""
        named = np.zeros(len(self.model.labels_), np.bool_)
        if circuits := self.model.circuits_:
            named[placed_rows(circuits)] = True
        return named

    def _typicality(self) -> NDArray[np.float64]:
        model = self.model
        if self._points is None:
            typicality = model.probabilities_.copy()
            exemplars = getattr(model, "exemplars_", None)
            if exemplars is not None:
                typicality[exemplars[exemplars >= 0]] = np.inf
            return typicality
        rows, points = self._points
        typicality = np.full(len(model.labels_), -np.inf)
        typicality[rows] = -_to_means(points, model.labels_[rows] + 1)
        return typicality


def _diffused(points: NDArray[np.float32]) -> NDArray[np.float32]:
    """Coordinates in which gaps part the rows, whatever the shapes on either side."""
    generator = torch.Generator().manual_seed(0)
    with limited_threads(small=True):
        found = diffusion_coordinates(torch.from_numpy(points), _MOST_PARTS, _MOST_PARTS, generator)
    return np.asarray(found.numpy())


def _to_means(points: NDArray[np.float32], labels: Ints) -> NDArray[np.float32]:
    """Each point's squared distance to the mean of those with its label."""
    centres = means(points, labels, int(labels.max()) + 1)
    return np.asarray(np.square(points - centres[labels]).sum(1))
