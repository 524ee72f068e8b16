"""SCAN-LK, its backbone, its augmentations and SimCLR."""

import colorsys
import copy
import math

import numpy as np
import pytest
import torch
from sklearn.datasets import load_digits, make_blobs
from torch import nn

import dclk
from dclk import simulate
from dclk.estimators.scan.scan_training import Completion, Network, Schedule, Training
from dclk.metrics import accuracy, violations
from dclk.networks import augmentations
from dclk.networks.resnet import resnet18
from dclk.training.run import Run
from dclk.training.simclr import contrastive_loss
from helpers import normal, refusal


def scan(k=2, **settings):
    return dclk.SCANLK(k, **{"device": "cpu", "random_state": 0, **settings})


def stripes(n=64, side=12):
    """Upright or level stripes, at brightnesses and phases that mislead a comparison of pixels."""
    rng = np.random.default_rng(0)
    classes = np.arange(n) % 2
    waves = np.sin(np.arange(side) * rng.uniform(1.2, 1.5, (n, 1)) + rng.uniform(0, 7, (n, 1)))
    pattern = np.where(classes[:, None, None], waves[:, None], waves[:, :, None])
    return (
        rng.uniform(0.7, 1.3, (n, 1, 1, 1)) * (150 + 30 * pattern[:, None]).repeat(3, 1)
    ).astype(np.uint8), classes


def purity(model, classes):
    return np.mean(classes[model.neighbours_] == classes[:, None])


def test_pairs_improve_digits_with_default_settings():
    X, digits = load_digits(return_X_y=True)
    circuits = simulate.pairs(digits, 1000, must_share=0.5, random_state=0)
    free, guided = scan(10).fit(X), scan(10).fit(X, constraints=circuits)
    assert accuracy(digits, guided.labels_) > max(accuracy(digits, free.labels_) + 0.04, 0.9)
    assert violations(circuits, guided.labels_) == guided.history_[-1]["violated"] < 30


def test_each_row_brings_one_of_its_statements_at_random():
    circuits = dclk.from_pairs([(0, 1), (0, 2), (3, 4), (5, 6), (0, 7)], None, 2)
    completion = Completion(circuits, 8, among=np.arange(4))
    rng = np.random.default_rng(0)
    chosen = {tuple(completion.choose(np.array([0, 3, 4, 7]), rng)) for _ in range(30)}
    assert chosen == {(0, 2), (1, 2)}


def test_a_batchs_loss_is_equation_15_from_one_pass():
    X, run, passes = normal(10, 4, dtype=torch.float32), Run(0, "cpu", False), []
    network = Network(nn.Identity(), X, 3, 1, run)
    circuits = dclk.from_pairs([(2, 8), (6, 7)], [(0, 5)], 3)
    following = (torch.arange(10)[:, None] + 1) % 10

    def view(rows):
        passes.append(rows.tolist())
        return X[rows]

    schedule = Schedule(1, 0, 4, 0, 0.1, 0, 0, entropy_weight=5, expert_weight=0.1)
    training = Training(network, view, None, following, circuits, schedule, run)
    loss = training._batch_loss(torch.tensor([2, 0]))
    assert passes == [[2, 0, 3, 1, 5, 8]]
    S = network(X)[..., 0].softmax(1)
    shares = (S[2] + S[0]) / 2
    nearest = -((S[2] @ S[3]).log() + (S[0] @ S[1]).log()) / 2
    expert = -(S[2] @ S[8]).log() - (1 - S[0] @ S[5]).log()
    torch.testing.assert_close(
        loss, nearest + 5 * (shares @ shares.log() + math.log(3)) + 0.1 * expert
    )


def test_simclr_and_scan_learn_from_images():
    X, classes = stripes()
    settings = {"backbone_width": 4, "pretrain_batch_size": 32, "batch_size": 32}
    untrained = scan(1, pretrain_epochs=0, max_epochs=0, **settings).fit(X)
    model = scan(pretrain_epochs=30, max_epochs=10, **settings)
    model.fit(X, constraints=simulate.pairs(classes, 20, random_state=0))
    assert model.pretraining_losses_[-1] < model.pretraining_losses_[0]
    assert purity(untrained, classes) < 0.65 < 0.8 < purity(model, classes)
    assert accuracy(classes, model.predict(X)) > 0.9
    assert model.transform(X[:3]).shape == (3, 32)


def test_images_repeat_for_a_seed_in_either_layout():
    X, _ = stripes(8)
    settings = {"backbone_width": 2, "pretrain_epochs": 1, "max_epochs": 1}
    state = torch.get_rng_state()
    first, last = (scan(1, **settings).fit(x).transform(x) for x in (X, X.transpose(0, 2, 3, 1)))
    np.testing.assert_allclose(first, last, atol=1e-4)
    assert torch.equal(state, torch.get_rng_state())
    grey = scan(1, **settings).fit(X[:, 0])
    assert "images of (12, 12), not (12, 6)" in refusal(grey.predict, X[:, 0, :, :6])


