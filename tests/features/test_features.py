"""Each representation against a plain computation of it."""

import pickle

import numpy as np
import pytest
import torch
from scipy import sparse
from sklearn.datasets import make_blobs, make_moons
from sklearn.decomposition import PCA
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.neighbors import NearestNeighbors

from dclk.features.column_units import Columns
from dclk.features.diffusion import diffusion_map
from dclk.features.embedding import embed
from dclk.features.graph import (
    Builder,
    blend_diffusion,
    build_graph,
    diffuse_nodes,
    diffusion_coordinates,
)
from dclk.features.kernel import KernelMap
from dclk.features.nearest import neighbours
from dclk.features.nearest.hnsw import SmallWorld
from dclk.features.nearest.neighbours import Index, centres, without_self
from dclk.features.projection import Projection
from dclk.features.views import Views
from dclk.metrics import accuracy
from helpers import normal


@pytest.fixture
def generator():
    return torch.Generator().manual_seed(0)


def graph(points, generator):
    return without_self(Index(points, generator).query(points, 11)[1])


def test_few_points_are_searched_exactly(generator):
    points = normal(300, 5)
    distances, rows = NearestNeighbors().fit(points.numpy()).kneighbors(None, 10)
    np.testing.assert_array_equal(graph(points, generator), rows)
    squares = Index(points, generator).query(points, 11)[0]
    np.testing.assert_allclose(squares[:, 1:].sqrt(), distances)


def test_cells_find_nearly_all_neighbours(generator, monkeypatch):
    points = normal(4000, 6)
    exact = graph(points, generator)
    monkeypatch.setattr(neighbours, "EXACT_ROWS", 100)
    index = Index(points, generator)
    found = without_self(index.query(points, 11)[1])
    assert 0.97 < (found[:, :, None] == exact[:, None]).any(2).float().mean() < 1
    assert torch.equal(index.query(points[7:8], 11)[1][0, 1:], found[7])
    assert len(index.query(points[:1], 2000)[1].unique()) == 2000  # more than its cells hold


def test_the_small_world_finds_nearly_all_neighbours_and_repeats():
    points = normal(3000, 12, dtype=torch.float32)
    index, again = (SmallWorld(points, torch.Generator().manual_seed(0)) for _ in range(2))
    squares, found = index.query(points, 11)
    assert (found[:, :, None] == neighbours.nearest(points, points, 11)[1][:, None]).sum() > 32_000
    torch.testing.assert_close(squares, (points[found] - points[:, None]).square().sum(2))
    for other in (again, pickle.loads(pickle.dumps(index))):
        assert torch.equal(other.query(points, 11)[1], found)
    assert torch.equal(index.query(points[7:8], 11)[1], found[7:8])


def test_the_small_world_does_not_strand_a_query_in_another_group(generator, monkeypatch):
    X, blob = make_blobs(8000, 12, centers=100, cluster_std=0.2, random_state=0)
    order = neighbours.by_locality(points := torch.tensor(X).float(), generator)
    points, blob = points[order], blob[order]
    index = SmallWorld(points, generator)
    for most_exact in (8000, 0):
        monkeypatch.setattr("dclk.features.nearest.hnsw._MOST_EXACT", most_exact)
        assert (blob[index.query(points, 11)[1]] == blob[:, None]).all()


@pytest.mark.parametrize("most_nodes", [2000, 900], ids=["all rows", "a sample"])
def test_the_views_of_many_rows(most_nodes, monkeypatch):
    """The thresholds are lowered. Each row must get its own features, and near neighbours."""
    for name, value in {
        **dict.fromkeys(["graph.MANY_NODES", "diffusion.MANY_NODES", "views._SAMPLE_ROWS"], 500),
        "embedding._BLOCK_ROWS": 300,
        "embedding.MOST_NODES": most_nodes,
    }.items():
        monkeypatch.setattr(f"dclk.features.{name}", value)
    X, moon = make_moons(1500, noise=0.05, random_state=0)
    X, moon = np.concatenate([X, X[:100]]), np.concatenate([moon, moon[:100]])
    rows = embed(X, 2, 0, Builder())
    assert isinstance(rows.embedding.graph.index, SmallWorld)
    assert len(rows.sample) == min(most_nodes, len(X))
    views = Views(rows.embedding)
    features = views.fit(X, rows, 2, 0, Builder())
    scores = rows.embedding.projection.apply(X)
    as_new_rows = views.apply(scores, rows.embedding.place(scores))
    torch.testing.assert_close(as_new_rows, features.table, atol=1e-2, rtol=0)
    assert np.linalg.norm(X[rows.neighbours] - X[:, None], axis=2).mean() < 0.08
    assert np.linalg.norm(X[rows.sample[rows.point_of]] - X, axis=1).mean() < 0.02
    assert accuracy(moon, features.table[:, 1 + features.widths["plain"]] > 0) > 0.99


def test_equal_rows_are_not_their_own_neighbours(generator):
    found = graph(torch.zeros(40, 2), generator)
    assert found.shape == (40, 10)
    assert not (found == torch.arange(40)[:, None]).any()


