"""Checkpoints: a resumed fit is the unbroken one, bit for bit, and no file is lost to one."""

import errno
import itertools
import subprocess
import sys
from functools import cache, partial

import numpy as np
import pyarrow as pa
import pytest
import torch
from scipy import sparse
from sklearn.base import clone
from sklearn.datasets import make_blobs
from torch import nn
from torch.optim.optimizer import register_optimizer_step_pre_hook

import dclk
from dclk.training.checkpoints import checkpoint_file
from dclk_runtime import container
from helpers import normal, quick, refusal, teaching

pytestmark = pytest.mark.filterwarnings("ignore:only .* clusters hold any row")

X, CLASSES = make_blobs(90, 4, centers=3, cluster_std=3, random_state=1)
PAIRS = dclk.simulate.pairs(CLASSES, 40, random_state=0)
SHORT = {"pretrain_epochs": 2, "max_epochs": 2, "batch_size": 32, "tol": 0}


@pytest.fixture(autouse=True)
def heads():
    """The default estimator takes steps whenever it has statements."""
    with teaching():
        yield


@cache
def wide(n_rows):
    """Narrow statements, a wide formula, wide sets, and more wide sums than a step samples."""
    sizes = "".join(f"size(..) {{{first}..{n_rows - 1}}}\n" for first in range(5))
    text = f"Apart(0, 1)\nIn(2, 1)\nIn({{0..{n_rows - 3}}}, {{0, 1}}) confidence 0.9\n{sizes}"
    text += f"Apart({{3..40}}, {{41..80}})\ntotal(..{n_rows}) load\nmean(..1.8) load in 1"
    loads = pa.table({"load": np.arange(n_rows) % 5})
    return dclk.compile(text.replace("(..)", f"({n_rows // 2})"), 3, data=loads)


def noisy_backbone():
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(4, 8), nn.BatchNorm1d(8), nn.Dropout(0.3))


def case(name):
    """An estimator, its data and the other arguments of its fit."""
    many = make_blobs(540, 4, centers=3, cluster_std=3, random_state=1)[0]
    images = {"backbone_width": 16, "pretrain_batch_size": 4, "batch_size": 4, "n_heads": 2}
    return {
        "default": (quick("default", n_steps=2), X, {"constraints": PAIRS, "init": CLASSES}),
        "default, open k": (quick("default", (2, 5), n_steps=2), X, {"cannot_link": [(0, 1)]}),
        "default, no statements": (quick("default", "auto", outliers=True), X, {}),
        "linear, wide": (quick("linear", n_steps=8), many, {"constraints": wide(540)}),
        "rbf": (quick("rbf", n_steps=6, enforce=True), X, {"constraints": PAIRS}),
        "idec": (quick("idec", layerwise_epochs=1, **SHORT), X, {"constraints": PAIRS}),
        "idec, wide": (
            quick("idec", pretrain_optimizer="sgd", **SHORT),
            X,
            {"constraints": wide(90), "init": CLASSES},
        ),
        "scan, wide": (quick("scan", **SHORT), X, {"constraints": wide(90), "init": CLASSES}),
        "scan, dropout": (
            quick("scan", backbone=noisy_backbone(), pretrain_batch_size=45, **SHORT),
            X,
            {"constraints": PAIRS},
        ),
        "scan, images": (
            quick("scan", 2, pretrain_epochs=1, max_epochs=1, **images),
            normal(8, 8, 8).numpy(),
            {},
        ),
    }[name]


def outcome(model):
    return model.labels_, model.probabilities_, model.history_


def steps_of(work, most=None):
    """The optimizers' steps in `work`. Ctrl-C comes in place of the one after `most`."""
    taken = []

    def count(*_):
        if len(taken) == most:
            raise KeyboardInterrupt
        taken.append(None)

    with register_optimizer_step_pre_hook(count):
        work()
    return len(taken)


def interrupt(work, most):
    with pytest.raises(KeyboardInterrupt):
        steps_of(work, most)


@pytest.fixture
def path(tmp_path, monkeypatch):
    monkeypatch.setattr("os.fsync", lambda _: None)  # there are hundreds of writes
    return tmp_path / "fit.checkpoint"


@pytest.fixture
def begun(path):
    """The path of an unfinished fit of `quick("linear")` on X and PAIRS."""
    fit = partial(quick("linear").fit, X, constraints=PAIRS)
    interrupt(partial(fit, checkpoint=path, checkpoint_every=0), 2)
    return path