def test_a_users_module_is_trained_as_a_copy():
    X, classes = make_blobs(90, 4, centers=3, random_state=1)
    X = np.column_stack([X, np.ones(90)])
    torch.manual_seed(0)
    module = nn.Sequential(nn.Linear(5, 16), nn.Dropout(0.1), nn.ReLU())
    before = copy.deepcopy(module.state_dict())
    first, again = (scan(3, backbone=module, max_epochs=40).fit(X) for _ in range(2))
    assert accuracy(classes, first.labels_) == 1
    np.testing.assert_array_equal(first.predict_proba(X), again.predict_proba(X))
    torch.testing.assert_close(module.state_dict(), before)
    assert not torch.equal(first.backbone_[0].weight, module[0].weight)
    assert first.pretraining_losses_ == []
    assert len(scan(1, backbone=module, pretrain_epochs=2).fit(X).pretraining_losses_) == 2


def test_a_frozen_module_stays_as_it_is():
    X, _ = make_blobs(90, 4, centers=3, random_state=1)
    module = nn.Sequential(nn.Linear(4, 9), nn.BatchNorm1d(9), nn.Dropout()).requires_grad_(False)
    model = scan(3, backbone=module, scale=1, max_epochs=20).fit(X)
    np.testing.assert_allclose(
        model.transform(X), module.eval()(torch.tensor(X).float()), atol=1e-6
    )


def test_a_users_augmentation_gets_images_from_0_to_1():
    seen = []

    def record(images):
        seen.append(images)
        return images

    X, _ = stripes(8)
    scan(1, backbone=nn.Flatten(), augment=record, max_epochs=1).fit(X)
    assert (seen[0].shape, seen[0].min(), seen[0].max()) == ((16, 3, 12, 12), 0, 1)


@pytest.mark.parametrize(
    ("settings", "shape", "words"),
    [
        ({"backbone": "resnet18"}, (9, 5), "takes images"),
        ({"backbone": "vgg"}, (9, 5), "backbone must be a torch.nn.Module"),
        ({"backbone": nn.Linear(4, 2)}, (9, 5), "fails on float32 input of shape (n, 5)"),
        ({"backbone": nn.LSTM(5, 2)}, (9, 5), "must return a tensor"),
        ({"augment": np.asarray}, (9, 5), "augment must return a tensor of (18, 5), not ndarray"),
        ({"learning_rate": 1e40}, (9, 5), "at most 1000"),
        ({"augment": None}, (9, 8, 8), "SimCLR needs augmentations"),
        ({}, (9, 2, 2, 2, 2), "must be vectors"),
    ],
)
def test_refusals(settings, shape, words):
    assert words in refusal(scan(**settings).fit, normal(*shape))


def test_the_papers_preset():
    model = dclk.SCANLK.preset("paper", n_clusters=1, random_state=0)
    assert (model.pretrain_epochs, model.temperature, model.n_heads) == (500, 0.1, 1)
    model.set_params(pretrain_epochs=2, max_epochs=1, backbone_width=2).fit(stripes(8)[0])
    assert (len(model.pretraining_losses_), model.n_iter_) == (2, 1)


def test_resnet_18_has_the_published_size():
    with torch.device("meta"):
        network = resnet18(3, 224)
        assert network(torch.empty(2, 3, 224, 224)).shape == (2, 512)
    assert sum(p.numel() for p in network.parameters()) == 11_689_512 - 513_000  # no classifier


def test_the_contrastive_loss():
    first, second = normal(3, 4), normal(3, 4, seed=1)
    views = [view / view.norm() for view in [*first, *second]]
    odds = [[math.exp(a @ b / 0.5) for b in views] for a in views]
    each = [-math.log(row[(i + 3) % 6] / (sum(row) - row[i])) for i, row in enumerate(odds)]
    assert contrastive_loss(first, second, 0.5) == pytest.approx(np.mean(each))


@pytest.mark.parametrize("shape", [(3, 16, 16), (1, 9, 14), (3, 64, 64), (5, 8, 8)])
def test_each_image_is_augmented_in_its_own_way(shape):
    torch.manual_seed(0)
    views = augmentations.augment(torch.rand(shape).expand(50, *shape))
    assert views.shape == (50, *shape)
    assert -1e-6 <= views.min() < views.max() <= 1 + 1e-6
    assert len(views.flatten(1).unique(dim=0)) == 50


def test_the_augmentations_flip_grey_and_turn_hue_at_their_rates():
    torch.manual_seed(0)
    ramps = augmentations.augment(torch.linspace(0.2, 0.6, 8).expand(2000, 3, 8, 8))
    assert (ramps[:, 0, 0, 0] > ramps[:, 0, 0, -1]).float().mean() == pytest.approx(0.5, abs=0.05)
    green = torch.tensor([0.3, 0.5, 0.3])[:, None, None].expand(2000, 3, 4, 4)
    hues, saturations, _ = np.array(
        [
            colorsys.rgb_to_hsv(*colour)
            for colour in augmentations.augment(green)[..., 0, 0].tolist()
        ]
    ).T
    assert np.mean(saturations == 0) == pytest.approx(0.2, abs=0.04)
    turns = hues[saturations > 0] - 1 / 3
    assert (turns.min(), turns.max()) == pytest.approx((-0.1, 0.1), abs=0.01)
