"""What each of two processes does for test_distributed.py. It saves what it saw."""

import contextlib
import io
import itertools
import os
import runpy
import sys
import warnings
from pathlib import Path
from unittest import mock

import numpy as np
import torch
import torch.distributed as dist
from sklearn.datasets import make_blobs
from torch import nn
from torch.nn.parallel import DistributedDataParallel
from torch.optim.optimizer import register_optimizer_step_pre_hook

import dclk
from dclk.cli.main import main
from dclk.training.parallel import Learner, spread
from dclk.training.torchrun.team import Team
from helpers import normal, quick, refusal
from stand_in import DEVICE, waits_in_steps

FOLDER, RANK = Path(sys.argv[1]), int(os.environ["RANK"])
X, CLASSES = make_blobs(91, 4, centers=3, random_state=1)
EXAMPLE = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "distributed_loop.py"))


def gradients(work):
    """Each step's gradients, with None for a parameter that it leaves alone."""
    steps = []

    def record(optimizer, *_):
        found = [p.grad for group in optimizer.param_groups for p in group["params"]]
        steps.append([None if gradient is None else gradient.clone() for gradient in found])

    with register_optimizer_step_pre_hook(record):
        work()
    return steps


def both_ways(name, data, circuits, **settings):
    """The rates are too small to move the weights, so every step can be compared."""
    rates = dict.fromkeys(["learning_rate", "pretrain_learning_rate"], 1e-12)
    model = quick(name, pretrain_epochs=1, max_epochs=2, tol=0, **rates, **settings)
    return [
        gradients(lambda on=on: model.set_params(distributed=on).fit(data, constraints=circuits))
        for on in (True, False)
    ]


def backbone():
    torch.manual_seed(0)
    module = nn.Sequential(nn.Linear(4, 8), nn.BatchNorm1d(8), nn.Tanh())
    module.spare = nn.Parameter(torch.ones(2))
    return module


def one_image(team):
    """Rank 0 has no row, and the batch statistics must not count its stand-in."""
    torch.manual_seed(0)
    net = nn.Sequential(nn.Conv2d(1, 2, 2), nn.BatchNorm2d(2), nn.Flatten())
    images, weights = normal(1, 1, 4, 4).float(), normal(18, seed=1).float()
    learner = Learner(torch.optim.SGD(net.parameters(), 0), team, net)
    outputs = spread(team, lambda rows: net(images[rows]), torch.arange(1))
    part = (outputs @ weights)[0] / team.size
    return [*gradients(lambda: learner.step(part)), list(net.buffers())]


def own_loop(rank, world_size):
    """34 statements in batches of 33: uneven shards, and then an empty one."""
    torch.manual_seed(0)
    net, circuits = nn.Linear(4, 3), dclk.simulate.pairs(CLASSES, 34, random_state=0)
    net = DistributedDataParallel(net) if world_size > 1 else net
    rows = torch.tensor(X / 10).float()
    return gradients(lambda: EXAMPLE["train"](net, rows, circuits, rank, world_size, epochs=2))


def compared(circuits, mapped):
    scan = {"head_learning_rate": 1e-12, "pretrain_batch_size": 15, "augment": torch.sin}
    cpu, pair = torch.device("cpu"), dclk.from_pairs([(0, 1)], None, 3)
    found = {
        "idec": both_ways(
            "idec", X, circuits, batch_size=31, statement_batch_size=3, layerwise_epochs=1
        ),
        "idec, one row a step": both_ways("idec", X[:7], pair, batch_size=1),
        "scan": both_ways("scan", X, circuits, batch_size=31, backbone=backbone(), **scan),
        "scan, one statement": both_ways("scan", X, pair, batch_size=31, **scan),
        "one image": [one_image(Team(RANK, 2, cpu)), one_image(Team(0, 1, cpu))],
        "own loop": [own_loop(RANK, 2), own_loop(0, 1)],
    }
    with mock.patch("dclk.data.memory_maps.BLOCK_ENTRIES", 80):
        found["idec, mapped"] = both_ways("idec", mapped, circuits, batch_size=31)
        found["scan, mapped"] = both_ways("scan", mapped, circuits, batch_size=31, **scan)
    return found


def outcome(model):
    weights = [value.numpy() for value in model.network_.state_dict().values()]
    return model.labels_, model.probabilities_, model.history_, weights


def fitted():
    """Each rank has another seed, and so another first model."""
    pairs, found = dclk.simulate.pairs(CLASSES, 20, random_state=0), {}
    for name in ("idec", "scan"):
        model = quick(name, random_state=RANK, max_epochs=100, enforce=True, batch_size=16)
        found[name] = outcome(model.fit(X, constraints=pairs))
        model.set_params(warm_start=True, max_epochs=1)
        found[f"{name}, warm"] = outcome(model.fit(X, constraints=dclk.compile("In(0, 2)", 3)))
        found[f"{name}, init"] = outcome(quick(name, max_epochs=2).fit(X, init=(CLASSES + 1) % 3))
    settings = {"backbone_width": 2, "pretrain_epochs": 1, "max_epochs": 1, "random_state": None}
    found["images"] = outcome(quick("scan", 1, **settings).fit(normal(9, 8, 8)))
    return found


