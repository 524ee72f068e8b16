"""What `describe` says of tables and arrays, checked against the rows themselves."""

import datetime
import re

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.datasets import make_blobs, make_circles

import dclk
from dclk.review.descriptions.describing import describe_clusters
from dclk.review.descriptions.naming import distinct_names
from dclk.review.exemplars import typical_rows
from dclk.review.sample import Sample
from tests.helpers import quick, refusal, seeds

N = 300
GROUP = np.arange(N) % 3
BLOBS = make_blobs(90, 4, centers=3, random_state=0)[0]


class Given:
    """A fit that found these labels, so that a test decides what the clusters are."""

    circuits_ = None

    def __init__(self, labels, k=None):
        self.labels_ = np.asarray(labels)
        self.n_clusters_ = k or self.labels_.max() + 1
        self._given_names = [""] * self.n_clusters_

    def get_params(self):
        return {}

    def _new_rows(self, data):
        return data.X


def described(table, labels=GROUP, k=None, columns=None, **options):
    data = dclk.read_data(pd.DataFrame(table) if isinstance(table, dict) else table, **options)
    features = np.asarray(data.X, np.float32)[:, :8]
    sample = Sample(np.arange(len(labels)), np.asarray(labels), None, features)
    return describe_clusters(Given(labels, k), data, sample, columns)


def selected(condition, data):
    """The rows that dclk's compiler takes the condition to mean."""
    circuits = dclk.compile(f"In({{where {condition}}}, 0)", n_clusters=2, data=data)
    return {row for number in range(len(circuits)) for row in circuits.statement(number).points}


def assert_scored_as_printed(found, labels, data):
    for each in found:
        if each.rule:
            rows = selected(each.rule.condition, data)
            members = set(np.flatnonzero(labels == each.cluster))
            assert each.rule.precision == len(rows & members) / len(rows) >= 0.8
            assert each.rule.recall == len(rows & members) / len(members) >= 0.8


@pytest.fixture(scope="module")
def customers():
    rng = np.random.default_rng(0)
    towns = np.where((GROUP == 1) & (rng.random(N) < 0.9), "Lyon", rng.choice(["Nice", "Metz"], N))
    return pd.DataFrame(
        {
            "customer": [f"c{row}" for row in range(N)],
            "spend": (np.where(GROUP == 0, 310, 95) * rng.lognormal(0, 0.2, N)).round(),
            "home town": towns,
            "active": (GROUP == 2) ^ (rng.random(N) < 0.03),
            "shoe": rng.normal(40, 2, N),
            "secret": GROUP * 1000 + rng.random(N),
        }
    )


def test_figures_are_those_of_the_rows(customers):
    rich, lyon, active = described(customers, ignore_columns=["secret"])
    medians = customers.spend.groupby(GROUP == 0).median()
    assert rich.traits[0] == (
        f"median spend {medians[True]:g} against {medians[False]:g} in the other rows"
    )
    share = (customers["home town"][GROUP == 1] == "Lyon").mean()
    assert lyon.traits[0].startswith(f"home town is Lyon in {share:.0%} against 0%")
    assert [each.name for each in (rich, lyon, active)] == ["high spend", "Lyon", "active"]
    assert lyon.rule.condition == '`home town` == "Lyon"'
    assert active.rule.condition == "active == true"
    assert re.fullmatch(r"spend >= \d\d0", rich.rule.condition)
    assert not re.search("shoe|secret|customer", repr([rich, lyon, active]))


def test_only_the_columns_that_are_allowed_describe(customers):
    found = described(customers, ignore_columns=["secret"], columns=["secret"])
    assert [each.columns for each in found] == [("secret",)] * 3
    bare = described(customers, columns=[])
    assert [(each.name, each.columns, each.rule) for each in bare] == [
        (f"cluster {cluster}", (), None) for cluster in range(3)
    ]


def test_a_fit_gives_its_names_its_ids_and_its_rules_columns(customers):
    table = customers.assign(load=GROUP * 10.0 + 1, home=[f"h{row % 6}" for row in range(N)])
    data = dclk.read_data(table, "customer", columns=["spend", "home town", "active"])
    rules = 'names "big"\nIn("c0", "big")\ntotal(..2500) load\nfor each g by home: Together(g)'
    model = dclk.ConstrainedKMeans(3, metric="auto", random_state=0)
    model.fit(data, constraints=dclk.compile(rules, 3, data=data))
    found = model.describe(data)
    assert found.column_names == [
        *("cluster", "name", "size", "summary", "exemplars", "rule", "precision", "recall")
    ]
    assert found["name"][int(model.labels_[0])].as_py() == "big"
    assert [rows[0] for rows in found["exemplars"].to_pylist()] == [
        f"c{row}" for row in model.exemplars_
    ]
    assert "load" in str(found["summary"].to_pylist())
    assert not re.search(r"secret|\bh\d", str(found.to_pylist()))
    assert found.equals(model.describe(table))
    assert "fitted on 300" in refusal(model.describe, table[:50])