@pytest.mark.parametrize("n", [300, 700, 1500], ids=["dense", "iterated", "many"])
def test_the_diffusion_map_holds_the_walks_slowest_eigenvectors(n, generator, monkeypatch):
    monkeypatch.setattr("dclk.features.diffusion.MANY_NODES", 1000)
    found = graph(normal(n, 3), generator)
    edges = np.zeros((n, n))
    np.put_along_axis(edges, found.numpy(), 1, axis=1)
    edges += edges.T
    degrees = edges.sum(1)
    values = np.linalg.eigvalsh(edges / np.sqrt(np.outer(degrees, degrees)))[::-1][1:9]
    vectors = diffusion_map(found, 16, 4, generator).numpy()[:, :8]
    np.testing.assert_allclose(edges @ vectors / degrees[:, None], vectors * values, atol=2e-3)
    lengths = np.sqrt(degrees @ vectors**2 / degrees.sum())
    np.testing.assert_allclose(lengths, np.exp(-(1 - values) / (1 - values[-1])), rtol=1e-2)


def test_the_diffusion_map_parts_every_component(generator):
    X, blob = make_blobs(1200, 8, centers=12, cluster_std=0.1, random_state=0)
    coordinates = diffusion_map(graph(torch.tensor(X), generator), 24, 12, generator)[:, :11]
    distances = torch.cdist(coordinates, coordinates).numpy()
    same = blob[:, None] == blob
    assert distances[same].max() < 0.1 < 1 < distances[~same].min()


def test_nystrom_features_give_the_kernel(generator):
    points = normal(2000, 2, dtype=torch.float32)
    exact = KernelMap(points[:50], 0.7).apply(points[:50])
    np.testing.assert_allclose(exact @ exact.T, rbf_kernel(points[:50], gamma=0.7), atol=1e-3)
    close = KernelMap(centres(points, 200, generator), 0.7).apply(points)
    assert np.abs((close @ close.T).numpy() - rbf_kernel(points, gamma=0.7)).mean() < 1e-3


@pytest.mark.parametrize("width", [10, 200])
def test_the_projection_is_pca(width):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(500, 5)) * [9, 7, 5, 3, 2] @ rng.normal(size=(5, width))
    X += rng.normal(size=X.shape)
    projection = Projection(X, 4, 0)
    expected = PCA(4, svd_solver="full").fit_transform(projection.coordinates.apply(X))
    np.testing.assert_allclose(projection.apply(X).abs(), np.abs(expected), atol=2e-3)
    np.testing.assert_allclose(projection.deviations, expected.std(axis=0), rtol=1e-3)


@pytest.mark.parametrize("zeros", [0, 0.6])
def test_columns_ignore_units_and_storage(zeros):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(100, 6)) * (rng.random((100, 6)) >= zeros)
    X[:, 0], X[:, 1] = 5 + rng.random(100), 3
    expected = Columns(X).apply(X)
    assert (len(Columns(X).amounts), expected.shape) == (4 if zeros else 0, (100, 5))
    for other in (X * np.logspace(-200, 300, 6), sparse.csr_array(X)):
        found = Columns(other).apply(other)
        np.testing.assert_allclose(sparse.csr_array(found).toarray(), expected, atol=1e-6)
    blank = np.zeros((1, 6))
    found = Columns(X).apply(sparse.csr_array(blank))
    np.testing.assert_array_equal(sparse.csr_array(found).toarray(), Columns(X).apply(blank))


def test_two_long_moons_are_parted(generator):
    """Their walk has hundreds of eigenvalues within 0.01 of 1."""
    X, moon = make_moons(20_000, noise=0.05, random_state=0)
    coordinates = diffusion_coordinates(torch.tensor(X).float(), 1, 2, generator)
    assert accuracy(moon, coordinates[:, 0] > 0) > 0.999


def test_the_graph_map_does_not_depend_on_ties_or_on_other_rows(generator):
    points = (normal(300, 8) > 0).float() @ torch.linalg.qr(normal(8, 8))[0].float()
    fitted, placed = build_graph(points, 3, generator, Builder())
    diffusion = diffuse_nodes(fitted, placed, 16, 3, generator, Builder())
    alone = torch.cat([blend_diffusion(diffusion, fitted.place(point[None])) for point in points])
    torch.testing.assert_close(alone, blend_diffusion(diffusion, placed), atol=1e-3, rtol=0)
    found = fitted.firsts[placed.nodes[:, 1:]]
    assert (points[found] - points[:, None]).norm(dim=2).min() > 0.99


def test_products_through_torch_give_the_same_components_and_diffusion(monkeypatch):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(700, 3)) @ rng.normal(size=(3, 60))
    ring = (torch.arange(700)[:, None] + torch.arange(1, 30)) % 700

    def both():
        coordinates = diffusion_map(ring, 2, 2, torch.Generator().manual_seed(0))
        return Projection(X, 3, 0).apply(X), coordinates.norm(dim=1)

    expected = both()
    monkeypatch.setattr("dclk.features.products._LARGE", 0)
    with torch.autocast("cpu"):
        torch.testing.assert_close(both(), expected, rtol=1e-2, atol=1e-3)