def resumed():
    """Both ranks are stopped several times. Dropout draws other numbers on each."""

    def stop_now_and_then(*_):
        if next(steps) % 15 == 14:
            raise KeyboardInterrupt

    short = {"pretrain_epochs": 2, "max_epochs": 3, "batch_size": 16, "tol": 0, "enforce": True}
    given = {"checkpoint": FOLDER / f"checkpoint{RANK}", "checkpoint_every": 0, "resume": True}
    noisy = {"backbone": backbone().append(nn.Dropout()), "pretrain_batch_size": 16}
    pairs, found = dclk.simulate.pairs(CLASSES, 20, random_state=0), {}
    for name, model in ("idec", quick("idec", **short)), ("scan", quick("scan", **noisy, **short)):
        unbroken, steps, files = outcome(model.fit(X, constraints=pairs)), itertools.count(), []
        with register_optimizer_step_pre_hook(stop_now_and_then):
            for _ in range(20):
                with contextlib.suppress(KeyboardInterrupt):
                    found[name] = unbroken, outcome(model.fit(X, constraints=pairs, **given)), files
                    break
                files.append(given["checkpoint"].exists())
    return found


def rows_passed():
    class Watched(nn.Linear):
        def forward(self, rows):
            passed.append(len(rows))
            return super().forward(rows)

    passed = []
    quick("scan", backbone=Watched(4, 4), max_epochs=1).fit(X)
    return passed


def refusals():
    def spoil(rows):
        return rows * (np.nan if RANK else 1)

    return {
        "data": refusal(quick("idec").fit, X[RANK::2]),
        "values": refusal(quick("idec").fit, X + RANK),
        "constraints": refusal(quick("scan").fit, X, must_link=[(0, 1 + RANK)]),
        "settings": refusal(quick("scan", max_epochs=1 + RANK).fit, X),
        "init": refusal(quick("idec").fit, X, init=(CLASSES + RANK) % 3),
        "checkpoint": refusal(quick("idec").fit, X, checkpoint=FOLDER / "X.npy"),
        "NaN": refusal(quick("idec").fit, spoil(X)),
        "divergence": refusal(quick("scan", augment=spoil).fit, X),
    }


def on_a_second_device(circuits):
    """Each fit's waits and losses, and its losses on the CPU.

    The user's group is said to be NCCL's alone, so what lies on the CPU needs one of its own.
    """
    short = {"pretrain_epochs": 1, "max_epochs": 1, "batch_size": 31}
    scan = {"backbone": backbone(), "augment": torch.sin, "pretrain_batch_size": 31}
    found = {}
    for name, model in ("idec", quick("idec", **short)), ("scan", quick("scan", **scan, **short)):
        expected = model.fit(X, constraints=circuits).history_
        with waits_in_steps() as steps, mock.patch.object(dist, "get_backend_config") as config:
            config.return_value = "cuda:nccl"
            model.set_params(device=DEVICE).fit(X, constraints=circuits)
        found[name] = [list(map(tuple, waits)) for waits in steps], model.history_, expected
    return found


def printed(work):
    with (
        contextlib.redirect_stdout(output := io.StringIO()),
        contextlib.redirect_stderr(errors := io.StringIO()),
    ):
        return work(), output.getvalue(), errors.getvalue()


def command(method, settings):
    files = [str(FOLDER / "X.npy"), "-o", str(FOLDER / f"{method}{RANK}.csv")]
    return printed(lambda: main(["fit", *files, *f"--method {method} {settings}".split()]))


warnings.simplefilter("ignore", dclk.DclkWarning)
seen = {"default": command("default", "--clusters 3 --device cpu --n-init 1 --n-steps 5")}
seen["connected by the default"] = dist.is_initialized()
seen["scan"] = command("scan", "--clusters 3 --device cpu --max-epochs 20")
seen["progress"] = printed(lambda: quick("scan", verbose=True, max_epochs=1).fit(X))[2]
seen["gradients"] = compared(dclk.load(FOLDER / "rules.dclkc"), np.load(FOLDER / "X.npy", "r"))
seen |= {"refusals": refusals(), "fits": fitted(), "rows": rows_passed(), "resumed": resumed()}
seen["device"] = on_a_second_device(dclk.simulate.pairs(CLASSES, 40, random_state=0))
seen["example"] = printed(EXAMPLE["main"])[1]
torch.save(seen, FOLDER / f"seen{RANK}")