@pytest.mark.parametrize("seed", seeds(3))
def test_chance_makes_no_trait_and_no_rule(seed):
    rng = np.random.default_rng(seed)
    table = {f"n{place}": rng.normal(size=N) for place in range(15)}
    table["kind"] = rng.choice(list("abcdef"), N)
    table["gappy"] = np.where(rng.random(N) < 0.3, np.nan, rng.random(N))
    labels = rng.permutation(np.repeat(np.arange(8), [150, 80, 40, 18, 6, 3, 2, 1]))
    found = described(table, labels)
    assert [(each.columns, each.rule) for each in found] == [((), None)] * 8
    assert found[0].traits[0] == "no single column sets it apart"
    assert found[7].traits[0] == "too few rows to tell what sets it apart"


def test_a_few_rows_far_off_are_told():
    spend = np.r_[np.linspace(10, 90, 98), 5000, 5200]
    assert described({"spend": spend}, (spend > 100) * 1)[1].name == "high spend"


def test_empty_cells_are_told_and_never_filled_in():
    rng = np.random.default_rng(0)
    is_empty = (GROUP == 0) | (rng.random(N) < 0.1)
    income = np.where(
        is_empty, np.nan, np.where(GROUP == 1, 52_000, 21_000) + rng.integers(9, size=N)
    )
    table = pd.DataFrame({"income": income, "year": 2005.0 + GROUP + rng.integers(2, size=N)})
    empty, high, _ = found = described(table, missing="mean")
    assert empty.traits[0].startswith(
        f"income is empty in 100% against {is_empty[GROUP > 0].mean():.0%}"
    )
    assert re.search(r"median income 52,00[\d.]+ against 21,00\d", high.summary)
    assert "year 200" in empty.summary
    assert_scored_as_printed(found, GROUP, table)


def test_a_count_that_is_mostly_zero_is_told_by_shares():
    refunds = np.where((GROUP == 1) & (np.arange(N) < 135), 1 + np.arange(N) % 2, 0)
    assert (
        described({"refunds": refunds})[1].traits[0].startswith("refunds above 0 in 45% against 0%")
    )


def test_dates_are_dates_and_have_weekdays():
    days = pd.to_timedelta(GROUP * 365 + np.arange(N), "D")
    table = pd.DataFrame({"opened": pd.Timestamp("2021-01-01") + days})
    early, middle, _ = found = described(table)
    assert early.name == "opened early"
    assert f"median opened {table.opened[GROUP == 0].median():%Y-%m-%d} against" in early.summary
    assert middle.rule.condition == 'opened >= "2022-01-01" and opened < "2023-01-01"'
    assert_scored_as_printed(found, GROUP, table)

    weeks = np.arange(N) // 3 * 7 + np.where(GROUP == 0, 5 + np.arange(N) % 2, np.arange(N) % 5)
    weekly = {"opened": pd.Timestamp("2024-01-01") + pd.to_timedelta(weeks, "D")}
    assert described(weekly)[0].name == "opened on Saturday or Sunday"


def test_times_of_day_and_durations_keep_their_units():
    table = pd.DataFrame({"came": [datetime.time(8 + 4 * (row % 3), row % 60) for row in range(N)]})
    found = described(table)
    assert re.match(r"median came 08:\d\d against 1\d:\d\d", found[0].summary)
    assert_scored_as_printed(found, GROUP, table)
    waits = pd.to_timedelta(GROUP * 30 + 5, "m")
    assert described({"wait": waits})[0].summary.startswith("median wait (minutes) 5 against 50")


@pytest.mark.parametrize("seed", seeds(4))
@pytest.mark.filterwarnings("ignore:.*could be a label")
def test_rules_are_scored_as_the_compiler_reads_them(seed, tmp_path):
    rng = np.random.default_rng(seed)
    kinds = np.array(['say "hi"', "back\\slash", "Zoë\u202e", "=1+1"])
    table = pd.DataFrame(
        {
            "size": kinds[rng.integers(4, size=N)],
            "a`b c": rng.normal(size=N).round(2) * 10.0 ** rng.integers(-4, 5),
            "paid": rng.random(N) < 0.5,
        }
    )
    labels = np.where(table["size"].isin(kinds[:2]), table["a`b c"] > 0, 2 + table.paid)
    labels = np.where(rng.random(N) < 0.03, rng.integers(4, size=N), labels)
    table = table.mask(rng.random(table.shape) < 0.02)
    table.to_csv(path := tmp_path / "table.csv", index=False)
    found = described(path, labels)
    assert sum(each.rule is not None for each in found) >= 3
    assert all(each.rule.condition.isprintable() for each in found if each.rule)
    assert_scored_as_printed(found, labels, path)


