"""templates/edits.js against `Edits`, in a real browser."""

import json
from importlib.resources import files

import numpy as np
import pytest

import dclk
from dclk.review.edits.for_page import page_state
from edit_cases import apply, fit, members, random_action, table
from helpers import seeds

# Each action is tried after those that were taken, as a reader would.
_TRY = """(given) => {
  const [fit, actions] = JSON.parse(given);
  const taken = [];
  const verdicts = actions.map((action) => {
    try {
      replay(fit, [...taken, action]);
    } catch (error) {
      if (error instanceof EditError) return false;
      throw error;
    }
    return taken.push(action) > 0;
  });
  const { source, labels, names, warning } = replay(fit, taken);
  return { verdicts, source, labels, names, warning };
}"""


@pytest.fixture(scope="module")
def replayed(browser):
    page = browser.new_page()
    script = files("dclk.review.report").joinpath("templates/edits.js").read_text("utf-8")
    page.add_script_tag(content=script)

    def run(model, actions):
        fitted = {"labels": model.labels_.tolist(), "ids": model.ids_, "names": model._given_names}
        return page.evaluate(_TRY, json.dumps([{**fitted, "state": page_state(model)}, actions]))

    return run


def _model(variant, folder):
    data = table()
    if variant == "no ids":
        return fit(data[["x", "y"]].to_numpy(), estimator=dclk.ConstrainedKMeans)
    if variant == "outliers":
        data.loc[2, "x"] = 1e4
        return dclk.ConstrainedClustering(5, outliers=True, n_init=1, random_state=0).fit(data)
    if variant == "rules":
        rules = folder / "rules.dclk"
        rules.write_text('names "first"\nIn("t-9", "first")\nTogether("t-0", "t-1", "t-7")')
        return fit(data, constraints=rules)
    ids = [f'{row} "\\\u2028#é😀\n' for row in range(len(data))]
    model = fit(data[["x", "y"]], ids=ids)
    edits = dclk.Edits(model).merge(1, 2).split(0, 5).move(members(model, 3)[0], 4).lock(4)
    return edits.rename(3, "kept").answer(*members(model, 1)[:2], True).refit(data[["x", "y"]])


@pytest.mark.parametrize("variant", ["no ids", "outliers", "rules", "second round"])
def test_the_page_takes_the_same_edits_and_writes_the_same_source(replayed, variant, tmp_path):
    model = _model(variant, tmp_path)
    verdicts = []
    for seed in seeds(12):
        rng = np.random.default_rng(seed)
        actions = [random_action(rng, model) for _ in range(rng.integers(14))]
        edits = dclk.Edits(model)
        taken = [apply(edits, action) for action in actions]
        found = replayed(model, actions)
        assert found["verdicts"] == taken, actions
        assert found["source"] == edits.source
        assert found["labels"] == edits._ledger.labels().tolist()
        assert found["names"] == edits._ledger.names
        verdicts += taken
    assert 0.3 < np.mean(verdicts) < 0.9


def test_the_page_warns_of_what_the_refit_will_refuse(replayed, tmp_path):
    dclk.compile("In(0, 4)", 5).save(compiled := tmp_path / "rules.dclkc")
    (source := tmp_path / "rules.dclk").write_text("In(0, 4)")
    merge = {"kind": "merge", "clusters": [0, 1]}
    split = {"kind": "split", "cluster": 2, "into": 2}
    for rules, warning in {
        compiled: "rules.dclkc is for 5",
        source: "line 1 of rules.dclk",
    }.items():
        model = fit(table(), constraints=rules)
        assert warning in replayed(model, [merge])["warning"]
        assert not replayed(model, [merge, split])["warning"]
