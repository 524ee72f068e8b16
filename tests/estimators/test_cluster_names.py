"""The names of a fit's clusters, from rules and from imported labels."""

import numpy as np
import pytest
from sklearn.datasets import make_blobs

import dclk
from helpers import quick, refusal

X, CLASSES = make_blobs(90, 4, centers=3, random_state=1)
NAMES = np.array(["tea", "jam", "oil"], object)[CLASSES]
LABELS = [*NAMES[:15], *[None] * 75]
TEA, JAM, OIL = (np.flatnonzero(each == CLASSES).tolist() for each in range(3))


@pytest.fixture
def file(tmp_path):
    """Saves source, or imports labels."""

    def save(given, **settings):
        path = tmp_path / f"{len(list(tmp_path.iterdir()))}.dclk"
        if not isinstance(given, str):
            path.write_text("\n".join(["label", *(each or "?" for each in given)]))
            given = dclk.import_constraints(path, **settings)
        path.write_text(given)
        return path

    return save


def k_means(k=3):
    return dclk.ConstrainedKMeans(k, n_init=2, random_state=0)


def named(model):
    return model.cluster_names_[model.labels_].tolist()


def test_an_import_names_the_clusters(make, file):
    model = make(3).fit(X, constraints=file(LABELS))
    assert (model.cluster_names_[model.predict(X)] == NAMES).mean() > 0.95
    assert len(model.circuits_) == 3


@pytest.mark.parametrize("confidence", [None, 0.9])
@pytest.mark.parametrize("row", [OIL[0], OIL[-1]])
def test_an_import_combines_with_a_rule_that_takes_a_number(row, confidence, file):
    model = k_means().fit(
        X, constraints=[file(LABELS, confidence=confidence), file(f"In({row}, 0)")]
    )
    assert named(model) == list(NAMES)
    assert model.cluster_names_[0] == "oil"


@pytest.mark.parametrize("k", [3, "auto", (2, 4)])
def test_two_annotators_may_have_their_own_names(k, file):
    second = [f"{name}!" if 10 <= row < 30 else None for row, name in enumerate(NAMES)]
    model = quick("default", k).fit(X, constraints=[file(LABELS), file(second)])
    assert {name.rstrip("!") for name in named(model)} == set(NAMES)
    assert dclk.metrics.ari(CLASSES, model.labels_) == 1


def test_an_open_k_shares_names_between_files(file):
    rules = file(f'names "oil", "jam" = 2\nIn({OIL[-1]}, "oil") or In({JAM[-1]}, "oil")')
    model = quick("default", "auto").fit(X, constraints=[rules, file(LABELS)])
    assert model.cluster_names_.tolist() == ["oil", "tea", "jam"]
    assert named(model) == list(NAMES)


@pytest.mark.parametrize("other", ["", f"In({TEA[-1]}, 0)"])
def test_a_class_is_the_cluster_of_its_name_in_the_rules(other, file):
    rules = file(f'names "jam"\nsize(20) all in "jam"\n{other}')
    model = k_means().fit(X, labels=LABELS, constraints=rules)
    assert named(model)[:15] == LABELS[:15]
    assert named(model).count("jam") == 20


def test_a_class_keeps_out_of_a_cluster_with_another_name(file):
    rules = file(f'names "rest"\nIn({TEA[-1]}, "rest") or In({TEA[-2]}, "rest")')
    model = k_means(4).fit(X, labels=LABELS, constraints=rules)
    assert named(model)[:15] == LABELS[:15]
    assert model.cluster_names_[0] == "rest"


def test_an_init_keeps_its_numbers_where_the_names_allow(file):
    init = (CLASSES + 1) % 3
    model = k_means().fit(X, constraints=file(LABELS), init=init)
    assert (model.labels_.tolist(), named(model)) == (init.tolist(), list(NAMES))
    model.fit(X, constraints=file(f'names "jam", "spare"\nIn({JAM[0]}, "jam")'), init=init)
    assert model.cluster_names_.tolist() == ["jam", "spare", "2"]
    assert model.labels_[JAM[0]] == 0


def test_a_warm_start_finds_a_name_where_it_was(file):
    model = quick("idec", 3, warm_start=True).fit(X, labels=LABELS)
    names = model.cluster_names_.tolist()
    row = list(NAMES).index(names[2])
    model.fit(X, constraints=file(f'names "{names[2]}"\nIn({row}, "{names[2]}")'))
    assert model.cluster_names_.tolist() == names
    assert model.circuits_.named_clusters == {names[2]: 2}


def test_predict_and_score_read_a_name_as_the_models(file):
    model = k_means().fit(X, labels=LABELS)
    for name in ("tea", "jam", "oil"):
        rules = dclk.compile(f'names "{name}"\nIn(0, "{name}")', 3)
        assert model.cluster_names_[model.predict(X[:1], constraints=rules)] == [name]
        assert (model.score(X, constraints=rules) > 0) == (name == NAMES[0])
    assert 'no cluster named "teas"\nhelp: did you mean "tea"?' in refusal(
        model.predict, X, constraints=file('names "teas"\nIn(0, "teas")')
    )
    assert "have no names" in refusal(k_means().fit(X).predict, X, constraints=rules)


def test_imported_labels_score_a_model_without_names_row_by_row(file):
    model = k_means().fit(X)
    one_wrong = [*LABELS[:-1], "tea" if NAMES[-1] != "tea" else "jam"]
    right, nearly = (model.score(X, constraints=file(each)) for each in (LABELS, one_wrong))
    assert right > nearly > 0.7 * right > 0


@pytest.mark.parametrize("way", ["labels=", "import", "two annotators"])
@pytest.mark.parametrize("estimator", [k_means, lambda: quick("default", enforce=True)])
def test_a_wrong_label_in_a_conflict_gives_way_alone(way, estimator, file, tmp_path):
    wrong = OIL[-1]
    labels = [*LABELS[:wrong], "tea", *LABELS[wrong + 1 :]]
    given = {
        "labels=": {"labels": labels, "must_link": [(OIL[0], wrong)]},
        "import": {"constraints": file(labels), "cannot_link": [(TEA[0], wrong)]},
        "two annotators": {"constraints": [file(labels), file([*[None] * 70, *NAMES[70:]])]},
    }
    with pytest.warns(dclk.ConflictWarning, match=rf'(?s)"tea".*overrule.*\b{wrong}\b'):
        model = estimator().fit(X, **given[way])
    assert named(model) == list(NAMES)
    overruled = [model.circuits_.statement(index).text for index in model.decoding_.overruled]
    assert overruled[0].endswith('"tea")')
    assert model.decoding_.violated == model.decoding_.overruled


def test_a_rule_about_a_name_is_not_given_up_for_a_pair(file):
    rules = file(f'names "tea"\nIn({{{TEA[0]}, {OIL[0]}}}, "tea")\nsize(60) all')
    with pytest.warns(dclk.ConflictWarning):
        model = k_means().fit(X, constraints=rules, cannot_link=[(TEA[0], OIL[0])])
    assert named(model)[OIL[0]] == "tea"


@pytest.mark.parametrize("spelt", ["Tea", "teas"])
def test_a_name_that_is_nearly_another_files_gets_a_warning(file, spelt):
    rules = file(f'names "{spelt}"\nIn({TEA[-1]}, "{spelt}")')
    for given in {"labels": LABELS, "constraints": rules}, {"constraints": [rules, file(LABELS)]}:
        with pytest.warns(dclk.DclkWarning, match=f"'{spelt}' and 'tea' are read as different"):
            k_means(4).fit(X, **given)