@pytest.mark.parametrize(
    "name",
    [
        *("default", "default, open k", "default, no statements"),
        *("linear, wide", "rbf", "idec", "idec, wide"),
        *("scan, wide", "scan, dropout", "scan, images"),
    ],
)
def test_a_fit_that_is_stopped_after_every_write_is_the_unbroken_one(name, path, monkeypatch):
    model, data, given = case(name)
    unbroken = steps_of(lambda: model.fit(data, **given))
    expected, chances = outcome(model), model.predict_proba(data)
    write, stops, steps = container.write, 0, []

    def write_and_stop(*arguments):
        write(*arguments)
        raise KeyboardInterrupt

    monkeypatch.setattr(container, "write", write_and_stop)
    with register_optimizer_step_pre_hook(lambda *_: steps.append(None)):
        for stops in range(100):
            model = clone(model)
            try:
                model.fit(data, **given, checkpoint=path, checkpoint_every=0, resume=stops > 0)
                break
            except KeyboardInterrupt:
                pass
    np.testing.assert_equal(outcome(model), expected)
    np.testing.assert_array_equal(model.predict_proba(data), chances)
    assert stops > (5 if unbroken else 1)
    assert len(steps) == unbroken
    assert not list(path.parent.iterdir())


@pytest.mark.parametrize("name", ["default", "rbf"])
@pytest.mark.parametrize("stages", [1, 2, 3])
def test_a_large_graph_goes_on_from_its_last_step(name, stages, path, monkeypatch):
    """The steps are the index, the search for neighbours and the diffusion map."""
    monkeypatch.setattr("dclk.features.graph.MANY_NODES", 100)
    points = make_blobs(700, 4, centers=3, cluster_std=3, random_state=1)[0]
    model, write, writes = quick(name, n_steps=2), container.write, itertools.count()
    fit = partial(model.fit, points, cannot_link=[(0, 1)])
    expected = outcome(fit()), model.predict_proba(X)

    def write_and_stop(*arguments):
        write(*arguments)
        if next(writes) == stages + (name == "default" and stages == 3):  # after its candidates
            raise KeyboardInterrupt

    monkeypatch.setattr(container, "write", write_and_stop)
    with pytest.raises(KeyboardInterrupt):
        fit(checkpoint=path, checkpoint_every=0)
    world = "nearest.hnsw.SmallWorld"
    steps = f"{world}.__init__", f"{world}.query", "graph.diffusion_map"
    with monkeypatch.context() as patch:
        for done in steps[:stages]:
            patch.setattr(f"dclk.features.{done}", None)
        fit(checkpoint=path, resume=True)
    np.testing.assert_equal((outcome(model), model.predict_proba(X)), expected)


def test_an_early_stop_and_a_warm_start_resume(path):
    def warm():
        model = quick("idec", pretrain_epochs=3, max_epochs=1).fit(X)
        return model.set_params(warm_start=True, max_epochs=50, tol=0.5)

    expected, model = warm().fit(X), warm()
    assert expected.n_iter_ < 50
    warm().fit(X, checkpoint=path, checkpoint_every=0, keep_checkpoint=True)
    assert "the warm start's checksum" in refusal(expected.fit, X, checkpoint=path, resume=True)
    assert steps_of(lambda: model.fit(X, checkpoint=path, resume=True)) == 0
    np.testing.assert_equal(outcome(model), outcome(expected))


def test_a_fit_without_a_seed_resumes_and_leaves_the_global_generators_alone(make, path):
    fit = partial(make(random_state=None).fit, X, cannot_link=[(0, 1)], checkpoint=path)
    np.random.seed(5)
    expected = outcome(fit())
    np.random.seed(5)
    interrupt(partial(fit, checkpoint_every=0), 3)
    np.random.seed(6)
    state = torch.get_rng_state()
    np.testing.assert_equal(outcome(fit(resume=True)), expected)
    assert np.random.rand() == np.random.RandomState(6).rand()
    assert torch.equal(torch.get_rng_state(), state)


def test_a_killed_process_resumes(path):
    """Once it has a checkpoint from within training, the process waits to be killed."""
    script = f"""
import sys, dclk, torch
from sklearn.datasets import make_blobs
from torch.optim.optimizer import register_optimizer_step_pre_hook
torch.set_num_threads({torch.get_num_threads()})
steps = iter(range(100))
register_optimizer_step_pre_hook(lambda *_: input("waiting\\n") if next(steps) == 10 else None)
X = make_blobs(90, 4, centers=3, cluster_std=3, random_state=1)[0]
model = dclk.IDECLK(3, hidden_dims=(32,), n_init=3, device="cpu", random_state=0, **{SHORT})
model.fit(X, checkpoint=sys.argv[1], checkpoint_every=0)
"""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", script, path], **pipes) as process:
        line = process.stdout.readline()
        process.kill()
    assert line == "waiting\n"
    model, expected = quick("idec", **SHORT), quick("idec", **SHORT).fit(X)
    assert steps_of(lambda: model.fit(X, checkpoint=path, resume=True)) == 12 - 10
    np.testing.assert_equal(outcome(model), outcome(expected))