def test_spellings_of_a_category_are_one():
    towns = np.where(GROUP == 0, np.where(np.arange(N) % 4, "Lyon", "lyon"), "Nice")
    with pytest.warns(dclk.DclkWarning, match="one category"):
        lyon, _ = described({"town": towns}, np.minimum(GROUP, 1))
    assert lyon.summary.startswith("town is Lyon in 100%")
    assert lyon.rule.condition == 'town in {"Lyon", "lyon"}'


def test_coordinates_are_a_place():
    centres = np.array([[45.9, 4.8], [45.6, 4.6], [45.6, 5.0]])
    degrees = centres[GROUP] + np.random.default_rng(0).normal(0, 0.01, (N, 2))
    found = described({"lon": degrees[:, 1], "lat": degrees[:, 0]})
    assert [each.name for each in found] == ["north", "south-west", "south-east"]
    assert re.match(
        r"within (1\.9|2) km of 45\.(89|90)\d°N 4\.(79|80)\d°E in 9\d%", found[0].summary
    )


def test_outliers_empty_clusters_and_one_cluster():
    table = {"x": GROUP + np.linspace(0, 0.5, N)}
    first, empty, last = described(table, np.array([0, -1, 2])[GROUP])
    assert (first.size, last.size, last.rule.condition) == (100, 100, "x >= 2")
    assert (empty.size, empty.summary, empty.exemplars) == (0, "it holds no row", ())
    [whole] = described(table, np.zeros(N, int))
    assert (whole.name, whole.summary, whole.rule) == ("all rows", "it holds every row", None)


def test_many_clusters_have_distinct_short_names():
    X, labels = make_blobs(1500, 2, centers=150, cluster_std=0.1, random_state=0)
    names = [each.name for each in described({"a": X[:, 0], "b": X[:, 1]}, labels)]
    assert len(set(names)) == 150
    assert max(map(len, names)) <= 40


def test_names_that_differ_only_by_a_plural_or_in_order_are_one():
    proposals = [["rate, fee", "wrong rate"], ["fees, rates", "new rate"], ["Tea"], ["tea"]]
    assert distinct_names(proposals, [""] * 4) == ["wrong rate", "new rate", "Tea", "tea (3)"]


@pytest.mark.parametrize("name", ["default", "idec", "scan", "linear"])
def test_every_estimator_describes_an_array(name):
    model = quick(name).fit(BLOBS.astype(np.float32))
    found = model.describe(BLOBS.astype(np.float32)).to_pylist()
    assert [each["size"] for each in found] == np.bincount(model.labels_, minlength=3).tolist()
    for each in found:
        assert re.search(r"x\d", each["summary"])
        assert model.labels_[each["exemplars"]].tolist() == [each["cluster"]] * 3


def test_what_has_no_columns_is_known_by_its_rows():
    for metric, X in [("precomputed", cdist(BLOBS, BLOBS)), ("cosine", np.tile(BLOBS, 30))]:
        model = dclk.ConstrainedKMeans(3, metric=metric, centers="medoid", random_state=0).fit(X)
        for each in model.describe(X).to_pylist():
            assert each["summary"].startswith("known by its typical rows; nearest to cluster")
            assert each["rule"] is None


def test_a_sparse_matrix_is_told_by_its_columns():
    X = sparse.random(N, 3000, 0.001, format="lil", random_state=0)
    X[np.arange(N), 700 * (GROUP + 1)] = 5
    X = X.tocsr()
    names = dclk.ConstrainedKMeans(3, random_state=0).fit(X).describe(X)["name"].to_pylist()
    assert sorted(names) == ["high x1400", "high x2100", "high x700"]


def test_typical_rows_are_no_copies_and_no_strays():
    ring = make_circles((400, 0), noise=0.04, random_state=0)[0]
    blob = np.repeat(np.random.default_rng(0).normal(size=(40, 2)), 5, axis=0)
    points = np.vstack([[[0.6, 0]], ring, blob]).astype(np.float32)
    labels = np.repeat([0, 1], [401, 200])
    sample = Sample(np.arange(601), labels, None, points)
    radii = np.linalg.norm(points[typical_rows(sample, 0, first=0)], axis=1)
    assert np.abs(radii - 1).max() < 0.08
    typical = points[typical_rows(sample, 1)]
    assert len(np.unique(typical, axis=0)) == 3
    assert np.linalg.norm(typical, axis=1).max() < 1.2


def test_a_row_that_was_filled_in_is_no_example():
    a = np.r_[np.nan, np.linspace(-1, 1, 98) ** 3 * 9 + 50, 50.0]
    table = {"a": a, "b": np.r_[0, np.linspace(-1, 1, 99)]}
    [whole] = described(table, np.zeros(100, int), missing="mean")
    assert len(whole.exemplars) == 3
    assert 0 not in whole.exemplars
