"""The map: where each row, cluster number and statement is drawn, and in which colour."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.spatial.distance import cdist
from sklearn.decomposition import PCA
from sklearn.manifold import TSNE
from threadpoolctl import threadpool_limits

from dclk.review.doubts.suspect_statements import Doubt
from dclk.review.report.coordinates import Axis, Coordinates, plot
from dclk.review.report.findings import Findings
from dclk.review.sample import Floats, Ints, Sample, stratified

_MAP_ROWS = 2000  # beside those that the page names
_PLOTTED_ROWS = 5000  # the same, where they have coordinates and need no t-SNE
_SMALL, _LARGE = (620, 460), (700, 640)
_COLOURS, _SHAPES = 10, 5  # as in base.css and map.html
_MOST_NUMBERS = 100
_MOST_LINES = 40
_MARGIN = 28
_DISC = 14  # the radius that a cluster's number takes up
_HEART_ROWS = 1000
_FEW_CLUSTERS = 32
_FEW_ROWS = 300  # of which a cluster's number must hide none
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
    axes: tuple[Axis, Axis] | None  # across and up, where the rows are drawn at their coordinates


def draw(findings: Findings, sample: Sample, named: Ints, coordinates: Coordinates | None) -> Atlas:
    """The `named` rows, which are in the sample, are drawn whatever else is."""
    doubts = [*findings.doubts.narrow, *findings.doubts.wide]
    size = _LARGE if len(findings.clusters) > _FEW_CLUSTERS else _SMALL
    most = _MAP_ROWS if coordinates is None else _PLOTTED_ROWS
    places = np.union1d(sample.places(named), stratified(sample.labels, most))
    axes = None
    if coordinates is None:
        points = _framed(_embedded(sample, places), size)
    else:
        every_point, axes = plot(coordinates, size)
        places = places[np.isfinite(every_point[sample.rows[places]]).all(1)]
        points = every_point[sample.rows[places]]
    rows = sample.rows[places]
    labels = sample.labels[places]
    present = np.unique(labels).tolist()

    members = [np.flatnonzero(labels == cluster) for cluster in present]
    hearts = np.array([_heart(points[own]) for own in members]).reshape(-1, 2)
    largest = findings.largest(_MOST_NUMBERS)
    numbered = np.isin(present, [cluster.cluster for cluster in largest])
    if len(points) <= _FEW_ROWS:
        hearts = np.array([_beside(heart, points) for heart in hearts]).reshape(-1, 2)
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
    suspects = [doubt for doubt in doubts if doubt.rows and doubt.suspect]
    drawn = [doubt for doubt in suspects if all(member.row in where for member in doubt.rows)]
    links = tuple(
        Link(doubt, tuple(where[member.row] for member in doubt.rows))
        for doubt in sorted(drawn, key=lambda doubt: doubt.held)[:_MOST_LINES]
    )
    return Atlas(*size, len(rows), patches, links, axes)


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
    points = points[:: math.ceil(len(points) / _HEART_ROWS)]
    distances = cdist(points, points)
    count = math.ceil(len(points) / 2)
    densest = np.sort(distances, axis=1)[:, :count].sum(1).argmin()
    core = points[np.argsort(distances[densest], kind="stable")[:count]]
    heart: Floats = core.mean(0)
    if len(points) < 10 or np.median(distances[densest]) < _DISC:  # its number would hide it
        heart[1] = core[:, 1].min() - _DISC
    return heart


def _beside(heart: Floats, points: Floats) -> Floats:
    """The nearest place that covers no point, or else the heart itself."""
    steps = np.arange(-3 * _DISC, 3 * _DISC + 1, 3)
    offsets = np.stack(np.meshgrid(steps, steps), axis=2).reshape(-1, 2)
    places: Floats = heart + offsets[np.argsort(np.square(offsets).sum(1), kind="stable")]
    is_free = cdist(places, points).min(1) > _DISC + 2
    return np.asarray(places[is_free.argmax()])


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