def test_a_short_fit_writes_nothing_and_reads_the_data_no_more(make, path, monkeypatch):
    monkeypatch.setattr("dclk.training.fingerprint._pieces", lambda _: pytest.fail("it read"))
    make().fit(X, checkpoint=path, checkpoint_every=1e6, keep_checkpoint=True)
    assert not list(path.parent.iterdir())


def test_writes_keep_their_interval_and_slow_ones_grow_rare(path, monkeypatch):
    """A step takes a second on this clock. There are 200."""

    def writes(cost):
        now, times = [0], []

        def write(*_):
            times.append(now[0])
            now[0] += cost

        def step(*_):
            now[0] += 1

        monkeypatch.setattr(checkpoint_file, "monotonic", lambda: now[0])
        monkeypatch.setattr(container, "write", write)
        with register_optimizer_step_pre_hook(step):
            quick("linear", n_steps=200).fit(X, checkpoint=path, checkpoint_every=45)
        return times

    assert writes(0) == [45, 90, 135, 180]
    assert writes(5) == [45, 150]


def test_a_kept_checkpoint_holds_the_whole_fit(path, monkeypatch):
    clock = itertools.chain([0], itertools.repeat(100))  # so only the first write is due
    monkeypatch.setattr(checkpoint_file, "monotonic", lambda: next(clock))
    fit = partial(quick("default").fit, X, constraints=PAIRS, checkpoint=path)
    expected = outcome(fit(keep_checkpoint=True))
    monkeypatch.setattr("dclk.estimators.enforcement.fitted_labels", None)
    assert steps_of(lambda: np.testing.assert_equal(outcome(fit(resume=True)), expected)) == 0
    assert not path.exists()


ONE_CELL = X + (np.arange(360).reshape(90, 4) == 201)


@pytest.mark.parametrize(
    ("settings", "given", "words"),
    [
        ({}, {"X": X[:, :3]}, "the data's shape: (90, 4) there, but (90, 3) here"),
        ({}, {"X": ONE_CELL}, "differs in the data's checksum"),
        ({}, {"constraints": None}, "the number of statements: 40 there, but 0 here"),
        (
            {},
            {"constraints": dclk.simulate.pairs(CLASSES, 40, random_state=1)},
            "statements' check",
        ),
        ({}, {"init": CLASSES}, "differs in init's checksum: None there"),
        ({"n_steps": 31}, {}, "differs in n_steps: 30 there, but 31 here\nhelp: "),
        ({"random_state": 1}, {}, "random_state: 0 there, but 1 here"),
        ({}, {"resume": False}, "an earlier run of this fit\nhelp: resume=True (--resume)"),
        ({"n_steps": 31}, {"resume": False}, "the checkpoint of another fit"),
    ],
)
def test_another_fit_neither_uses_nor_replaces_it(begun, settings, given, words):
    before, given = begun.read_bytes(), {"X": X, "constraints": PAIRS, "resume": True, **given}
    assert words in refusal(quick("linear", **settings).fit, checkpoint=begun, **given)
    assert begun.read_bytes() == before


def test_it_is_bound_to_sparse_data(path):
    model = quick("default", n_steps=1)
    fit = partial(model.fit, cannot_link=[(0, 1)], checkpoint=path, checkpoint_every=0)
    interrupt(partial(fit, sparse.csr_array(X)), 1)
    assert "in the data's checksum" in refusal(fit, sparse.csr_array(ONE_CELL), resume=True)
    fit(sparse.csc_array(X), resume=True)


def test_it_is_bound_to_the_estimator_and_the_version(begun, monkeypatch):
    given = {"constraints": PAIRS, "checkpoint": begun, "resume": True}
    words = "the estimator: DiscriminativeClustering there, but SCANLK here\n"
    assert words in refusal(quick("scan").fit, X, **given)
    monkeypatch.setattr("dclk.training.fingerprint.__version__", "9.0")
    assert "differs in dclk's version" in refusal(quick("linear").fit, X, **given)


