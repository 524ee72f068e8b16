"""The map: where each row, cluster number and statement is drawn, and in which colour."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.spatial.distance import cdist
from sklearn.decomposition import PCA
from sklearn.manifold import TSNE
from threadpoolctl import threadpool_limits

from dclk.review.doubts.suspect_statements import Doubt
from dclk.review.report.findings import Cluster, Findings
from dclk.review.sample import Floats, Ints, Sample, stratified

_MAP_ROWS = 2000  # beside those that the page names
_COLOURS, _SHAPES = 10, 5  # as in page.css and map.html
_MOST_LINES = 40
_MARGIN = 28
_DISC = 14  # the radius that a cluster's number takes up
_FEW_CLUSTERS = 32
_ASSIGNMENT_WEIGHT = 1.5  # against 1 for the rows' features

Point = tuple[float, float]


@dataclass(frozen=True)
class Patch:
    """A cluster on the map, or the outliers."""

    cluster: int
    colour: int
    shape: int
    marks: tuple[tuple[int, float, float], ...]  # row, x, y
    number_at: Point | None


@dataclass(frozen=True)
class Link:
    doubt: Doubt
    ends: tuple[Point, ...]  # lines go from the first to each of the others


@dataclass(frozen=True)
class Atlas:
    width: int
    height: int
    n_rows: int
    patches: dict[int, Patch]
    links: tuple[Link, ...]

    @property
    def large(self) -> bool:
        return len(self.patches) > _FEW_CLUSTERS


def draw(findings: Findings, named: Sequence[Cluster], sample: Sample) -> Atlas:
    """`named` holds the clusters that the page lists. Only they get their numbers."""
    doubts = [*findings.doubts.narrow, *findings.doubts.wide]
    mentioned = [member.row for doubt in doubts for member in doubt.rows]
    mentioned += [misplaced.row for misplaced in findings.misplaced.listed]
    mentioned += [row.row for cluster in named for row in cluster.typical]
    mentioned += [row.row for row in findings.uncertain]
    mentioned += [row.row for row in findings.outliers]
    places = np.union1d(sample.places(mentioned), stratified(sample.labels, _MAP_ROWS))
    rows = sample.rows[places]
    labels = sample.labels[places]
    present = np.unique(labels).tolist()
    size = (1160, 760) if len(present) > _FEW_CLUSTERS else (760, 480)
    points = _framed(_embedded(sample, places), size)

    members = [np.flatnonzero(labels == cluster) for cluster in present]
    hearts = np.array([_heart(points[own]) for own in members])
    numbered = np.isin(present, [cluster.cluster for cluster in named])
    hearts[numbered] = _spaced(hearts[numbered], size)
    patches = {
        cluster: Patch(
            *(cluster, colour, shape),
            tuple(zip(rows[own].tolist(), *points[own].T.tolist(), strict=True)),
            (x, y) if has_number else None,
        )
        for cluster, own, (x, y), has_number, (colour, shape) in zip(
            present, members, hearts.round(1).tolist(), numbered, _styles(hearts), strict=True
        )
    }
    where = dict(zip(rows.tolist(), map(tuple, points.tolist()), strict=True))
    drawn = [doubt for doubt in doubts if doubt.rows and doubt.suspect]
    links = tuple(
        Link(doubt, tuple(where[member.row] for member in doubt.rows))
        for doubt in sorted(drawn, key=lambda doubt: doubt.held)[:_MOST_LINES]
    )
    return Atlas(*size, len(rows), patches, links)


def _embedded(sample: Sample, places: Ints) -> Floats:
    """t-SNE of the rows' features beside the model's assignment, which alone would be too thin."""
    features = sample.features[places] / (np.sqrt(sample.features[places].var(0).sum()) or 1)
    logs = sample.logs[places].clip(min=-30)
    # Softened or sharpened to one scale, since some methods are sure of everything and some never.
    leads = np.ptp(np.sort(logs, axis=1)[:, -2:], axis=1)
    chances = np.exp((logs - logs.max(1, keepdims=True)) * 3 / (np.median(leads) or 1))
    assignment = np.sqrt(chances / chances.sum(1, keepdims=True))
    # The noise parts equal rows, on which t-SNE divides by zero.
    table = np.hstack([features, _ASSIGNMENT_WEIGHT * assignment])
    table += np.random.default_rng(0).normal(0, 1e-4, table.shape)
    if len(table) < 2:
        return np.zeros((len(table), 2))
    with threadpool_limits(1):  # threads add up in any order, and t-SNE magnifies the last bit
        table = PCA(min(50, *table.shape), random_state=0).fit_transform(table)
        if len(table) < 10:
            return np.asarray(table[:, :2], np.float64)
        # A cluster with fewer rows than the perplexity would shrink to a dot.
        each = len(table) / len(np.unique(sample.labels[places]))
        method = TSNE(
            perplexity=float(np.clip(each / 2, 4, 30)), max_iter=400, angle=0.8, random_state=0
        )
        points: Floats = method.fit_transform(table).astype(np.float64)
    return points


def _framed(points: Floats, size: tuple[int, int]) -> Floats:
    """Turned so that the long side lies flat, and stretched to the frame."""
    points = points - points.mean(0)
    points = points @ np.linalg.eigh(points.T @ points)[1][:, ::-1]
    extent = np.ptp(points, axis=0)
    centred = (points - points.min(0) - extent / 2) / np.where(extent > 0, extent, 1)
    framed: Floats = np.divide(size, 2) + centred * np.subtract(size, 2 * _MARGIN)
    return framed.round(1)


def _heart(points: Floats) -> Floats:
    """The middle of the densest part. A cluster in two pieces may have its mean in neither."""
    distances = cdist(points, points)
    count = math.ceil(len(points) / 2)
    densest = np.sort(distances, axis=1)[:, :count].sum(1).argmin()
    core = points[np.argsort(distances[densest], kind="stable")[:count]]
    heart: Floats = core.mean(0)
    if len(points) < 10 or np.median(distances[densest]) < _DISC:  # its number would hide it
        heart[1] = core[:, 1].min() - _DISC
    return heart


def _spaced(points: Floats, size: tuple[int, int]) -> Floats:
    """Pushed apart until the numbers do not overlap."""
    points = points + np.random.default_rng(0).normal(0, 0.01, points.shape)
    for _ in range(50):
        offsets = points[:, None] - points
        distances = np.linalg.norm(offsets, axis=2, keepdims=True).clip(min=1e-9)
        points += (offsets / distances * (2 * _DISC - distances).clip(min=0) / 2).sum(1)
        points = points.clip(_DISC, np.subtract(size, _DISC))
    return points


def _styles(hearts: Floats) -> list[tuple[int, int]]:
    """Each takes the colour that is furthest away so far, and that colour's next shape."""
    colours = np.full(len(hearts), -1)
    styles = []
    for number, heart in enumerate(hearts):
        gaps = np.full(_COLOURS, np.inf)
        np.minimum.at(gaps, colours[:number], np.linalg.norm(hearts[:number] - heart, axis=1))
        colour = int(gaps.argmax())
        styles.append((colour, (colour + int((colours == colour).sum())) % _SHAPES))
        colours[number] = colour
    return styles
