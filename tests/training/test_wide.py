"""Training on statements that are wider than a step."""

import numpy as np
import pytest
import torch
from sklearn.datasets import make_blobs

import dclk
from dclk.training.objectives import Balance
from dclk.training.wide.statements import Statements
from helpers import loss_and_gradient, mean_gradient, normal, quick

N = 1200
SQUARE = np.random.default_rng(0).random((N, 2))


def split(text, step_rows, **settings):
    expert = dclk.ExpertLoss(dclk.compile(text, 3, N, **settings))
    return Statements(expert, step_rows, torch.Generator().manual_seed(0))


def test_a_step_takes_a_bounded_number_of_rows():
    chain = "".join(f"Apart({row}, {row + 1})\n" for row in range(100, 300))
    sizes = "".join(f"size(200) {{{400 + row}..800}}\n" for row in range(9))
    statements = split(
        f"Apart(0, 1)\nspan(2) all confidence 0.9\n{chain}{sizes}", 64, joint=True, check=False
    )
    statements.refresh(lambda rows: normal(len(rows), 3, 2))
    assert statements.narrow.tolist() == [0]
    assert [len(draw.rows) for draw in statements.draws()] == [64] * 5
    assert statements.period >= N / 64


@pytest.mark.parametrize(
    "text",
    [
        "span(2) {0..99} weight 2",
        "Together(0, 200) or In({0..99}, {0, 1})",
        "Together({0..99}) confidence 0.99\nspan(2) {50..149}",
        "".join(f"Apart({row}, {row + 1})\n" for row in range(99)),
    ],
    ids=range(4),
)
def test_samples_have_the_exact_gradient_on_average(text):
    statements, logits = split(text, 64, joint=True), normal(N, 3) + 5 * torch.eye(3)[0]
    exact = loss_and_gradient(statements.expert, logits, logits=True)[1]
    assert not len(statements.narrow)
    assert (mean_gradient(statements, logits, 400) - exact).norm() < 0.1 * exact.norm()


def test_samples_of_a_size_point_the_way_of_the_exact_gradient():
    statements, logits = split("size(100..200) all in 1", 256), normal(N, 3)
    exact = loss_and_gradient(statements.expert, logits, logits=True)[1].flatten()
    assert torch.cosine_similarity(mean_gradient(statements, logits, 100).flatten(), exact, 0) > 0.9


@pytest.mark.parametrize(
    ("text", "sizes"),
    [
        ("size(300..500) all", None),
        ("size(120) all in 0", [120, 540, 540]),
        ("size(120) all in 0\nsize(840..) all in 2", [120, 240, 840]),
        ("size(120) all in 0 confidence 0.9\nsize(5) {0..99} in 1", None),
    ],
)
def test_the_balance_term_expects_what_the_bounds_allow(text, sizes):
    shares = Balance.of(dclk.compile(text, 3, N), N, "cpu").shares
    assert shares is None if sizes is None else (N * shares[:, 0]).tolist() == pytest.approx(sizes)


def test_training_moves_the_sizes_towards_their_bounds(make):
    circuits = dclk.compile("size(900..) all in 1", 2, N)
    free, guided = (
        make(2, enforce=False).fit_predict(SQUARE, constraints=c) for c in (None, circuits)
    )
    assert np.bincount(free).max() < 750 < np.bincount(guided)[1]


def test_training_keeps_a_wide_group_together(make):
    X, blob = make_blobs(N, centers=[(0, 0), (0, 6), (9, 0), (9, 6)], random_state=0)
    free = make(2).fit_predict(X)
    usual = [np.bincount(free[blob == number]).argmax() for number in range(4)]
    group = np.flatnonzero(np.isin(blob, [0, 2 if usual[1] == usual[0] else 1]))
    circuits = dclk.compile(f"Together({{{', '.join(map(str, group))}}})", 2)
    guided = make(2, enforce=False).fit_predict(X, constraints=circuits)
    assert np.bincount(free[group]).max() < 400 < 570 < np.bincount(guided[group]).max()


@pytest.mark.parametrize("number", [0, 2])
def test_a_size_fixes_its_clusters_number(make, number):
    X, blob = make_blobs([35, 35, 20], 4, random_state=1)
    labels = make().fit_predict(X, constraints=dclk.compile(f"size(25) all in {number}", 3, 90))
    assert (labels[blob == 2] == number).all()


def test_no_step_passes_all_the_points_through_the_network():
    class Watched(torch.nn.Linear):
        def forward(self, x):
            if torch.is_grad_enabled():
                seen.append(len(x))
            return super().forward(x)

    seen = []
    circuits = dclk.compile("size(500..700) all\nnot Together({0..999})", 2, N)
    quick("scan", 2, backbone=Watched(2, 8), batch_size=64, max_epochs=2).fit(
        SQUARE, constraints=circuits
    )
    assert max(seen) <= 4 * 64