def test_it_is_bound_to_an_autoencoder_and_to_a_backbones_layout(path):
    given = {"checkpoint": path, "checkpoint_every": 0, "keep_checkpoint": True}
    first, other = (quick("idec", random_state=s, **SHORT).fit(X).autoencoder_ for s in (0, 1))
    quick("idec", autoencoder=first, max_epochs=1).fit(X, **given)
    fit = quick("idec", autoencoder=other, max_epochs=1).fit
    assert "differs in autoencoder" in refusal(fit, X, resume=True, **given)
    path.unlink()

    def scan(width):
        return quick("scan", backbone=nn.Linear(4, width), max_epochs=3)

    expected = outcome(scan(5).fit(X, **given))
    np.testing.assert_equal(outcome(scan(5).fit(X, resume=True, **given)), expected)
    assert "differs in backbone: a Linear" in refusal(scan(6).fit, X, resume=True, **given)


def test_weights_are_not_put_on_features_that_came_out_otherwise(begun, monkeypatch):
    means = dclk.estimators.discriminative.column_means
    monkeypatch.setattr("dclk.estimators.discriminative.column_means", lambda x: means(x) + 1e-3)
    expected = outcome(quick("linear").fit(X, constraints=PAIRS))
    with pytest.warns(dclk.DclkWarning, match="other rounding.*\nhelp: .*number of threads"):
        model = quick("linear").fit(X, constraints=PAIRS, checkpoint=begun, resume=True)
    np.testing.assert_equal(outcome(model), expected)


@pytest.mark.parametrize("resume", [False, True])
def test_damage_and_other_files_are_refused_and_left(begun, resume):
    whole = begun.read_bytes()
    PAIRS.save(begun)
    for content, words in [
        (begun.read_bytes(), "is a dclk circuit file"),
        (b"row,cluster\n", "exists, and is no checkpoint"),
        (b"", "exists, and is no checkpoint"),
        (whole[:-9], "truncated or damaged"),
        (whole[:-1] + bytes([whole[-1] ^ 1]), "its checksum does not match"),
    ]:
        begun.write_bytes(content)
        message = refusal(
            quick("linear").fit, X, constraints=PAIRS, checkpoint=begun, resume=resume
        )
        assert words in message
        assert "help: move or delete it" in message
        assert begun.read_bytes() == content


def test_bad_arguments_are_refused_before_training(path, monkeypatch):
    monkeypatch.setattr(dclk.SCANLK, "_train", lambda *_: pytest.fail("it trained"))
    fit = partial(quick("scan").fit, X)
    assert "its folder does not exist" in refusal(fit, checkpoint=path / "x")
    assert "give the name of a file" in refusal(fit, checkpoint=path.parent)
    assert "resume=True needs checkpoint=" in refusal(fit, resume=True)
    assert "checkpoint must be a path or None, not True" in refusal(fit, checkpoint=True)
    assert "a number of seconds" in refusal(fit, checkpoint=path, checkpoint_every=-1)


def test_resuming_nothing_starts_afresh_and_says_so(path):
    with pytest.warns(dclk.DclkWarning, match="no checkpoint at .* so the fit starts afresh"):
        model = quick("linear").fit(X, checkpoint=path, resume=True)
    np.testing.assert_equal(outcome(model), outcome(quick("linear").fit(X)))


def test_a_full_disk_warns_once_and_leaves_the_earlier_checkpoint(begun, monkeypatch):
    def fill(*_):
        monkeypatch.setattr("os.fsync", full)

    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    before, fit = begun.read_bytes(), partial(quick("linear").fit, X, constraints=PAIRS)
    expected = outcome(fit())
    with (
        pytest.warns(dclk.DclkWarning, match="(?s)No space left.*training goes on") as caught,
        register_optimizer_step_pre_hook(fill),
    ):
        model = fit(checkpoint=begun, checkpoint_every=0, resume=True, keep_checkpoint=True)
    np.testing.assert_equal(outcome(model), expected)
    assert (len(caught), begun.read_bytes()) == (1, before)


def test_a_file_that_appears_during_the_fit_is_left(path, monkeypatch):
    def appear(*_):
        path.write_text("mine", encoding="utf-8")

    monkeypatch.setattr(checkpoint_file, "monotonic", lambda: 100 * path.exists())
    with (
        pytest.warns(dclk.DclkWarning, match="another program has made that file"),
        register_optimizer_step_pre_hook(appear),
    ):
        quick("linear").fit(X, checkpoint=path)
    assert path.read_text(encoding="utf-8") == "mine"
