"""The metrics' checks of the data, and their points."""

import numpy as np
import pytest
from scipy import sparse
from sklearn.metrics import pairwise_distances

from dclk import DclkError
from dclk.features import distances
from dclk.features.distances import Space

PLACES = np.random.default_rng(0).uniform([-90, -180], [90, 180], (30, 2))


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("metric", ["euclidean", "cosine", "haversine"])
def test_chords_give_the_distances_of_scikit_learn(metric, form):
    space = Space.fit(form(PLACES), metric)
    found = space.distances(pairwise_distances(space.points(form(PLACES))))
    if metric == "haversine":
        expected = distances.EARTH_RADIUS * pairwise_distances(np.radians(PLACES), metric=metric)
    else:
        expected = pairwise_distances(PLACES, metric=metric)
    np.testing.assert_allclose(found, expected, atol=1e-6)


def test_the_mean_of_places_across_the_date_line_lies_between_them():
    space = Space("haversine")
    mean = space.points(np.array([[0, 178], [0, -176]])).mean(axis=0, keepdims=True)
    np.testing.assert_allclose(distances.in_degrees(mean), [[0, -179]])
    assert np.linalg.norm(space.on_the_surface(mean)) == pytest.approx(distances.EARTH_RADIUS)


def test_directions_do_not_depend_on_the_size_of_a_row():
    rows = np.array([[3.0, 4.0]]) * [[1e-200], [1], [1e200]]
    np.testing.assert_allclose(Space("cosine").points(rows), [[0.6, 0.8]] * 3)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(
    ("metric", "rows", "message"),
    [
        ("cosine", [[1, 2], [0, 0]], "row 1 is all zeros"),
        ("haversine", [[1, 2, 3]], "has 3 columns"),
        ("haversine", [[45, 4], [-122.4, 37.8]], "row 1 has the latitude -122.4"),
        ("haversine", [[45, 5000]], "row 0 has the longitude 5000"),
        ("precomputed", [[0, 1, 2], [1, 0, 3]], "2 rows and 3 columns"),
        ("precomputed", [[0, 1], [-2, 0]], "row 1, column 0 holds -2"),
        ("precomputed", [[1, 0.2], [0.2, 1]], "from row 0 to itself is 1"),
    ],
)
def test_data_that_a_metric_cannot_measure_is_refused(metric, rows, message, form):
    with pytest.raises(DclkError, match=f"{message}.*\nhelp: "):
        distances.check_rows(form(np.array(rows)), metric, fitting=True)


def test_a_stored_zero_outlasts_the_dropping_of_zeros():
    kept = distances.keep_stored_zeros(sparse.coo_array(([0, 2], ([0, 1], [1, 0])), (2, 2)))
    kept.eliminate_zeros()
    assert kept.nnz == 2
