"""The label -1, in fits, predictions and everything that reads labels."""

import numpy as np
import pytest

import dclk
from dclk.estimators.constraints import Source
from dclk.review.report.findings import examine
from helpers import quick
from metric_cases import CLASSES, STRAYS, WITH_STRAYS


def outliers_of(labels):
    return np.flatnonzero(labels == -1).tolist()


def fit(text=None, **settings):
    constraints = text and Source("rules.dclk", text)
    return quick("default", outliers=True, **settings).fit(WITH_STRAYS, constraints=constraints)


def test_only_when_asked_do_far_rows_get_no_cluster():
    assert outliers_of(quick("default").fit(WITH_STRAYS).labels_) == []
    model = fit()
    assert outliers_of(model.labels_) == outliers_of(model.predict(WITH_STRAYS)) == [60, 61, 62]
    assert model.probabilities_[60:].tolist() == [0, 0, 0]
    assert model.score(WITH_STRAYS, [*CLASSES, 7, 8, 9]) == 1
    assert model.score(STRAYS, cannot_link=[(0, 1)]) == 0


@pytest.mark.parametrize("enforce", [True, False])
def test_a_hard_statement_keeps_its_rows_in(enforce):
    model = fit("Apart(60, 0)\nTogether(61, 0) confidence 0.9\nsize(1) {61, 62}", enforce=enforce)
    assert outliers_of(model.labels_) == [61, 62]
    if enforce:
        assert model.decoding_.labels.tolist() == model.labels_.tolist()
        assert model.decoding_.violated == [1]
    assert outliers_of(model.predict(STRAYS, cannot_link=[(0, 1)])) == [2]


def test_a_labelled_row_is_no_outlier():
    model = quick("default", outliers=True).fit(WITH_STRAYS, labels=[*[None] * 62, "far"])
    assert outliers_of(model.labels_) == [60, 61]
    assert model.cluster_names_[model.labels_[62]] == "far"


def test_outliers_neither_take_up_room_nor_fill_it():
    model = fit("size(20..21) all")
    assert dclk.metrics.accuracy(CLASSES, model.labels_[:60]) == 1
    assert model.decoding_.violated == []
    assert (fit("size(22..) all in 1").labels_ == 1).sum() == 22
    rules = Source("new.dclk", "size(21) all")
    assert model.predict(WITH_STRAYS, constraints=rules).tolist() == model.labels_.tolist()


@pytest.mark.parametrize("text", ["size(21..21) all", "size(1..) {60, 61} in 0"])
def test_a_bound_that_the_other_rows_cannot_fill_is_reported(text):
    with pytest.warns(dclk.ConflictWarning, match="without 3 outliers, too few rows"):
        model = fit(text)
    assert model.decoding_.violated == [0]
    assert np.bincount(model.labels_[:60]).tolist() == [20, 20, 20]


def test_what_an_outlier_means_to_each_statement():
    verdicts = {
        "Together(0, 1)": False,
        "Apart(0, 1, 2)": True,
        "In(0, {0, 2})": False,
        "not In(0, 2)": True,
        "span(2) {0, 2, 3}": True,
        "span(2) all": False,
        "size(2) all": True,
        "size(1..) all in 2": False,
    }
    circuits = dclk.compile("\n".join(verdicts), 3, 4, check=False)
    labels = [-1, -1, 1, 1]
    assert circuits.satisfied(labels).tolist() == list(verdicts.values())
    assert dclk.metrics.violations(circuits, labels) == 4
    assert dclk.metrics.span_strays(labels, [[0, 1, 2, 3]]) == 2


def test_init_keeps_its_numbers():
    earlier = np.append((CLASSES + 1) % 3, [-1, 0, -1])
    labels = quick("default", None, outliers=True).fit(WITH_STRAYS, init=earlier).labels_
    assert labels.tolist() == [*earlier[:60], -1, -1, -1]


def test_outliers_are_no_cluster_to_the_warning():
    with pytest.warns(dclk.DclkWarning, match="only 2 of the 3 clusters"):
        fit("size(0) all in 2")


def test_saving_reviewing_and_asking(tmp_path):
    fitted = fit("Together(60, 0) confidence 0.9\nTogether({52..62}) confidence 0.6")
    fitted.save(tmp_path / "m.dclkm")
    model = dclk.load_model(tmp_path / "m.dclkm")
    assert model.labels_.tolist() == model.decoding_.labels.tolist() == fitted.labels_.tolist()
    assert model.outlier_scores_.tolist() == fitted.outlier_scores_.tolist()
    found = examine(model, WITH_STRAYS)
    assert [row.row for row in found.outliers] == [62, 61, 60]
    assert sum(cluster.size for cluster in found.clusters) == 60
    assert not {row.row for row in found.uncertain} & {60, 61, 62}
    assert len(model.suggest(WITH_STRAYS, 5)) == 5


def test_every_row_may_be_an_outlier(tmp_path):
    class Doubtful(dclk.ConstrainedClustering):
        def _train(self, *arguments):
            logits = super()._train(*arguments)
            self.outlier_scores_[:] = 0.9
            return logits

    with pytest.warns(dclk.DclkWarning, match="only 0 of the 3 clusters"):
        model = Doubtful(3, outliers=True).fit(WITH_STRAYS, constraints=Source("r", "size(30) all"))
    model.report(WITH_STRAYS, tmp_path / "report.html")
    assert model.exemplars_.tolist() == [-1] * 3
    np.testing.assert_allclose(model.cluster_centers_, [WITH_STRAYS.mean(0)] * 3)
    assert "63 outliers" in (tmp_path / "report.html").read_text("utf-8")
